package auth_test

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestTokens(t *testing.T) {
	const fromEnv, fromFile = "token-from-the-environment", "token-from-a-file"
	d, file := sharedDesk(t), filepath.Join(t.TempDir(), "token")
	harness.Check(t, os.WriteFile(file, []byte(fromFile+" \r\n"), 0o600))
	caddy := harness.StartCaddy(t, harness.Site(
		harness.Handler(d.App,
			agent("tools", "auth token {env.TOKEN} {file."+file+"}", "scope master", "label run-{header.X-Run}")),
		"respond next",
	), "TOKEN="+fromEnv)
	c := harness.Caller{URL: caddy.URL + "/mcp"}

	wantTitles(t, bearer(c, fromEnv).With("X-Run", "17"), "Note", allNotes...)
	wantTitles(t, c.With("X-MCP-API-Key", fromFile), "Note", allNotes...)
	c.With("Authorization", "bearer  "+fromFile).WantStatus(t, http.StatusOK)
	for _, wrong := range []string{
		"", " ", fromEnv[1:], fromEnv + "x", "{env.TOKEN}", d.MasterKey, d.ann.SessionToken,
	} {
		bearer(c, wrong).WantStatus(t, http.StatusUnauthorized)
	}

	session := inSession(t, bearer(c, fromEnv))
	session.WantStatus(t, http.StatusOK)
	bearer(session, fromFile).WantStatus(t, http.StatusForbidden)

	for _, path := range []string{"/", "/mcp/", "/mcpx"} {
		if got := (harness.Caller{URL: caddy.URL + path}).Send(t, http.MethodGet, "").Body; got != "next" {
			t.Errorf("%s was not passed on: %s", path, got)
		}
	}
	for _, want := range []string{`"msg":"parse.agent.tool_call"`, `"tool":"query_class"`, "run-17"} {
		if !strings.Contains(caddy.Log(), want) {
			t.Errorf("the log lacks %s", want)
		}
	}
	wantAbsent(t, "the log", caddy.Log(), fromEnv, fromFile, d.MasterKey)
	config := harness.Caller{URL: caddy.AdminURL + "/config/"}.Send(t, http.MethodGet, "").Body
	if !strings.Contains(config, "{env.TOKEN}") {
		t.Errorf("the admin API's config lacks the placeholder: %s", config)
	}
	wantAbsent(t, "the admin API's config", config, fromEnv, fromFile)
}

func TestParseSessions(t *testing.T) {
	d := sharedDesk(t)
	c := serve(t, d.App, agent("users", "auth parse_session")+agent("tools", "auth token r:static", "scope public"))

	wantTitles(t, bearer(c, d.ann.SessionToken), "Note", "ann", "everyone")
	wantTitles(t, c.With("X-Parse-Session-Token", d.bob.SessionToken), "Note", "bob", "everyone")
	wantAgent(t, bearer(c, "r:static"), "tools")
	for _, wrong := range []harness.Caller{
		c, bearer(c, "r:unknown"), bearer(c, d.MasterKey), c.With("X-Parse-Session-Token", " "),
	} {
		wrong.WantStatus(t, http.StatusUnauthorized)
	}
	bearer(inSession(t, bearer(c, d.ann.SessionToken)), d.bob.SessionToken).WantStatus(t, http.StatusForbidden)
}

func TestBehindBasicAuth(t *testing.T) {
	hash, err := harness.RunCaddy(t, nil, "hash-password", "--plaintext", "sesame", "--bcrypt-cost", "4")
	harness.Check(t, err)
	caddy := harness.StartCaddy(t, harness.Site(
		"@guarded not query unguarded=1",
		"basic_auth @guarded {\nacme "+hash+"globex "+hash+"}",
		harness.Handler(sharedDesk(t).App,
			scopedTickets+agent("staff", "auth caddy", "scope master", "tenant {http.auth.user.id}")),
	))
	as := func(c harness.Caller, login string) harness.Caller {
		return c.With("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(login)))
	}
	c := harness.Caller{URL: caddy.URL + "/mcp"}

	wantTitles(t, as(c, "acme:sesame"), "Ticket", "acme")
	wantTitles(t, as(c, "globex:sesame"), "Ticket", "globex")
	as(c, "acme:wrong").WantStatus(t, http.StatusUnauthorized)
	as(inSession(t, as(c, "acme:sesame")), "globex:sesame").WantStatus(t, http.StatusForbidden)

	// Where basic_auth did not run, its placeholder is unknown.
	as(harness.Caller{URL: c.URL + "?unguarded=1"}, "acme:sesame").WantStatus(t, http.StatusUnauthorized)
}

func TestBehindForwardAuth(t *testing.T) {
	d := sharedDesk(t)
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Header.Get("Cookie") {
		case "who=ann":
			w.Header().Set("Remote-User", "ann")
			w.Header().Set("Remote-Session", d.ann.SessionToken)
		case "who=no-session":
			w.Header().Set("Remote-User", "cy")
		case "who=no-name":
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer gateway.Close()
	caddy := harness.StartCaddy(t, harness.Site(
		"forward_auth "+gateway.URL+" {\nuri /verify\ncopy_headers Remote-User Remote-Session\n}",
		harness.Handler(d.App,
			agent("staff", "auth caddy {header.Remote-User}", "scope session {header.Remote-Session}")+
				agent("wider", "auth caddy staff-{header.Remote-User}", "scope master")),
	))
	c := harness.Caller{URL: caddy.URL + "/mcp"}

	wantTitles(t, c.With("Cookie", "who=ann"), "Note", "ann", "everyone")
	c.WantStatus(t, http.StatusForbidden)
	c.With("Cookie", "who=no-name").With("Remote-User", "ann").WantStatus(t, http.StatusUnauthorized)
	// The blank session token falls back neither to another scope nor to the next agent.
	c.With("Cookie", "who=no-session").WantStatus(t, http.StatusUnauthorized)
}

func TestNoCredential(t *testing.T) {
	d := sharedDesk(t)
	caddy := harness.StartCaddy(t, harness.Site(
		harness.Handler(d.App,
			agent("local", "auth none", "scope master")+agent("visitors", "auth none", "scope public")),
		"route /proxied {\nrewrite /mcp\nreverse_proxy 127.0.0.1:{$PORT}\n}",
	))
	c := harness.Caller{URL: caddy.URL + "/mcp"}

	wantTitles(t, c, "Note", allNotes...)
	wantTitles(t, harness.Caller{URL: caddy.URL + "/proxied"}, "Note", "everyone")
	for _, header := range []string{"Authorization", "X-MCP-API-Key", "X-Parse-Session-Token"} {
		c.With(header, "wrong").WantStatus(t, http.StatusUnauthorized)
		c.With(header, " ").WantStatus(t, http.StatusUnauthorized)
	}
}
