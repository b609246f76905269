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

	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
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

	// Scopes are what clients are told to ask for. Default: required_scopes.
	Scopes []string `json:"scopes,omitempty"`

	// RequiredScopes must all be in a token, or the answer is 403 insufficient_scope. Set them where the
	// issuer spells them otherwise: Microsoft Entra is asked for api://<id>/notes, and issues notes. The
	// one word none requires none. Default: scopes.
	RequiredScopes []string `json:"required_scopes,omitempty"`

	authority oauth.Authority
	verifier  *oauth.Verifier
	logger    *slog.Logger
}

// CaddyModule returns the Caddy module information.
func (jwtAuth) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: authNamespace + ".jwt", New: func() caddy.Module { return new(jwtAuth) }}
}

var jwtOptions = grammar[jwtAuth]{
	"issuer":          text("<url>", func(a *jwtAuth) *string { return &a.Issuer }),
	"audience":        text("<text>", func(a *jwtAuth) *string { return &a.Audience }),
	"jwks_url":        text("<url>", func(a *jwtAuth) *string { return &a.JWKSURL }),
	"scopes":          list("<scope>...", func(a *jwtAuth) *[]string { return &a.Scopes }),
	"required_scopes": list("<scope>...", func(a *jwtAuth) *[]string { return &a.RequiredScopes }),
}

// UnmarshalCaddyfile reads:
//
//	jwt {
//		issuer          <url>
//		audience        <text>
//		jwks_url        <url>
//		scopes          <scope>...
//		required_scopes <scope>...
//	}
func (a *jwtAuth) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	return jwtOptions.parseModule(d, a, a.read)
}

// read checks the options, and replaces each address by what the reader makes of it.
func (a *jwtAuth) read(r *reader) error {
	const noAudience = "is required, or a token for any other service would do: use the endpoint's URL"
	r.fail(option.FailIf(a.Issuer == "", "issuer", option.Required))
	r.fail(option.FailIf(a.Audience == "", "audience", noAudience))
	r.fail(checkScopes("scopes", a.Scopes))
	r.fail(checkScopes("required_scopes", a.RequiredScopes))
	a.Issuer = r.checked("issuer", a.Issuer, option.CheckURL)
	a.Audience = r.fixed("audience", a.Audience)
	a.JWKSURL = r.checked("jwks_url", a.JWKSURL, option.CheckURLWithQuery)
	return r.err
}

func checkScopes(name string, scopes []string) error {
	isMalformed := func(scope string) bool { return !scopePattern.MatchString(scope) }
	return option.FailIf(slices.ContainsFunc(scopes, isMalformed), name, "takes words of plain ASCII, with no quotes")
}

// scopes returns those to ask for and those to require. Each is the other's default.
func (a *jwtAuth) scopes() (ask, require []string) {
	switch {
	case len(a.RequiredScopes) == 0:
		return a.Scopes, a.Scopes
	case slices.Equal(a.RequiredScopes, []string{"none"}):
		return a.Scopes, nil
	case len(a.Scopes) == 0:
		return a.RequiredScopes, a.RequiredScopes
	}
	return a.Scopes, a.RequiredScopes
}

// Provision dials nothing: the first token has the keys fetched.
func (a *jwtAuth) Provision(ctx caddy.Context) error {
	if err := a.read(new(reader)); err != nil {
		return err
	}
	ask, require := a.scopes()
	a.authority = oauth.Authority{Issuer: a.Issuer, Scopes: ask, Required: require}
	a.verifier = oauth.NewVerifier(a.authority, a.Audience, a.JWKSURL)
	a.logger = newLogger(ctx)
	return nil
}

// Authenticate checks the bearer token.
func (a *jwtAuth) Authenticate(r *http.Request) (Identity, bool, error) {
	token := admit.BearerToken(r)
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
	found := Identity{ID: subject}
	// RFC 9068 names the client in the first, and OpenID Connect in the second.
	found.credential.Client.ID = cmp.Or(gjson.GetBytes(claims, "client_id").Str, gjson.GetBytes(claims, "azp").Str)
	return found, true, nil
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
