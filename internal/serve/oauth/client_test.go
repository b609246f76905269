package oauth

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// publish has one server on loopback stand in for every host, with these documents by URL.
func (s *site) publish(published map[string]string) *atomic.Int32 {
	fetches := new(atomic.Int32)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fetches.Add(1)
		switch document := published["https://"+r.Host+r.URL.Path]; {
		case document == "":
			http.NotFound(w, r)
		case document[0] == '/':
			http.Redirect(w, r, document, http.StatusFound)
		default:
			fmt.Fprint(w, document)
		}
	}))
	s.t.Cleanup(server.Close)
	transport := server.Client().Transport.(*http.Transport)
	transport.TLSClientConfig.ServerName = "example.com"
	transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}
	s.documents = newDocuments(transport)
	return fetches
}

// These follow what each vendor documents. None of the programs is run.
func TestEachClientsHabits(t *testing.T) {
	const (
		claude     = `"redirect_uris": ["https://claude.ai/api/mcp/auth_callback"]`
		claudeCode = `"redirect_uris": ["http://localhost/callback", "http://127.0.0.1/callback"]`
		chatGPT    = `"redirect_uris": ["https://chatgpt.com/connector_platform_oauth_redirect"]`
		cursor     = `"redirect_uris": ["http://localhost:8787/callback", ` +
			`"https://www.cursor.com/agents/mcp/oauth/callback", "cursor://anysphere.cursor-mcp/oauth/callback"]`
		vsCode = `"redirect_uris": ["http://127.0.0.1:33418", "https://vscode.dev/redirect"]`
	)
	for _, c := range []struct{ name, document, metadata, redirect, shown string }{
		{"Claude.ai", "https://claude.ai/client.json", claude, "https://claude.ai/api/mcp/auth_callback", "claude.ai"},
		{
			"Claude.ai", "", claude + `, "token_endpoint_auth_method": "client_secret_post"`,
			"https://claude.ai/api/mcp/auth_callback", "claude.ai",
		},
		{
			"Claude Code", "https://claude.ai/code.json", claudeCode,
			"http://localhost:54321/callback", "localhost:54321",
		},
		{"Claude Code", "", claudeCode, "http://localhost:3118/callback", "localhost:3118"},
		{
			"ChatGPT", "https://chatgpt.com/oauth/client.json",
			chatGPT + `, "token_endpoint_auth_method": "private_key_jwt", ` +
				`"token_endpoint_auth_methods_supported": ["none", "private_key_jwt"]`,
			"https://chatgpt.com/connector_platform_oauth_redirect", "chatgpt.com",
		},
		{"ChatGPT", "", chatGPT, "https://chatgpt.com/connector_platform_oauth_redirect", "chatgpt.com"},
		{"Cursor", "", cursor, "cursor://anysphere.cursor-mcp/oauth/callback", "cursor://anysphere.cursor-mcp"},
		{"Cursor", "", cursor, "http://localhost:8787/callback", "localhost:8787"},
		{"Cursor", "", cursor, "https://www.cursor.com/agents/mcp/oauth/callback", "www.cursor.com"},
		{"VS Code", "https://vscode.dev/client.json", vsCode, "https://vscode.dev/redirect", "vscode.dev"},
		{"VS Code", "", vsCode, "http://127.0.0.1:33418/", "127.0.0.1:33418"},
		{"VS Code", "", vsCode, "http://127.0.0.1:50000", "127.0.0.1:50000"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, provenance := newSite(t), "It is published by"
			metadata := fmt.Sprintf(`{"client_id": %q, "client_name": %q, %s}`, c.document, c.name, c.metadata)
			s.client = c.document
			if c.document == "" {
				s.client, provenance = s.mustRegister(metadata), "Nobody has checked"
			}
			s.publish(map[string]string{c.document: metadata})
			page := s.open("redirect_uri", c.redirect).want(http.StatusOK, c.name, c.shown, provenance)
			allowed := s.signIn(page, "ann")
			if to := allowed.Header().Get("Location"); !strings.HasPrefix(to, c.redirect+"?") {
				t.Errorf("sent to %s", to)
			}
			s.mustAccess(s.renew(s.redeem(allowed.reply().Get("code"), "redirect_uri", c.redirect).tokens()).tokens())
		})
	}
}

