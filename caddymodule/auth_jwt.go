package caddymodule

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"regexp"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/oauth"
)

const claimPrefix = "parse_mcp.claim."

// scopePattern is RFC 6749's, and so is safe between quotes in a header.
var scopePattern = regexp.MustCompile(`^[!#-\[\]-~]+$`)

func init() { caddy.RegisterModule(jwtAuth{}) }

// jwtAuth accepts the JWT access tokens of an outside issuer, and sets {parse_mcp.claim.<name>}.
// Its addresses take {env.X} and {file.X}.
type jwtAuth struct {
	// Issuer is exactly what tokens have as iss. Clients are sent there to sign in. Required.
	Issuer string `json:"issuer,omitempty"`

	// Audience must be in a token's aud. It is usually the endpoint's URL. Required.
	Audience string `json:"audience,omitempty"`

	// JWKSURL is where the issuer's public keys are. Default: from the issuer's metadata.
	JWKSURL string `json:"jwks_url,omitempty"`

	// Scopes are what clients are told to ask for. A token must have them all.
	Scopes []string `json:"scopes,omitempty"`

	authority oauth.Authority
	verifier  *oauth.Verifier
	logger    *slog.Logger
}

// CaddyModule returns the Caddy module information.
func (jwtAuth) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: authNamespace + ".jwt", New: func() caddy.Module { return new(jwtAuth) }}
}

var jwtOptions = options[jwtAuth]{
	"issuer":   text("<url>", func(a *jwtAuth) *string { return &a.Issuer }),
	"audience": text("<text>", func(a *jwtAuth) *string { return &a.Audience }),
	"jwks_url": text("<url>", func(a *jwtAuth) *string { return &a.JWKSURL }),
	"scopes":   list("<scope>...", func(a *jwtAuth) *[]string { return &a.Scopes }),
}

// UnmarshalCaddyfile reads:
//
//	jwt {
//		issuer   <url>
//		audience <text>
//		jwks_url <url>
//		scopes   <scope>...
//	}
func (a *jwtAuth) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	return parseAuthBlock(d, jwtOptions, a, func() error { return a.check(setting.check) })
}

func parseAuthBlock[T any](d *caddyfile.Dispenser, table options[T], target *T, check func() error) error {
	d.Next()
	l := newLine(d)
	if _, err := readArgs(d, "{…}"); err != nil {
		return err
	}
	if err := table.parseBlock(l, target); err != nil {
		return err
	}
	return l.where.wrap(check())
}

// check also takes each setting through step, which checks or resolves it.
func (a *jwtAuth) check(step func(setting) error) error {
	err := cmp.Or(
		failIf(a.Issuer == "", "issuer", required),
		failIf(a.Audience == "", "audience", "is required, or a token for any other service would do: use the endpoint's URL"),
		failIf(slices.ContainsFunc(a.Scopes, func(s string) bool { return !scopePattern.MatchString(s) }), "scopes", "takes words of plain ASCII, with no quotes"),
		step(setting{"issuer", &a.Issuer, vetURL}),
		step(setting{"audience", &a.Audience, nil}),
	)
	if a.JWKSURL != "" {
		err = cmp.Or(err, step(setting{"jwks_url", &a.JWKSURL, vetURLWithQuery}))
	}
	return err
}

// Provision dials nothing: the first token has the keys fetched.
func (a *jwtAuth) Provision(ctx caddy.Context) error {
	if err := a.check(setting.resolve); err != nil {
		return err
	}
	a.authority = oauth.Authority{Issuer: a.Issuer, Scopes: a.Scopes}
	a.verifier, a.logger = oauth.NewVerifier(a.authority, a.Audience, a.JWKSURL), newLogger(ctx)
	return nil
}

// Authenticate checks the bearer token.
func (a *jwtAuth) Authenticate(r *http.Request) (Identity, bool, error) {
	token := bearerToken(r)
	if token == "" {
		return Identity{}, false, nil
	}
	subject, claims, err := a.verifier.Verify(r.Context(), token)
	if errors.Is(err, oauth.ErrUnknownToken) {
		a.logger.DebugContext(r.Context(), "passed over a bearer token", "issuer", a.Issuer, "cause", err.Error())
		return Identity{}, false, nil
	}
	if err != nil {
		return Identity{}, false, err
	}
	if replacer, ok := r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer); ok {
		setClaims(replacer, claimPrefix, gjson.ParseBytes(claims))
	}
	return Identity{ID: subject}, true, nil
}

// setClaims names the members of an object with dots. A claim that has a dot in its own name is set
// last, so that a nested one, which a user may have chosen, cannot stand in for it.
func setClaims(replacer *caddy.Replacer, prefix string, claims gjson.Result) {
	for name, value := range claims.ForEach {
		if value.IsObject() {
			setClaims(replacer, prefix+name.Str+".", value)
		}
	}
	for name, value := range claims.ForEach {
		switch {
		case value.IsArray():
			replacer.Set(prefix+name.Str, value.Value()) // a list, for expression matchers
		case value.Type != gjson.Null && !value.IsObject():
			replacer.Set(prefix+name.Str, value.String())
		}
	}
}

var (
	_ Authenticator         = (*jwtAuth)(nil)
	_ caddy.Provisioner     = (*jwtAuth)(nil)
	_ caddyfile.Unmarshaler = (*jwtAuth)(nil)
)
