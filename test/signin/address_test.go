package signin

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// forwardedFor stands for a proxy in front of Caddy.
type forwardedFor string

func (address forwardedFor) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("X-Forwarded-For", string(address))
	return http.DefaultTransport.RoundTrip(r)
}

func TestBeforeLoginSeesTheUsersAddress(t *testing.T) {
	app := harness.NewApp(t, stack.ParseOptions{
		Cloud: "testdata/internal_only.js", Extra: map[string]any{"trustProxy": []string{"loopback"}},
	})
	_, err := app.Anonymous().SignUp(t.Context(), "kim", password, nil)
	harness.Check(t, err)
	node := harness.StartCaddy(t, "{\nservers {\ntrusted_proxies static 127.0.0.1\n}\n}\n"+
		harness.Site(harness.Handler(app, "agent users {\nauth parse_login\n}"))).URL
	newUserAgent(t).signIn(node, node, "kim")

	outsider := newUserAgent(t)
	outsider.http.Transport = forwardedFor("203.0.113.7")
	address := outsider.authorizeURL(node, node, "Claude", callback, oauth2.GenerateVerifier())
	page, _ := outsider.send(address, "", http.StatusOK)
	form := url.Values{"state": {stateIn(page)}, "username": {"kim"}, "password": {password}}
	page, _ = outsider.send(node+"/mcp/oauth/sign-in", form.Encode(), http.StatusForbidden)
	if !strings.Contains(page, "No sign-in from 203.0.113.7") {
		t.Errorf("the app's refusal is not on the page:\n%s", page)
	}
}
