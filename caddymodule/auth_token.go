package caddymodule

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
)

const advisedTokenLength = 16

func init() { caddy.RegisterModule(tokenAuth{}) }

// tokenAuth accepts fixed secrets, sent as a bearer token or in X-MCP-API-Key.
type tokenAuth struct {
	// Tokens are the secrets, which take {env.X} and {file.X}. Each is its own principal.
	Tokens []string `json:"tokens,omitempty"`

	loaded admit.Tokens
}

// CaddyModule returns the Caddy module information.
func (tokenAuth) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: authNamespace + ".token", New: func() caddy.Module { return new(tokenAuth) }}
}

// UnmarshalCaddyfile reads:
//
//	token <secret>...
func (a *tokenAuth) UnmarshalCaddyfile(d *caddyfile.Dispenser) (err error) {
	d.Next()
	a.Tokens, err = readArgs(d, "<secret>...")
	if err != nil {
		return err
	}
	for _, token := range a.Tokens {
		if err := checkFixed(token); err != nil {
			return d.WrapErr(option.In("auth token", err))
		}
	}
	return nil
}

// Provision reads the tokens, and keeps only their digests.
func (a *tokenAuth) Provision(ctx caddy.Context) error {
	if len(a.Tokens) == 0 {
		return errors.New("tokens: at least one is required")
	}
	for i, text := range a.Tokens {
		token, err := loadFixed(text)
		if err != nil {
			return fmt.Errorf("token %d: %w", i+1, err)
		}
		if len(token) < advisedTokenLength {
			const message = "this token is short enough to guess: make one with `openssl rand -hex 32`"
			ctx.Slogger().Warn(message, "position", i+1)
		}
		a.loaded.Add(token)
	}
	a.Tokens = nil
	return nil
}

// Authenticate looks for one of the tokens.
func (a *tokenAuth) Authenticate(r *http.Request) (Identity, bool, error) {
	found, accepted := a.loaded.FindIn(r)
	return identityOf(found), accepted, nil
}

var (
	_ Authenticator         = (*tokenAuth)(nil)
	_ caddy.Provisioner     = (*tokenAuth)(nil)
	_ caddyfile.Unmarshaler = (*tokenAuth)(nil)
)
