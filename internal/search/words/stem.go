package words

import (
	"maps"
	"slices"
	"strings"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/arabic"
	"github.com/blevesearch/snowballstem/danish"
	"github.com/blevesearch/snowballstem/dutch"
	"github.com/blevesearch/snowballstem/english"
	"github.com/blevesearch/snowballstem/finnish"
	"github.com/blevesearch/snowballstem/french"
	"github.com/blevesearch/snowballstem/german"
	"github.com/blevesearch/snowballstem/hungarian"
	"github.com/blevesearch/snowballstem/irish"
	"github.com/blevesearch/snowballstem/italian"
	"github.com/blevesearch/snowballstem/norwegian"
	"github.com/blevesearch/snowballstem/portuguese"
	"github.com/blevesearch/snowballstem/romanian"
	"github.com/blevesearch/snowballstem/russian"
	"github.com/blevesearch/snowballstem/spanish"
	"github.com/blevesearch/snowballstem/swedish"
	"github.com/blevesearch/snowballstem/tamil"
	"github.com/blevesearch/snowballstem/turkish"
)

// Language names a Snowball stemmer, or is "none".
type Language string

// English is the default.
const English Language = "english"

const (
	arabicLanguage  Language = "arabic"
	turkishLanguage Language = "turkish"
)

var stemmers = map[Language]func(*snowballstem.Env) bool{
	"arabic":     arabic.Stem,
	"danish":     danish.Stem,
	"dutch":      dutch.Stem,
	"english":    english.Stem,
	"finnish":    finnish.Stem,
	"french":     french.Stem,
	"german":     german.Stem,
	"hungarian":  hungarian.Stem,
	"irish":      irish.Stem,
	"italian":    italian.Stem,
	"norwegian":  norwegian.Stem,
	"portuguese": portuguese.Stem,
	"romanian":   romanian.Stem,
	"russian":    russian.Stem,
	"spanish":    spanish.Stem,
	"swedish":    swedish.Stem,
	"tamil":      tamil.Stem,
	"turkish":    turkish.Stem,
	"none":       nil,
}

// Languages lists them all.
func Languages() (all []string) {
	for _, language := range slices.Sorted(maps.Keys(stemmers)) {
		all = append(all, string(language))
	}
	return all
}

// Stem returns what a folded term shares with its other forms.
func (l Language) Stem(term string) string {
	stem := stemmers[l]
	if stem == nil || IsGram(term) {
		return term
	}
	env := snowballstem.NewEnv(l.unfolded(term))
	stem(env)
	if l == turkishLanguage || l == arabicLanguage {
		return fold(env.Current())
	}
	return env.Current()
}

// unfolded puts back the letters that folding took, and by which a stemmer knows an ending.
func (l Language) unfolded(term string) string {
	if l == turkishLanguage {
		return withDotlessI(term)
	}
	if start, found := strings.CutSuffix(term, "ه"); found && l == arabicLanguage {
		return start + "ة"
	}
	return term
}

// withDotlessI makes each i agree with the next other vowel or, at the end of a word, with the last.
func withDotlessI(term string) string {
	const otherVowels = "aeou"
	last := strings.LastIndexAny(term, otherVowels)
	if last < 0 {
		return term
	}
	var restored strings.Builder
	for i, r := range term {
		if r == 'i' {
			deciding := last
			if i < last {
				deciding = i + strings.IndexAny(term[i:], otherVowels)
			}
			if term[deciding] != 'e' {
				r = 'ı'
			}
		}
		restored.WriteRune(r)
	}
	return restored.String()
}
