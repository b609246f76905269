package index

import (
	"context"
	"math"

	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
)

// BM25's parameters, at Lucene's values.
const (
	saturation = 1.2
	lengthBias = 0.75
)

// Search returns the n best selected rows that have any word of a text, in any form, in one of the
// columns. The score is BM25 summed over the columns. Its statistics come from the selected rows
// alone, so no other row can move a score.
func (k *Keywords) Search(
	ctx context.Context, text string, columns []string, among Selection, n int,
) ([]Match, error) {
	return k.search(ctx, k.language.Query(text), bm25{k.language}, columns, among, n)
}

type bm25 struct{ language words.Language }

func (bm25) weigh(f *weighedField, selected []int32) {
	total := 0
	for _, number := range selected {
		total += int(f.lengths[number])
		if f.lengths[number] > 0 {
			f.rows++
		}
	}
	perWord := float32(saturation * lengthBias * float64(f.rows) / float64(max(total, 1)))
	for _, number := range selected {
		f.weight[number] = saturation*(1-lengthBias) + perWord*float32(f.lengths[number])
	}
}

func (b bm25) find(f *weighedField, term string, as role, into *sums) {
	if as == asExact {
		f.count(f.byText[term], into)
	} else {
		for _, form := range f.forms(b.language.Stem(term)) {
			f.count(form, into)
		}
	}
	having := float64(len(into.touched))
	rarity := float32(math.Log1p((float64(f.rows) - having + 0.5) / (having + 0.5)))
	for _, number := range into.touched {
		count := into.of[number]
		into.of[number] = rarity * count / (count + f.weight[number])
	}
}

// count adds how often each selected row has a word, which may be nil.
func (f *weighedField) count(w *word, into *sums) {
	if w == nil {
		return
	}
	// Local copies stay in registers through the loop.
	touched := into.touched
	counts := into.of
	weight := f.weight
	for _, p := range w.postings {
		if number := p.version(); weight[number] != 0 {
			if counts[number] == 0 {
				touched = append(touched, number)
			}
			counts[number] += float32(p.count())
		}
	}
	into.touched = touched
}

// Complete returns the n best selected rows in which a term of the column starts with any word of a
// text. Each word adds its best fit, and shorter values come first among equals.
func (k *Keywords) Complete(
	ctx context.Context, text string, fuzzy bool, column string, among Selection, n int,
) ([]Match, error) {
	return k.search(ctx, words.Typed(text), completion{fuzzy}, []string{column}, among, n)
}

type completion struct{ fuzzy bool }

func (completion) weigh(f *weighedField, selected []int32) {
	const brevity = 0.1
	for _, number := range selected {
		f.weight[number] = 1 + brevity/float32(1+f.lengths[number])
	}
}

func (c completion) find(f *weighedField, term string, as role, into *sums) {
	if as == asPart || words.IsGram(term) {
		if w := f.byText[term]; w != nil {
			f.raise(w, 1, into)
		}
		return
	}
	prefix := words.NewPrefix(term, c.fuzzy && as != asExact)
	for _, w := range f.words {
		if fit := prefix.Fit(w.text); fit > 0 {
			f.raise(w, fit, into)
		}
	}
}

func (f *weighedField) raise(w *word, fit float32, into *sums) {
	for _, p := range w.postings {
		if number := p.version(); f.weight[number] != 0 {
			if into.of[number] == 0 {
				into.touched = append(into.touched, number)
			}
			into.of[number] = max(into.of[number], fit*f.weight[number])
		}
	}
}
