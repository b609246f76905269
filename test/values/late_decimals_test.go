package values

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// fractions returns a list of 0.1, 1.1 and so on.
func fractions(count int) string {
	var items []string
	for i := range count {
		items = append(items, fmt.Sprint(i, ".1"))
	}
	return "[" + strings.Join(items, ",") + "]"
}

// fee holds a number in every kind of place. The lists have others on both sides of it.
func fee(id, number any) bson.M {
	around := bson.A{-1, number, 5000}
	return bson.M{"_id": id, "n": number, "list": around, "info": bson.M{
		"n":     number,
		"list":  around,
		"parts": bson.A{bson.M{"n": -1}, bson.M{"n": number, "list": around}, bson.M{"n": 5000, "list": bson.A{1}}},
	}}
}

var feePaths = []string{
	"n", "list", "list.1", "info.n", "info.list", "info.parts.n", "info.parts.list", "info.parts.1.n",
	"info.parts.1.list",
}

// fees stores 300 doubles, and after them a double and two decimals. Only a count may see a CountedFee.
var fees = harness.Shared(func(tb testing.TB) bool {
	s := onMongo(tb)
	rows := []bson.M{fee("yDouble", 1.1), fee("zDecimal", decimal(tb, "0.1")), fee("zLate", decimal(tb, "149.1"))}
	for i := range 300 {
		rows = append(rows, fee(fmt.Sprint("p", i), 0.5))
	}
	s.CreateClass(tb, stack.Class{Name: "Fee", Fields: entryFields},
		stack.Class{Name: "WatchedFee", Fields: entryFields},
		stack.Class{Name: "CountedFee", Fields: entryFields, CLP: &stack.CLP{Count: stack.Allow("*")}})
	for _, class := range []string{"Fee", "WatchedFee", "CountedFee"} {
		importRows(tb, s, class, rows...)
	}
	return true
})

func TestFractionsFindADecimalAfterManyDoubles(t *testing.T) {
	fees(t)
	// The doubles are more than may be read, so they must not be in doubt.
	bounded := route{name: "REST with few rows to spend", server: onMongo, maxScanRows: 20}
	onRoutes(t, func(t *testing.T, r route) {
		c := r.open(t, "Fee", security.ClassPolicy{})
		for _, path := range feePaths {
			where := func(condition string) string { return fmt.Sprintf(`{%q: %s}`, path, condition) }
			c.wantRows(t, map[string]string{
				where(`0.1`):                             "zDecimal",
				where(`0.3`):                             "",
				where(`{"$in": [1.1, 0.1]}`):             "yDouble zDecimal",
				where(`{"$nin": [0.1, 0.5, 0.7]}`):       "yDouble zLate",
				where(`{"$in": ` + fractions(100) + `}`): "yDouble zDecimal",
				where(`{"$in": ` + fractions(250) + `}`): "yDouble zDecimal zLate",
			})
		}
	}, direct, rest, bounded, underTrigger)
}

func TestACountOfUnreadableDecimalsIsRightOrRefused(t *testing.T) {
	fees(t)
	typed := rest.open(t, "CountedFee", security.ClassPolicy{})
	wantJSON(t, "a column", typed.call(t, "count_objects", `"where": {"n": 0.1}`).Get("count"), "1")
	keyless := route{name: "REST with no schema", server: onMongo, keyless: true}
	onRoutes(t, func(t *testing.T, r route) {
		c := r.open(t, "CountedFee", security.ClassPolicy{})
		for where, want := range map[string]string{
			`{"list": 0.5}`:          "300",
			`{"n": 1.1}`:             "1",
			`{"list": {"$ne": 1.1}}`: "302",
			`{"list": "2025-08-01"}`: "0",
		} {
			result, err := c.try(t, "count_objects", `"where": `+where)
			if got := result.Get("count").Raw; err != nil || got != want {
				t.Errorf("%s: got %s, %v; want %s", where, got, err, want)
			}
		}
		for _, where := range []string{`{"list": 0.1}`, `{"n": {"$in": ` + fractions(250) + `}}`} {
			_, err := c.try(t, "count_objects", `"where": `+where)
			if err == nil || !strings.Contains(err.Error(), "may count rows") {
				t.Errorf("%.30s: got %v, want a refusal", where, err)
			}
		}
	}, rest, keyless)
}

// withoutElemMatch stands in for Amazon DocumentDB, which refuses an $elemMatch inside $all.
func withoutElemMatch(tb testing.TB) server {
	s := onMongo(tb)
	target, err := url.Parse(s.URL)
	harness.Check(tb, err)
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || strings.Contains(r.URL.RawQuery+string(body), "elemMatch") {
			http.Error(w, `{"code":1,"message":"Internal server error."}`, http.StatusInternalServerError)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		forward.ServeHTTP(w, r)
	}))
	tb.Cleanup(proxy.Close)
	s.via = proxy.URL + target.Path
	return s
}

func TestFractionsAreFoundWhereTheDatabaseRefusesElemMatch(t *testing.T) {
	fees(t)
	route{server: withoutElemMatch}.open(t, "Fee", security.ClassPolicy{}).wantRows(t, map[string]string{
		`{"info.n": 1.1}`: "yDouble",
		`{"list": 0.1}`:   "zDecimal",
		`{"list": 0.1, "objectId": {"$regex": "^z"}}`: "zDecimal",
		`{"list": {"$in": ` + fractions(250) + `}}`:   "yDouble zDecimal zLate",
	})
}

func TestADecimalOfAnImportedRowIsNotLost(t *testing.T) {
	s := onMongo(t)
	s.CreateClass(t, stack.Class{Name: "OldFee", Fields: entryFields})
	id := bson.NewObjectID()
	importRows(t, s, "OldFee", fee(id, decimal(t, "0.1")))
	c := rest.open(t, "OldFee", security.ClassPolicy{})
	c.wantRefusal(t, `{"list": 0.1}`, "imported rows")
	c.wantRows(t, map[string]string{
		`{"n": 0.1}`: id.Hex(),
		`{"list": {"$elemMatch": {"$gt": 0.09, "$lt": 0.11}}}`: id.Hex(),
	})
}

func TestTheNumbersOfAFilterShareOneBudget(t *testing.T) {
	fees(t)
	bounded := rest
	bounded.maxScanRows = 500
	c := bounded.open(t, "Fee", security.ClassPolicy{})
	const judged = `{"info.n": "NaN"}`
	c.wantRows(t, map[string]string{judged: ""})
	c.wantRefusal(t, tenOf(judged), "more than 500 rows")
}
