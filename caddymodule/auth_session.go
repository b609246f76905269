package caddymodule

import (
	"net/http"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
)

// sessionTokenPrefix starts every session token that Parse Server issues.
const sessionTokenPrefix = "r:"

func init() { caddy.RegisterModule(sessionAuth{}) }

// sessionAuth accepts the caller's own Parse session token, in X-Parse-Session-Token or else as a
// bearer token.
type sessionAuth struct{}

// CaddyModule returns the Caddy module information.
func (sessionAuth) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: authNamespace + ".parse_session", New: func() caddy.Module { return new(sessionAuth) }}
}

// UnmarshalCaddyfile reads:
//
//	parse_session
func (*sessionAuth) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	_, err := readArgs(d, "")
	return err
}

// Authenticate passes over a bearer token of any other form. That may be a later agent's secret,
// which Parse Server must not be sent.
func (*sessionAuth) Authenticate(r *http.Request) (Identity, bool, error) {
	if hasAnyHeader(r, sessionTokenHeader) {
		token := soleHeader(r, sessionTokenHeader)
		return Identity{sessionToken: token}, token != "", nil
	}
	token := bearerToken(r)
	return Identity{sessionToken: token}, strings.HasPrefix(token, sessionTokenPrefix), nil
}

func (*sessionAuth) signsInParseUsers() {}

var (
	_ Authenticator         = (*sessionAuth)(nil)
	_ userAuthenticator     = (*sessionAuth)(nil)
	_ caddyfile.Unmarshaler = (*sessionAuth)(nil)
)
