package retrieval

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
)

const (
	maxHighlights = 3
	// contextWords is how many words a passage keeps on each side of a hit, and passageWords in all.
	contextWords = 6
	passageWords = 40
	// maxGapBytes ends a passage at a long run of anything but words.
	maxGapBytes = 200
)

// Highlight is a passage of a field that has words of the query.
type Highlight struct {
	Path string `json:"path"`
	// Texts are the passage, in order and unchanged.
	Texts []Span `json:"texts"`
}

// Span is a part of a passage.
type Span struct {
	Value string `json:"value"`
	// Type is "hit" for a word of the query, and otherwise "text".
	Type string `json:"type"`
}

// textsOf returns a row's string, or the strings of its array.
func textsOf(row json.RawMessage, field string) (texts []string) {
	for _, value := range gjson.GetBytes(row, field).Array() {
		if value.Type == gjson.String {
			texts = append(texts, value.Str)
		}
	}
	return texts
}

// completions keeps the members of an array that match. An only value matched by being found,
// perhaps by an analyzer of Atlas that we do not know.
func completions(values []string, prefixes []words.Prefix) []string {
	if len(values) == 1 {
		return values
	}
	return slices.DeleteFunc(values, func(value string) bool {
		for word := range words.In(value) {
			if slices.ContainsFunc(prefixes, func(p words.Prefix) bool { return p.Fit(word.Folded) > 0 }) {
				return false
			}
		}
		return true
	})
}

// A passage is some words of one text, each with the place of its stem in the query, or -1.
type passage struct {
	text  string
	words []markedWord
	// order is its place among all passages, and rarity grows with hits that the field seldom has.
	order  int
	rarity float64
}

type markedWord struct {
	start, end, stem int
}

// highlights returns the best passages in the order of the text.
func highlights(field string, texts []string, language words.Language, query string) (found []Highlight) {
	stems := language.Stems(query)
	places, counts := map[string]int{}, make([]int, len(stems))
	var passages []passage
	for _, text := range texts {
		var marked []markedWord
		for word := range words.In(text) {
			place, known := places[word.Folded]
			if !known {
				place = slices.Index(stems, language.Stem(word.Folded))
				places[word.Folded] = place
			}
			if marked = append(marked, markedWord{word.Start, word.End, place}); place >= 0 {
				counts[place]++
			}
		}
		passages = appendPassages(passages, text, marked)
	}
	for i := range passages {
		passages[i].weigh(counts)
	}
	slices.SortStableFunc(passages, func(a, b passage) int { return cmp.Compare(b.rarity, a.rarity) })
	passages = passages[:min(len(passages), maxHighlights)]
	slices.SortFunc(passages, func(a, b passage) int { return a.order - b.order })
	for _, p := range passages {
		found = append(found, Highlight{field, p.spans()})
	}
	return found
}

func appendPassages(passages []passage, text string, marked []markedWord) []passage {
	joins := func(i int) bool { return marked[i].start-marked[i-1].end <= maxGapBytes }
	for at, free := 0, 0; at < len(marked); at++ {
		if marked[at].stem < 0 {
			continue
		}
		from, lastHit := at, at
		for from > max(free, lastHit-contextWords) && joins(from) {
			from--
		}
		for at+1 < min(len(marked), lastHit+contextWords+1, from+passageWords) && joins(at+1) {
			if at++; marked[at].stem >= 0 {
				lastHit = at
			}
		}
		free = at + 1
		passages = append(passages, passage{text: text, words: marked[from:free], order: len(passages)})
	}
	return passages
}

func (p *passage) weigh(counts []int) {
	for i, word := range p.words {
		if word.stem >= 0 && !slices.ContainsFunc(p.words[:i], func(earlier markedWord) bool { return earlier.stem == word.stem }) {
			p.rarity += 1 / float64(counts[word.stem])
		}
	}
}

func (p *passage) spans() (spans []Span) {
	at := p.words[0].start
	add := func(end int, kind string) {
		if end > at {
			spans, at = append(spans, Span{p.text[at:end], kind}), end
		}
	}
	for _, word := range p.words {
		if word.stem >= 0 {
			add(word.start, "text")
			add(word.end, "hit")
		}
	}
	add(p.words[len(p.words)-1].end, "text")
	return spans
}
