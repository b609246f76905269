package harness

import (
	"cmp"
	"strings"
	"unicode"
)

// These are the limits of Atlas's shared tiers, and the defaults of an autocomplete mapping.
const (
	maxClauses         = 1024
	maxDefinitionBytes = 3 << 10
	defaultMinGrams    = 2
	defaultMaxGrams    = 15
)

// clauses counts as Lucene does: the leaves of the whole query.
func (op searchOperator) clauses() int {
	switch {
	case op.Text != nil:
		return termsIn(op.Text.Query) * len(op.Text.Path)
	case op.Autocomplete != nil:
		// Each term is sought as a start and as a whole word.
		return 2 * termsIn(op.Autocomplete.Query)
	case op.Compound == nil:
		return 1
	}
	count := 0
	c := op.Compound
	for _, members := range [][]searchOperator{c.Must, c.Filter, c.Should, c.MustNot} {
		for _, member := range members {
			count += member.clauses()
		}
	}
	return count
}

// termsIn takes each Chinese character for a term, as the standard analyzer does.
func termsIn(query string) int {
	count := 0
	others := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Han, r) {
			count++
			return ' '
		}
		return r
	}, query)
	return count + len(plainWords(others))
}

// completes returns how a column's autocomplete mapping matches. It holds only starts of certain lengths,
// and cuts what was typed to the longest.
func (x textIndex) completes(path string, fuzzy bool) func(word, typed string) bool {
	shortest, longest := defaultMinGrams, defaultMaxGrams
	for _, mapping := range x.mappings.Get("fields." + path).Array() {
		shortest = cmp.Or(int(mapping.Get("minGrams").Int()), shortest)
		longest = cmp.Or(int(mapping.Get("maxGrams").Int()), longest)
	}
	return func(word, typed string) bool {
		letters := []rune(typed)
		typed = string(letters[:min(len(letters), longest)])
		if fuzzy {
			return len(letters)+1 >= shortest && StartsWithinOneEdit(word, typed)
		}
		return len(letters) >= shortest && strings.HasPrefix(word, typed)
	}
}
