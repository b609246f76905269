package search

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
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
	// completionBytes is a place in a growing list, which is several times a short member.
	completionBytes = 24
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

// textsOf yields a row's string, or the strings of its array. A list of an array's members would take
// many times the row.
func textsOf(row json.RawMessage, field string) iter.Seq[string] {
	value := gjson.GetBytes(row, field)
	return func(yield func(string) bool) {
		if value.IsObject() {
			return
		}
		value.ForEach(func(_, member gjson.Result) bool { return member.Type != gjson.String || yield(member.Str) })
	}
}

// completions keeps the members of an array that match. An only value matched by being found,
// perhaps by an analyzer of Atlas that we do not know.
func completions(ctx context.Context, values iter.Seq[string], typed *words.Completer) ([]string, error) {
	if only, isOnly := onlyOf(values); isOnly {
		return []string{only}, nil
	}
	var kept []string
	for value := range values {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if !typed.IsCompletedBy(value) {
			continue
		}
		if err := load.Keep(ctx, load.Rows, completionBytes); err != nil {
			return nil, err
		}
		kept = append(kept, value)
	}
	return kept, nil
}

func onlyOf(values iter.Seq[string]) (only string, isOnly bool) {
	for value := range values {
		if isOnly {
			return "", false
		}
		only, isOnly = value, true
	}
	return only, isOnly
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

// highlights returns the best passages in the order of the text. It reads the texts once to count the
// hits and again to weigh the passages, so that it holds only a few words of a text of any length.
func highlights(
	ctx context.Context, field string, texts iter.Seq[string], language words.Language, sought []words.Sought,
) ([]Highlight, error) {
	m, err := newMarker(ctx, language, sought, texts)
	if err != nil {
		return nil, err
	}
	c := chooser{counts: make([]int, len(m.stems))}
	for text := range texts {
		if err := m.mark(ctx, text, c.count); err != nil {
			return nil, err
		}
	}
	for text := range texts {
		c.current.text = text
		if err := m.mark(ctx, text, c.add); err != nil {
			return nil, err
		}
		c.endPassage()
	}
	slices.SortFunc(c.best, func(a, b passage) int { return a.order - b.order })
	var found []Highlight
	for _, p := range c.best {
		found = append(found, Highlight{field, p.spans()})
	}
	return found, nil
}

// A chooser cuts marked words into passages around their hits, and keeps the best. No word is in two.
type chooser struct {
	// counts holds how often the whole field has each stem.
	counts []int
	// best is rarest first, and then earliest first.
	best    []passage
	current passage
	// throughLastHit counts the current words up to and with the last hit. While it is 0, they are the
	// context of a hit that may come.
	throughLastHit int
}

func (c *chooser) count(word markedWord) {
	if word.isHit() {
		c.counts[word.stem]++
	}
}

func (c *chooser) add(word markedWord) {
	if !c.goesOnTo(word) {
		c.endPassage()
	}
	c.current.words = append(c.current.words, word)
	switch {
	case word.isHit():
		c.throughLastHit = len(c.current.words)
	case c.throughLastHit == 0 && len(c.current.words) > contextWords:
		c.current.words = slices.Delete(c.current.words, 0, 1)
	}
}

// goesOnTo reports whether a word belongs with the current ones. Each further hit extends a passage.
func (c *chooser) goesOnTo(word markedWord) bool {
	n := len(c.current.words)
	if n > 0 && word.start-c.current.words[n-1].end > maxGapBytes {
		return false
	}
	return c.throughLastHit == 0 || n < min(c.throughLastHit+contextWords, passageWords)
}

func (c *chooser) endPassage() {
	p := c.current
	p.weigh(c.counts)
	if p.rarity > 0 && (len(c.best) < maxHighlights || p.rarity > c.best[maxHighlights-1].rarity) {
		p.words = slices.Clone(p.words)
		c.best = append(c.best, p)
		slices.SortStableFunc(c.best, func(a, b passage) int { return cmp.Compare(b.rarity, a.rarity) })
		c.best = c.best[:min(len(c.best), maxHighlights)]
	}
	c.current.words = c.current.words[:0]
	c.current.order++
	c.throughLastHit = 0
}

// weigh counts each of the query's words once, by how seldom the whole field has it.
func (p *passage) weigh(counts []int) {
	counted := make([]int, 0, passageWords)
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
