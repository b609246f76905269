package values

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// lotRows is a little over two pages.
const lotRows = 2100

// lots stores rows of kind "bulk" that hold small integers, and after them one row of each odd kind.
// A Bid holds the numbers of those, and one of the integers.
var lots = harness.Shared(func(tb testing.TB) bool {
	s := onMongo(tb)
	lot := func(id, kind string, number any) bson.M {
		return bson.M{"_id": id, "kind": kind, "n": number, "list": bson.A{0, number}, "info": bson.M{"n": number}}
	}
	rows := []bson.M{
		lot("zDecimal", "decimal", decimal(tb, "0.1")),
		lot("zLong", "long", int64(1234567890123456789)),
		lot("zTwin", "twin", 19.99),
		lot("zFraction", "fraction", 7.7),
	}
	for i := range lotRows {
		rows = append(rows, lot(fmt.Sprint("p", i), "bulk", i))
	}
	for _, class := range []string{"Lot", "WatchedLot"} {
		s.CreateClass(tb, stack.Class{Name: class, Fields: entryFields})
		importRows(tb, s, class, rows...)
	}
	s.CreateClass(tb, stack.Class{Name: "Bid", Fields: entryFields})
	importRows(tb, s, "Bid",
		lot("dime", "decimal", decimal(tb, "0.1")),
		lot("long", "long", int64(1234567890123456789)),
		lot("twin", "twin", decimal(tb, "19.99")),
		lot("fraction", "fraction", 7.7),
		lot("two", "bulk", 2),
	)
	return true
})

// bulkAnd returns a filter for the many rows of a Lot, and the one of another kind.
func bulkAnd(kind string) string { return fmt.Sprintf(`{"kind": {"$in": ["bulk", %q]}}`, kind) }

// openCounted returns a caller on the REST route, and the count of their requests for a page or a
// row. The check of a dotted path is left out, since a slow one is followed by a sample.
func openCounted(t *testing.T, class string, maxScanRows int) (caller, *atomic.Int64) {
	lots(t)
	requests := new(atomic.Int64)
	s := onMongo(t)
	s.App = s.Behind(t, func(r *http.Request) bool {
		limit := r.URL.Query().Get("limit")
		if (limit == "1000" || limit == "1") && r.Header.Get("X-Parse-Session-Token") != "" {
			requests.Add(1)
		}
		return true
	})
	counted := route{server: func(testing.TB) server { return s }, maxScanRows: maxScanRows}
	return counted.open(t, class, security.ClassPolicy{}), requests
}

func tenOf(filter string) string { return `{"$or": [` + strings.Repeat(filter+",", 9) + filter + `]}` }

func TestASelectOfUnreadNumbersIsRightOrRefused(t *testing.T) {
	c, _ := openCounted(t, "Bid", 1000)
	for _, paths := range [][2]string{{"n", "n"}, {"n", "info.n"}, {"info.n", "n"}, {"n", "list"}} {
		for _, kind := range []string{"decimal", "long", "twin"} {
			c.wantRefusal(t, selecting(paths[0], "$select", "Lot", paths[1], bulkAnd(kind)), "max_scan_rows")
		}
	}
	c.wantRefusal(t, selecting("list", "$dontSelect", "Lot", "n", bulkAnd("decimal")), "max_scan_rows")
	c.wantRows(t, map[string]string{
		selecting("n", "$select", "Lot", "n", bulkAnd("fraction")):          "fraction two",
		selecting("info.n", "$select", "Lot", "n", bulkAnd("fraction")):     "fraction two",
		selecting("n", "$dontSelect", "Lot", "info.n", bulkAnd("fraction")): "dime long twin",
		selecting("list", "$dontSelect", "Lot", "n", bulkAnd("fraction")):   "",
		selecting("n", "$select", "Lot", "info.absent", `{}`):               "",
	})
}

