package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// tiedRows stands in for a database. Its rows are in their full order.
type tiedRows struct {
	rows []security.Row
	// sorts counts the reads that break ties among all rows, and reads all of them.
	sorts, reads int
	hasNoWindow  bool
	// again, if set, is an edited row that the first read meets a second time.
	again security.Row
}

// newTiedRows takes a bit for each row, which says whether it ties with the one before it.
func newTiedRows(size, ties int, format string) *tiedRows {
	table := &tiedRows{}
	cost := 0
	for i := range size {
		if ties&(1<<i) == 0 {
			cost++
		}
		table.rows = append(table.rows, security.Row(fmt.Sprintf(format, i, cost)))
	}
	return table
}

// find gives tied rows in the reverse of the right order, unless the query breaks ties.
func (r *tiedRows) find(q security.Query, yield func(security.Row) bool) error {
	r.reads++
	rows := slices.Clone(r.rows)
	if q.Where != nil {
		matches := security.Matcher(q.Where)
		rows = slices.DeleteFunc(rows, func(row security.Row) bool {
			passes, _ := matches(context.Background(), row) // that context never ends
			return !passes
		})
	} else if len(q.Order) == 2 {
		r.sorts++
	}
	if len(r.again) > 0 && r.reads == 1 {
		rows = append(rows, r.again)
	}
	slices.Reverse(rows)
	security.SortRows(rows, q.Order)
	for _, row := range rows[min(q.Skip, len(rows)):min(q.Skip+q.Limit, len(rows))] {
		if !yield(row) {
			break
		}
	}
	return nil
}

func byCost(t *testing.T) security.Query {
	t.Helper()
	fields := []security.Field{{Name: "objectId", Type: security.TypeString}, {Name: "cost", Type: security.TypeNumber}}
	schema := security.NewSchema([]security.Class{{Name: "Job", Fields: fields}})
	view, err := new(security.Policy).For(schema, security.Principal{Master: true}).View("Job", security.Find)
	if err != nil {
		t.Fatal(err)
	}
	order, err := view.Order("cost", nil)
	if err != nil {
		t.Fatal(err)
	}
	return security.Query{View: view, Order: order}
}

func (r *tiedRows) checkPage(t *testing.T, q security.Query, stopAfter int) {
	t.Helper()
	var got, want []string
	for i := q.Skip; i < min(q.Skip+q.Limit, q.Skip+stopAfter, len(r.rows)); i++ {
		want = append(want, r.rows[i].ID())
	}
	collect := func(row security.Row) bool {
		got = append(got, row.ID())
		return len(got) < stopAfter
	}
	read := &orderedRead{
		query: q, page: newOrderedPage(q, collect), find: r.find, isIndexed: true,
		hasWindow: !r.hasNoWindow, memory: load.NewHold(t.Context(), load.Rows),
	}
	if err := read.run(); err != nil || !slices.Equal(got, want) {
		t.Errorf("%.40s, skip %d, limit %d, stop after %d: got %v and %v, want %v",
			r.rows, q.Skip, q.Limit, stopAfter, got, err, want)
	}
}

func TestEveryPageIsInFullOrderAndNoTieCostsASortOfAllRows(t *testing.T) {
	const size = 16
	q := byCost(t)
	for name, format := range map[string]string{
		"plain":        `{"objectId":"r%02d","cost":%d}`,
		"fractions":    `{"objectId":"r%02d","cost":%d.1}`,
		"imported ids": `{"objectId":"%02d","cost":%d}`,
	} {
		// Each pattern comes twice: with ties after it to the last row, and with none.
		for pattern := range 1 << 6 {
			table := newTiedRows(size, pattern&^1|pattern&1*0xffc0, format)
			for _, table.hasNoWindow = range []bool{false, true} {
				for _, q.Skip = range []int{0, 1, 3} {
					for q.Limit = 1; q.Limit <= 5; q.Limit++ {
						table.checkPage(t, q, size)
						table.checkPage(t, q, 2)
					}
				}
			}
			if table.sorts > 0 {
				t.Errorf("%s: %s cost %d sorts", name, table.rows, table.sorts)
			}
			q.Limit = size + 1
			table.checkPage(t, q, size+1)
		}
	}
}

func TestShortRunsOfTiesNeedNoSecondRead(t *testing.T) {
	table := newTiedRows(30, 0b1110_1110_1110, `{"objectId":"r%02d","cost":%d}`)
	q := byCost(t)
	q.Limit = 10
	table.checkPage(t, q, q.Limit)
	if table.reads != 1 {
		t.Errorf("the page took %d reads, want 1", table.reads)
	}
}

func TestARowThatComesTwiceLeavesNoPageShort(t *testing.T) {
	table := newTiedRows(16, 0xfff0, `{"objectId":"r%02d","cost":%d}`)
	table.again = security.Row(`{"objectId":"r00","cost":2.5}`)
	q := byCost(t)
	q.Limit = 4
	table.checkPage(t, q, q.Limit)
}

func TestAPageThatMetARowTwiceDoesNotPassForTheLast(t *testing.T) {
	const limit = 2
	q := byCost(t)
	var err error
	q.Select, err = q.View.Select(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		ids   string
		asked int
		fails bool
	}{
		{ids: "a b a", asked: 3, fails: true},
		{ids: "a b c", asked: 3},
		{ids: "a a", asked: 3},
		{ids: "a b a c", asked: 4},
	} {
		out := pageOutput{limit: limit, yield: func(json.RawMessage) bool { return true }}
		reader := &pageReader{pager: &Pager{query: q}, out: out, seen: map[string]bool{}}
		for cost, id := range strings.Fields(test.ids) {
			reader.add(security.Row(fmt.Sprintf(`{"objectId":%q,"cost":%d}`, id, cost)))
		}
		err := reader.finish(test.asked)
		if fails := err != nil && security.AsError(err).Code == security.Unavailable; fails != test.fails {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestPagesThatNoWindowHoldsAreInFullOrder(t *testing.T) {
	large := `{"objectId":"r%02d","cost":%d,"text":"` + strings.Repeat("x", maxHeldBytes/3) + `"}`
	q := byCost(t)
	q.Limit = 8
	for _, ties := range []int{0, 0b10, 0b1111_1000, 0xffff} {
		table := newTiedRows(12, ties, large)
		table.checkPage(t, q, q.Limit)
		table.checkPage(t, q, 2)
		if table.sorts > 0 {
			t.Errorf("large rows with the ties %b cost %d sorts", ties, table.sorts)
		}
	}
	table := newTiedRows(62, 0b1110_1110<<50, `{"objectId":"r%02d","cost":%d}`)
	table.hasNoWindow = true
	for q.Skip = maxWindowSkip; q.Skip < 64; q.Skip++ {
		table.checkPage(t, q, q.Limit)
	}
}
