package live

import (
	"context"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// A watcher is a client of some user that subscribes to posts and marks.
type watcher struct {
	user, client string
	events       chan harness.Message
}

func watchWithGo(t *testing.T, endpoint, token, version string) chan harness.Message {
	t.Helper()
	events := make(chan harness.Message, 1000)
	session := harness.Connect(t, endpoint,
		harness.SDKOptions{Version: version, Token: token, Client: &mcp.ClientOptions{
			ResourceUpdatedHandler: func(_ context.Context, r *mcp.ResourceUpdatedNotificationRequest) {
				events <- harness.Message{Method: updated, Params: []byte(about(r.Params.URI))}
			},
		}})
	if !session.InitializeResult().Capabilities.Resources.Subscribe {
		t.Fatal("subscriptions are not advertised")
	}
	for _, uri := range []string{posts, marks} {
		harness.Check(t, session.Subscribe(t.Context(), &mcp.SubscribeParams{URI: uri}))
	}
	return events
}

func watchWithTypeScript(t *testing.T, opts harness.JSOptions) chan harness.Message {
	t.Helper()
	client := harness.ConnectJS(t, opts)
	if opts.Version == modern {
		client.Invoke(t, nil, "listen", map[string][]string{"resourceSubscriptions": {posts, marks}})
		return client.Events
	}
	for _, uri := range []string{posts, marks} {
		client.Invoke(t, nil, "subscribeResource", map[string]string{"uri": uri})
	}
	return client.Events
}

type audience struct {
	app      *harness.App
	watchers []watcher
}

// woken waits for the named users to hear of posts, and returns every watcher who did. It learns
// that nobody else will from marks that are written afterwards.
func (a audience) woken(t *testing.T, users string) map[watcher]bool {
	t.Helper()
	heard := map[watcher]bool{}
	await := func(w watcher, uri string) {
		for got := ""; got != uri; {
			got = uriOf(harness.Stream{Messages: w.events}.Next(t))
			heard[w] = heard[w] || got == posts
		}
	}
	for _, w := range a.watchers {
		if slices.Contains(strings.Fields(users), w.user) {
			await(w, posts)
		}
	}
	for range 3 {
		a.app.Create(t, "Mark", stack.Object{})
		for _, w := range a.watchers {
			await(w, marks)
		}
	}
	return heard
}

func (a audience) expect(t *testing.T, what, users string) {
	t.Helper()
	for w, heard := range a.woken(t, users) {
		if heard && !slices.Contains(strings.Fields(users), w.user) {
			t.Errorf("%s woke %s on %s", what, w.user, w.client)
		}
	}
}

func (a audience) expectTheRightPeople(t *testing.T, ann stack.User) {
	t.Helper()
	inA := stack.Pointer("Org", "a")
	id := a.app.Create(t, "Post", stack.Object{"org": inA})[0]
	a.expect(t, "a public row of tenant a", "ann amy admin")
	a.app.Create(t, "Post", stack.Object{"org": inA, "ACL": stack.ReadableBy(ann.ID)})
	a.expect(t, "Ann's row", "ann admin")
	a.app.Create(t, "Post", stack.Object{"org": inA, "draft": true}, stack.Object{"org": inA, "archived": true})
	a.expect(t, "filtered rows", "admin")
	harness.Check(t, a.app.Master().Update(t.Context(), "Post", id, stack.Object{"org": stack.Pointer("Org", "b")}))
	a.expect(t, "a move to tenant b", "ann amy bob admin")
	harness.Check(t, a.app.Master().Delete(t.Context(), "Post", id))
	a.expect(t, "a deletion in tenant b", "bob admin")
}

func TestRealClientsHearOnlyOfTheirRows(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	ann, amy, bob := app.User(t, "ann"), app.User(t, "amy"), app.User(t, "bob")
	app.Role(t, stack.Role{Name: "org_a", Users: []string{ann.ID, amy.ID}})
	app.Role(t, stack.Role{Name: "org_b", Users: []string{bob.ID}})
	caddy := harness.StartCaddy(t, site(app, "", ""))
	endpoint, all := caddy.URL+"/mcp", audience{app: app}
	for user, token := range map[string]string{
		"ann": ann.SessionToken, "amy": amy.SessionToken, "bob": bob.SessionToken, "admin": adminToken,
	} {
		for _, version := range []string{modern, "2025-11-25"} {
			all.watchers = append(all.watchers,
				watcher{user, "Go " + version, watchWithGo(t, endpoint, token, version)})
		}
	}
	all.watchers = append(all.watchers,
		watcher{"ann", "TypeScript " + modern, watchWithTypeScript(t, harness.JSOptions{
			Client: harness.TypeScriptV2, URL: endpoint, Token: ann.SessionToken, Version: modern,
		})},
		watcher{"bob", "TypeScript 1", watchWithTypeScript(t, harness.JSOptions{
			Client: harness.TypeScriptV1, URL: endpoint, Token: bob.SessionToken,
		})})
	// A client may open its stream after it subscribes, and is then told to read again.
	all.woken(t, "")
	all.expectTheRightPeople(t, ann)

	harness.Check(t, caddy.Reload(t.Context(), site(app, "max_streams 500", "")))
	all.expect(t, "a reload", "")
	all.expectTheRightPeople(t, ann)

	app.Kill()
	harness.Check(t, app.Start(t.Context()))
	all.expect(t, "a restart of Parse Server", "ann amy bob admin")
	all.expectTheRightPeople(t, ann)
}

// In the stateless era a stream that breaks is a failed call, and the application listens anew.
func TestRealClientsKeepTheirSubscriptionsWhenTheyReconnect(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	ann, bob := app.User(t, "ann"), app.User(t, "bob")
	app.Role(t, stack.Role{Name: "org_a", Users: []string{ann.ID}})
	app.Role(t, stack.Role{Name: "org_b", Users: []string{bob.ID}})
	caddy, err := url.Parse(harness.StartCaddy(t, site(app, "", "")).URL)
	harness.Check(t, err)
	network := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(caddy) }})
	t.Cleanup(func() {
		network.Listener.Close()
		network.CloseClientConnections()
	})
	endpoint := network.URL + "/mcp"
	all := audience{app, []watcher{
		{"ann", "Go", watchWithGo(t, endpoint, ann.SessionToken, "2025-11-25")},
		{"bob", "TypeScript 1", watchWithTypeScript(t, harness.JSOptions{
			Client: harness.TypeScriptV1, URL: endpoint, Token: bob.SessionToken,
		})},
		{"admin", "TypeScript 2", watchWithTypeScript(t, harness.JSOptions{
			Client: harness.TypeScriptV2, URL: endpoint, Token: adminToken, Version: "2025-11-25",
		})},
	}}
	all.woken(t, "")

	network.CloseClientConnections()
	all.expect(t, "a reconnect", "ann bob admin")
	all.expectTheRightPeople(t, ann)
}
