package signin

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const partners = `
	mongo_uri %[2]s
	agent robots {
		auth jwt {
			issuer %[1]s
			audience http://127.0.0.1:{$PORT}/mcp
			jwks_url %[1]s/jwks
			scopes notes
		}
		match {
			expression {parse_mcp.claim.sub} == "robot" && "support" in {parse_mcp.claim.groups}
		}
		scope master
		tenant {parse_mcp.claim.org.slug}-{parse_mcp.claim.seat}
		tenant {parse_mcp.claim.groups}
		tenant {parse_mcp.claim.absent}
	}
	agent people {
		auth jwt {
			issuer %[1]s
			audience http://127.0.0.1:{$PORT}/mcp
			scopes notes
		}
		scope user {parse_mcp.claim.sub}
	}`

func TestTokensOfAnOutsideIssuer(t *testing.T) {
	w, port := sharedWorld(t), harness.Port(t)
	issuer := harness.StartJS(t, stack.Node22, "issuer.mjs", map[string]int{"port": port})
	policy := fmt.Sprintf(partners, fmt.Sprintf("http://127.0.0.1:%d", port), w.DatabaseURI)
	caddy := harness.StartCaddy(t, site(t, policy))
	endpoint := caddy.URL + "/mcp"
	robot := func(audience, scope string) harness.Caller {
		c := harness.Caller{URL: endpoint}
		issuer.Invoke(t, &c.Token, "token", audience, scope)
		return c
	}

	first := robot(endpoint, "notes")
	var who struct {
		Agent   string
		Tenants []string
	}
	first.Call(t, "whoami", nil).Decode(t, &who)
	if fmt.Sprint(who) != "{robots [acme-12345678901]}" {
		t.Errorf("the claims made the caller %v", who)
	}
	robot("https://elsewhere.example/mcp", "notes").WantStatus(t, http.StatusUnauthorized)
	robot(endpoint, "").WantStatus(t, http.StatusForbidden)

	browser := harness.NewBrowser(t)
	signIn := func(url string) {
		browser.Open(url)
		browser.Fill("login", w.ann.ID)
		browser.Fill("password", "any")
		browser.Click("Sign-in")
		browser.Click("Continue")
	}
	wantNotes(t, harness.ConnectJS(t, harness.JSOptions{
		Client: harness.TypeScriptV2, URL: endpoint, SignIn: signIn,
	}), "ann")

	issuer.Invoke(t, nil, "useNewKey")
	second := robot(endpoint, "notes")
	harness.Eventually(t, "the new key to count", func() bool {
		return second.RPC(t, "ping", nil).Status == http.StatusOK
	})

	// Known keys outlast the issuer. For any other, it cannot be told that the token is bad.
	issuer.Invoke(t, nil, "stop")
	harness.Eventually(t, "the outage to show", func() bool {
		status := first.RPC(t, "ping", nil).Status
		if status == http.StatusOK {
			t.Fatal("a withdrawn key still counts")
		}
		return status == http.StatusServiceUnavailable
	})
	second.WantStatus(t, http.StatusOK)
	if log := caddy.Log(); !strings.Contains(log, "fetching the keys of") || strings.Contains(log, first.Token) {
		t.Error("the log must have the cause, and not the token")
	}
}
