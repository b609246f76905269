package security

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

func times(n int, member string) string { return strings.Join(slices.Repeat([]string{member}, n), ",") }

func TestAFilterHasOneBudget(t *testing.T) {
	const cubic = `{"$regex": "a.*b.*c"}`
	view := mustView(t, new(Policy).For(testSchema(t, ""), Principal{Master: true}), "Order")
	anyOf := func(n int, filter string) string { return `{"$or": [` + times(n, filter) + `]}` }
	for where, want := range map[string]fault.Limit{
		anyOf(50, `{"org": {"$regex": "marketing", "$options": "i"}}`): "",
		anyOf(3, `{"org": `+cubic+`}`):                                 "",
		`{"org": {"$regex": "^([\\w-]+\\.)+com$"}}`:                    "",
		anyOf(3, `{"total": {"$in": [`+times(10_000, "1")+`]}}`):       "",

		anyOf(240, `{"org": {"$regex": "^(.|.)*\\d{3}"}}`):       fault.LimitQueryCost,
		`{"org": {"$regex": "(a+)+$"}}`:                          fault.LimitQueryCost,
		`{"org": "/(a|a)+b/i"}`:                                  fault.LimitQueryCost,
		anyOf(9, `{"org": `+cubic+`}`):                           fault.LimitQueryCost,
		anyOf(9, `{"org": {"$not": `+cubic+`}}`):                 fault.LimitQueryCost,
		anyOf(9, `{"tags": {"$elemMatch": `+cubic+`}}`):          fault.LimitQueryCost,
		`{"tags": {"$all": [` + times(9, cubic) + `]}}`:          fault.LimitQueryCost,
		`{"org": {"$in": [` + times(9, cubic) + `]}}`:            fault.LimitQueryCost,
		`{"total": {` + times(5000, `"$gt": 1`) + `}}`:           fault.LimitQueryCost,
		anyOf(4, `{"total": {"$in": [`+times(10_000, "1")+`]}}`): fault.LimitQueryCost,
		anyOf(9, `{"org": {"$select": {"key": "org", "query": {"className": "Order", "where": {"org": `+
			cubic+`}}}}}`): fault.LimitQueryCost,
	} {
		_, err := view.Where(json.RawMessage(where))
		if fault.LimitOf(err) != want || (err == nil) != (want == "") {
			t.Errorf("%.100s: got %v, want the limit %q", where, err, want)
		}
	}
}

func TestShapesAndTextSearchesAreBounded(t *testing.T) {
	for name, filter := range map[string]Filter{
		"points": Any{Geo{Points: make([]GeoPoint, maxPolygonPoints)}, Geo{Points: make([]GeoPoint, 3)}},
		"words":  Text{Term: times(maxTextWords+1, "a")},
		"bytes":  SubQuery{Where: Text{Term: strings.Repeat("a", maxTextBytes+1)}},
	} {
		if err := new(whereBudget).checkCost(filter); fault.LimitOf(err) != fault.LimitQueryCost {
			t.Errorf("too many %s: got %v", name, err)
		}
	}
}
