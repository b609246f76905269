package words

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// lastAlphabetic ends the blocks of Unicode that hold the cased and accented letters of alphabets.
const lastAlphabetic = '\u1fff'

// spellings holds, for a folded letter, the letters that fold to it.
var spellings = sync.OnceValue(func() map[string]string {
	found := map[string]string{}
	for r := range lastAlphabetic + 1 {
		if unicode.IsLetter(r) {
			found[fold(string(r))] += string(r)
		}
	}
	return found
})

// StartPattern returns a regular expression for the texts that have a word which starts with a folded
// term, in any case and with any accents. It takes linear time, in PCRE too.
func StartPattern(term string) string {
	var pattern strings.Builder
	if !IsGram(term) {
		pattern.WriteString(`(?:^|[^\p{L}\p{M}\p{N}])`)
	}
	for _, r := range term {
		// MongoDB bounds a pattern's length, so a character with one spelling is written as it is.
		if letters := spellings()[string(r)]; letters != "" && letters != string(r) {
			pattern.WriteString("[" + string(r) + letters + "]")
		} else {
			pattern.WriteString(regexp.QuoteMeta(string(r)))
		}
	}
	return pattern.String()
}
