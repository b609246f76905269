package caddymodule

import (
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
)

func init() { caddy.RegisterModule(noAuth{}) }

// noAuth accepts requests that have no credential. Unless the agent's scope is public, they must
// also come straight from this machine.
type noAuth struct{ noArguments }

// CaddyModule returns the Caddy module information.
func (noAuth) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: authNamespace + ".none", New: func() caddy.Module { return new(noAuth) }}
}

// Authenticate refuses any credential.
func (*noAuth) Authenticate(r *http.Request) (Identity, bool, error) {
	found, accepted := admit.NoCredentialIn(r)
	return identityOf(found), accepted, nil
}

var (
	_ Authenticator         = (*noAuth)(nil)
	_ caddyfile.Unmarshaler = (*noAuth)(nil)
)
