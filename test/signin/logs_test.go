package signin

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestSigningInLogsNoPasswordOrToken(t *testing.T) {
	caddy := harness.StartCaddy(t, "{\ndebug\n}\n"+harness.Site("log", harness.Handler(sharedWorld(t).App, members)))
	v := newUserAgent(t)
	first := v.signIn(caddy.URL, caddy.URL, "ann")
	wantNotes(t, bearing(caddy.URL, first), "ann")
	second := v.refresh(caddy.URL, first, http.StatusOK)
	wantNotes(t, bearing(caddy.URL, second), "ann")

	// People type their password in the wrong box, too.
	address := v.authorizeURL(caddy.URL, caddy.URL, "Claude", callback, oauth2.GenerateVerifier())
	page, _ := v.send(address, "", http.StatusOK)
	mistyped := url.Values{"state": {stateIn(page)}, "username": {password}, "password": {password}}
	v.send(caddy.URL+"/mcp/oauth/sign-in", mistyped.Encode(), http.StatusForbidden)
	harness.Check(t, caddy.Stop())

	log := caddy.Log()
	if !strings.Contains(log, "/mcp/oauth/token") || !strings.Contains(log, "parse.agent.tool_call") {
		t.Fatal("the log lacks the requests")
	}
	for _, secret := range []string{
		password, url.QueryEscape(password), `"r:`,
		first.AccessToken, first.RefreshToken, second.AccessToken, second.RefreshToken,
	} {
		if strings.Contains(log, secret) {
			t.Errorf("the log holds %s", secret)
		}
	}
}
