package auth_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMatchChoosesAmongScopes(t *testing.T) {
	d := sharedDesk(t)
	c := bearer(serve(t, d.App,
		agent("boss", "auth token t", "match {\nheader X-As boss\nclient_ip 127.0.0.1\n}", "scope master")+
			agent("remote", "auth token t", "match {\nheader X-As remote\nclient_ip 192.0.2.1\n}", "scope master")+
			agent("bob", "auth token t", "match header X-As bob", "scope session {env.SESSION}")+
			agent("ended", "auth token t", "match header X-As ended", "scope session r:ended")+
			agent("rest", "auth token t", "scope public"),
		"SESSION="+d.bob.SessionToken), "t")

	wantTitles(t, c.With("X-As", "boss"), "Note", allNotes...)
	wantTitles(t, c.With("X-As", "remote"), "Note", "everyone")
	wantTitles(t, c.With("X-As", "bob"), "Note", "bob", "everyone")
	wantTitles(t, c, "Note", "everyone")
	c.With("X-As", "ended").WantStatus(t, http.StatusUnauthorized)
	bearer(c, "wrong").With("X-As", "boss").WantStatus(t, http.StatusUnauthorized)
}

func TestToolsClassesAndFiltersNarrow(t *testing.T) {
	c := bearer(serve(t, sharedDesk(t).App, "profile rows query_class count_objects\n"+agent("a",
		"auth token t", "scope master", "tools rows whoami", "except_tools count_objects", "except_classes Ticket",
		"filter Note `{\"title\": {\"$ne\": \"ann\"}}`", "filter Note `{\"title\": {\"$ne\": \"bob\"}}`")), "t")

	if got := slices.Sorted(slices.Values(c.Tools(t))); !slices.Equal(got, []string{"query_class", "whoami"}) {
		t.Errorf("got the tools %q", got)
	}
	wantTitles(t, c, "Note", "everyone", "nobody")
	query(t, c, "Ticket").WantError(t, "access_denied")
}

func TestTenants(t *testing.T) {
	d := sharedDesk(t)
	c := serve(t, d.App, scopedTickets+agent("users", "auth parse_session", "tenant_from_role org_")+
		agent("header", "auth token header", "scope master", "tenant {header.X-Org}")+
		agent("prefixed", "auth token prefixed", "scope master", "tenant org_{header.X-Org}",
			"tenant org_{no.such.thing}")+
		agent("specific", "auth token specific", "scope master", "tenant_bypass", "tenant {header.X-Org} Ticket")+
		agent("two", "auth token two", "scope master", "tenant {env.ORG}", "tenant globex")+
		agent("all", "auth token all", "scope master", "tenant_bypass"),
		"ORG=acme")

	wantTitles(t, bearer(c, d.ann.SessionToken), "Ticket", "acme")
	wantTitles(t, bearer(c, "header").With("X-Org", "globex"), "Ticket", "globex")
	wantTitles(t, bearer(c, "header").With("X-Org", "{env.ORG}"), "Ticket", "{env.ORG}")
	wantTitles(t, bearer(c, "specific").With("X-Org", "acme"), "Ticket", "acme")
	wantTitles(t, bearer(c, "two"), "Ticket", "acme", "globex")
	wantTitles(t, bearer(c, "all"), "Ticket", "acme", "globex", "org_", "{env.ORG}")
	for _, withoutTenant := range []string{d.bob.SessionToken, "header", "prefixed", "specific"} {
		query(t, bearer(c, withoutTenant), "Ticket").WantError(t, "access_denied")
	}
}

// callsLeft uses up a caller's rate limit, and returns how many calls that took, up to ten.
func callsLeft(t *testing.T, c harness.Caller) int {
	t.Helper()
	const most = 10
	for calls := range most {
		if result := c.Call(t, "whoami", nil); result.IsError {
			result.WantError(t, "rate_limited")
			return calls
		}
	}
	return most
}

func wantCallsLeft(t *testing.T, c harness.Caller, want int) {
	t.Helper()
	if got := callsLeft(t, c); got != want {
		t.Errorf("%d calls passed, want %d", got, want)
	}
}

