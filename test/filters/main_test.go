// Package filters holds a caller's where to one meaning: on MongoDB, through Parse Server, under
// triggers, on PostgreSQL and in memory. It drives the readers, with no Caddy.
package filters

import (
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

var hidesCards = &security.Policy{Classes: map[string]security.ClassPolicy{"Card": {Hidden: security.HideAlways}}}

// server is a seeded app, and its one user.
type server struct {
	app    *harness.App
	user   stack.User
	client *parse.Client
	schema *security.Schema
}

var (
	onMongo = harness.Shared(func(tb testing.TB) *server {
		cloud, err := filepath.Abs("testdata/cloud.js")
		harness.Check(tb, err)
		return newServer(tb, stack.ParseOptions{Cloud: cloud})
	})
	onPostgres = harness.Shared(func(tb testing.TB) *server {
		return newServer(tb, stack.ParseOptions{DatabaseURI: harness.NewPostgres(tb).URI})
	})
	directClient = harness.Shared(func(tb testing.TB) *mongodb.Client {
		client, err := mongodb.New(mongodb.Config{URI: onMongo(tb).app.DatabaseURI})
		harness.Check(tb, err)
		tb.Cleanup(client.Close)
		return client
	})
)

func newServer(tb testing.TB, opts stack.ParseOptions) *server {
	tb.Helper()
	s := &server{app: harness.NewApp(tb, opts)}
	s.user = s.app.User(tb, "ann")
	s.seedJobs(tb, opts.Cloud != "")
	s.seedMixed(tb, opts.Cloud != "")
	s.client = connect(tb, s.app)
	var err error
	s.schema, err = s.client.Schema(tb.Context())
	harness.Check(tb, err)
	return s
}

func connect(tb testing.TB, app *harness.App) *parse.Client {
	tb.Helper()
	client, err := parse.New(parse.Config{ServerURL: app.URL, AppID: app.AppID, MasterKey: app.MasterKey})
	harness.Check(tb, err)
	return client
}

// collection connects past the product, to store what Parse Server would not and to ask MongoDB itself.
func (s *server) collection(tb testing.TB, name string) *mongo.Collection {
	tb.Helper()
	client, err := mongo.Connect(options.Client().ApplyURI(s.app.DatabaseURI))
	harness.Check(tb, err)
	tb.Cleanup(func() { _ = client.Disconnect(tb.Context()) })
	database, err := mongodb.DatabaseOf(s.app.DatabaseURI)
	harness.Check(tb, err)
	return client.Database(database).Collection(name)
}

type reader interface {
	Find(ctx context.Context, q security.Query, yield func(security.Row) bool) error
	Count(ctx context.Context, view *security.View, where security.Filter) (int64, error)
}

// route is one way to the rows of a class.
type route struct {
	*server
	reader reader
	// suffix names the copy of a class that has a trigger.
	suffix string
	// policy is nil for the one that hides Card.
	policy *security.Policy
}

func (s *server) rest() parse.Reader {
	return s.client.As(parse.Credential{SessionToken: s.user.SessionToken})
}

func direct(tb testing.TB) route {
	return route{server: onMongo(tb), reader: directClient(tb).Reader((*security.View).CheckDirect)}
}

func rest(tb testing.TB) route { return route{server: onMongo(tb), reader: onMongo(tb).rest()} }

func postgres(tb testing.TB) route {
	return route{server: onPostgres(tb), reader: onPostgres(tb).rest()}
}

func triggered(suffix string) func(testing.TB) route {
	return func(tb testing.TB) route {
		return route{server: onMongo(tb), reader: onMongo(tb).rest(), suffix: suffix}
	}
}

var routes = map[string]func(testing.TB) route{
	"direct": direct, "rest": rest, "triggers": triggered("Watched"), "postgres": postgres,
}

func onEachRoute(t *testing.T, test func(*testing.T, route)) {
	for name, open := range routes {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

func (r route) view(tb testing.TB, class string, op security.Operation) *security.View {
	tb.Helper()
	access := cmp.Or(r.policy, hidesCards).For(r.schema, security.Principal{UserID: r.user.ID})
	view, err := access.View(class+r.suffix, op)
	harness.Check(tb, err)
	return view
}

// call is the arguments of a find.
type call struct {
	class, where, order string
	keys, include       []string
	skip, limit         int
}

func (r route) query(tb testing.TB, c call) (security.Query, error) {
	tb.Helper()
	q := security.Query{View: r.view(tb, c.class, security.Find), Skip: c.skip, Limit: c.limit}
	if q.Limit == 0 {
		q.Limit = 1000
	}
	var err error
	q.Where, err = q.View.Where(json.RawMessage(c.where))
	if err != nil {
		return q, err
	}
	q.Order, err = q.View.Order(c.order, q.Where)
	if err != nil {
		return q, err
	}
	q.Select, err = q.View.Select(c.keys, c.include)
	return q, err
}

// rows returns the rows of a find as results print them.
func (r route) rows(tb testing.TB, c call) ([]security.Row, error) {
	tb.Helper()
	q, err := r.query(tb, c)
	if err != nil {
		return nil, err
	}
	var rows []security.Row
	err = r.reader.Find(tb.Context(), q, func(row security.Row) bool {
		if shaped, ok := q.Select.Shape(row); ok {
			rows = append(rows, security.Row(shaped))
		}
		return true
	})
	return rows, err
}

func idsOf(rows []security.Row) string {
	var ids []string
	for _, row := range rows {
		ids = append(ids, row.ID())
	}
	return strings.Join(ids, " ")
}

func (r route) wantFound(t *testing.T, c call, want string) {
	t.Helper()
	rows, err := r.rows(t, c)
	if got := idsOf(rows); err != nil || got != want {
		t.Errorf("find %+v:\n got %q, %v\nwant %q", c, got, err, want)
	}
}

func (r route) count(tb testing.TB, class, where string) (int64, error) {
	tb.Helper()
	view := r.view(tb, class, security.Count)
	filter, err := view.Where(json.RawMessage(where))
	if err != nil {
		return 0, err
	}
	return r.reader.Count(tb.Context(), view, filter)
}

// wantRows checks a filter in a find, in a count, and in a find that must judge its rows beforehand.
func (r route) wantRows(t *testing.T, class, where, want string) {
	t.Helper()
	r.wantFound(t, call{class: class, where: where, keys: []string{"state"}}, want)
	count, err := r.count(t, class, where)
	if err != nil || int(count) != len(strings.Fields(want)) {
		t.Errorf("count %s: got %d, %v, want the rows %q", where, count, err, want)
	}
	if r.suffix == "" {
		query := `{"className": "` + class + `", "where": ` + where + `}`
		sub := `{"objectId": {"$select": {"key": "objectId", "query": ` + query + `}}}`
		r.wantFound(t, call{class: class, where: sub, keys: []string{"state"}}, want)
	}
}

func wantRefusal(t *testing.T, err error, code security.Code, says string) {
	t.Helper()
	if err == nil || security.AsError(err).Code != code || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want %s with %q", err, code, says)
	}
}
