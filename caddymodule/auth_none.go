package caddymodule

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
)

func init() { caddy.RegisterModule(noAuth{}) }

// noAuth accepts requests that have no credential. Unless the agent's scope is public, they must
// also come straight from this machine.
type noAuth struct{}

// CaddyModule returns the Caddy module information.
func (noAuth) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: authNamespace + ".none", New: func() caddy.Module { return new(noAuth) }}
}

// UnmarshalCaddyfile reads:
//
//	none
func (*noAuth) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	_, err := readArgs(d, "")
	return err
}

// Authenticate refuses any credential, so that a wrong one is noticed and never served as nobody.
func (*noAuth) Authenticate(r *http.Request) (Identity, bool, error) {
	return Identity{anonymous: true}, !hasCredential(r), nil
}

// isLocal reports whether a request began on this machine. A proxy or tunnel here connects from
// loopback too, but gives itself away by a forwarding header or by a public Host.
func isLocal(r *http.Request) bool {
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	return err == nil && peer.Addr().IsLoopback() && clientIP(r).IsLoopback() && isLoopbackHost(r.Host) &&
		!hasAnyHeader(r, "Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto",
			"X-Real-Ip", "Cf-Connecting-Ip", "True-Client-Ip")
}

func isLoopbackHost(hostPort string) bool {
	host := strings.ToLower((&url.URL{Host: hostPort}).Hostname())
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost")
}

var (
	_ Authenticator         = (*noAuth)(nil)
	_ caddyfile.Unmarshaler = (*noAuth)(nil)
)