// A predefined client may be given a secret by whoever fills in its form.
func TestAClientMayNameItselfInBasicAuth(t *testing.T) {
	s := newSite(t)
	code := s.newCode("ann")
	(&http.Request{Header: s.header}).SetBasicAuth(s.client, "unused")
	s.mustAccess(s.redeem(code, "client_id", "").tokens())
}

func TestMetadataHasWhatClientsLookFor(t *testing.T) {
	s := newSite(t)
	for _, path := range []string{resourceMetadataPath, resourceMetadataPath + "/mcp"} {
		s.do(http.MethodGet, path, "").
			want(http.StatusOK, `"resource":"`+endpoint+`"`, `"authorization_servers":["`+endpoint+`"]`)
	}
	s.do(http.MethodGet, serverMetadataPath+"/mcp", "").want(http.StatusOK, `"issuer":"`+endpoint+`"`,
		`"code_challenge_methods_supported":["S256"]`, `"token_endpoint_auth_methods_supported":["none"]`,
		`"client_id_metadata_document_supported":true`, `"authorization_response_iss_parameter_supported":true`)
	got := s.do(http.MethodOptions, "/mcp"+tokenPath, "").want(http.StatusNoContent).Header()
	if got.Get("Access-Control-Allow-Origin") != "*" {
		t.Errorf("a client in a browser gets %v", got)
	}
	plain := New(Config{Path: "/mcp"})
	if len(plain.routes) > 0 || plain.Challenge(s.request(http.MethodGet, "/mcp", "")) != "" {
		t.Errorf("with nothing configured, there are the routes %v", plain.routes)
	}
}

func TestStrangersStoreNothing(t *testing.T) {
	s := newSite(t)
	closed := store.NewMemory()
	harness.Check(t, closed.Close())
	s.state.Store, s.state.Grants = closed, closed
	s.client = s.mustRegister(`{"client_name": "A\u202e b\n\tc", "redirect_uris": ["` + callback + `"]}`)
	page := s.open("redirect_uri", "").want(http.StatusOK, "<bdi>A b c</bdi>")
	s.signIn(page, "ann").want(http.StatusServiceUnavailable)
}

func TestUnsafeRedirectsCannotBeRegistered(t *testing.T) {
	s := newSite(t)
	for _, redirect := range []string{
		"", "/callback", "http://client.example/", "http://localhost.client.example/",
		"http://localhost@client.example/", "https:///callback",
		"https://claude.ai@client.example/", `https://claude.ai\.client.example/`,
		"https://cl\u0430ude.ai/", "https://cl%D0%B0ude.ai/",
		callback + "#part", "javascript:alert(1)", "JavaScript://x/%0aalert(1)",
		"data:text/html,x", "file:///etc/hosts",
		callback + strings.Repeat("x", maxRedirectsBytes),
	} {
		metadata, err := json.Marshal(clientMetadata{Redirects: []string{callback, redirect}})
		harness.Check(t, err)
		s.do(http.MethodPost, "/mcp"+registerPath, string(metadata)).want(http.StatusBadRequest, "invalid_redirect_uri")
	}
	s.do(http.MethodPost, "/mcp"+registerPath, `{}`).want(http.StatusBadRequest, "invalid_redirect_uri")
	s.do(http.MethodPost, "/mcp"+registerPath, `{"redirect_uris": "x"}`).
		want(http.StatusBadRequest, "invalid_client_metadata")
}

func TestTheOperatorCanLimitClients(t *testing.T) {
	s := newSite(t, func(c *Config) {
		c.Login = Login{
			AllowedRedirects:  []string{"https://claude.ai", "http://localhost", "cursor://"},
			NoClientDocuments: true,
		}
	})
	for redirect, want := range map[string]int{
		"https://claude.ai/api": 200, "http://127.0.0.1:9/x": 200, "cursor://any/x": 200,
		"https://claude.ai.example/": 403, "https://claude.ai:444/": 403, "vscode://claude.ai/": 403,
	} {
		s.client = s.mustRegister(`{"redirect_uris": ["` + redirect + `"]}`)
		s.open("redirect_uri", redirect).want(want)
	}
	fetches := s.publish(nil)
	s.open("client_id", "https://claude.ai/client.json").want(http.StatusBadRequest)
	if fetches.Load() > 0 {
		t.Error("a document was fetched")
	}
}

