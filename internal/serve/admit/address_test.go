package admit

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
)

func TestOnlyARequestFromThisMachineIsLocal(t *testing.T) {
	for _, c := range []struct {
		peer, host string
		header     http.Header
		want       bool
	}{
		{"127.0.0.1:9", "localhost:8080", nil, true},
		{"[::1]:9", "[::1]:8080", nil, true},
		{"127.0.0.1:9", "mcp.localhost", nil, true},
		{"192.0.2.1:9", "localhost", nil, false},
		{"@", "localhost", nil, false},
		{"127.0.0.1:9", "localhost.example.com", nil, false},
		{"127.0.0.1:9", "localhost", http.Header{"X-Forwarded-For": {"127.0.0.1"}}, false},
		{"127.0.0.1:9", "localhost", http.Header{"Forwarded": {""}}, false},
	} {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/mcp", nil)
		r.RemoteAddr = c.peer
		r.Host = c.host
		r.Header = c.header
		client, _ := netip.ParseAddrPort(c.peer) // a Unix socket has no address
		if got := isLocal(r, client.Addr()); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
