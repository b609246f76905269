package live

import (
	"encoding/json"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func define(t *testing.T, app *harness.App, clientKey string) *agent.Factory {
	t.Helper()
	return defineAt(t, app, app.LiveQueryURL, clientKey)
}

func defineAt(t *testing.T, app *harness.App, liveQueryURL, clientKey string) *agent.Factory {
	t.Helper()
	product, err := agent.NewApp(agent.Config{
		ServerURL:    app.URL,
		AppID:        app.AppID,
		MasterKey:    app.MasterKey,
		ClientKey:    clientKey,
		LiveQueryURL: liveQueryURL,
		Tools:        tools.Builtin(), Logger: slog.New(slog.DiscardHandler),
		Policy: security.Policy{Classes: map[string]security.ClassPolicy{
			"Post": {TenantScope: "org", CanonicalFilter: json.RawMessage(`{"archived": {"$ne": true}}`)},
		}},
	})
	harness.Check(t, err)
	factory, err := product.Define(agent.Definition{})
	harness.Check(t, err)
	return factory
}

func admit(t *testing.T, factory *agent.Factory, scope agent.Scope, tenants ...string) *agent.Agent {
	t.Helper()
	a, err := factory.Admit(t.Context(), agent.Caller{Scope: scope, Tenancy: []security.Tenancy{{Tenants: tenants}}})
	harness.Check(t, err)
	return a
}

func request(class string, changes *atomic.Int32) agent.WatchRequest {
	return agent.WatchRequest{
		Tool: "count_objects", Operation: security.Count, Class: class, Changed: func() { changes.Add(1) },
	}
}

func liveQueryGoroutines() int {
	stacks := make([]byte, 1<<20)
	return strings.Count(string(stacks[:runtime.Stack(stacks, true)]), "internal/backend/livequery.")
}

func TestAWriteWakesThoseWhoMaySeeTheRow(t *testing.T) {
	app := newApp(t)
	factory, ann, bob := define(t, app, app.ClientKey), app.User(t, "ann"), app.User(t, "bob")
	// Everyone has the tenant "all", whose rows mark that the events before them have arrived.
	agents := []*agent.Agent{
		admit(t, factory, agent.SessionScope(ann.SessionToken), "a", "all"),
		admit(t, factory, agent.SessionScope(bob.SessionToken), "b", "all"),
		admit(t, factory, agent.PublicScope(), "a", "all"),
		admit(t, factory, agent.MasterScope(), "a", "all"),
	}
	var changes [4]atomic.Int32
	var watches []*agent.Watch
	for i, a := range agents {
		watch, err := a.Watch(t.Context(), request("Post", &changes[i]))
		harness.Check(t, err)
		watches = append(watches, watch)
	}
	var wanted [4]int32
	await := func(what string, more [4]int32) {
		t.Helper()
		for i := range wanted {
			wanted[i] += more[i]
			harness.Eventually(t, what, func() bool { return changes[i].Load() >= wanted[i] })
		}
	}
	expect := func(what string, more [4]int32) {
		t.Helper()
		await(what, more)
		app.Create(t, "Post", stack.Object{"org": stack.Pointer("Org", "all")})
		await("the mark after "+what, [4]int32{1, 1, 1, 1})
		for i := range wanted {
			if got := changes[i].Load(); got != wanted[i] {
				t.Fatalf("after %s, watcher %d has had %d changes, want %d", what, i, got, wanted[i])
			}
		}
	}
	inA := stack.Pointer("Org", "a")
	id := app.Create(t, "Post", stack.Object{"org": inA})[0]
	expect("a public row of tenant a", [4]int32{1, 0, 1, 1})
	app.Create(t, "Post", stack.Object{"org": inA, "ACL": stack.ReadableBy(ann.ID)})
	expect("Ann's row", [4]int32{1, 0, 0, 1})
	app.Create(t, "Post", stack.Object{"org": inA, "archived": true})
	expect("an archived row", [4]int32{})
	harness.Check(t, app.Master().Update(t.Context(), "Post", id, stack.Object{"org": stack.Pointer("Org", "b")}))
	expect("a move to tenant b", [4]int32{1, 1, 1, 1})

	harness.Check(t, watches[0].Renew(t.Context(), admit(t, factory, agent.SessionScope(ann.SessionToken), "all")))
	app.Create(t, "Post", stack.Object{"org": inA})
	expect("Ann's loss of tenant a, which she is told of once", [4]int32{1, 0, 1, 1})

	app.Kill()
	harness.Check(t, app.Start(t.Context()))
	expect("a restart", [4]int32{1, 1, 1, 1})
	harness.Check(t, app.Master().Delete(t.Context(), "Post", id))
	expect("a deletion in tenant b", [4]int32{0, 1, 0, 0})

	for _, watch := range watches {
		watch.Stop()
	}
	harness.Eventually(t, "the sockets to close", func() bool { return liveQueryGoroutines() == 0 })
}

func TestRefusalsReachTheCaller(t *testing.T) {
	app := newApp(t)
	user := app.User(t, "member")
	app.Role(t, stack.Role{Name: "staff", Users: []string{user.ID}})
	member := admit(t, define(t, app, app.ClientKey), agent.SessionScope(user.SessionToken), "a")
	refused := func(a *agent.Agent, class string, want security.Code) {
		t.Helper()
		_, err := a.Watch(t.Context(), request(class, new(atomic.Int32)))
		if err == nil || security.AsError(err).Code != want {
			t.Errorf("%s: got %v, want %s", class, err, want)
		}
	}
	refused(member, "Staff", security.ParseError)
	refused(member, "_Session", security.AccessDenied)
	refused(admit(t, define(t, app, "wrong"), agent.PublicScope(), "a"), "Post", security.Unavailable)
	app.Kill()
	refused(member, "Post", security.Unavailable)
	harness.Eventually(t, "the sockets to close", func() bool { return liveQueryGoroutines() == 0 })
}