func TestRateLimitsAndSessionsBelongToThePrincipal(t *testing.T) {
	c := serve(t, sharedDesk(t).App, "rate_limit 2 1h\n"+
		agent("plain", "auth token one two", "scope public")+
		agent("own", "auth token own", "scope public", "rate_limit 4 1h")+
		agent("free", "auth token free", "scope public", "rate_limit off")+
		agent("teams", "auth token old new", "scope public", "principal team-{header.X-Team}"))

	for token, want := range map[string]int{"one": 2, "two": 2, "own": 4, "free": 10} {
		wantCallsLeft(t, bearer(c, token), want)
	}
	red := inSession(t, bearer(c, "old").With("X-Team", "red"))
	wantCallsLeft(t, red, 2)
	wantCallsLeft(t, bearer(red, "new"), 0)
	wantCallsLeft(t, bearer(c, "old").With("X-Team", "blue"), 2)
	red.With("X-Team", "blue").WantStatus(t, http.StatusForbidden)
	bearer(c, "old").WantStatus(t, http.StatusUnauthorized)
}

func TestRevocationTakesEffectAfterCacheTTL(t *testing.T) {
	d := sharedDesk(t)
	user := d.User(t, "leaver")
	role := d.Role(t, stack.Role{Name: "org_globex", Users: []string{user.ID}})
	callerWith := func(ttl string) harness.Caller {
		body := "rate_limit off\ncache_ttl " + ttl + "\n" + scopedTickets +
			agent("users", "auth parse_session", "tenant_from_role org_")
		c := bearer(serve(t, d.App, body), user.SessionToken)
		wantTitles(t, c, "Ticket", "globex")
		return c
	}
	long, uncached, brief := callerWith("1h"), callerWith("0"), callerWith("300ms")

	harness.Check(t, d.Master().Delete(t.Context(), "_Role", role))
	query(t, uncached, "Ticket").WantError(t, "access_denied")
	harness.Eventually(t, "the role to stop counting", func() bool {
		return query(t, brief, "Ticket").Code == "access_denied"
	})
	wantTitles(t, long, "Ticket", "globex")

	harness.Check(t, d.As(user.SessionToken).LogOut(t.Context()))
	uncached.WantStatus(t, http.StatusUnauthorized)
	harness.Eventually(t, "the session to stop counting", func() bool {
		return brief.RPC(t, "ping", nil).Status == http.StatusUnauthorized
	})
}

func TestWireOptionsReachTheEndpoint(t *testing.T) {
	caddy := harness.StartCaddy(t, "http://mcp.example.com:{$PORT} {\n"+harness.Handler(sharedDesk(t).App,
		"allowed_origins HTTPS://App.example.com:443/\npublic_url https://edge.example.com/mcp\n"+
			"structured_content off\nmax_body_size 200B\nmax_streams 1\n"+
			agent("a", "auth none", "scope public"))+"}\n")
	c := harness.Caller{URL: caddy.URL + "/mcp"}.With("Host", "mcp.example.com")

	for origin, want := range map[string]int{
		"http://mcp.example.com": http.StatusOK, "https://app.example.com": http.StatusOK,
		"https://edge.example.com": http.StatusOK, "https://other.example.com": http.StatusForbidden,
	} {
		c.With("Origin", origin).WantStatus(t, want)
	}
	if got := c.Call(t, "whoami", nil); got.IsError || got.Structured != nil {
		t.Errorf("got %+v, want text alone", got)
	}
	if got := c.Send(t, http.MethodPost, string(make([]byte, 201))); got.Status != http.StatusRequestEntityTooLarge {
		t.Errorf("a body past max_body_size: HTTP %d", got.Status)
	}
	listen(t, inSession(t, c))
	if got := inSession(t, c).Send(t, http.MethodGet, ""); !strings.Contains(got.Body, "max_streams") {
		t.Errorf("a stream past max_streams: HTTP %d: %s", got.Status, got.Body)
	}
}

func TestClientKeysReachParseServer(t *testing.T) {
	app := harness.NewApp(t, stack.ParseOptions{Extra: map[string]any{"restAPIKey": "rest", "clientKey": "client"}})
	app.Create(t, "Note", stack.Object{"title": "everyone"})
	visitors := agent("visitors", "auth none", "scope public")

	wantTitles(t, serve(t, app, "rest_api_key rest\n"+visitors), "Note", "everyone")
	wantTitles(t, serve(t, app, "client_key client\n"+visitors), "Note", "everyone")
	if got := query(t, serve(t, app, visitors), "Note"); !got.IsError {
		t.Errorf("with no key: got %s", got.Text)
	}
}
