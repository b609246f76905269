// Package paging follows next_call while rows change, on every route and database.
package paging

import (
	"encoding/json"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// triggered are the classes of testdata/cloud.js.
var triggered = []string{"Narrowed", "Thinned", "Masked", "Ordered", "Pinned"}

var jobFields = stack.Fields{
	"run": stack.String, "open": stack.Boolean, "hidden": stack.Boolean, "note": stack.String,
	"cost": stack.Number, "name": stack.String, "done": stack.Boolean, "due": stack.DateField,
	"client": stack.PointerTo("Client"), "info": stack.ObjectField, "tags": stack.Array,
}

func newApp(tb testing.TB, opts stack.ParseOptions) *harness.App {
	cloud, err := filepath.Abs("testdata/cloud.js")
	harness.Check(tb, err)
	opts.Cloud = cloud
	app := harness.NewApp(tb, opts)
	app.Create(tb, "Client", stack.Object{"objectId": "c1"}, stack.Object{"objectId": "C2"})
	for _, class := range append([]string{"Job"}, triggered...) {
		app.CreateClass(tb, stack.Class{Name: class, Fields: jobFields})
	}
	return app
}

var (
	mongoApp    = harness.Shared(func(tb testing.TB) *harness.App { return newApp(tb, stack.ParseOptions{}) })
	postgresApp = harness.Shared(func(tb testing.TB) *harness.App {
		return newApp(tb, stack.ParseOptions{DatabaseURI: harness.NewPostgres(tb).URI})
	})
)

// route is a way to an app's rows.
type route struct {
	name   string
	app    func(testing.TB) *harness.App
	direct bool
}

var (
	restRoute     = route{name: "REST", app: mongoApp}
	directRoute   = route{name: "direct", app: mongoApp, direct: true}
	postgresRoute = route{name: "PostgreSQL", app: postgresApp}

	mongoRoutes = []route{restRoute, directRoute}
	everyRoute  = []route{restRoute, directRoute, postgresRoute}
)

func onRoutes(t *testing.T, routes []route, test func(*testing.T, route)) {
	for _, r := range routes {
		t.Run(r.name, func(t *testing.T) { test(t, r) })
	}
}

// node returns a new server's anonymous caller.
func (r route) node(tb testing.TB, configure ...func(*agent.Config)) node {
	app := r.app(tb)
	config := agent.Config{
		ServerURL: app.URL, AppID: app.AppID, MasterKey: app.MasterKey, Tools: tools.Builtin(),
		RateLimit: agent.RateLimit{Calls: 1 << 30, Window: harness.Patience},
		Logger:    slog.New(slog.DiscardHandler),
	}
	if r.direct {
		config.MongoURI = app.DatabaseURI
		config.Policy.Reads = security.ReadsDirect
	}
	for _, change := range configure {
		change(&config)
	}
	served, err := agent.NewApp(config)
	harness.Check(tb, err)
	tb.Cleanup(func() { _ = served.Close() })
	factory, err := served.Define(agent.Definition{Name: "visitor"})
	harness.Check(tb, err)
	caller, err := factory.Admit(tb.Context(), agent.Caller{Scope: agent.PublicScope()})
	harness.Check(tb, err)
	return node{caller}
}

type node struct{ caller *agent.Agent }

// page is a result of query_class or export_data.
type page struct{ gjson.Result }

func (n node) try(tb testing.TB, tool, arguments string) (page, error) {
	result, err := n.caller.Execute(tb.Context(), agent.Request{Tool: tool, Arguments: json.RawMessage(arguments)})
	return page{gjson.ParseBytes(result)}, err
}

func (n node) call(tb testing.TB, tool, arguments string) page {
	tb.Helper()
	result, err := n.try(tb, tool, arguments)
	if err != nil {
		tb.Fatalf("%s %s: %v", tool, arguments, err)
	}
	return result
}

// maxPages ends the following of a next_call that never ends.
const maxPages = 40

// follow returns the ids on all the pages of a query, and the last page. It shows each to between.
func (n node) follow(tb testing.TB, arguments string, between func(page)) (string, page) {
	tb.Helper()
	var ids []string
	for range maxPages {
		got := n.call(tb, "query_class", arguments)
		ids = append(ids, got.ids()...)
		arguments = got.next()
		if arguments == "" {
			return strings.Join(ids, " "), got
		}
		between(got)
	}
	tb.Fatalf("the pages do not end: %v", ids)
	return "", page{}
}

func (p page) next() string { return p.Get("next_call.arguments").Raw }

// ids reads JSON rows, or the objectId column of CSV without commas in its cells.
func (p page) ids() []string {
	var ids []string
	for _, id := range p.Get("results.#.objectId").Array() {
		ids = append(ids, id.Str)
	}
	lines := strings.Fields(p.Get("output").Str)
	for i, header := range p.Get("headers").Array() {
		if header.Str != "objectId" {
			continue
		}
		for _, line := range lines[1:] {
			ids = append(ids, strings.Split(line, ",")[i])
		}
	}
	return ids
}

// database connects past Parse Server, to store what it would not.
func database(tb testing.TB, app *harness.App) *mongo.Database {
	client, err := mongo.Connect(options.Client().ApplyURI(app.DatabaseURI))
	harness.Check(tb, err)
	tb.Cleanup(func() { _ = client.Disconnect(tb.Context()) })
	name, err := mongodb.DatabaseOf(app.DatabaseURI)
	harness.Check(tb, err)
	return client.Database(name)
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s: got %v, want %v", what, got, wanted)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}
