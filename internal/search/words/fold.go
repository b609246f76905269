package words

import (
	"fmt"
	"hash/fnv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gosimple/unidecode"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

const (
	// maxTermBytes keeps a blob of base64 from filling a vocabulary. A longer term ends in its digest.
	maxTermBytes = 96
	digestBytes  = 16
)

// variants are the letters and signs that people type in place of each other.
var variants = map[rune]string{
	'’': "'", 'ʼ': "'", '׳': "'", '״': `"`, '‐': "-",
	// The dot of Catalan's l·l, and the stroke that stretches an Arabic word.
	'·': "", 'ـ': "",
	'ə': "e",
	'ٱ': "ا", 'ى': "ي", 'ی': "ي", 'ک': "ك", 'ة': "ه",
}

// fold returns the spelling that a term shares with those that differ in case, accents or width.
func fold(term string) string {
	if strings.ContainsFunc(term, func(r rune) bool { return r >= utf8.RuneSelf }) {
		decomposed := cases.Fold().String(norm.NFKD.String(term))
		term = norm.NFC.String(simplified(decomposed))
	}
	return shortened(strings.ToLower(term))
}

func shortened(term string) string {
	if len(term) <= maxTermBytes {
		return term
	}
	digest := fnv.New64a()
	_, _ = digest.Write([]byte(term)) // it cannot fail
	return fmt.Sprintf("%s%016x", strings.ToValidUTF8(term[:maxTermBytes-digestBytes], ""), digest.Sum64())
}

func simplified(decomposed string) string {
	var simple strings.Builder
	var base rune
	for _, r := range decomposed {
		isMark := r >= utf8.RuneSelf && unicode.Is(unicode.Mn, r)
		if !isMark {
			base = r
		}
		variant, hasVariant := variants[r]
		switch {
		case r < utf8.RuneSelf:
			simple.WriteRune(r)
		case hasVariant:
			simple.WriteString(variant)
		case isMark && isOptional(r, base), unicode.Is(unicode.Cf, r):
		case unicode.Is(unicode.Latin, r), unicode.IsDigit(r):
			simple.WriteString(inASCII(r))
		default:
			simple.WriteRune(r)
		}
	}
	return simple.String()
}

// isOptional reports whether writers leave a mark out. In other scripts it makes another letter.
func isOptional(mark, base rune) bool {
	const grave, acute, diaeresis = '\u0300', '\u0301', '\u0308'
	switch {
	case unicode.Is(unicode.Variation_Selector, mark):
		return true
	case unicode.Is(unicode.Cyrillic, base):
		marksStress := (mark == grave || mark == acute) && base != 'г' && base != 'к'
		return marksStress || mark == diaeresis && base == 'е'
	}
	return unicode.In(base, unicode.Latin, unicode.Greek, unicode.Hebrew, unicode.Arabic, unicode.Syriac) ||
		base == 'ـ'
}

// inASCII spells a digit, or a Latin letter that does not decompose, such as ł, ø or æ.
func inASCII(r rune) string {
	spelled := unidecode.Unidecode(string(r))
	if spelled == "" || strings.ContainsFunc(spelled, func(r rune) bool { return !isLetterOrNumber(r) }) {
		return string(r)
	}
	return spelled
}