func TestASelectOfUnreadNumbersAmongUnreadRowsIsRightOrRefused(t *testing.T) {
	c, _ := openCounted(t, "Lot", 1000)
	among := func(kind, path string) string {
		selected := selecting(path, "$dontSelect", "Lot", "n", bulkAnd("twin"))
		return fmt.Sprintf(`{"$and": [%s, %s]}`, bulkAnd(kind), selected)
	}
	for _, path := range []string{"n", "info.n"} {
		c.wantRows(t, map[string]string{among("fraction", path): "zFraction"})
		c.wantRefusal(t, among("decimal", path), "max_scan_rows")
	}
}

func TestTheSubQueriesOfAFilterShareOneBudget(t *testing.T) {
	const bulk = `{"kind": "bulk"}`
	nested := selecting("n", "$select", "Lot", "info.n", bulk)
	for name, test := range map[string]struct {
		filter      string
		maxScanRows int
	}{
		"each too long":    {nested, 2000},
		"each fits":        {nested, 2500},
		"negated":          {selecting("n", "$dontSelect", "Lot", "info.n", bulk), 2500},
		"under a trigger":  {selecting("kind", "$select", "WatchedLot", "kind", bulk), 2500},
		"judged in memory": {selecting("kind", "$select", "Lot", "kind", `{"n": {"$mod": [9000, 2]}}`), 2500},
	} {
		t.Run(name, func(t *testing.T) {
			c, requests := openCounted(t, "Bid", test.maxScanRows)
			c.call(t, "count_objects", `"where": `+test.filter)
			for _, tool := range []string{"query_class", "count_objects"} {
				requests.Store(0)
				_, err := c.try(t, tool, `"where": `+tenOf(test.filter))
				if err == nil || !strings.Contains(err.Error(), "max_scan_rows") {
					t.Errorf("%s: got %v, want a refusal that names the limit", tool, err)
				}
				// Ten sub-queries have thirty pages.
				if got := requests.Load(); got > 20 {
					t.Errorf("%s took %d requests", tool, got)
				}
			}
		})
	}
}

func TestNestedSubQueriesOnPostgreSQLShareOneBudget(t *testing.T) {
	s := onPostgres(t)
	s.CreateClass(t, stack.Class{Name: "Lot", Fields: entryFields})
	rows := make([]stack.Object, 1100)
	for i := range rows {
		rows[i] = stack.Object{"n": i}
	}
	s.Create(t, "Lot", rows...)
	bounded := postgres
	bounded.maxScanRows = 1500
	c := bounded.open(t, "Lot", security.ClassPolicy{})
	const judged = `{"info.lot": {"$inQuery": {"className": "Lot", "where": {"n": {"$mod": [9000, 2]}}}}}`
	c.wantRows(t, map[string]string{judged: ""})
	c.wantRefusal(t, tenOf(judged), "max_scan_rows")
}

func TestTheJoinsOfAPipelineShareOneBudget(t *testing.T) {
	lots(t)
	bounded := direct
	bounded.maxScanRows = 2500
	c := bounded.open(t, "Bid", security.ClassPolicy{Reads: security.ReadsREST})
	selected := selecting("n", "$select", "Lot", "info.n", `{"kind": "bulk"}`)
	join := `{"$lookup": {"from": "Bid", "as": "bids", "pipeline": [{"$match": ` + selected + `}]}}`
	one := c.call(t, "aggregate", `"pipeline": [{"$limit": 1}, `+join+`]`)
	wantJSON(t, "joined", one.Get("results.0.bids.#.objectId"), `["two"]`)
	_, err := c.try(t, "aggregate", `"pipeline": [`+strings.Repeat(join+",", 4)+join+`]`)
	if err == nil || !strings.Contains(err.Error(), "max_scan_rows") {
		t.Errorf("got %v, want a refusal that names the limit", err)
	}
}

func TestLargeSelectsOfTextAreNotBoundByTheBudget(t *testing.T) {
	c, _ := openCounted(t, "Bid", 1000)
	c.wantRows(t, map[string]string{
		tenOf(selecting("kind", "$select", "Lot", "kind", bulkAnd("twin"))): "twin two",
		selecting("objectId", "$dontSelect", "Lot", "objectId", `{}`):       "dime fraction long twin two",
	})
}
