package words

import (
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"
)

// An unspacedScript does not set words apart, or like Korean writes particles onto them. Its text is
// found by grams: every few characters in a row. That takes no dictionary, and misses no new word.
type unspacedScript struct {
	letters *unicode.RangeTable
	// gram is how many characters say about as much as a short word.
	gram int
}

var (
	han      = &unspacedScript{unicode.Han, 2}
	hangul   = &unspacedScript{unicode.Hangul, 2}
	hiragana = &unspacedScript{unicode.Hiragana, 3}
	katakana = &unspacedScript{unicode.Katakana, 3}

	unspacedScripts = []*unspacedScript{
		han, hangul, hiragana, katakana,
		{unicode.Thai, 3}, {unicode.Lao, 3}, {unicode.Khmer, 3}, {unicode.Myanmar, 3},
	}

	// koreanParticles are the commonest. Grams find a longer word before any particle.
	koreanParticles = strings.Fields("이 가 은 는 을 를 의 에 도 로 와 과 만 으로 에서 에게 까지 부터")
)

const (
	// firstUnspaced is where Thai starts, the lowest of these scripts.
	firstUnspaced = '\u0e00'
	// kanaSigns lengthen or voice the kana before them, and belong to neither syllabary.
	kanaSigns = "ーｰﾞﾟ"
)

// A run is some of a text in one unspacedScript or, if that is nil, in none.
type run struct {
	span
	script *unspacedScript
}

func runsIn(text string) iter.Seq[run] {
	return func(yield func(run) bool) {
		var current run
		for i, r := range text {
			script := scriptOf(r, current.script)
			if script == current.script {
				continue
			}
			current.end = i
			if !yield(current) {
				return
			}
			current = run{span{start: i}, script}
		}
		current.end = len(text)
		yield(current)
	}
}

// scriptOf takes the script of the character before, which a mark shares.
func scriptOf(r rune, before *unspacedScript) *unspacedScript {
	switch {
	case r < firstUnspaced:
		return nil
	case unicode.IsMark(r):
		return before
	case strings.ContainsRune(kanaSigns, r):
		if before == hiragana {
			return hiragana
		}
		return katakana
	case !unicode.IsLetter(r) && !unicode.Is(unicode.Nl, r):
		return nil
	}
	for _, script := range unspacedScripts {
		if unicode.Is(script.letters, r) {
			return script
		}
	}
	return nil
}

// characters yields a run's characters, each with its marks.
func (r run) characters(text string) iter.Seq[Term] {
	return func(yield func(Term) bool) {
		clusters := graphemes.FromString(r.of(text))
		for clusters.Next() {
			if !yield(termOf(text, span{r.start + clusters.Start(), r.start + clusters.End()}, Word)) {
				return
			}
		}
	}
}

// yieldGrams yields each character, and the grams of every length that end in it.
func (r run) yieldGrams(text string, yield func(Term) bool) (more bool) {
	var earlier []Term
	for character := range r.characters(text) {
		if !yield(character) {
			return false
		}
		gram := character
		for _, before := range slices.Backward(earlier) {
			gram = Term{Folded: shortened(before.Folded + gram.Folded), Start: before.Start, End: gram.End, Kind: Part}
			if !yield(gram) {
				return false
			}
		}
		earlier = append(earlier, character)
		if len(earlier) == r.script.gram {
			earlier = slices.Delete(earlier, 0, 1)
		}
	}
	return true
}

// soughtGrams returns the longest grams of a query's run, and the characters that are words alone.
func (r run) soughtGrams(text string) []string {
	var characters, grams []string
	for character := range r.characters(text) {
		characters = append(characters, character.Folded)
	}
	length := min(r.script.gram, len(characters))
	for end := length; end <= len(characters); end++ {
		grams = append(grams, shortened(strings.Join(characters[end-length:end], "")))
	}
	switch {
	case r.script == han:
		return append(grams, characters...)
	case r.script == hangul && slices.Contains(koreanParticles, strings.Join(characters[1:], "")):
		return append(grams, characters[0])
	}
	return grams
}

// IsGram reports whether a folded term is a few characters of a script without spaces. It has no
// other forms, and nothing to complete.
func IsGram(term string) bool {
	first, _ := utf8.DecodeRuneInString(term)
	return scriptOf(first, nil) != nil
}
