package values

import (
	"fmt"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var shelves = harness.Shared(func(tb testing.TB) bool {
	book := stack.Pointer("Book", "b1")
	rows := []stack.Object{
		{"objectId": "flat", "grid": []any{1, 2}, "items": []any{book, stack.Object{"note": "x", "title": "Own"}}},
		{"objectId": "nested", "grid": []any{[]any{1, 5}, []any{book}}, "items": []any{stack.Object{"note": "y"}}},
		{"objectId": "other", "grid": []any{[]any{7}}, "items": []any{stack.Object{"label": "Own"}}},
		// A few rows with pointers to Book come before it.
		{"objectId": "z", "items": []any{stack.Pointer("Record", "r1")}},
	}
	for i := range 6 {
		rows = append(rows, stack.Object{"objectId": fmt.Sprintf("p%d", i), "items": []any{book}})
	}
	for _, s := range []server{onMongo(tb), onPostgres(tb)} {
		s.Create(tb, "Book", stack.Object{"objectId": "b1", "title": "Emma"})
		s.Create(tb, "Record", stack.Object{"objectId": "r1", "label": "Blue Note"})
		s.Create(tb, "Shelf", rows...)
	}
	return true
})

func TestAListAtAPositionStandsForItsMembers(t *testing.T) {
	shelves(t)
	onRoutes(t, func(t *testing.T, r route) {
		r.open(t, "Shelf", security.ClassPolicy{}).wantRows(t, map[string]string{
			`{"grid.0": 1}`:                           "flat nested",
			`{"grid.0": [1, 5]}`:                      "nested",
			`{"grid.0": [5, 1]}`:                      "",
			`{"grid.0": {"$gt": 4}}`:                  "nested other",
			`{"grid.0": {"$all": [5, 1]}}`:            "nested",
			`{"grid.0": {"$elemMatch": {"$gt": 6}}}`:  "other",
			`{"grid.0": {"$ne": 5, "$exists": true}}`: "flat other",
			`{"grid.1": "b1"}`:                        "nested",
			`{"grid.1.id": "b1"}`:                     "nested",
			`{"grid.1": 5}`:                           "",
		})
	}, direct, rest, postgres)
}

func TestPlainObjectsBesidePointersAreFound(t *testing.T) {
	shelves(t)
	onRoutes(t, func(t *testing.T, r route) {
		c := r.open(t, "Shelf", security.ClassPolicy{})
		c.wantRows(t, map[string]string{
			`{"items.note": "y"}`:                                            "nested",
			`{"items.note": "none"}`:                                         "",
			`{"items.className": null, "items.title": "Own"}`:                "flat",
			`{"items.className": null, "items.label": "Own"}`:                "other",
			`{"items": {"$elemMatch": {"className": null, "title": "Own"}}}`: "flat",
		})
		c.wantRefusal(t, `{"items.title": "Own"}`, `add "items.className": null`)
		c.wantRefusal(t, `{"items.label": "Own"}`, "holds pointers to Record")
		c.wantRefusal(t, `{"items.absent": "x"}`, "holds pointers to Book")
	}, direct, rest, postgres)
}
