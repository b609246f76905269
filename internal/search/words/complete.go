package words

import "slices"

// Completer tells which texts complete a [Typed] Query. Grams and parts are looked up from the text's
// side, so a text costs no more for a query that has many.
type Completer struct {
	grams  map[string]bool
	starts []start
	// parts holds those that any of the starts needs.
	parts map[string]bool
}

// A start is a word that is being typed, or the last part of one.
type start struct {
	prefix Prefix
	isGram bool
	// needs are the word's other parts, each once.
	needs []string
}

// Completer takes a [Typed] Query. If fuzzy, each word is allowed one edit.
func (q Query) Completer(fuzzy bool) *Completer {
	c := &Completer{grams: map[string]bool{}, parts: map[string]bool{}}
	for _, word := range q.Words() {
		if IsGram(word.Term) {
			c.grams[word.Term] = true
		} else {
			c.starts = append(c.starts, start{prefix: NewPrefix(word.Term, fuzzy)})
		}
		last := len(word.Parts) - 1
		if last < 0 {
			continue
		}
		needs := slices.Compact(slices.Sorted(slices.Values(word.Parts[:last])))
		c.starts = append(c.starts, start{NewPrefix(word.Parts[last], fuzzy), IsGram(word.Parts[last]), needs})
		for _, part := range needs {
			c.parts[part] = true
		}
	}
	return c
}

// IsCompletedBy reports whether a text has a term that starts with a word of the Query, or has a
// word's parts, of which the last need only start one.
func (c *Completer) IsCompletedBy(text string) bool {
	isStarted := make([]bool, len(c.starts))
	has := map[string]bool{}
	for term := range In(text) {
		if c.grams[term.Folded] {
			return true
		}
		if c.parts[term.Folded] {
			has[term.Folded] = true
		}
		for i, s := range c.starts {
			isStarted[i] = isStarted[i] || s.fits(term.Folded)
		}
	}
	lacks := func(part string) bool { return !has[part] }
	for i, s := range c.starts {
		if isStarted[i] && !slices.ContainsFunc(s.needs, lacks) {
			return true
		}
	}
	return false
}

func (s start) fits(term string) bool {
	if s.isGram {
		return term == s.prefix.typed
	}
	return s.prefix.Fit(term) > 0
}
