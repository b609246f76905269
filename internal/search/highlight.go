package search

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
	// notInQuery is the stem of a word that is no hit.
	notInQuery = -1
)

// Highlight is a passage of a field that has words of the query.
type Highlight struct {
	Path string
	// Texts are the passage, in order and unchanged.
	Texts []Span
}

// Span is a part of a passage.
type Span struct {
	Value string
	// Type is "hit" for a word of the query, and otherwise "text".
	Type string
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
func completions(values []string, typed words.Query, fuzzy bool) []string {
	if len(values) == 1 {
		return values
	}
	return slices.DeleteFunc(values, func(value string) bool { return !typed.IsCompletedBy(value, fuzzy) })
}

// A passage is some words of one text, each with the place of its stem in the query, or notInQuery.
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

func (w markedWord) isHit() bool { return w.stem != notInQuery }

// highlights returns the best passages in the order of the text.
func highlights(field string, texts []string, language words.Language, query string) (found []Highlight) {
	m := newMarker(language, query, texts)
	counts := make([]int, len(m.stems))
	var passages []passage
	for _, text := range texts {
		marked := m.mark(text)
		for _, word := range marked {
			if word.isHit() {
				counts[word.stem]++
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

// appendPassages cuts a text into passages around its hits. No word is in two of them.
func appendPassages(passages []passage, text string, marked []markedWord) []passage {
	firstUnused := 0
	for i, word := range marked {
		if i < firstUnused || !word.isHit() {
			continue
		}
		start := passageStart(marked, i, firstUnused)
		end := passageEnd(marked, i, start)
		passages = append(passages, passage{text: text, words: marked[start:end], order: len(passages)})
		firstUnused = end
	}
	return passages
}

// followsClosely reports whether a word is near enough to the one before to share its passage.
func followsClosely(marked []markedWord, i int) bool {
	return marked[i].start-marked[i-1].end <= maxGapBytes
}

func passageStart(marked []markedWord, firstHit, firstUnused int) int {
	start := firstHit
	for start > max(firstUnused, firstHit-contextWords) && followsClosely(marked, start) {
		start--
	}
	return start
}

// passageEnd returns the place after the passage's last word. Each further hit extends it.
func passageEnd(marked []markedWord, firstHit, start int) int {
	lastHit := firstHit
	end := firstHit + 1
	for end < min(len(marked), lastHit+contextWords+1, start+passageWords) && followsClosely(marked, end) {
		if marked[end].isHit() {
			lastHit = end
		}
		end++
	}
	return end
}

// weigh counts each of the query's words once, by how seldom the whole field has it.
func (p *passage) weigh(counts []int) {
	var counted []int
	for _, word := range p.words {
		if word.isHit() && !slices.Contains(counted, word.stem) {
			counted = append(counted, word.stem)
			p.rarity += 1 / float64(counts[word.stem])
		}
	}
}

func (p *passage) spans() []Span {
	var spans []Span
	at := p.words[0].start
	for _, word := range p.words {
		if word.isHit() {
			spans = appendSpan(spans, p.text[at:word.start], "text")
			spans = appendSpan(spans, p.text[word.start:word.end], "hit")
			at = word.end
		}
	}
	end := p.words[len(p.words)-1].end
	return appendSpan(spans, p.text[at:end], "text")
}

func appendSpan(spans []Span, value, kind string) []Span {
	if value == "" {
		return spans
	}
	return append(spans, Span{Value: value, Type: kind})
}
