package paging

import (
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first generated run")
	rounds    = flag.Int("rounds", 1, "how often each order is paged on each route")
)

const rowsInRun = 14

// orders are paged by their keys, and hardOrders at times by the rows around a page's end.
var (
	orders = []string{
		"objectId", "-objectId", "-createdAt", "cost", "-cost", "name", "-name,cost", "due", "-due",
		"done,-cost", "-done,name", "client", "-client,-due",
	}
	hardOrders = []string{"info.rank", "-info.rank,cost", "tags.0", "-note"}
)

func TestPagesNeitherSkipNorRepeatUnderChange(t *testing.T) {
	onRoutes(t, everyRoute, func(t *testing.T, r route) {
		t.Parallel()
		// Pages go to two nodes in turn, which share nothing.
		nodes := []node{r.node(t), r.node(t)}
		seed := *firstSeed
		play := func(class, order string) {
			random := rand.New(rand.NewPCG(seed, 0))
			name := fmt.Sprintf("%s/%s/%d", class, order, seed)
			seed++
			t.Run(name, func(t *testing.T) {
				run := &run{t: t, app: r.app(t), random: random, class: class, order: order}
				run.play(nodes)
			})
		}
		for range *rounds {
			for _, order := range slices.Concat(orders, hardOrders) {
				play("Job", order)
			}
			for i := 0; i < 3*len(triggered) && !r.direct; i++ {
				play(triggered[i%len(triggered)], orders[seed%uint64(len(orders))])
			}
		}
	})
}

// run is one query, paged to its end while its rows change.
type run struct {
	t            *testing.T
	app          *harness.App
	random       *rand.Rand
	class, order string
	// stale holds the rows that were deleted before they were shown.
	stale []string
	shown []string
}

func pick[T any](r *run, values ...T) T { return values[r.random.IntN(len(values))] }

func date(iso string) stack.Object { return stack.Object{"__type": "Date", "iso": iso} }

func client(id string) stack.Object {
	return stack.Object{"__type": "Pointer", "className": "Client", "objectId": id}
}

// newRow has few values in each column, so that rows tie, and often none.
func (r *run) newRow() stack.Object {
	row := stack.Object{"run": r.t.Name(), "open": true, "hidden": r.random.IntN(5) == 0}
	columns := []struct {
		name   string
		values []any
	}{
		{"cost", []any{-1, 0, 0.1, 2, 2, 1e15}},
		{"name", []any{"", "a", "B", "b", "é", "_z"}},
		{"done", []any{true, false}},
		{"due", []any{date("1969-12-31T23:59:59.999Z"), date("2025-06-14T00:00:00.000Z")}},
		{"client", []any{client("c1"), client("C2"), client("gone")}},
		{"note", []any{"short", strings.Repeat("long", 100), strings.Repeat("long", 101)}},
		{"tags", []any{[]any{}, []any{1, 5}, []any{"a", 2}, []any{3}}},
		{"info", []any{
			stack.Object{}, stack.Object{"rank": 1}, stack.Object{"rank": 2}, stack.Object{"rank": "1"},
			stack.Object{"rank": true}, stack.Object{"rank": []any{0, 3}},
		}},
	}
	for _, column := range columns {
		switch r.random.IntN(8) {
		case 0:
		case 1:
			row[column.name] = nil
		default:
			row[column.name] = pick(r, column.values...)
		}
	}
	row["objectId"] = fmt.Sprintf("%s%x%x", pick(r, "a", "B", "Z"), r.random.Uint32(), hash(r.t.Name()))
	return row
}

func hash(text string) uint32 { return crc32.ChecksumIEEE([]byte(text)) }

// stored is Parse Server's own answer, in one piece.
func (r *run) stored() []string {
	order := r.order
	if !strings.Contains(order, "objectId") {
		order += ",objectId"
	}
	query := stack.Query{Where: stack.Object{"run": r.t.Name(), "open": true}, Order: order}
	rows, err := r.app.Anonymous().Find(r.t.Context(), r.class, query)
	harness.Check(r.t, err)
	ids := make([]string, len(rows))
	for i, row := range rows {
		ids[i] = fmt.Sprint(row["objectId"])
	}
	return ids
}

func (r *run) firstCall() (tool, arguments string) {
	size := 1 + r.random.IntN(4)
	shape := pick(r,
		fmt.Sprintf(`"limit": %d`, size),
		fmt.Sprintf(`"limit": %d, "keys": ["open"]`, size),
		fmt.Sprintf(`"limit": %d, "include": ["client"]`, size),
		fmt.Sprintf(`"limit": %d, "keys": ["open"], "format": "csv"`, size),
		fmt.Sprintf(`"row_cap": %d, "columns": [{"_id": "objectId"}]`, size),
	)
	tool = "query_class"
	if strings.Contains(shape, "row_cap") {
		tool = "export_data"
	}
	return tool, fmt.Sprintf(`{"class_name": %q, "where": {"run": %q, "open": true}, "order": %q, %s}`,
		r.class, r.t.Name(), r.order, shape)
}

func (r *run) play(nodes []node) {
	rows := make([]stack.Object, rowsInRun)
	for i := range rows {
		rows[i] = r.newRow()
	}
	r.app.Create(r.t, r.class, rows...)
	original := r.stored()
	tool, arguments := r.firstCall()
	for turn := 0; arguments != ""; turn++ {
		if turn == maxPages {
			r.t.Fatalf("the pages do not end: %v", r.shown)
		}
		got := nodes[turn%len(nodes)].call(r.t, tool, arguments)
		r.shown = append(r.shown, got.ids()...)
		arguments = got.next()
		if arguments != "" {
			r.change(got.ids(), turn)
		}
	}
	r.check(original)
}

// change closes, deletes or edits rows of the page, takes an unread row away, and adds one.
func (r *run) change(page []string, turn int) {
	for _, id := range page {
		r.touch(id)
	}
	unread := slices.DeleteFunc(r.stored(), func(id string) bool { return slices.Contains(r.shown, id) })
	if len(unread) > 0 && r.random.IntN(2) == 0 {
		// The row after the page is the one that a cursor is most likely to rely on.
		id := pick(r, unread[0], pick(r, unread...))
		r.stale = append(r.stale, id)
		harness.Check(r.t, r.app.Master().Delete(r.t.Context(), r.class, id))
	}
	if turn < rowsInRun/2 {
		r.app.Create(r.t, r.class, r.newRow())
	}
}

func (r *run) touch(id string) {
	master := r.app.Master()
	switch r.random.IntN(4) {
	case 0:
		harness.Check(r.t, master.Delete(r.t.Context(), r.class, id))
	case 1:
		harness.Check(r.t, master.Update(r.t.Context(), r.class, id, stack.Object{"open": false}))
	case 2:
		harness.Check(r.t, master.Update(r.t.Context(), r.class, id, stack.Object{"open": true}))
	}
}

// check wants each original row that was not deleted before its turn, in order, and no row twice.
func (r *run) check(original []string) {
	wanted := slices.DeleteFunc(slices.Clone(original), func(id string) bool { return slices.Contains(r.stale, id) })
	got := slices.DeleteFunc(slices.Clone(r.shown), func(id string) bool { return !slices.Contains(original, id) })
	if !slices.Equal(got, wanted) {
		r.t.Errorf("got  %v\nwant %v", got, wanted)
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(r.shown))); len(distinct) != len(r.shown) {
		r.t.Errorf("a row came twice: %v", r.shown)
	}
}