func TestBadDocumentsAreRefused(t *testing.T) {
	const host = "https://client.example"
	document := func(path, more string) string {
		return fmt.Sprintf(`{"client_id": %q, "redirect_uris": [%q]%s}`, host+path, callback, more)
	}
	s := newSite(t)
	fetches := s.publish(map[string]string{
		host + "/good":   document("/good", ""),
		host + "/copied": document("/good", ""),
		host + "/moved":  "/target",
		host + "/target": document("/moved", ""),
		host + "/large":  document("/large", `, "x": "`+strings.Repeat("x", maxDocumentSize)+`"`),
		host + "/secret": document("/secret", `, "token_endpoint_auth_method": "private_key_jwt"`),
		host + "/page":   "<html>",
	})
	for path, want := range map[string]string{
		"/copied": "not its own address", "/secret": "auth method",
		"/moved": "could not be read", "/large": "could not be read",
		"/page": "could not be read", "/absent": "could not be read",
		"/": "plain path", "/x/../good": "plain path", "/good#x": "plain path",
	} {
		s.open("client_id", host+path).want(http.StatusBadRequest, want)
	}

	s.sender = "another"
	fetches.Store(0)
	for i := range maxFetchesBySender - 1 {
		s.open("client_id", host+"/good").want(http.StatusOK)
		s.open("client_id", fmt.Sprint(host, "/absent", i)).want(http.StatusBadRequest)
	}
	s.open("client_id", host+"/more").want(http.StatusTooManyRequests)
	if fetches.Load() != maxFetchesBySender {
		t.Errorf("there were %d fetches", fetches.Load())
	}
}

func TestADocumentOnThisMachineIsNeverFetched(t *testing.T) {
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	server.StartTLS()
	defer server.Close()

	s := newSite(t)
	for _, address := range []string{server.URL, strings.Replace(server.URL, "127.0.0.1", "localhost", 1)} {
		s.open("client_id", address+"/client.json").want(http.StatusBadRequest, "public address")
	}
	if connections.Load() > 0 {
		t.Error("the server was dialled")
	}
}

func TestIsPublic(t *testing.T) {
	for want, addresses := range map[bool]string{
		true: "1.1.1.1 100.128.0.1 172.32.0.1 ::ffff:1.1.1.1 2606:4700::1111",
		false: `0.0.0.0 0.1.2.3 10.0.0.1 100.100.100.200 127.0.0.1 127.9.9.9 169.254.169.254
			172.16.0.1 192.0.0.192 192.168.1.1 198.18.0.1
			224.0.0.1 255.255.255.255 :: ::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::10.0.0.1
			64:ff9b::a00:1 2001::1 2002:a00:1:: fd00:ec2::254
			fe80::1 fe80::1%eth0 fec0::1 ff02::1`,
	} {
		for address := range strings.FieldsSeq(addresses) {
			if isPublic(netip.MustParseAddr(address)) != want {
				t.Errorf("%s: public should be %t", address, want)
			}
		}
	}
}

func FuzzRedirectStaysWhereItWasRegistered(f *testing.F) {
	c := client{Redirects: []string{callback, "http://localhost/callback"}}
	for _, seed := range []string{
		callback, "http://localhost:80/callback", "http://localhost:80@x.example/callback",
		"http://localhost:1/callback?",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, asked string) {
		to, err := c.redirectFor(asked)
		if err != nil || to == callback {
			return
		}
		u, err := url.Parse(to)
		if err != nil || u.Scheme != "http" || u.Hostname() != "localhost" || u.Path != "/callback" ||
			strings.ContainsAny(to, `@\?#`) {
			t.Errorf("%q was accepted", asked)
		}
	})
}
