package index

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
)

// BM25's parameters, at Lucene's values.
const (
	saturation = 1.2
	lengthBias = 0.75
)

// Match is a row that has some of a query's words.
type Match struct {
	ID    string
	Score float64
}

// A tally holds a search's numbers, by version.
type tally struct {
	score []float32
	// weight is 0 outside the selection. part is what one word of the query has found, in touched.
	weight, part []float32
	touched      []int32
	selected     []int32
}

var tallies = sync.Pool{New: func() any { return new(tally) }}

func zeros(list []float32, n int) []float32 {
	list = slices.Grow(list[:0], n)[:n]
	clear(list)
	return list
}

// search returns the n best selected rows, once add has scored each of the columns.
func (k *Keywords) search(columns []string, among Selection, n int, add func(*tally, *field)) []Match {
	t := tallies.Get().(*tally)
	defer tallies.Put(t)
	k.mu.RLock()
	defer k.mu.RUnlock()
	versions := len(k.slotOf)
	t.score = zeros(t.score, versions)
	t.part = zeros(t.part, versions)
	t.selected = t.selected[:0]
	for _, slot := range among(&k.table) {
		if number := k.current[slot].number; number != dead {
			t.selected = append(t.selected, number)
		}
	}
	for _, f := range k.fields {
		if slices.Contains(columns, f.column) {
			t.weight = zeros(t.weight, versions)
			add(t, f)
		}
	}
	return k.best(t, n)
}

// best breaks ties by id, since the order of slots depends on rows outside the selection.
func (k *Keywords) best(t *tally, n int) []Match {
	byRank := func(a, b Match) int {
		if a.Score != b.Score {
			return cmp.Compare(b.Score, a.Score)
		}
		return strings.Compare(a.ID, b.ID)
	}
	var matches []Match
	var floor Match // Every match ranks ahead of it until there are n.
	for _, number := range t.selected {
		score := float64(t.score[number])
		if score == 0 || score < floor.Score {
			continue
		}
		match := Match{ID: k.rows[k.slotOf[number]].id, Score: score}
		if byRank(match, floor) >= 0 {
			continue
		}
		matches = append(matches, match)
		if len(matches) == 2*n {
			slices.SortFunc(matches, byRank)
			matches = matches[:n]
			floor = matches[n-1]
		}
	}
	slices.SortFunc(matches, byRank)
	return matches[:min(n, len(matches))]
}

// Search returns the n best selected rows that have any word of a text, in any form, in one of the
// columns. The score is BM25 summed over the columns. Its statistics come from the selected rows
// alone, so no other row can move a score.
func (k *Keywords) Search(text string, columns []string, among Selection, n int) []Match {
	stems := k.language.Stems(text)
	return k.search(columns, among, n, func(t *tally, f *field) {
		rows := t.weighByLength(f)
		for _, stem := range stems {
			t.count(f.byStem[stem])
			having := float64(len(t.touched))
			rarity := float32(math.Log1p((float64(rows) - having + 0.5) / (having + 0.5)))
			for _, number := range t.touched {
				count := t.part[number]
				t.score[number] += rarity * count / (count + t.weight[number])
				t.part[number] = 0
			}
		}
	})
}

// weighByLength returns how many selected rows have words in the field.
func (t *tally) weighByLength(f *field) (rows int) {
	total := 0
	for _, number := range t.selected {
		total += int(f.lengths[number])
		if f.lengths[number] > 0 {
			rows++
		}
	}
	perWord := float32(saturation * lengthBias * float64(rows) / float64(max(total, 1)))
	for _, number := range t.selected {
		t.weight[number] = saturation*(1-lengthBias) + perWord*float32(f.lengths[number])
	}
	return rows
}

// count adds up how often each selected row has the forms of one word.
func (t *tally) count(forms []*word) {
	// Local copies stay in registers through the loop.
	touched := t.touched[:0]
	weight := t.weight
	part := t.part
	for _, form := range forms {
		for _, p := range form.postings {
			if number := p.version(); weight[number] != 0 {
				if part[number] == 0 {
					touched = append(touched, number)
				}
				part[number] += float32(p.count())
			}
		}
	}
	t.touched = touched
}

// Complete returns the n best selected rows in which a word of the column starts with any of the
// prefixes. Each prefix adds its best fit, and shorter values come first among equals.
func (k *Keywords) Complete(prefixes []words.Prefix, column string, among Selection, n int) []Match {
	const brevity = 0.1
	return k.search([]string{column}, among, n, func(t *tally, f *field) {
		for _, number := range t.selected {
			t.weight[number] = 1 + brevity/float32(1+f.lengths[number])
		}
		for _, prefix := range prefixes {
			t.touched = t.touched[:0]
			for _, w := range f.words {
				if fit := prefix.Fit(w.text); fit > 0 {
					t.raise(w, fit)
				}
			}
			for _, number := range t.touched {
				t.score[number] += t.part[number] * t.weight[number]
				t.part[number] = 0
			}
		}
	})
}

func (t *tally) raise(w *word, fit float32) {
	for _, p := range w.postings {
		if number := p.version(); t.weight[number] != 0 {
			if t.part[number] == 0 {
				t.touched = append(t.touched, number)
			}
			t.part[number] = max(t.part[number], fit)
		}
	}
}
