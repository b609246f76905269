package auth_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// listen opens a session's stream, and returns a function that reports whether it has ended.
func listen(t *testing.T, session harness.Caller) (ended func() bool) {
	t.Helper()
	listen := session.Request(t.Context(), t, http.MethodGet, "")
	resp, err := http.DefaultClient.Do(listen) //nolint:bodyclose // closed below
	harness.Check(t, err)
	if resp.StatusCode != http.StatusOK {
		t.Fatalf("opening a stream: HTTP %d", resp.StatusCode)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer resp.Body.Close()
		_, _ = io.Copy(io.Discard, resp.Body)
	}()
	return func() bool {
		select {
		case <-done:
			return true
		default:
			return false
		}
	}
}

// reload also drops idle connections, which the old config is about to close.
func reload(t *testing.T, caddy *harness.Caddy, caddyfile string) error {
	t.Helper()
	defer http.DefaultClient.CloseIdleConnections()
	return caddy.Reload(t.Context(), caddyfile)
}

func TestReloadSwapsPolicyAndKeepsLiveState(t *testing.T) {
	d := sharedDesk(t)
	site := func(scope, tokens string) string {
		return harness.Site(harness.Handler(d.App, agent("a", "auth token "+tokens, "scope "+scope)+
			agent("limited", "auth token limited", "scope public", "rate_limit 2 1h")))
	}
	caddy := harness.StartCaddy(t, site("master", "kept dropped"))
	c := harness.Caller{URL: caddy.URL + "/mcp"}
	kept, dropped := inSession(t, bearer(c, "kept")), inSession(t, bearer(c, "dropped"))
	keptEnded, droppedEnded := listen(t, kept), listen(t, dropped)
	wantTitles(t, kept, "Note", allNotes...)
	wantCallsLeft(t, bearer(c, "limited"), 2)

	harness.Check(t, reload(t, caddy, site("public", "kept")))
	wantTitles(t, kept, "Note", "everyone")
	dropped.WantStatus(t, http.StatusUnauthorized)
	wantCallsLeft(t, bearer(c, "limited"), 0)
	harness.Eventually(t, "the dropped token's stream to end", droppedEnded)
	if keptEnded() {
		t.Error("the reload ended a stream whose token still counts")
	}

	// Stop fails if Caddy waits for the streams of this config or the last.
	listen(t, inSession(t, bearer(c, "kept")))
	harness.Check(t, caddy.Stop())
	harness.Check(t, caddy.Start(t.Context()))
	wantTitles(t, kept, "Note", "everyone")

	ended := listen(t, kept)
	harness.Check(t, reload(t, caddy, harness.Site("respond gone")))
	harness.Eventually(t, "a removed handler's stream to end", ended)
}

func TestARejectedReloadChangesNothing(t *testing.T) {
	d := sharedDesk(t)
	handler := func(lines ...string) string {
		return harness.Handler(d.App, agent("a", append(lines, "auth token t")...)+
			agent("limited", "auth token limited", "scope public", "rate_limit 2 1h"))
	}
	caddy := harness.StartCaddy(t, harness.Site(handler("scope public")))
	c := harness.Caller{URL: caddy.URL + "/mcp"}
	session := inSession(t, bearer(c, "t"))
	ended := listen(t, session)
	wantCallsLeft(t, bearer(c, "limited"), 2)
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	harness.Check(t, err)
	defer taken.Close()

	wider := handler("scope master")
	for want, caddyfile := range map[string]string{
		"lean":                   harness.Site(handler("scope master", "tools leen")),
		"{env.UNSET} is empty":   harness.Site(handler("scope master", "label {env.UNSET}")),
		"error parsing regexp":   harness.Site(wider, "header X-A ( b"),
		"address already in use": harness.Site(wider) + fmt.Sprintf("http://%s {\nrespond x\n}\n", taken.Addr()),
		"different settings":     harness.Site(named("twin", wider), at("/b", named("twin", handler("scope public")))),
	} {
		if err := reload(t, caddy, caddyfile); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want an error with %s", err, want)
		}
		wantTitles(t, session, "Note", "everyone")
		wantCallsLeft(t, bearer(c, "limited"), 0)
	}
	if ended() {
		t.Error("a rejected reload ended a stream")
	}
}

func at(path, handler string) string { return strings.Replace(handler, " {", " "+path+" {", 1) }

func named(name, handler string) string { return strings.Replace(handler, "{", "{\nname "+name, 1) }

func TestHandlersShareOnlyByName(t *testing.T) {
	d, other := sharedDesk(t), harness.Port(t)
	handler := func(scope string) string {
		return harness.Handler(d.App, "rate_limit 3 1h\n"+agent("a", "auth token t", "scope "+scope))
	}
	master, public := handler("master"), handler("public")
	config := func(first string) string {
		return fmt.Sprintf("http://127.0.0.1:{$PORT}, http://127.0.0.1:%d {\n", other) + first +
			"handle_path /b/* {\n" + public + "}\n" + master +
			at("/public", public) + at("/named", named("one", public)) +
			"}\nhttp://localhost:{$PORT} {\n" + public + "}\n"
	}
	caddy := harness.StartCaddy(t, config("handle_path /a/* {\n"+master+"}\n"))
	caller := func(port int, path string) harness.Caller {
		return harness.Caller{URL: fmt.Sprintf("http://127.0.0.1:%d%s", port, path), Token: "t"}
	}

	for _, c := range []harness.Caller{
		caller(caddy.Port, "/mcp"), caller(other, "/mcp"), caller(caddy.Port, "/a/mcp"),
	} {
		wantTitles(t, c, "Note", allNotes...)
		wantCallsLeft(t, c, 2)
	}
	for _, c := range []harness.Caller{
		caller(caddy.Port, "/public"), caller(caddy.Port, "/mcp").With("Host", "localhost"),
	} {
		wantTitles(t, c, "Note", "everyone")
		wantCallsLeft(t, c, 2)
	}
	wantCallsLeft(t, caller(caddy.Port, "/named"), 3)
	wantCallsLeft(t, caller(other, "/named"), 0)

	// When a handler goes, its neighbour does not inherit its state.
	ended := listen(t, inSession(t, caller(caddy.Port, "/a/mcp")))
	harness.Check(t, reload(t, caddy, config("")))
	harness.Eventually(t, "the removed handler's stream to end", ended)
	wantCallsLeft(t, caller(caddy.Port, "/b/mcp"), 3)
	wantCallsLeft(t, caller(caddy.Port, "/public"), 0)
}

func TestNodesWithOneSecretShareSessions(t *testing.T) {
	node := func(option string) harness.Caller {
		return bearer(serve(t, sharedDesk(t).App, option+"\n"+agent("a", "auth token t", "scope public"),
			"KEY="+strings.Repeat("k", 32)), "t")
	}
	id := inSession(t, node("secret {env.KEY}")).Header.Get(sessionHeader)
	node("secret {env.KEY}").With(sessionHeader, id).WantStatus(t, http.StatusOK)
	node("").With(sessionHeader, id).WantStatus(t, http.StatusNotFound)
}
