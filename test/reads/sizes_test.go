package reads

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	smallLimit = 1000
	essayRows  = 40
)

// essay takes more room in JSON than it has characters, and more again in a table.
var essay = strings.Repeat("é \"a|b\" \x01 😀\\\n", 1500)

// sharedEssays serves one very long row and many long ones, on each route, under a low limit on tokens.
var sharedEssays = harness.Shared(func(tb testing.TB) map[string]harness.Caller {
	app := harness.NewApp(tb, stack.ParseOptions{})
	wide := stack.Fields{}
	for i := range 300 {
		wide[fmt.Sprintf("column%d", i)] = stack.String
	}
	app.CreateClass(tb, stack.Class{Name: "Wide", Fields: wide})
	rows := []stack.Object{{"objectId": "e00", "text": essay, "notes": stack.Object{"drafts": []string{essay}}}}
	for i := 1; i < essayRows; i++ {
		rows = append(rows, stack.Object{"objectId": fmt.Sprintf("e%02d", i), "text": fmt.Sprint(i, essay[:17*i])})
	}
	app.Create(tb, "Essay", rows...)
	token := app.User(tb, "reader").SessionToken
	callers := map[string]harness.Caller{}
	for _, route := range []string{"direct", "rest"} {
		options := fmt.Sprintf("mongo_uri %s\nreads %s\nmax_result_tokens %d\nrate_limit off\n"+
			"agent user {\nauth parse_session\n}", app.DatabaseURI, route, smallLimit)
		callers[route] = harness.Caller{URL: harness.Serve(tb, app, options), Token: token}
	}
	return callers
})

// sized is the members of any result that say how it was cut.
type sized struct {
	Part     string `json:"part"`
	RowCount int    `json:"row_count"`
	NextCall *struct {
		Tool      string          `json:"tool"`
		Arguments json.RawMessage `json:"arguments"`
	} `json:"next_call"`
}

// follow makes a call and each next_call, and checks that every result fits.
func follow(t *testing.T, c harness.Caller, tool, args string) []sized {
	t.Helper()
	var pages []sized
	for {
		result := c.Call(t, tool, args)
		if len(result.Text) > 4*smallLimit {
			t.Fatalf("%s %s gave %d bytes", tool, args, len(result.Text))
		}
		var page sized
		result.Decode(t, &page)
		pages = append(pages, page)
		if page.NextCall == nil {
			return pages
		}
		tool = page.NextCall.Tool
		args = string(page.NextCall.Arguments)
	}
}

func TestALongFieldIsReadInParts(t *testing.T) {
	for route, c := range sharedEssays(t) {
		read := func(args string) string {
			var whole strings.Builder
			for _, page := range follow(t, c, "get_object", `{"class_name": "Essay", "object_id": "e00"`+args+`}`) {
				whole.WriteString(page.Part)
			}
			return whole.String()
		}
		want(t, route+": the text", read(`, "field": "text"`) == essay, true)
		var notes struct{ Drafts []string }
		harness.Check(t, json.Unmarshal([]byte(read("")), &notes))
		want(t, route+": the first field that was dropped", notes.Drafts[0] == essay, true)

		for _, args := range []string{`"field": "text", "offset": 99999`, `"offset": 3`, `"field": "nope"`} {
			c.Call(t, "get_object", `{"class_name": "Essay", "object_id": "e00", `+args+`}`).
				WantError(t, "invalid_argument")
		}
	}
}

func TestAFieldThatIsNotVisibleCannotBeReadInParts(t *testing.T) {
	onEachRoute(t, func(t *testing.T, as callers) {
		for _, field := range []string{"ACL", "_rperm", "card.number", "-note"} {
			result := as.ann.Call(t, "get_object", `{"class_name": "Order", "object_id": "o1", "field": "`+field+`"}`)
			want(t, "an error for "+field, result.IsError, true)
		}
	})
}

func TestAnExportGoesOnWhereItsResultWasFull(t *testing.T) {
	for route, c := range sharedEssays(t) {
		for _, format := range []string{"csv", "markdown", "table"} {
			rows := 0
			for _, page := range follow(t, c, "export_data", `{"class_name": "Essay", "format": "`+format+`"}`) {
				rows += page.RowCount
			}
			want(t, route+": rows as "+format, rows, essayRows)
		}
	}
}

func TestEveryResultFitsAndSaysWhatWasCut(t *testing.T) {
	for _, c := range sharedEssays(t) {
		for _, call := range []struct{ tool, args, notice string }{
			{"get_schema", `{"class_name": "Wide"}`, `"_cut":{"places":[{"path":"fields"`},
			{"get_objects", `{"class_name": "Essay", "ids": ["e00", "e39"]}`, `"dropped_fields"`},
			{"get_sample_objects", `{"class_name": "Essay", "limit": 20}`, `"_truncated"`},
			{"query_class", `{"class_name": "Essay", "format": "table"}`, `"next_call"`},
			{"distinct", `{"class_name": "Essay", "field": "text"}`, `"truncated":true`},
			{"group_by", `{"class_name": "Essay", "field": "text"}`, `"truncated":true`},
			{"aggregate", `{"class_name": "Essay", "pipeline": [{"$sort": {"objectId": 1}}]}`, `"_truncated"`},
			{"aggregate", `{"class_name": "Essay", "pipeline": [{"$limit": 1}, {"$replaceWith": {"$arrayToObject": ` +
				`{"$map": {"input": {"$range": [0, 5000]}, "in": {"k": {"$toString": "$$this"}, "v": 1}}}}}]}`,
				`"more_dropped_fields"`},
			{"export_data", `{"class_name": "Essay", "pipeline": [{"$sort": {"objectId": 1}}]}`, `go on with $skip`},
		} {
			follow(t, c, call.tool, call.args)
			wantIn(t, c.Call(t, call.tool, call.args).Text, call.notice)
		}
	}
}
