package words

import (
	"strings"
	"unicode/utf8"
)

// MinFuzzyLength is in characters. With one edit, anything shorter is the start of every word.
const MinFuzzyLength = 3

// How well a word completes what was typed.
const (
	wholeWord   = 1
	startOfWord = 0.75
	afterEdit   = 0.5
)

// Prefix is a folded word that is still being typed.
type Prefix struct {
	typed string
	fuzzy bool
}

// NewPrefix takes a folded term. A fuzzy Prefix allows one edit.
func NewPrefix(typed string, fuzzy bool) Prefix {
	return Prefix{typed, fuzzy && utf8.RuneCountInString(typed) >= MinFuzzyLength}
}

// Fit says how well a folded word completes the Prefix, from 0 for not at all to 1.
func (p Prefix) Fit(word string) float32 {
	switch {
	case word == p.typed:
		return wholeWord
	case strings.HasPrefix(word, p.typed):
		return startOfWord
	case p.fuzzy && startsAfterEdit(word, p.typed):
		return afterEdit
	}
	return 0
}

// startsAfterEdit reports whether word starts with typed once a character of that is dropped,
// changed, added, or swapped with the next.
func startsAfterEdit(word, typed string) bool {
	for typed != "" {
		wanted, typedRest := cutCharacter(typed)
		got, wordRest := cutCharacter(word)
		if got != wanted {
			return mendsAt(wanted, typedRest, got, wordRest)
		}
		typed = typedRest
		word = wordRest
	}
	return true
}

// mendsAt takes the first characters that differ, each with what follows it. It reports whether one
// edit there makes the word start with what was typed.
func mendsAt(wanted, typedRest, got, wordRest string) bool {
	if typedRest == "" {
		return true
	}
	if got == "" {
		return false
	}
	afterGot, gotIsTypedNext := strings.CutPrefix(typedRest, got)
	afterWanted, wantedComesNext := strings.CutPrefix(wordRest, wanted)
	changed := strings.HasPrefix(wordRest, typedRest)
	dropped := gotIsTypedNext && strings.HasPrefix(wordRest, afterGot)
	added := wantedComesNext && strings.HasPrefix(afterWanted, typedRest)
	swapped := gotIsTypedNext && wantedComesNext && strings.HasPrefix(afterWanted, afterGot)
	return changed || dropped || added || swapped
}

func cutCharacter(text string) (first, rest string) {
	_, size := utf8.DecodeRuneInString(text)
	return text[:size], text[size:]
}
