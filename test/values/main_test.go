// Package values holds filters to the values that results print: days, numbers of every stored type,
// and any value of any tool. It drives the agent as a library, on every route.
package values

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// triggers sends some classes down the path that distrusts Parse Server's answers, and has another
// withhold a number.
const triggers = `
	Parse.Cloud.beforeFind("WatchedJob", () => {});
	Parse.Cloud.afterFind("WatchedJob", (request) => request.objects);
	Parse.Cloud.beforeFind("WatchedEntry", () => {});
	Parse.Cloud.beforeFind("WatchedFee", () => {});
	Parse.Cloud.beforeFind("WatchedLot", () => {});
	Parse.Cloud.afterFind("Masked", (request) => request.objects.map((row) => row.set("n", null)));
`

// server is a Parse Server with one user.
type server struct {
	*harness.App
	user stack.User
	// via is the URL of a proxy for the agent to use, if any.
	via string
}

func newServer(tb testing.TB, opts stack.ParseOptions) server {
	app := harness.NewApp(tb, opts)
	return server{App: app, user: app.User(tb, "ann")}
}

var (
	onMongo = harness.Shared(func(tb testing.TB) server {
		cloud := filepath.Join(tb.TempDir(), "cloud.js")
		harness.Check(tb, os.WriteFile(cloud, []byte(triggers), 0o600))
		return newServer(tb, stack.ParseOptions{Cloud: cloud})
	})
	onPostgres = harness.Shared(func(tb testing.TB) server {
		return newServer(tb, stack.ParseOptions{DatabaseURI: harness.NewPostgres(tb).URI})
	})
)

// route is a way to the rows.
type route struct {
	name   string
	server func(testing.TB) server
	direct bool
	// prefix goes before the name of a class.
	prefix string
	// maxScanRows is zero for the default.
	maxScanRows int
	// keyless has no master key, and so no schema.
	keyless bool
}

var (
	direct       = route{name: "direct", server: onMongo, direct: true}
	rest         = route{name: "REST", server: onMongo}
	underTrigger = route{name: "REST with triggers", server: onMongo, prefix: "Watched"}
	postgres     = route{name: "PostgreSQL", server: onPostgres}
)

func onRoutes(t *testing.T, test func(*testing.T, route), routes ...route) {
	for _, r := range routes {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			test(t, r)
		})
	}
}

// caller is the user, asking about one class.
type caller struct {
	*agent.Agent
	class string
}

// open returns a caller with an App of its own, which has yet to read the schema.
func (r route) open(t *testing.T, class string, policy security.ClassPolicy) caller {
	t.Helper()
	s := r.server(t)
	class = r.prefix + class
	config := agent.Config{
		ServerURL: cmp.Or(s.via, s.URL), AppID: s.AppID, MasterKey: s.MasterKey,
		Policy: security.Policy{Classes: map[string]security.ClassPolicy{class: policy}},
		Tools:  tools.Builtin(), MaxResultTokens: 1 << 20, MaxScanRows: r.maxScanRows,
		RateLimit: agent.RateLimit{Off: true}, Logger: slog.New(slog.DiscardHandler),
	}
	if r.keyless {
		config.MasterKey = ""
	}
	if r.direct {
		config.MongoURI = s.DatabaseURI
		config.Policy.Reads = security.ReadsDirect
	}
	app, err := agent.NewApp(config)
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, app.Close()) })
	users, err := app.Define(agent.Definition{Name: "user"})
	harness.Check(t, err)
	admitted, err := users.Admit(t.Context(), agent.Caller{Scope: agent.SessionScope(s.user.SessionToken)})
	harness.Check(t, err)
	return caller{admitted, class}
}

// try calls a tool on the class. The other arguments are members of a JSON object.
func (c caller) try(t *testing.T, tool string, members ...string) (gjson.Result, error) {
	members = append(members, fmt.Sprintf(`"class_name": %q`, c.class))
	arguments := json.RawMessage("{" + strings.Join(members, ", ") + "}")
	result, err := c.Execute(t.Context(), agent.Request{Tool: tool, Arguments: arguments})
	return gjson.ParseBytes(result), err
}

func (c caller) call(t *testing.T, tool string, members ...string) gjson.Result {
	t.Helper()
	result, err := c.try(t, tool, members...)
	if err != nil {
		t.Fatalf("%s %s: %v", tool, members, err)
	}
	return result
}

// find returns the ids of the rows that a filter matches, in order.
func (c caller) find(t *testing.T, where string) ([]string, error) {
	page, err := c.try(t, "query_class", `"order": "objectId", "keys": "objectId", "where": `+where)
	var ids []string
	for _, id := range page.Get("results.#.objectId").Array() {
		ids = append(ids, id.Str)
	}
	return ids, err
}

// wantRows checks the rows that each filter finds, and that a count agrees.
func (c caller) wantRows(t *testing.T, cases map[string]string) {
	t.Helper()
	for where, want := range cases {
		ids, err := c.find(t, where)
		if got := strings.Join(ids, " "); err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", where, got, err, want)
			continue
		}
		if count := c.call(t, "count_objects", `"where": `+where).Get("count").Int(); int(count) != len(ids) {
			t.Errorf("%s: counted %d of the rows %q", where, count, want)
		}
	}
}

func (c caller) wantRefusal(t *testing.T, where, says string) {
	t.Helper()
	ids, err := c.find(t, where)
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("%.200s: got %q, %v; want an error that says %q", where, ids, err, says)
	}
}

func wantJSON(t *testing.T, what string, got gjson.Result, want string) {
	t.Helper()
	if got.Raw != want {
		t.Errorf("%s: got %s, want %s", what, got.Raw, want)
	}
}
