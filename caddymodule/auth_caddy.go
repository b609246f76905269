package caddymodule

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
)

const defaultIdentity = "{http.auth.user.id}"

func init() { caddy.RegisterModule(caddyAuth{}) }

// caddyAuth accepts the identity that an earlier handler established.
type caddyAuth struct {
	// Identity is the placeholder that holds it. A request for which it is empty or unknown is not
	// accepted. Default: {http.auth.user.id}, which basic_auth sets.
	Identity string `json:"identity,omitempty"`

	identity template
}

// CaddyModule returns the Caddy module information.
func (caddyAuth) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: authNamespace + ".caddy", New: func() caddy.Module { return new(caddyAuth) }}
}

// UnmarshalCaddyfile reads:
//
//	caddy [<placeholder>]
func (a *caddyAuth) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	args, err := readArgs(d, "[<placeholder>]")
	if err != nil || len(args) == 0 {
		return err
	}
	a.Identity = args[0]
	if err := checkIdentity(a.Identity); err != nil {
		return d.WrapErr(option.In("auth caddy", err))
	}
	return nil
}

// Provision parses the placeholder.
func (a *caddyAuth) Provision(caddy.Context) (err error) {
	text := cmp.Or(a.Identity, defaultIdentity)
	if err := checkIdentity(text); err != nil {
		return option.In("identity", err)
	}
	a.identity, err = loadTemplate(text)
	return err
}

func checkIdentity(text string) error {
	t, err := parseTemplate(text)
	if err == nil && !t.perRequest() {
		return errors.New("would let everyone in, as it is the same for every request: " +
			"use a placeholder such as " + defaultIdentity)
	}
	return err
}

// Authenticate reads the placeholder.
func (a *caddyAuth) Authenticate(r *http.Request) (Identity, bool, error) {
	id := a.identity.expand(r)
	return Identity{ID: id}, id != "", nil
}

var (
	_ Authenticator         = (*caddyAuth)(nil)
	_ caddy.Provisioner     = (*caddyAuth)(nil)
	_ caddyfile.Unmarshaler = (*caddyAuth)(nil)
)
