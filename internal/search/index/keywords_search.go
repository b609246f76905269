package index

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
)

// Match is a row that has some of a query's words.
type Match struct {
	ID    string
	Score float64
}

// sums holds a number for each version, and lists those that are not 0.
type sums struct {
	of      []float32
	touched []int32
}

func (s *sums) resize(versions int) {
	s.of = zeros(s.of, versions)
	s.touched = s.touched[:0]
}

// add takes a positive amount.
func (s *sums) add(number int32, amount float32) {
	if s.of[number] == 0 {
		s.touched = append(s.touched, number)
	}
	s.of[number] += amount
}

// moveTo adds the sums to others, and leaves them 0.
func (s *sums) moveTo(others *sums) {
	for _, number := range s.touched {
		others.add(number, s.of[number])
		s.of[number] = 0
	}
	s.touched = s.touched[:0]
}

func (s *sums) reset() {
	for _, number := range s.touched {
		s.of[number] = 0
	}
	s.touched = s.touched[:0]
}

func zeros(list []float32, n int) []float32 {
	list = slices.Grow(list[:0], n)[:n]
	clear(list)
	return list
}

// A tally holds a search's numbers, by version.
type tally struct {
	selected []int32
	fields   []weighedField
	score    sums
	// term is what one term has found, and group one group of the query.
	term, group sums
	// parts is what the parts of one word have found, and partsFound counts them.
	parts, partsFound sums
}

// A weighedField is a field that is searched.
type weighedField struct {
	*field
	// weight is 0 outside the selection.
	weight []float32
	// rows is how many selected rows have words in it.
	rows int
}

var tallies = sync.Pool{New: func() any { return new(tally) }}

// A role is what a term is to its query.
type role int

const (
	asWord role = iota
	asPart
	asLastPart
	asExact
)

// A method is one way to score rows.
type method interface {
	weigh(f *weighedField, selected []int32)
	// find scores the rows that have a term.
	find(f *weighedField, term string, as role, into *sums)
}

// untilDone finds nothing more once a search's caller has gone. Each term can cost a pass over the index.
type untilDone struct {
	method
	done <-chan struct{}
}

func (u untilDone) find(f *weighedField, term string, as role, into *sums) {
	select {
	case <-u.done:
	default:
		u.method.find(f, term, as, into)
	}
}

// search returns the n best selected rows.
func (k *Keywords) search(
	ctx context.Context, query words.Query, m method, columns []string, among Selection, n int,
) ([]Match, error) {
	m = untilDone{m, ctx.Done()}
	t := tallies.Get().(*tally)
	defer t.release()
	k.mu.RLock()
	defer k.mu.RUnlock()
	t.start(k, among)
	for _, f := range k.fields {
		if slices.Contains(columns, f.column) {
			m.weigh(t.addField(f), t.selected)
		}
	}
	if slices.ContainsFunc(query, hasSeveralTerms) {
		t.group.resize(len(k.slotOf))
		t.parts.resize(len(k.slotOf))
		t.partsFound.resize(len(k.slotOf))
	}
	for _, group := range query {
		t.addGroup(group, m)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return k.best(t, n), nil
}

func hasSeveralTerms(group words.Group) bool {
	return group.Exact != "" || len(group.Words) > 1 || group.Words[0].Parts != nil
}

func (t *tally) start(k *Keywords, among Selection) {
	t.score.resize(len(k.slotOf))
	t.term.resize(len(k.slotOf))
	t.selected = t.selected[:0]
	for _, slot := range among.slots(&k.table) {
		if number := k.current[slot].number; number != dead {
			t.selected = append(t.selected, number)
		}
	}
}

// addField uses the weights of an earlier search again.
func (t *tally) addField(f *field) *weighedField {
	t.fields = slices.Grow(t.fields, 1)[:len(t.fields)+1]
	added := &t.fields[len(t.fields)-1]
	*added = weighedField{field: f, weight: zeros(added.weight, len(f.lengths))}
	return added
}

// release lets go of the fields, so that the pool keeps no index alive.
func (t *tally) release() {
	for i := range t.fields {
		t.fields[i].field = nil
	}
	t.fields = t.fields[:0]
	tallies.Put(t)
}

// addGroup lifts the rows that have a group as it was written above all that only have its words.
func (t *tally) addGroup(group words.Group, m method) {
	if group.Exact == "" {
		t.addWords(group.Words, m, &t.score)
		return
	}
	t.addWords(group.Words, m, &t.group)
	var best float32
	for _, number := range t.group.touched {
		best = max(best, t.group.of[number])
	}
	t.group.moveTo(&t.score)
	for i := range t.fields {
		m.find(&t.fields[i], group.Exact, asExact, &t.term)
		t.term.moveTo(&t.group)
	}
	for _, number := range t.group.touched {
		t.group.of[number] += best
	}
	t.group.moveTo(&t.score)
}

func (t *tally) addWords(sought []words.Sought, m method, into *sums) {
	for i := range t.fields {
		for _, word := range sought {
			m.find(&t.fields[i], word.Term, asWord, &t.term)
			t.term.moveTo(into)
			t.addParts(&t.fields[i], word.Parts, m, into)
		}
	}
}

// addParts gives a row that has all the parts of a word the mean of their scores.
func (t *tally) addParts(f *weighedField, parts []string, m method, into *sums) {
	if len(parts) == 0 {
		return
	}
	for i, part := range parts {
		as := asPart
		if i == len(parts)-1 {
			as = asLastPart
		}
		m.find(f, part, as, &t.term)
		for _, number := range t.term.touched {
			t.partsFound.add(number, 1)
		}
		t.term.moveTo(&t.parts)
	}
	all := float32(len(parts))
	for _, number := range t.parts.touched {
		if t.partsFound.of[number] == all {
			into.add(number, t.parts.of[number]/all)
		}
	}
	t.parts.reset()
	t.partsFound.reset()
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
		score := float64(t.score.of[number])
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
