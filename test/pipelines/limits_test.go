package pipelines

import (
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestALongFilterIsNotRepeatedPastTheBudget(t *testing.T) {
	const tokens = 500
	s := theShop(t)
	url := harness.Serve(t, s.app, "max_result_tokens 500\nmongo_uri "+s.app.DatabaseURI+policy)
	ann := harness.Caller{URL: url, Token: s.ann.Token}
	long := `"class_name": "Order", "where": {"status": {"$ne": "` + strings.Repeat("x", 4*tokens) + `"}}`
	for _, c := range []struct{ tool, arguments, want string }{
		{"count_objects", long, `"count":3,"constraints":"(the filter is too long`},
		{"distinct", long + `, "field": "status", "dry_run": true`, `too long to repeat`},
		{"query_class", long + `, "limit": 2, "keys": ["total"]`, `"has_more":true`},
		{"query_class", long + `, "limit": 1, "skip": 1, "keys": ["total"]`, `"next_skip":2`},
		{"query_class", long + `, "limit": 2, "keys": ["total"], "format": "csv"`, `"next_skip":2`},
		{"query_class", long + `, "skip": 2, "keys": ["total"]`, `"has_more":false},"truncated":false,"results"`},
	} {
		text := ann.Call(t, c.tool, "{"+c.arguments+"}").Text
		if len(text) > 4*tokens || !strings.Contains(text, c.want) {
			t.Errorf("%s gave %d characters, and should hold %s: %.600s", c.tool, len(text), c.want, text)
		}
	}
}

func TestATenantThatNarrowsNothingIsAWarning(t *testing.T) {
	const agent = "agent user {\nauth parse_session\ntenant a\n}\n"
	for classes, want := range map[string]bool{"": true, "class Order {\ntenant_scope org\n}": false} {
		log := harness.StartCaddy(t, harness.Site(harness.Handler(theShop(t).app, agent+classes))).Log()
		if strings.Contains(log, "narrows nothing") != want {
			t.Errorf("with the classes %q, the log is: %s", classes, log)
		}
	}
}
