// Package words cuts text into the terms that keyword search compares. It knows no search syntax:
// whatever is not a word only separates or joins words.
package words

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	segments "github.com/clipperhouse/uax29/v2/words"
	"golang.org/x/text/width"
)

// Kind says how a Term stands to the words of its text.
type Kind uint8

const (
	// Word is a word or, in a script that does not set words apart, a character. Words do not overlap.
	Word Kind = iota
	// Part is some of a word, as invoice is of invoice.xlsx, or a few characters in a row.
	Part
	// Whole is several words that are written as one, such as an address.
	Whole
)

// Term is one of the strings by which a text is found.
type Term struct {
	// Folded is in lower case and without accents. It may share memory with the text.
	Folded string
	// Start and End are its bytes in the text.
	Start, End int
	Kind       Kind
}

// A span is some bytes of a text.
type span struct{ start, end int }

func (s span) of(text string) string { return text[s.start:s.end] }

const (
	// One of nameJoiners joins words into a name, such as ORD-20931 or jo@example.com.
	nameJoiners = "-‐‑@+._"
	// Up to maxJoiners of tokenJoiners join names into a token, such as a URL or key:value.
	tokenJoiners = nameJoiners + `/\:=?&#%~`
	maxJoiners   = 3
)

// In yields the terms of a text. Its Words come in order.
func In(text string) iter.Seq[Term] {
	return func(yield func(Term) bool) {
		var terms []Term
		for r := range runsIn(text) {
			if r.script != nil {
				if !r.yieldGrams(text, yield) {
					return
				}
				continue
			}
			for token := range tokensIn(text, r.span) {
				terms = token.appendTerms(terms[:0], text)
				for _, term := range terms {
					if !yield(term) {
						return
					}
				}
			}
		}
	}
}

// A token is words with only joiners between them.
type token []span

// maxTokenWords bounds the memory that a text without spaces takes while it is cut.
const maxTokenWords = 64

// tokensIn yields the tokens in some of a text. Each is valid until the next.
func tokensIn(text string, within span) iter.Seq[token] {
	return func(yield func(token) bool) {
		var current token
		for word := range wordsIn(text, within) {
			if len(current) > 0 && !current.goesOnTo(word, text) {
				if !yield(current) {
					return
				}
				current = current[:0]
			}
			current = append(current, word)
		}
		if len(current) > 0 {
			yield(current)
		}
	}
}

// wordsIn cuts by Unicode's rules for word boundaries, and at colons, which those keep inside a word.
func wordsIn(text string, within span) iter.Seq[span] {
	return func(yield func(span) bool) {
		parts := segments.FromString(within.of(text))
		for parts.Next() {
			rest := span{within.start + parts.Start(), within.start + parts.End()}
			for rest.start < rest.end {
				var word span
				word, rest = cutAtColon(text, rest)
				if !strings.ContainsFunc(word.of(text), isLetterOrNumber) {
					continue
				}
				if !yield(word) {
					return
				}
			}
		}
	}
}

func cutAtColon(text string, s span) (before, after span) {
	for i, r := range s.of(text) {
		if r == ':' || r == '：' {
			return span{s.start, s.start + i}, span{s.start + i + utf8.RuneLen(r), s.end}
		}
	}
	return s, span{s.end, s.end}
}

func isLetterOrNumber(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }

func (t token) goesOnTo(word span, text string) bool {
	return len(t) < maxTokenWords && isMadeOf(text[t[len(t)-1].end:word.start], tokenJoiners, maxJoiners)
}

// isMadeOf reports whether a gap between words has only these characters, and no more than most.
func isMadeOf(gap, joiners string, most int) bool {
	count := 0
	for _, r := range gap {
		if narrow := width.LookupRune(r).Narrow(); narrow != 0 {
			r = narrow
		}
		count++
		if r == ' ' || count > most || !strings.ContainsRune(joiners, r) {
			return false
		}
	}
	return true
}

func (t token) span() span { return span{t[0].start, t[len(t)-1].end} }

func termOf(text string, s span, kind Kind) Term {
	return Term{Folded: fold(s.of(text)), Start: s.start, End: s.end, Kind: kind}
}

func (t token) appendTerms(terms []Term, text string) []Term {
	for _, word := range t {
		terms = appendWordTerms(terms, text, word)
	}
	if len(t) == 1 {
		return terms
	}
	first := 0
	for next := 1; next <= len(t); next++ {
		if next < len(t) && isMadeOf(text[t[next-1].end:t[next].start], nameJoiners, 1) {
			continue
		}
		if name := t[first:next]; len(name) > 1 && len(name) < len(t) {
			terms = append(terms, termOf(text, name.span(), Whole))
		}
		first = next
	}
	return append(terms, termOf(text, t.span(), Whole))
}

func appendWordTerms(terms []Term, text string, word span) []Term {
	if isPlain(word.of(text)) {
		return append(terms, termOf(text, word, Word))
	}
	bare := withoutClitics(text, word)
	term := termOf(text, bare, Word)
	terms = append(terms, term)
	if bare != word {
		terms = append(terms, termOf(text, word, Whole))
	}
	for _, part := range partsOf(text, bare) {
		terms = append(terms, termOf(text, part, Part))
	}
	for _, rest := range withoutProclitics(term.Folded) {
		terms = append(terms, Term{Folded: rest, Start: bare.start, End: bare.end, Kind: Part})
	}
	return terms
}

// isPlain reports whether a word is of ASCII letters with no capital inside, as most are.
func isPlain(word string) bool {
	for i := range len(word) {
		c := word[i]
		isSmall := 'a' <= c && c <= 'z'
		isInitial := i == 0 && 'A' <= c && c <= 'Z'
		if !isSmall && !isInitial {
			return false
		}
	}
	return true
}
