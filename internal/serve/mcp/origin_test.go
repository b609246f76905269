package mcp

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strings"
	"testing"
)

func TestParseOrigin(t *testing.T) {
	for text, want := range map[string]string{
		"*":                            "*",
		"HTTPS://App.Example.com:443/": "https://app.example.com",
		"http://localhost:80":          "http://localhost",
		"http://localhost:443":         "http://localhost:443",
		"http://[::1]:8080":            "http://[::1]:8080",
		"https://[::1]:443":            "https://[::1]",
		"https://bücher.example":       "https://xn--bcher-kva.example",
		"chrome-extension://abcdef":    "chrome-extension://abcdef",

		"": "", "null": "", "example.com": "", "localhost:3000": "", "https://": "", "https://*.example.com": "",
		"https://example.com/app": "", "https://example.com?a": "",
		"https://u@example.com": "", "https://example.com:70000": "",
	} {
		if got, err := ParseOrigin(text); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestOrigins(t *testing.T) {
	const loopback, public = "127.0.0.1", "192.0.2.1"
	c := newFixture(t, func(f *fixture) {
		f.config.AllowedOrigins = []string{"https://app.example.com"}
		f.config.PublicURL = "https://public.example.com:443/mcp"
		f.config.SiteHosts = []string{"mcp.example.com", "*.tenants.example.com"}
	}).client()
	for _, test := range []struct {
		name, origin, host, local string
		tls, allowed              bool
	}{
		{"no browser, behind a local proxy", "", "anything.example", loopback, false, true},
		{"listed", "https://app.example.com", "mcp.example.com", public, true, true},
		{"public URL", "https://public.example.com", "internal", public, false, true},
		{"own", "https://mcp.example.com", "MCP.example.com:443", public, true, true},
		{"own, behind a proxy that ends TLS", "https://mcp.example.com", "mcp.example.com", public, false, true},
		{"own by wildcard", "https://a.tenants.example.com", "a.tenants.example.com", public, true, true},
		{"localhost", "http://localhost:8080", "localhost:8080", loopback, false, true},
		{"loopback address", "http://[::1]:8080", "[::1]:8080", "::1", false, true},

		{"foreign", "https://other.example", "mcp.example.com", public, true, false},
		{"opaque", "null", "mcp.example.com", public, true, false},
		{"listed, as a prefix", "https://app.example.com.other.example", "mcp.example.com", public, true, false},
		{"own, without TLS", "http://mcp.example.com", "mcp.example.com", public, true, false},
		{"own, on another port", "https://mcp.example.com:8443", "mcp.example.com", public, true, false},
		{"a sibling by wildcard", "https://b.tenants.example.com", "a.tenants.example.com", public, true, false},
		{
			"two labels for one wildcard", "https://a.b.tenants.example.com",
			"a.b.tenants.example.com", public, true, false,
		},
		{"a rebound name", "http://other.example:8080", "other.example:8080", loopback, false, false},
		{"another local port", "http://localhost:3000", "localhost:8080", loopback, false, false},
		{"localhost from outside", "http://localhost", "localhost", public, false, false},
	} {
		ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(test.local)})
		r := c.with("Origin", test.origin).request(ctx, http.MethodPost, strings.NewReader(pingBody))
		r.Host = test.host
		if test.tls {
			r.TLS = &tls.ConnectionState{}
		}
		status, readableBy := 403, ""
		if test.allowed {
			status, readableBy = 200, test.origin
		}
		if got := c.do(r); got.Code != status || got.Header().Get("Access-Control-Allow-Origin") != readableBy {
			t.Errorf("%s: got %d %v, want %d", test.name, got.Code, got.Header(), status)
		}
	}
}

func TestPreflightNeedsNoCredential(t *testing.T) {
	const origin, headers = "https://app.example.com", "authorization,mcp-session-id"
	f := newFixture(t)
	c := f.client().with("Authorization", "").with("Origin", origin).with("Access-Control-Request-Headers", headers)
	c.send(http.MethodOptions, "").wantStatus(403, codeInvalidRequest)

	f.reconfigure(func(c *Config) { c.AllowedOrigins = []string{anyOrigin} })
	got := c.send(http.MethodOptions, "")
	got.wantStatus(204, 0)
	got.wantHeader("Access-Control-Allow-Origin", origin)
	got.wantHeader("Access-Control-Allow-Headers", headers)
	got.wantHeader("Access-Control-Allow-Credentials", "")

	refused := c.post(pingBody)
	refused.wantStatus(401, codeUnauthorized)
	refused.wantHeader("Access-Control-Expose-Headers", exposedHeaders)
}
