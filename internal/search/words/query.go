package words

import "strings"

// Query is what a text asks for. A row matches if it has any of the words.
type Query []Group

// Group is the words that were written as one, or else a single word.
type Group struct {
	Words []Sought
	// Exact, unless empty, is the term of the rows that have the Group just as it was written.
	Exact string
}

// Sought is a word of a Query. A text has it if it has the Term, or else all of the Parts.
type Sought struct {
	Term  string
	Parts []string
}

// Query cuts a text as [In] does. Forms of one word count once.
func (l Language) Query(text string) Query {
	var query Query
	for r := range runsIn(text) {
		if r.script != nil {
			for _, gram := range r.soughtGrams(text) {
				query = append(query, Group{Words: []Sought{{Term: gram}}})
			}
			continue
		}
		for token := range tokensIn(text, r.span) {
			query = append(query, l.group(text, token))
		}
	}
	return l.withoutRepeats(query)
}

func (l Language) group(text string, t token) Group {
	var group Group
	for _, word := range t {
		group.Words = append(group.Words, l.sought(text, withoutClitics(text, word)))
	}
	written := fold(t.span().of(text))
	if first := group.Words[0]; written != first.Term || len(first.Parts) > 1 {
		group.Exact = written
	}
	return group
}

func (l Language) sought(text string, word span) Sought {
	written := word.of(text)
	sought := Sought{Term: fold(written)}
	// Turkish writes the endings of a name after an apostrophe.
	if ending := strings.IndexAny(written, apostrophes); l == turkishLanguage && ending > 0 {
		sought.Parts = []string{fold(written[:ending])}
		return sought
	}
	for _, part := range smallestPartsOf(text, word) {
		sought.Parts = append(sought.Parts, fold(part.of(text)))
	}
	if sought.Parts == nil {
		sought.Parts = withoutAnyOf(articles, sought.Term)
	}
	return sought
}

func (l Language) withoutRepeats(query Query) Query {
	var kept Query
	stems := map[string]bool{}
	exacts := map[string]bool{}
	for _, group := range query {
		var fresh Group
		for _, word := range group.Words {
			if stem := l.Stem(word.Term); !stems[stem] {
				stems[stem] = true
				fresh.Words = append(fresh.Words, word)
			}
		}
		if !exacts[group.Exact] {
			exacts[group.Exact] = true
			fresh.Exact = group.Exact
		}
		if fresh.Words != nil || fresh.Exact != "" {
			kept = append(kept, fresh)
		}
	}
	return kept
}

// Words returns those of every Group.
func (q Query) Words() []Sought {
	var all []Sought
	for _, group := range q {
		all = append(all, group.Words...)
	}
	return all
}

// Typed returns the Query of a text that is still being typed, whose words have no forms yet.
func Typed(text string) Query { return Language("none").Query(text) }
