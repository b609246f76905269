package agent

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// timedRows stands in for a database. The row at index i has the id i and the time times[i].
type timedRows struct {
	times []int
	sorts int
}

// find gives tied rows in the reverse of the right order, unless the query breaks ties.
func (r *timedRows) find(q security.Query, yield func(security.Row) bool) error {
	ids := make([]int, len(r.times))
	for i := range ids {
		ids[i] = i
	}
	if len(q.Order) == 2 {
		r.sorts++
	} else {
		slices.Reverse(ids)
		slices.SortStableFunc(ids, func(a, b int) int { return cmp.Compare(r.times[a], r.times[b]) })
	}
	for _, id := range ids[min(q.Skip, len(ids)):min(q.Skip+q.Limit, len(ids))] {
		if !yield(security.Row(fmt.Sprintf(`{"objectId":"%d","createdAt":%d}`, id, r.times[id]))) {
			break
		}
	}
	return nil
}

func (r *timedRows) checkPage(t *testing.T, skip, limit, stopAfter int) {
	t.Helper()
	var got, want []string
	for id := skip; id < min(skip+limit, skip+stopAfter, len(r.times)); id++ {
		want = append(want, fmt.Sprint(id))
	}
	collect := func(row security.Row) bool {
		got = append(got, row.ID())
		return len(got) < stopAfter
	}
	q := security.Query{Order: make([]security.Sort, 2), Skip: skip, Limit: limit}
	if err := findAvoidingSort(q, "createdAt", collect, r.find); err != nil || !slices.Equal(got, want) {
		t.Errorf("times %v, skip %d, limit %d, stop after %d: got %v and %v, want %v",
			r.times, skip, limit, stopAfter, got, err, want)
	}
}

func TestEveryPageIsInFullOrderAndOnlyATieCostsASort(t *testing.T) {
	const size = 5
	// Each bit says whether a row ties with the one before it.
	for ties := range 1 << (size - 1) {
		rows := &timedRows{times: make([]int, size)}
		for i := 1; i < size; i++ {
			rows.times[i] = rows.times[i-1]
			if ties&(1<<(i-1)) == 0 {
				rows.times[i]++
			}
		}
		for skip := range size + 2 {
			for limit := 1; limit <= size+1; limit++ {
				rows.checkPage(t, skip, limit, size+1)
				rows.checkPage(t, skip, limit, 2)
			}
		}
		if (rows.sorts > 0) != (ties > 0) {
			t.Errorf("times %v cost %d sorts", rows.times, rows.sorts)
		}
	}
}
