package search

import (
	"cmp"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
)

// joinedBytes is how much of a text without spaces counts as one word of context.
const joinedBytes = 12

// A marker finds a query's words in the texts of one field.
type marker struct {
	language words.Language
	// stems numbers those of the terms that are hits.
	stems map[string]int
	// stemOf saves stemming a term twice.
	stemOf map[string]string
}

// newMarker counts the parts of a word only if the texts have them all, as the search did.
func newMarker(language words.Language, query string, texts []string) *marker {
	m := &marker{language: language, stems: map[string]int{}, stemOf: map[string]string{}}
	sought := language.Query(query).Words()
	missing := map[string]bool{}
	for _, word := range sought {
		m.seek(word.Term)
		for _, part := range word.Parts {
			missing[m.stem(part)] = true
		}
	}
	if len(missing) == 0 {
		return m
	}
	for _, text := range texts {
		for term := range words.In(text) {
			delete(missing, m.stem(term.Folded))
		}
	}
	for _, word := range sought {
		if slices.ContainsFunc(word.Parts, func(part string) bool { return missing[m.stem(part)] }) {
			continue
		}
		for _, part := range word.Parts {
			m.seek(part)
		}
	}
	return m
}

func (m *marker) seek(term string) {
	stem := m.stem(term)
	if _, isSought := m.stems[stem]; !isSought {
		m.stems[stem] = len(m.stems)
	}
}

func (m *marker) stem(term string) string {
	const maxRemembered = 10_000
	stem, known := m.stemOf[term]
	if known {
		return stem
	}
	stem = m.language.Stem(term)
	if len(m.stemOf) < maxRemembered {
		m.stemOf[term] = stem
	}
	return stem
}

// mark returns a text's words in order. A word with a hit inside is cut around it.
func (m *marker) mark(text string) []markedWord {
	var all, hits []markedWord
	for term := range words.In(text) {
		if term.Kind == words.Whole {
			all = widened(all, term)
			continue
		}
		if term.Kind == words.Word {
			all = appendWord(all, term)
		}
		if place, isHit := m.stems[m.stem(term.Folded)]; isHit {
			hits = append(hits, markedWord{term.Start, term.End, place})
		}
	}
	return cutAround(all, merged(hits))
}

// appendWord joins a few characters that have no space between them.
func appendWord(all []markedWord, word words.Term) []markedWord {
	if last := len(all) - 1; last >= 0 && all[last].end == word.Start && word.End-all[last].start <= joinedBytes {
		all[last].end = word.End
		return all
	}
	return append(all, markedWord{word.Start, word.End, notInQuery})
}

// widened gives the last word its elision or possessive back, so that no passage cuts those off.
func widened(all []markedWord, whole words.Term) []markedWord {
	last := len(all) - 1
	coversOnlyLast := whole.End >= all[last].end && (last == 0 || whole.Start >= all[last-1].end)
	if coversOnlyLast {
		all[last].start = min(all[last].start, whole.Start)
		all[last].end = whole.End
	}
	return all
}

// merged sorts hits, and makes one of those that overlap.
func merged(hits []markedWord) []markedWord {
	slices.SortFunc(hits, func(a, b markedWord) int { return cmp.Or(a.start-b.start, b.end-a.end, a.stem-b.stem) })
	var kept []markedWord
	for _, hit := range hits {
		if last := len(kept) - 1; last >= 0 && hit.start < kept[last].end {
			kept[last].end = max(kept[last].end, hit.end)
			continue
		}
		kept = append(kept, hit)
	}
	return kept
}

// cutAround returns the hits, and between them what they leave of the words.
func cutAround(all, hits []markedWord) []markedWord {
	var marked []markedWord
	done := 0
	keepRest := func(word markedWord, until int) {
		if start := max(word.start, done); start < until {
			marked = append(marked, markedWord{start, until, notInQuery})
		}
	}
	for _, word := range all {
		for len(hits) > 0 && hits[0].start < word.end {
			keepRest(word, hits[0].start)
			marked = append(marked, hits[0])
			done = hits[0].end
			hits = hits[1:]
		}
		keepRest(word, word.end)
	}
	return marked
}
