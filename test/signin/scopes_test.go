package signin

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const entraAgent = `
	agent %s {
		auth jwt {
			issuer https://login.example/v2.0
			audience desk
			jwks_url %s
			%s
		}
		scope master
	}
`

// newEntra returns the address of an issuer's keys, and a maker of its tokens, which have scopes in scp.
func newEntra(t *testing.T) (keysURL string, token func(scopes string) string) {
	public, private, err := ed25519.GenerateKey(nil)
	harness.Check(t, err)
	keys := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		set := jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: public}}}
		_ = json.NewEncoder(w).Encode(set) // Caddy may have left.
	}))
	t.Cleanup(keys.Close)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: private}, nil)
	harness.Check(t, err)
	return keys.URL, func(scopes string) string {
		signed, err := jwt.Signed(signer).Claims(map[string]any{
			"iss": "https://login.example/v2.0", "aud": "desk", "sub": "ann", "scp": scopes,
			"exp": time.Now().Add(time.Hour).Unix(),
		}).Serialize()
		harness.Check(t, err)
		return signed
	}
}

func TestScopesToAskForAndToRequire(t *testing.T) {
	keys, token := newEntra(t)
	policy := fmt.Sprintf(entraAgent, "admins", keys, "required_scopes admin audit") +
		fmt.Sprintf(entraAgent, "readers", keys, "scopes api://desk/read offline_access\nrequired_scopes read")
	caddy := harness.StartCaddy(t, site(t, policy))
	with := func(scopes string) harness.Caller {
		return harness.Caller{URL: caddy.URL + "/mcp", Token: token(scopes)}
	}

	// More often than guesses are allowed.
	for range 30 {
		challenge := with("other").WantStatus(t, http.StatusForbidden).Header.Get("WWW-Authenticate")
		want := `Bearer error="insufficient_scope", scope="api://desk/read offline_access", resource_metadata="` +
			caddy.URL + `/.well-known/oauth-protected-resource/mcp"`
		if challenge != want {
			t.Fatalf("the challenge is %s", challenge)
		}
	}
	guess := harness.Caller{URL: caddy.URL + "/mcp", Token: "guess"}.WantStatus(t, http.StatusUnauthorized)
	if challenge := guess.Header.Get("WWW-Authenticate"); !strings.Contains(challenge, `scope="admin audit"`) {
		t.Errorf("the challenge is %s", challenge)
	}
	for scopes, want := range map[string]string{"read admin": "readers", "audit admin": "admins"} {
		var who struct{ Agent string }
		with(scopes).Call(t, "whoami", nil).Decode(t, &who)
		if who.Agent != want {
			t.Errorf("%s is served by %s", scopes, who.Agent)
		}
	}

	open := fmt.Sprintf(entraAgent, "all", keys, "scopes api://desk/.default\nrequired_scopes none")
	harness.Check(t, caddy.Reload(t.Context(), site(t, open)))
	http.DefaultClient.CloseIdleConnections()
	with("").WantStatus(t, http.StatusOK)
}

func TestTheLogAndCheckNameTheWayOut(t *testing.T) {
	keys, token := newEntra(t)
	caddyfile := site(t, fmt.Sprintf(entraAgent, "readers", keys, "scopes api://desk/read")+
		"agent people {\nauth parse_login\n}")
	caddy := harness.StartCaddy(t, caddyfile)
	harness.Caller{URL: caddy.URL + "/mcp", Token: token("read")}.WantStatus(t, http.StatusForbidden)
	harness.Eventually(t, "advice", func() bool { return strings.Contains(caddy.Log(), "in required_scopes") })

	path := filepath.Join(t.TempDir(), "Caddyfile")
	harness.Check(t, os.WriteFile(path, []byte(caddyfile), 0o600))
	out, err := harness.RunCaddy(t, []string{"PORT=8642"}, "parse-mcp", "check", "--config", path)
	if !strings.Contains(out, "Set required_scopes read.") || !strings.Contains(out, "client_documents off") {
		t.Errorf("got %v and:\n%s", err, out)
	}
}
