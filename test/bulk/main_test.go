// Package bulk tests idempotency keys, changes to many rows, and undo, against Parse Server, and reads
// the database afterwards. test/cluster has the same under crashes.
package bulk

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const increment = `{"points":{"__op":"Increment","amount":1}}`

// A world's rows belong to lots, so that each test has its own.
type world struct {
	*harness.App
	ann, bob stack.User
}

func newWorld(tb testing.TB, databaseURI string) *world {
	cloud, err := filepath.Abs("testdata/cloud.js")
	harness.Check(tb, err)
	extra := map[string]any{
		// The default files adapter needs MongoDB. This one writes in the server's temporary folder.
		"filesAdapter":    "@parse/fs-files-adapter",
		"protectedFields": map[string]map[string][]string{"Protected": {"*": {"title"}}},
	}
	w := &world{App: harness.NewApp(tb, stack.ParseOptions{Cloud: cloud, DatabaseURI: databaseURI, Extra: extra})}
	w.ann, w.bob = w.User(tb, "ann"), w.User(tb, "bob")
	plain := stack.Fields{"lot": stack.String, "title": stack.String, "points": stack.Number}
	task := stack.Fields{
		"secret": stack.String, "done": stack.Boolean, "due": stack.DateField, "tags": stack.Array,
		"meta": stack.ObjectField, "place": {Type: "GeoPoint"}, "blob": {Type: "Bytes"}, "doc": {Type: "File"},
		"parent": stack.PointerTo("Task"), "links": stack.RelationTo("Task"),
	}
	maps.Copy(task, plain)
	w.CreateClass(tb, stack.Class{Name: "Task", Fields: task}, stack.Class{Name: "Protected", Fields: plain},
		stack.Class{Name: "Tidy", Fields: plain}, stack.Class{Name: "Masked", Fields: plain},
		stack.Class{Name: "Stripped", Fields: plain})
	return w
}

var (
	onMongoDB  = harness.Shared(func(tb testing.TB) *world { return newWorld(tb, "") })
	onPostgres = harness.Shared(func(tb testing.TB) *world { return newWorld(tb, harness.NewPostgres(tb).URI) })
)

// A lot is some rows of one class.
type lot struct {
	*world
	class, name string
	ids         []string
}

// lot makes count rows that have these values.
func (w *world) lot(tb testing.TB, class string, count int, values stack.Object) *lot {
	l := &lot{world: w, class: class, name: rand.Text()}
	rows := make([]stack.Object, count)
	for i := range rows {
		rows[i] = stack.Object{"lot": l.name, "title": fmt.Sprint("Row ", i), "points": 0}
		maps.Copy(rows[i], values)
	}
	l.ids = w.Create(tb, class, rows...)
	return l
}

// args names the lot's rows by a where. Each of more is a further member.
func (l *lot) args(more ...string) string {
	return object(append(more, fmt.Sprintf(`"class_name":%q,"where":{"lot":%q}`, l.class, l.name))...)
}

// row names one of its rows.
func (l *lot) row(i int, more ...string) string {
	return object(append(more, fmt.Sprintf(`"class_name":%q,"object_id":%q`, l.class, l.ids[i]))...)
}

func object(members ...string) string { return "{" + strings.Join(members, ",") + "}" }
func data(values string) string       { return `"data":` + values }
func key(name string) string          { return fmt.Sprintf(`"idempotency_key":%q`, name) }

func (l *lot) edit(tb testing.TB, i int, values stack.Object) {
	tb.Helper()
	harness.Check(tb, l.Master().Update(tb.Context(), l.class, l.ids[i], values))
}

// wantCount counts the lot's rows that also meet the conditions, which are members of a where.
func (l *lot) wantCount(tb testing.TB, want int, conditions ...string) {
	tb.Helper()
	where := object(append(conditions, fmt.Sprintf(`"lot":%q`, l.name))...)
	got, err := l.Master().Count(tb.Context(), l.class, json.RawMessage(where))
	harness.Check(tb, err)
	if got != want {
		tb.Errorf("%d rows match %s, want %d", got, where, want)
	}
}

// config has every switch, an undo window and no approval.
func (w *world) config() agent.Config {
	bump := security.Method{Name: "bump", Function: "bump", Permission: "write", Instance: true}
	classes := map[string]security.ClassPolicy{"Task": {Methods: []security.Method{bump}}}
	return agent.Config{
		ServerURL:  w.URL,
		AppID:      w.AppID,
		MasterKey:  w.MasterKey,
		Tools:      tools.Builtin(),
		Policy:     security.Policy{Classes: classes},
		Allow:      []agent.Switch{agent.WriteTools, agent.RawCRUD, agent.Bulk},
		UndoWindow: time.Hour,
		RateLimit:  agent.RateLimit{Off: true},
		Logger:     slog.New(slog.DiscardHandler),
	}
}

