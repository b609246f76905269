package caddymodule

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
)

// provision loads a handler from JSON members, for a Parse Server that fails the test if it is called.
func provision(t *testing.T, members string) (*Handler, error) {
	t.Helper()
	parse := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("Parse Server was sent %s", r.URL)
	}))
	t.Cleanup(parse.Close)
	base, err := caddy.ProvisionContext(&caddy.Config{Admin: &caddy.AdminConfig{Disabled: true}})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := caddy.NewContext(base)
	t.Cleanup(cancel)
	config := fmt.Appendf(nil, `{"server_url": %q, "app_id": "a", %s}`, parse.URL, members)
	module, err := ctx.LoadModuleByID("http.handlers.parse_mcp", config)
	handler, _ := module.(*Handler)
	return handler, err
}

func publicAgent(members string) string {
	return `"agents": [{"name": "a", "auth": {"kind": "none"}, "scope": {"kind": "public"}` + members + `}]`
}

func TestJSONIsCheckedLikeTheCaddyfile(t *testing.T) {
	withAuth := func(auth string) string {
		return `"agents": [{"name": "a", "scope": {"kind": "public"}, "auth": ` + auth + `}]`
	}
	for _, c := range []struct{ members, want string }{
		{`"agents": []`, "at least one"},
		{publicAgent("") + `, "max_stream": 1`, `unknown field "max_stream"`},
		{publicAgent("") + `, "store": {"kind": "redis"}`, "store: is empty"},
		{
			publicAgent("") + `, "store": {"kind": "redis", "url": "rediss://a", "ca_file": "doc.go"}`,
			"no certificate in PEM",
		},
		{publicAgent("") + `, "max_streams": -1`, "negative"},
		{publicAgent("") + `, "cache_ttl": -1`, "cache_ttl: cannot be negative"},
		{publicAgent("") + `, "rate_limit": {}`, "rate_limit: takes a positive"},
		{publicAgent("") + `, "allowed_origins": [""]`, "allowed_origins: is empty"},
		{`"agents": [{"name": "a", "auth": {"kind": "none"}, "scope": {}}]`, "scope: the kind must be"},
		{`"agents": [{"name": "a", "auth": {"kind": "parse_session"}, "scope": {}}]`, "the user's own"},
		{publicAgent("") + `, "rate_limit": {"off": true, "calls": 1}`, "rate_limit"},
		{publicAgent("") + `, "master_key": "{env.PARSE_MCP_UNSET}"`, "master_key: {env.PARSE_MCP_UNSET} is empty"},
		{publicAgent("") + `, "classes": {"A": {"hidden": "yes"}}`, "class A"},
		{publicAgent("") + `, "classes": {"A": {"fields": []}}`, "empty list"},
		{publicAgent(`, "tools": {"only": ["leen"]}`), "lean"},
		{publicAgent(`, "classes": {"only": []}`), "empty list"},
		{publicAgent(`, "permissions": "wirte"`), "write"},
		{publicAgent(`, "filters": {"A": {"$where": "1"}}`), "$where"},
		{publicAgent(`, "filters": {"A": null}`), "filter A"},
		{publicAgent(`, "tenants": [{}]`), "a value or bypass"},
		{
			publicAgent(`, "tenants": [{"value": "{env.PARSE_MCP_UNSET}"}]`) +
				`, "classes": {"A": {"tenant_scope": "org"}}`,
			"is empty",
		},
		{publicAgent(`, "match": [{}]`), "always hold"},
		{publicAgent(`}, {"name": "a", "auth": {"kind": "parse_session"}`), "has this name"},
		{withAuth(`null`), "the kind must be"},
		{withAuth(`{"kind": "tokn"}`), "Did you mean: token"},
		{withAuth(`{"kind": "token"}`), "at least one"},
		{withAuth(`{"kind": "token", "tokens": [" "]}`), "is empty"},
		{withAuth(`{"kind": "caddy", "identity": "admin"}`), "everyone"},
	} {
		if _, err := provision(t, c.members); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s\n got: %v\nwant: %s", c.members, err, c.want)
		}
	}
}

func TestSecretFilesAsPeopleSaveThem(t *testing.T) {
	const secret = "s3{env.HOME}cret"
	for content, wantErr := range map[string]string{
		secret:                      "",
		secret + "\n":               "",
		"\ufeff" + secret + " \r\n": "",
		"\n\t" + secret + "\n\n":    "",
		"\r\n\r\n":                  "is empty",
		"# key\n" + secret:          "one line",
		"\xff\xfes\x003\x00":        "UTF-8",
	} {
		path := filepath.Join(t.TempDir(), "secret")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := loadFixed("{file." + path + "}")
		if (wantErr == "" && got != secret) || !strings.Contains(fmt.Sprint(err), wantErr) {
			t.Errorf("%q: got %q (%v), want the error %q", content, got, err, wantErr)
		}
	}
}

// request returns a request as Caddy hands it over. Headers come as name, value.
func request(t *testing.T, peer, host string, headers ...string) *http.Request {
	t.Helper()
	r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/mcp", nil)
	r.RemoteAddr = peer
	r.Host = host
	for header := range slices.Chunk(headers, 2) {
		r.Header.Add(header[0], header[1])
	}
	return caddyhttp.PrepareRequest(r, caddy.NewReplacer(), httptest.NewRecorder(), new(caddyhttp.Server))
}

// badgeAuth is a third party's Authenticator.
type badgeAuth struct{}

func init() { caddy.RegisterModule(badgeAuth{}) }

func (badgeAuth) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: authNamespace + ".test_badge", New: func() caddy.Module { return new(badgeAuth) }}
}

func (badgeAuth) Authenticate(r *http.Request) (Identity, bool, error) {
	if r.Header.Get("Badge") == "unreadable" {
		return Identity{}, false, errors.New("the reader is down")
	}
	return Identity{ID: r.Header.Get("Badge")}, true, nil
}

func TestGuestAuthenticatorsFailClosed(t *testing.T) {
	h, err := provision(t, `"agents": [{"name": "a", "auth": {"kind": "test_badge"}, "scope": {"kind": "public"}}]`)
	if err != nil {
		t.Fatal(err)
	}
	admitter := admit.Admitter{
		Rules:    h.endpoint.Rules,
		Throttle: admit.NewThrottle(),
		ClientIP: clientIP,
		Logger:   slog.New(slog.DiscardHandler),
	}
	show := func(badge string) (*agent.Agent, error) {
		return admitter.Admit(request(t, "192.0.2.1:9", "example.com", "Badge", badge))
	}
	if admitted, err := show("b17"); err != nil || !strings.Contains(admitted.Principal(), "b17") {
		t.Errorf("a good badge: got %v, want a principal that names it", err)
	}
	if _, err := show(""); !errors.Is(err, agent.ErrUnauthenticated) {
		t.Errorf("an identity with no ID: got %v", err)
	}
	if _, err := show("unreadable"); err == nil || fault.AsError(err).Code != fault.Unavailable {
		t.Errorf("a failing authenticator: got %v", err)
	}
}
