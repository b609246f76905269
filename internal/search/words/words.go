// Package words cuts text into the words that keyword search compares. It knows no search syntax:
// whatever is not a word only separates words.
package words

import (
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	segments "github.com/clipperhouse/uax29/v2/words"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// maxWordBytes keeps a blob of base64 from filling a vocabulary. A longer word counts by its start.
const maxWordBytes = 96

// Word is one word of a text.
type Word struct {
	// Folded is in lower case and without accents. It may share memory with the text.
	Folded string
	// Start and End are its bytes in the text.
	Start, End int
}

// In yields the words of a text, by Unicode's rules for word boundaries.
func In(text string) iter.Seq[Word] {
	return func(yield func(Word) bool) {
		parts := segments.FromString(text)
		for parts.Next() {
			if !strings.ContainsFunc(parts.Value(), isLetterOrNumber) {
				continue
			}
			if !yield(Word{Folded: fold(parts.Value()), Start: parts.Start(), End: parts.End()}) {
				return
			}
		}
	}
}

func isLetterOrNumber(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }

// Distinct returns the folded words of a text, sorted and once each.
func Distinct(text string) []string {
	var all []string
	for word := range In(text) {
		all = append(all, word.Folded)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func fold(word string) string {
	if strings.ContainsFunc(word, func(r rune) bool { return r >= utf8.RuneSelf }) {
		decomposed := cases.Fold().String(norm.NFKD.String(word))
		word = norm.NFC.String(withoutAccents(decomposed))
	}
	word = strings.ToLower(word)
	if len(word) > maxWordBytes {
		return strings.ToValidUTF8(word[:maxWordBytes], "")
	}
	return word
}

// withoutAccents keeps the marks of scripts in which they make another letter.
func withoutAccents(decomposed string) string {
	var base rune
	return strings.Map(func(r rune) rune {
		switch {
		case r == '’':
			return '\''
		case unicode.Is(unicode.Cf, r):
			return -1
		case !unicode.Is(unicode.Mn, r):
			base = r
		case unicode.In(base, unicode.Latin, unicode.Greek):
			return -1
		}
		return r
	}, decomposed)
}
