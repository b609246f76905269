package search

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
)

const (
	// joinedBytes is how much of a text without spaces counts as one word of context.
	joinedBytes = 12
	// markBatch is how many words and hits a marker gathers before it passes them on.
	markBatch = 512
	// unsettledWords is as far back as a later term reaches: a gram, or a word that is widened.
	unsettledWords = 4
)

// A marker finds a query's words in the texts of one field.
type marker struct {
	language words.Language
	// stems numbers those of the terms that are hits.
	stems map[string]int
	// stemOf saves stemming a term twice.
	stemOf map[string]string

	// pending and hits are what has not been passed on of the text in hand.
	pending, hits []markedWord
	// lastHit is held back while a later hit may overlap it.
	lastHit      markedWord
	holdsLastHit bool
}

// newMarker counts the parts of a word only if the texts have them all, as the search did.
func newMarker(
	ctx context.Context, language words.Language, sought []words.Sought, texts iter.Seq[string],
) (*marker, error) {
	m := &marker{language: language, stems: map[string]int{}, stemOf: map[string]string{}}
	missing := map[string]bool{}
	for _, word := range sought {
		m.seek(word.Term)
		for _, part := range word.Parts {
			missing[m.stem(part)] = true
		}
	}
	if len(missing) == 0 {
		return m, nil
	}
	for text := range texts {
		for term := range words.In(text) {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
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
	return m, nil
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

// mark passes on a text's words in order. A word with a hit inside is cut around it.
func (m *marker) mark(ctx context.Context, text string, next func(markedWord)) error {
	m.hits = m.hits[:0]
	m.lastHit = markedWord{}
	for term := range words.In(text) {
		if term.Kind == words.Whole {
			m.pending = widened(m.pending, term)
			continue
		}
		if term.Kind == words.Word {
			m.pending = appendWord(m.pending, term)
		}
		if place, isHit := m.stems[m.stem(term.Folded)]; isHit {
			m.hits = append(m.hits, markedWord{term.Start, term.End, place})
		}
		if len(m.pending) > unsettledWords && len(m.pending)+len(m.hits) >= markBatch {
			if err := ctx.Err(); err != nil {
				return err
			}
			m.passOn(len(m.pending)-unsettledWords, next)
		}
	}
	m.passOn(len(m.pending), next)
	m.passOnLastHit(next)
	return ctx.Err()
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

// passOn takes the first n pending words. It passes on their hits, making one of those that overlap,
// and between them what they leave of the words.
func (m *marker) passOn(n int, next func(markedWord)) {
	slices.SortFunc(m.hits, func(a, b markedWord) int { return cmp.Or(a.start-b.start, b.end-a.end, a.stem-b.stem) })
	passOnRest := func(word markedWord, until int) {
		start := max(word.start, m.lastHit.end)
		if start < until {
			m.passOnLastHit(next)
			next(markedWord{start, until, notInQuery})
		}
	}
	taken := 0
	for _, word := range m.pending[:n] {
		for ; taken < len(m.hits) && m.hits[taken].start < word.end; taken++ {
			hit := m.hits[taken]
			if hit.start < m.lastHit.end {
				m.lastHit.end = max(m.lastHit.end, hit.end)
				continue
			}
			passOnRest(word, hit.start)
			m.passOnLastHit(next)
			m.lastHit, m.holdsLastHit = hit, true
		}
		passOnRest(word, word.end)
	}
	m.pending = slices.Delete(m.pending, 0, n)
	m.hits = slices.Delete(m.hits, 0, taken)
}

func (m *marker) passOnLastHit(next func(markedWord)) {
	if m.holdsLastHit {
		next(m.lastHit)
		m.holdsLastHit = false
	}
}
