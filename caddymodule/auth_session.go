package caddymodule

import (
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
)

func init() { caddy.RegisterModule(sessionAuth{}) }

// sessionAuth accepts the caller's own Parse session token, in X-Parse-Session-Token or else as a
// bearer token.
type sessionAuth struct{ noArguments }

// CaddyModule returns the Caddy module information.
func (sessionAuth) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: authNamespace + ".parse_session", New: func() caddy.Module { return new(sessionAuth) }}
}

// Authenticate finds the token. Whose it is, Parse Server says later.
func (*sessionAuth) Authenticate(r *http.Request) (Identity, bool, error) {
	found, accepted := admit.SessionTokenIn(r)
	return identityOf(found), accepted, nil
}

var (
	_ Authenticator         = (*sessionAuth)(nil)
	_ caddyfile.Unmarshaler = (*sessionAuth)(nil)
)
