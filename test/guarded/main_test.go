// Package guarded tests search, subscriptions and writes on classes with find triggers, and every
// route to a class whose fields only Parse Server's own options protect.
package guarded

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	database = "guarded"
	// secret marks every value that ann must never see.
	secret = "SECRET"
)

const agents = `
	rate_limit off
	agent operator {
		auth token operator
		scope master
		permissions admin
		tenant_bypass
	}
	agent clerk {
		auth token clerk
		scope role hr
	}
	agent user {
		auth parse_session
		permissions write
		tenant_from_role org_
	}
`

type world struct {
	app   *harness.App
	atlas *harness.Atlas
	// ann is in the team and the tenant a. hana is in the team b, and has the role hr.
	ann, hana stack.User
}

var sharedWorld = harness.Shared(func(tb testing.TB) *world {
	w := &world{atlas: harness.NewAtlas(tb)}
	w.app = harness.NewApp(tb, stack.ParseOptions{
		DatabaseURI:      w.atlas.URI(database),
		Cloud:            "testdata/cloud.js",
		LiveQueryClasses: []string{"Feed", "Backlog", "Mark"},
		Extra: map[string]any{"protectedFields": map[string]map[string][]string{
			"Staff": {"*": {"salary", "review"}, "role:hr": {}, "userField:owner": {}},
		}},
	})
	var err error
	w.ann, err = w.app.Master().NewUser(tb.Context(), "ann", stack.Object{"team": "a"})
	harness.Check(tb, err)
	w.hana, err = w.app.Master().NewUser(tb.Context(), "hana", stack.Object{"team": "b"})
	harness.Check(tb, err)
	w.app.Role(tb, stack.Role{Name: "org_a", Users: []string{w.ann.ID}})
	w.app.Role(tb, stack.Role{Name: "hr", Users: []string{w.hana.ID}})
	return w
})

func (w *world) mongoURI() string { return "mongo_uri " + w.app.DatabaseURI + "\n" }

func (w *world) update(tb testing.TB, class, id string, changes stack.Object) {
	tb.Helper()
	harness.Check(tb, w.app.Master().Update(tb.Context(), class, id, changes))
}

// ask returns a tool's result, once any index that it needs has loaded.
func ask(tb testing.TB, caller harness.Caller, tool, format string, args ...any) gjson.Result {
	tb.Helper()
	var result harness.Result
	harness.Eventually(tb, "the index to load", func() bool {
		result = caller.Call(tb, tool, fmt.Sprintf(format, args...))
		return !result.IsError || !strings.Contains(result.Text, "still loading")
	})
	if result.IsError {
		tb.Fatalf("%s %s: %s", tool, fmt.Sprintf(format, args...), result.Text)
	}
	return gjson.Parse(result.Text)
}

// want checks what lies at a path of a result.
func want(tb testing.TB, result gjson.Result, path, value string) {
	tb.Helper()
	if got := result.Get(path).Raw; got != value {
		tb.Errorf("%s is %s, want %s, in %s", path, got, value, result.Raw)
	}
}

func wantDenial(tb testing.TB, result harness.Result, kind string) {
	tb.Helper()
	if !result.IsError || result.Details.Kind != kind {
		tb.Errorf("want a denial of the kind %s, got %q: %s", kind, result.Details.Kind, result.Text)
	}
}
