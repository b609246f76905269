package live

import (
	"net/http"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestSubscriptionsBelongToTheSession(t *testing.T) {
	app := sharedApp(t)
	ann := app.User(t, "session-ann")
	app.Role(t, stack.Role{Name: "org_s", Users: []string{ann.ID}})
	c := as(harness.StartCaddy(t, site(app, "", "")), ann.SessionToken).InSession(t)
	first := c.Listen(t)
	subscribe(t, c, posts, marks, marks)
	app.Create(t, "Mark", stack.Object{})
	wantUpdate(t, first, marks)

	second := c.Listen(t)
	first.AwaitEnd(t)
	wantUpdate(t, second, posts)
	wantUpdate(t, second, marks)
	app.Create(t, "Post", stack.Object{"org": stack.Pointer("Org", "other")})
	app.Create(t, "Mark", stack.Object{})
	wantUpdate(t, second, marks)

	c.RPC(t, "resources/unsubscribe", about(marks)).Decode(t, new(struct{}))
	app.Create(t, "Mark", stack.Object{})
	app.Create(t, "Post", stack.Object{"org": stack.Pointer("Org", "s")})
	wantUpdate(t, second, posts)

	stranger := c
	stranger.Token = adminToken
	for _, method := range []string{http.MethodGet, http.MethodDelete} {
		if got := stranger.Send(t, method, ""); got.Status != http.StatusForbidden {
			t.Errorf("another principal's %s: HTTP %d", method, got.Status)
		}
	}
	c.Send(t, http.MethodDelete, "")
	if last := second.AwaitEnd(t); len(last) > 0 {
		t.Errorf("then came %s", last[0].Params)
	}
}

func TestRefusalsReachTheClient(t *testing.T) {
	app := sharedApp(t)
	const actorToken = "a-token-that-acts-as-a-role-0123456789"
	options := "mongo_uri " + app.DatabaseURI + "\nagent actor {\nauth token " + actorToken + "\nscope role staff\n}"
	app.Role(t, stack.Role{Name: "staff"})
	caddy := harness.StartCaddy(t, site(app, options, ""))
	user := app.User(t, "refused").SessionToken
	wrongKey := harness.StartCaddy(t, strings.Replace(site(app, "", ""), app.ClientKey, "wrong", 1))
	for _, test := range []struct {
		caller    harness.Caller
		uri, want string
	}{
		{as(caddy, user), "parse://Post/schema", "cannot be subscribed to"},
		{as(caddy, user), "parse://Nothing/count", "invalid_argument"},
		{as(caddy, user), "file:///Post", "not a resource"},
		{as(caddy, user), posts, `"tenant"`},
		{as(caddy, user), "parse://Staff/count", "clp_denied"},
		{as(caddy, adminToken), "parse://_Session/count", "hidden_class"},
		{as(caddy, actorToken), marks, "unenforceable_scope"},
		{as(wrongKey, user), marks, "LiveQuery"},
	} {
		stateless, body := listenRequest(test.caller, `{"resourceSubscriptions":["`+test.uri+`"]}`)
		for _, got := range []harness.Response{
			test.caller.InSession(t).RPC(t, "resources/subscribe", about(test.uri)),
			stateless.Send(t, http.MethodPost, body),
		} {
			if got.Error == nil || !strings.Contains(got.Body, test.want) {
				t.Errorf("%s: want %s, got %s", test.uri, test.want, got.Body)
			}
		}
	}
}

func TestCaps(t *testing.T) {
	app := sharedApp(t)
	caddy := harness.StartCaddy(t,
		site(app, "max_sessions 3\nmax_subscriptions_per_session 1\nmax_streams 1\nmax_concurrent_calls 1", ""))
	refused := func(got harness.Response, limit string) {
		t.Helper()
		if got.Error == nil || !strings.Contains(got.Error.Message, limit) {
			t.Fatalf("want a refusal for %s, got %s", limit, got.Body)
		}
	}
	session := func(token string) harness.Caller { return as(caddy, token).InSession(t) }
	first, third := session(adminToken), session(adminToken)
	subscribe(t, first, marks)
	refused(first.RPC(t, "resources/subscribe", about(posts)), "max_subscriptions_per_session")
	stateless, body := listenRequest(as(caddy, adminToken), `{"resourceSubscriptions":["`+posts+`","`+marks+`"]}`)
	refused(stateless.Send(t, http.MethodPost, body), "max_subscriptions_per_session")

	subscribe(t, session(adminToken), marks)
	refused(third.RPC(t, "resources/subscribe", about(marks)), "max_sessions")
	subscribe(t, session(app.User(t, "capped-1").SessionToken), marks)
	refused(session(app.User(t, "capped-2").SessionToken).RPC(t, "resources/subscribe", about(marks)), "max_sessions")
	first.Send(t, http.MethodDelete, "")
	subscribe(t, third, marks)

	listen(t, as(caddy, adminToken), `{"toolsListChanged":true}`)
	refused(third.Send(t, http.MethodGet, ""), "max_streams")
	third.Call(t, "whoami", nil).Decode(t, new(struct{}))
}

func TestAStreamEndsWithItsParseSession(t *testing.T) {
	t.Parallel()
	app := sharedApp(t)
	user := app.User(t, "leaver")
	c := as(harness.StartCaddy(t, site(app, "", "")), user.SessionToken)
	streams := []harness.Stream{c.InSession(t).Listen(t), listen(t, c, `{"resourceSubscriptions":["`+marks+`"]}`)}
	harness.Check(t, app.As(user.SessionToken).LogOut(t.Context()))
	for _, stream := range streams {
		stream.AwaitEnd(t)
	}
}

func TestStreamsObeyAReloadAndEndWithCaddy(t *testing.T) {
	app := sharedApp(t)
	ann := app.User(t, "reload-ann")
	app.Role(t, stack.Role{Name: "org_r", Users: []string{ann.ID}})
	caddy := harness.StartCaddy(t, site(app, "", ""))
	c := as(caddy, ann.SessionToken).InSession(t)
	streams := []harness.Stream{
		c.Listen(t),
		listen(t, as(caddy, ann.SessionToken),
			`{"toolsListChanged":true,"resourceSubscriptions":["`+marks+`","`+posts+`"]}`),
	}
	subscribe(t, c, posts, marks)
	narrowed := "except_classes Post\nexcept_tools whoami"
	post := stack.Object{"org": stack.Pointer("Org", "r")}

	if caddy.Reload(t.Context(), site(app, "secret {env.UNSET}", narrowed)) == nil {
		t.Fatal("a bad configuration was loaded")
	}
	app.Create(t, "Post", post)
	for _, stream := range streams {
		wantUpdate(t, stream, posts)
	}

	harness.Check(t, caddy.Reload(t.Context(), site(app, "", narrowed)))
	for _, stream := range streams {
		if got := stream.Next(t); got.Method != "notifications/tools/list_changed" {
			t.Fatalf("got %s %s", got.Method, got.Params)
		}
	}
	app.Create(t, "Post", post)
	for range 2 {
		app.Create(t, "Mark", stack.Object{})
		for _, stream := range streams {
			wantUpdate(t, stream, marks)
		}
	}

	harness.Check(t, caddy.Stop())
	streams[0].AwaitEnd(t)
	if last := streams[1].AwaitEnd(t); len(last) != 1 || string(last[0].ID) != `"L"` || last[0].Result == nil {
		t.Errorf("a listen must end with its result, and ended with %+v", last)
	}
}
