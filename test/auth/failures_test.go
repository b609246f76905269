package auth_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const allowedFailures = 20

// counted returns the app as reached through a proxy that counts requests.
func counted(t *testing.T, app *harness.App) (*harness.App, *atomic.Int64) {
	t.Helper()
	target, err := url.Parse(app.URL)
	harness.Check(t, err)
	requests := new(atomic.Int64)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return &harness.App{
		Parse: &stack.Parse{URL: server.URL + target.Path, AppID: app.AppID, MasterKey: app.MasterKey},
	}, requests
}

func TestFailedAttemptsAreThrottledByAddress(t *testing.T) {
	d := sharedDesk(t)
	app, parseRequests := counted(t, d.App)
	caddy := harness.StartCaddy(t,
		"{\nservers {\ntrusted_proxies static 127.0.0.1\n}\n}\n"+harness.Site(harness.Handler(app,
			agent("users", "auth parse_session")+agent("tools", "auth token good", "scope public"))))
	c := harness.Caller{URL: caddy.URL + "/mcp"}.With("X-Forwarded-For", "2001:db8::1")

	for range 2 * allowedFailures {
		c.WantStatus(t, http.StatusUnauthorized)
	}
	bearer(c, "good").WantStatus(t, http.StatusOK)
	bearer(c, "mistyped").WantStatus(t, http.StatusUnauthorized)
	if got := parseRequests.Load(); got != 0 {
		t.Errorf("loading and checking fixed tokens sent Parse Server %d requests", got)
	}
	bearer(c, d.ann.SessionToken).WantStatus(t, http.StatusOK)
	for i := range allowedFailures - 1 {
		bearer(c, "r:wrong"+strconv.Itoa(i)).WantStatus(t, http.StatusUnauthorized)
	}

	before, neighbour := parseRequests.Load(), c.With("X-Forwarded-For", "2001:db8::2")
	for _, token := range []string{"mistyped", "r:wrong", d.bob.SessionToken} {
		got := bearer(neighbour, token).WantStatus(t, http.StatusTooManyRequests)
		if got.Header.Get("Retry-After") == "" {
			t.Error("429 without Retry-After")
		}
	}
	if got := parseRequests.Load() - before; got != 0 {
		t.Errorf("a throttled address sent Parse Server %d requests", got)
	}
	c.WantStatus(t, http.StatusUnauthorized)
	bearer(c, "good").WantStatus(t, http.StatusOK)
	bearer(c, d.ann.SessionToken).WantStatus(t, http.StatusOK)
	bearer(c, d.bob.SessionToken).With("X-Forwarded-For", "2001:db8:0:1::1").WantStatus(t, http.StatusOK)
}

func TestParseServerDownIsNotAWrongCredential(t *testing.T) {
	app := harness.NewApp(t, stack.ParseOptions{})
	user := app.User(t, "patient")
	app.Kill()
	c := serve(t, app, agent("users", "auth parse_session")+agent("tools", "auth token t", "scope master"))

	for range allowedFailures + 1 {
		bearer(c, user.SessionToken).WantStatus(t, http.StatusServiceUnavailable)
	}
	query(t, bearer(c, "t"), "Note").WantError(t, "unavailable")

	harness.Check(t, app.Start(t.Context()))
	harness.Eventually(t, "service to resume", func() bool {
		return bearer(c, user.SessionToken).RPC(t, "ping", nil).Status == http.StatusOK
	})
}

func TestMasterKeyOutsideMasterKeyIps(t *testing.T) {
	// Seeding needs the master key, so the option comes with a restart.
	app := harness.NewApp(t, stack.ParseOptions{})
	user := app.User(t, "user")
	app.Kill()
	app.Env = append(app.Env, "PARSE_SERVER_MASTER_KEY_IPS=192.0.2.1")
	app.Ready = func(ctx context.Context) error { return app.Anonymous().Do(ctx, http.MethodGet, "/health", nil, nil) }
	harness.Check(t, app.Start(t.Context()))
	caddy := harness.StartCaddy(t, harness.Site(harness.Handler(app,
		agent("users", "auth parse_session")+agent("tools", "auth token t", "scope master"))))

	for _, token := range []string{"t", user.SessionToken} {
		got := harness.Caller{URL: caddy.URL + "/mcp", Token: token}.RPC(t, "tools/call",
			`{"name": "count_objects", "arguments": {"class_name": "_User"}}`)
		failed := got.Error != nil || strings.Contains(got.Body, `"isError":true`)
		if !failed || got.Status == http.StatusUnauthorized || strings.Contains(strings.ToLower(got.Body), "sign in") {
			t.Errorf("want a failure that does not blame the caller, got HTTP %d: %s", got.Status, got.Body)
		}
	}
	if !strings.Contains(caddy.Log(), "masterKeyIps") {
		t.Error("the log does not name masterKeyIps")
	}
	wantAbsent(t, "the log", caddy.Log(), app.MasterKey, user.SessionToken)
}
