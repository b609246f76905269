package caddymodule

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/oauth"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	scopeMaster      = "master"
	scopePublic      = "public"
	scopeSession     = "session"
	scopeUser        = "user"
	scopeRole        = "role"
	scopeImpersonate = "impersonate"
)

// scopeValues says what follows each kind of scope that takes a value.
var scopeValues = map[string]string{scopeSession: "a token", scopeUser: "a user's id", scopeRole: "a role's name", scopeImpersonate: "a user's id"}

// A candidate is a provisioned [Agent].
type candidate struct {
	name    string
	auth    Authenticator
	match   caddyhttp.MatcherSets
	factory *agent.Factory

	scope      string // empty where the caller brings their own
	scopeValue template
	mint       bool
	tenants    []tenantGrant
	principal  template // nil for the default
	label      template
}

type tenantGrant struct {
	Tenant
	value template
}

func (a *Agent) definition() agent.Definition {
	return agent.Definition{
		Name:        a.Name,
		Permissions: agent.Tier(a.Permissions),
		Tools:       a.Tools,
		Classes:     a.Classes,
		Methods:     a.Methods,
		Filters:     a.Filters,
		TenantRoles: a.TenantRoles,
		EmbedBudget: a.EmbedBudget,
		RateLimit:   a.RateLimit.orDefault(),
	}
}

func (a *Agent) provision(ctx caddy.Context, app *agent.App) (c *candidate, err error) {
	c = &candidate{name: a.Name}
	if c.factory, err = app.Define(a.definition()); err != nil {
		return nil, err
	}
	module, err := ctx.LoadModule(a, "AuthRaw")
	if err != nil {
		return nil, inOption("auth", err)
	}
	var ok bool
	if c.auth, ok = module.(Authenticator); !ok {
		return nil, fmt.Errorf("auth: %T is not an Authenticator", module)
	}
	matchers, err := ctx.LoadModule(a, "MatchRaw")
	if err == nil {
		err = c.match.FromInterface(matchers)
	}
	if err != nil {
		return nil, inOption("match", err)
	}
	return c, c.loadTemplates(a)
}

func (c *candidate) loadTemplates(a *Agent) (failures error) {
	load := func(option, text string) template {
		if text == "" {
			return nil
		}
		t, err := loadTemplate(text)
		failures = errors.Join(failures, inOption(option, err))
		return t
	}
	if a.Scope != nil {
		c.scope, c.scopeValue, c.mint = a.Scope.Kind, load("scope", a.Scope.Value), a.Scope.Mint
	}
	for _, tenant := range a.Tenants {
		c.tenants = append(c.tenants, tenantGrant{tenant, load("tenant", tenant.Value)})
	}
	c.principal, c.label = load("principal", a.Principal), load("label", a.Label)
	return failures
}

// recognise reports whether the agent's auth and match both hold, as far as shows without Parse Server.
func (c *candidate) recognise(r *http.Request) (Identity, bool, error) {
	id, ok, err := authenticate(c.auth, r)
	switch {
	case errors.Is(err, oauth.ErrLapsedToken):
		// It is no guess, and a throttled client would not learn that it should refresh.
		return id, false, agent.ErrUnauthenticated
	case err != nil:
		return id, false, fault.Authenticator.Outage(err)
	case !ok, id == Identity{}, id.anonymous && c.scope != scopePublic && !isLocal(r):
		return id, false, nil
	}
	// Matchers come second so that they can test the placeholders that auth has set.
	ok, err = c.match.AnyMatchWithError(r)
	return id, ok && err == nil, err
}

// caller fills in the agent's placeholders for one request, and reports false if one that it needs
// came out empty. If the request had a say in the session token, that is returned too: it may be a guess.
func (c *candidate) caller(r *http.Request, id Identity) (caller agent.Caller, claimedToken string, ok bool) {
	caller = agent.Caller{Identity: id.ID, Principal: c.principal.expand(r), Label: c.label.expand(r)}
	if c.principal != nil && caller.Principal == "" {
		return caller, "", false
	}
	for _, grant := range c.tenants {
		// A grant that comes out empty stays, so that wider ones still do not count for its classes.
		tenancy := security.Tenancy{Bypass: grant.Bypass, Classes: grant.Classes}
		if tenant := grant.value.expand(r); tenant != "" {
			tenancy.Tenants = []string{tenant}
		}
		caller.Tenancy = append(caller.Tenancy, tenancy)
	}
	switch c.scope {
	case scopeMaster:
		caller.Scope = agent.MasterScope()
	case scopePublic:
		caller.Scope = agent.PublicScope()
	case scopeSession:
		token := c.scopeValue.expand(r)
		if token == "" {
			return caller, "", false
		}
		caller.Scope = agent.SessionScope(token)
		if c.scopeValue.perRequest() {
			claimedToken = token
		}
	case scopeUser:
		caller.Scope = agent.UserScope(c.scopeValue.expand(r))
	case scopeImpersonate:
		caller.Scope = agent.ImpersonateScope(c.scopeValue.expand(r), c.mint)
	case scopeRole:
		caller.Scope = agent.RoleScope(c.scopeValue.expand(r))
	default:
		caller.Scope, caller.Readonly = agent.SessionScope(id.sessionToken), id.readonly
		if !id.granted {
			claimedToken = id.sessionToken
		}
	}
	return caller, claimedToken, true
}