func newApp(tb testing.TB, config agent.Config) *agent.App {
	tb.Helper()
	app, err := agent.NewApp(config)
	harness.Check(tb, err)
	tb.Cleanup(func() { harness.Check(tb, app.Close()) })
	return app
}

// A caller answers each question with approver, if it has one.
type caller struct {
	*agent.Agent
	approver agent.Approver
}

func admit(tb testing.TB, app *agent.App, user stack.User, definition agent.Definition) caller {
	tb.Helper()
	factory, err := app.Define(definition)
	harness.Check(tb, err)
	admitted, err := factory.Admit(tb.Context(), agent.Caller{Scope: agent.SessionScope(user.SessionToken)})
	harness.Check(tb, err)
	return caller{Agent: admitted}
}

var (
	admin  = agent.Definition{Name: "users", Permissions: agent.Admin}
	writer = agent.Definition{Name: "users", Permissions: agent.Write}
)

// annUnder returns Ann as an admin of a new App.
func (w *world) annUnder(tb testing.TB, config agent.Config) caller {
	tb.Helper()
	return admit(tb, newApp(tb, config), w.ann, admin)
}

// onEveryRoute runs a test through Parse Server alone, with MongoDB beside it, and on PostgreSQL.
func onEveryRoute(t *testing.T, test func(*testing.T, *world, agent.Config)) {
	t.Run("REST", func(t *testing.T) { test(t, onMongoDB(t), onMongoDB(t).config()) })
	t.Run("direct", func(t *testing.T) {
		config := onMongoDB(t).config()
		config.MongoURI = onMongoDB(t).DatabaseURI
		test(t, onMongoDB(t), config)
	})
	t.Run("PostgreSQL", func(t *testing.T) { test(t, onPostgres(t), onPostgres(t).config()) })
}

func (c caller) try(ctx context.Context, tool, args string) (gjson.Result, error) {
	result, err := c.Execute(ctx, agent.Request{Tool: tool, Arguments: json.RawMessage(args), Approver: c.approver})
	return gjson.ParseBytes(result), err
}

// call fails unless the result has these members.
func (c caller) call(tb testing.TB, tool, args, want string) gjson.Result {
	tb.Helper()
	got, err := c.try(tb.Context(), tool, args)
	if err != nil {
		tb.Fatalf("%s %.300s: %v (%v)", tool, args, err, security.AsError(err).Cause)
	}
	for name, value := range gjson.Parse(want).ForEach {
		if got.Get(name.Str).Raw != value.Raw && (value.Type != gjson.Null || got.Get(name.Str).Exists()) {
			tb.Errorf("%s %.300s\n got %.900s\nwant %s", tool, args, got.Raw, want)
			break
		}
	}
	return got
}

// refused returns the message of a call that must fail with this code and these words.
func (c caller) refused(tb testing.TB, tool, args string, code security.Code, says ...string) string {
	tb.Helper()
	got, err := c.try(tb.Context(), tool, args)
	if err == nil {
		tb.Errorf("%s %.300s was not refused: %s", tool, args, got.Raw)
		return ""
	}
	failure := security.AsError(err)
	for _, words := range append(says, "") {
		if failure.Code != code || !strings.Contains(failure.Message, words) {
			tb.Errorf("%s %.300s\n got %s: %s\nwant %s: %s", tool, args, failure.Code, failure.Message, code, words)
		}
	}
	return failure.Message
}

func undoOf(change gjson.Result) string {
	return fmt.Sprintf(`{"change_id":%q}`, change.Get("change_id").Str)
}

// answering returns an Approver that does something first, and counts its questions.
func answering(outcome agent.Outcome, asked *[]agent.Proposal, meanwhile func()) agent.Approver {
	return func(_ context.Context, proposal agent.Proposal) agent.Verdict {
		*asked = append(*asked, proposal)
		if meanwhile != nil {
			meanwhile()
		}
		return agent.Verdict{Outcome: outcome}
	}
}

// through returns the URL of a proxy that hands each write to meddle, with a way to pass it on.
func (w *world) through(tb testing.TB, meddle func(out http.ResponseWriter, pass func(http.ResponseWriter))) string {
	target, err := url.Parse(w.URL)
	harness.Check(tb, err)
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
	proxy := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		kept := r.Clone(context.Background())
		kept.Body = io.NopCloser(bytes.NewReader(body))
		// The probe for triggers is a batch of reads.
		batched := gjson.GetBytes(body, "requests.0.method").Str
		if r.Method != http.MethodPut && (batched == "" || batched == http.MethodGet) {
			forward.ServeHTTP(out, kept)
			return
		}
		meddle(out, func(to http.ResponseWriter) { forward.ServeHTTP(to, kept) })
	}))
	tb.Cleanup(proxy.Close)
	return proxy.URL + target.Path
}
