package wire

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const slipAgents = `
	agent operator {
		auth token slip-token-for-tests
		scope master
	}
	agent users {
		auth parse_login
	}`

func TestASlipInThePathIsServedUnlessAnotherHandlerAnswers(t *testing.T) {
	handler := harness.Handler(harness.SharedApp(t), slipAgents)
	// The app reads each body, and knows one path.
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path != "/.well-known/oauth-authorization-server" {
			http.NotFound(w, r)
			return
		}
		_, _ = io.WriteString(w, "the app's own")
	}))
	t.Cleanup(app.Close)
	const issuer = `"authorization_endpoint"`
	for name, site := range map[string]struct{ after, rootMetadata string }{
		"alone":       {"", issuer},
		"respond 404": {"respond 404", issuer},
		"file_server": {"file_server {\nroot " + t.TempDir() + "\n}", issuer},
		"proxy":       {"reverse_proxy " + app.URL, "the app's own"},
	} {
		t.Run(name, func(t *testing.T) {
			url := harness.StartCaddy(t, harness.Site(handler, site.after)).URL
			for _, path := range []string{"/mcp/", "//mcp"} {
				caller := harness.Caller{URL: url + path, Token: "slip-token-for-tests"}
				if got := caller.Call(t, "whoami", "{}").Text; !strings.Contains(got, "operator") {
					t.Errorf("%s: got %s", path, got)
				}
			}
			for path, want := range map[string]string{
				"/.well-known/oauth-authorization-server":      site.rootMetadata,
				"/.well-known/oauth-authorization-server/mcp/": issuer,
				"/mcp/.well-known/oauth-authorization-server":  issuer,
				"/.well-known/oauth-protected-resource/mcp/":   `"authorization_servers"`,
				"/mcp/ready/": "ready",
			} {
				got := harness.Caller{URL: url + path}.Send(t, http.MethodGet, "")
				if got.Status != http.StatusOK || !strings.Contains(got.Body, want) {
					t.Errorf("%s: got %d %s, want %s", path, got.Status, got.Body, want)
				}
			}
		})
	}
}

func TestWhatGuardsThePathGuardsItsSlips(t *testing.T) {
	handler := harness.Handler(harness.SharedApp(t), "agent anyone {\nauth none\nscope public\n}")
	url := harness.StartCaddy(t, harness.Site(`handle_path /api/* {
		@stranger {
			path /mcp
			not header X-Door open
		}
		route {
			error @stranger 403
			`+handler+`
		}
	}`)).URL
	caller := harness.Caller{URL: url + "/api/mcp/"}
	if got := caller.RPC(t, "ping", nil).Status; got != http.StatusForbidden {
		t.Errorf("a stranger got %d", got)
	}
	if got := caller.With("X-Door", "open").RPC(t, "ping", nil); got.Result == nil {
		t.Errorf("got %d %s", got.Status, got.Body)
	}
}

func TestMetadataThatNoOneServesIsNotFound(t *testing.T) {
	handler := harness.Handler(harness.SharedApp(t), "agent users {\nauth parse_session\n}")
	for after, want := range map[string]int{"": http.StatusNotFound, "respond 204": http.StatusNoContent} {
		url := harness.StartCaddy(t, harness.Site(handler, after)).URL
		for _, path := range []string{
			"/.well-known/oauth-authorization-server", "/.well-known/oauth-authorization-server/mcp",
			"/mcp/.well-known/oauth-authorization-server", "/.well-known/openid-configuration",
		} {
			got := harness.Caller{URL: url + path}.Send(t, http.MethodGet, "")
			if got.Status != want {
				t.Errorf("%s before %q: got %d, want %d", path, after, got.Status, want)
			}
		}
	}
}
