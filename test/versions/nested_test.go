package versions

import (
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestFiltersReachInsideAnObject(t *testing.T) {
	const (
		x = `{"__type": "Pointer", "className": "Pen", "objectId": "x"}`
		y = `{"__type": "Pointer", "className": "Pen", "objectId": "y"}`
	)
	eachPair(t, func(t *testing.T, p pair) {
		app := p.app(t)
		app.Create(t, "Pen", stack.Object{"objectId": "x", "ink": "red"}, stack.Object{"objectId": "y", "ink": "blue"})
		app.Create(t, "Desk", stack.Object{"pen": stack.Pointer("Pen", "x")})
		app.Create(t, "Sketch",
			stack.Object{"objectId": "a", "info": stack.Object{
				"name": "abc", "pen": stack.Pointer("Pen", "x"), "list": []int{},
				"pens": []any{stack.Pointer("Pen", "x")},
			}},
			stack.Object{"objectId": "b", "info": stack.Object{
				"name": "def", "pen": stack.Pointer("Pen", "y"), "list": []float64{0.1},
				"pens": []any{stack.Pointer("Pen", "y")},
				"at":   stack.Object{"__type": "Date", "iso": "2025-08-01T10:00:00.000Z"},
			}})
		caddy := harness.StartCaddy(t, harness.Site(harness.Handler(app, `
			rate_limit off
			agent devices {
				auth parse_session
			}`)))
		user := as(caddy, app.User(t, "sketcher").SessionToken)
		for where, ids := range map[string]string{
			`{"info.name": "abc"}`:                          `["a"]`,
			`{"info.name": {"$ne": "abc"}}`:                 `["b"]`,
			`{"info.at": "2025-08-01"}`:                     `["b"]`,
			`{"info.list": []}`:                             `["a"]`,
			`{"info.list": 0.1}`:                            `["b"]`,
			`{"info.pens": {"$containedBy": [` + x + `]}}`:  `["a"]`,
			`{"info.pen": "x"}`:                             `["a"]`,
			`{"info.pen": {"$ne": ` + x + `}}`:              `["b"]`,
			`{"info.pen": {"$in": [` + x + `, ` + y + `]}}`: `["a","b"]`,
			`{"info.pen": {"$inQuery": {"className": "Pen", "where": {"ink": "red"}}}}`: `["a"]`,
		} {
			args := `{"class_name": "Sketch", "order": "objectId", "where": ` + where + `}`
			want(t, user, "query_class", args, "results.#.objectId", ids)
		}

		selected := `{"class_name": "Sketch", "where": ` +
			`{"info.pen": {"$select": {"query": {"className": "Desk", "where": {}}, "key": "pen"}}}}`
		if p.parse[0] < '8' {
			wantText(t, "the refusal", user.Call(t, "query_class", selected).Text, "before 8.3", "use $in")
			return
		}
		want(t, user, "query_class", selected, "results.#.objectId", `["a"]`)
	})
}
