package caddymodule

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
)

const (
	advisedTokenLength = 16
	fingerprintSize    = 8
)

func init() { caddy.RegisterModule(tokenAuth{}) }

// tokenAuth accepts fixed secrets, sent as a bearer token or in X-MCP-API-Key.
type tokenAuth struct {
	// Tokens are the secrets, which take {env.X} and {file.X}. Each is its own principal.
	Tokens []string `json:"tokens,omitempty"`

	digests [][sha256.Size]byte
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
	if a.Tokens, err = readArgs(d, "<secret>..."); err != nil {
		return err
	}
	for _, token := range a.Tokens {
		if err := checkFixed(token); err != nil {
			return d.WrapErr(inOption("auth token", err))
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
		digest := sha256.Sum256([]byte(token))
		if len(token) < advisedTokenLength {
			ctx.Slogger().Warn("this token is short enough to guess: make one with `openssl rand -hex 32`", "position", i+1)
		}
		a.digests = append(a.digests, digest)
	}
	a.Tokens = nil
	return nil
}

// Authenticate compares digests, so that the time it takes tells nothing of a token, even its length.
func (a *tokenAuth) Authenticate(r *http.Request) (Identity, bool, error) {
	for _, token := range [...]string{bearerToken(r), soleHeader(r, apiKeyHeader)} {
		if token == "" {
			continue
		}
		digest, known := sha256.Sum256([]byte(token)), 0
		for i := range a.digests {
			known |= subtle.ConstantTimeCompare(digest[:], a.digests[i][:])
		}
		if known == 1 {
			return Identity{ID: "token:" + hex.EncodeToString(digest[:fingerprintSize])}, true, nil
		}
	}
	return Identity{}, false, nil
}

var (
	_ Authenticator         = (*tokenAuth)(nil)
	_ caddy.Provisioner     = (*tokenAuth)(nil)
	_ caddyfile.Unmarshaler = (*tokenAuth)(nil)
)
