package admit

import (
	"net/http"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// A Rule is one agent of the configuration: which requests it takes, whose rights they have, and
// how far those are narrowed.
type Rule struct {
	agent.Definition

	Auth Auth
	// HasMatch says that Match must hold as well as Auth.
	HasMatch bool
	Match    func(*http.Request) (bool, error)

	Scope   Scope
	Tenants []Tenant
	// Principal, if it was written, owns the caller's sessions and rate limit.
	Principal Value
	Label     Value

	// Factory is the Definition, as defined on the App that serves.
	Factory *agent.Factory
}

// A Tenant opens the rows of one tenant, or of all.
type Tenant struct {
	Value   Value
	Bypass  bool
	Classes []string
}

// A Value is an option that each request may fill in differently.
type Value struct {
	// Written is the option's text, with its placeholders. It may be a secret.
	Written string
	// Fixed is the value, if it is the same for every request.
	Fixed string
	// FromRequest is nil for a fixed value. It returns "" if the request leaves any part blank.
	FromRequest func(*http.Request) string
}

// PerRequest reports whether the value depends on the request.
func (v Value) PerRequest() bool { return v.FromRequest != nil }

func (v Value) of(r *http.Request) string {
	if v.PerRequest() {
		return v.FromRequest(r)
	}
	return v.Fixed
}

// A claim is a caller who has yet to be looked up in the app.
type claim struct {
	agent.Caller
	// untrustedToken is the session token, if the request had a say in it. It may be a guess.
	untrustedToken string
}

// caller fills in the rule for one request, and reports false if a value that it needs came out empty.
func (rule *Rule) caller(r *http.Request, id Identity) (claim, bool) {
	var c claim
	c.Identity = id.ID
	c.Client = id.Client
	c.Label = rule.Label.of(r)
	c.Principal = rule.Principal.of(r)
	if rule.Principal.Written != "" && c.Principal == "" {
		return claim{}, false
	}
	for _, tenant := range rule.Tenants {
		c.Tenancy = append(c.Tenancy, tenant.grant(tenant.Value.of(r)))
	}

	if rule.Scope.Kind == ScopeOwn {
		c.Scope = rule.Scope.Of(id.SessionToken)
		c.Readonly = id.Readonly
		if !id.Granted {
			c.untrustedToken = id.SessionToken
		}
		return c, true
	}
	subject := rule.Scope.Value.of(r)
	c.Scope = rule.Scope.Of(subject)
	if rule.Scope.Kind != ScopeSession {
		return c, true
	}
	if rule.Scope.Value.PerRequest() {
		c.untrustedToken = subject
	}
	return c, subject != ""
}

// WrittenTenancy returns the rule's tenants for a description, where there is no request. One that
// each request brings is given as its placeholder.
func (rule *Rule) WrittenTenancy() []security.Tenancy {
	var tenancy []security.Tenancy
	for _, tenant := range rule.Tenants {
		value := tenant.Value.Fixed
		if tenant.Value.PerRequest() {
			value = tenant.Value.Written
		}
		tenancy = append(tenancy, tenant.grant(value))
	}
	return tenancy
}

// TenancyWith returns the rule's tenants for a request that brings these values, in the order of
// the tenants that take one. Any beyond them is given none.
func (rule *Rule) TenancyWith(values []string) []security.Tenancy {
	var tenancy []security.Tenancy
	for _, tenant := range rule.Tenants {
		value := tenant.Value.Fixed
		if tenant.Value.PerRequest() && len(values) > 0 {
			value = values[0]
			values = values[1:]
		}
		tenancy = append(tenancy, tenant.grant(value))
	}
	return tenancy
}

// grant keeps a grant whose value is empty, so that wider ones still do not count for its classes.
func (t Tenant) grant(value string) security.Tenancy {
	tenancy := security.Tenancy{Bypass: t.Bypass, Classes: t.Classes}
	if value != "" {
		tenancy.Tenants = []string{value}
	}
	return tenancy
}
