package regexcost

import (
	"regexp/syntax"
	"unicode"
	"unicode/utf8"
)

const (
	// buckets is how many bits the characters beyond ASCII share.
	buckets = 127
	// endOfText is the bit of what $ matches.
	endOfText = utf8.RuneSelf + buckets
)

// A charset holds at least the characters that one step of a pattern can match.
type charset [4]uint64

var (
	anyCharacter = setOfRanges(0, unicode.MaxRune)
	notNewline   = setOfRanges(0, '\n'-1, '\n'+1, unicode.MaxRune)
	beyondASCII  = setOfRanges(utf8.RuneSelf, unicode.MaxRune)
	lineEnd      = setOfRanges('\n', '\n').with(endOfText)
)

func bitOf(r rune) int {
	if r < utf8.RuneSelf {
		return int(r)
	}
	return utf8.RuneSelf + int(r)%buckets
}

func (s charset) with(bit int) charset {
	s[bit/64] |= 1 << (bit % 64)
	return s
}

func (s charset) has(bit int) bool { return s[bit/64]&(1<<(bit%64)) != 0 }

func (s charset) union(other charset) charset {
	for i := range s {
		s[i] |= other[i]
	}
	return s
}

func (s charset) overlaps(other charset) bool {
	for i := range s {
		if s[i]&other[i] != 0 {
			return true
		}
	}
	return false
}

// setOfRanges takes the first and last character of each range.
func setOfRanges(bounds ...rune) charset {
	var s charset
	for i := 0; i < len(bounds); i += 2 {
		// So many characters in a row set every bit that the rest would.
		last := min(bounds[i+1], bounds[i]+endOfText)
		for r := bounds[i]; r <= last; r++ {
			s = s.with(bitOf(r))
		}
	}
	return s
}

func (s charset) withEveryCaseOf(r rune) charset {
	s = s.with(bitOf(r))
	for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
		s = s.with(bitOf(other))
	}
	return s
}

func (s charset) inEveryCase() charset {
	if s.overlaps(beyondASCII) {
		// These two letters have a case beyond ASCII.
		s = s.union(beyondASCII).with('k').with('s')
	}
	for r := 'A'; r <= 'z'; r++ {
		if s.has(int(r)) {
			s = s.withEveryCaseOf(r)
		}
	}
	return s
}

// setOfClass reads a class in brackets. One that Go does not know may match anything.
func setOfClass(class string) charset {
	parsed, err := syntax.Parse(class, syntax.Perl)
	if err != nil {
		return anyCharacter
	}
	if parsed.Op == syntax.OpCharClass {
		return setOfRanges(parsed.Rune...)
	}
	if parsed.Op == syntax.OpAnyCharNotNL {
		return notNewline
	}
	if parsed.Op != syntax.OpLiteral || len(parsed.Rune) != 1 {
		return anyCharacter
	}
	if parsed.Flags&syntax.FoldCase != 0 {
		return charset{}.withEveryCaseOf(parsed.Rune[0])
	}
	return charset{}.with(bitOf(parsed.Rune[0]))
}
