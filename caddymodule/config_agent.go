package caddymodule

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/endpoint"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Agent says who a kind of caller is, whose rights they have, and how far those are narrowed.
type Agent struct {
	// Name appears in logs and in whoami. Required, and unique.
	Name string `json:"name,omitempty"`

	// AuthRaw is the [Authenticator] that recognises the caller. Required.
	AuthRaw json.RawMessage `json:"auth,omitempty" caddy:"namespace=http.handlers.parse_mcp.auth inline_key=kind"`

	// MatchRaw is a further condition, in Caddy's request matchers. In JSON, any one of its sets must
	// hold.
	MatchRaw caddyhttp.RawMatcherSets `json:"match,omitempty" caddy:"namespace=http.matchers"`

	// Scope says whose rights apply. Required, except with parse_session and parse_login, where it is
	// the user's own.
	Scope *Scope `json:"scope,omitempty"`

	// Permissions is the highest tier of tool that the agent may use. Default: readonly.
	Permissions string `json:"permissions,omitempty"`

	// Tools narrows the tools, by the names of tools and profiles.
	Tools security.NameFilter `json:"tools,omitzero"`

	// Classes narrows the classes.
	Classes security.NameFilter `json:"classes,omitzero"`

	// Methods narrows the classes' methods, by name or Class.name.
	Methods security.NameFilter `json:"methods,omitzero"`

	// Filters is a where that always applies to a class, or under * to every class. It may hold
	// {parse_mcp.user_id} as a whole value.
	Filters map[string]json.RawMessage `json:"filters,omitempty"`

	// Tenants opens the rows of one tenant, or of all, in classes that have a tenant_scope.
	Tenants []Tenant `json:"tenants,omitempty"`

	// TenantRoles makes a tenant of the rest of each of the user's role names that has the prefix. It
	// needs master_key or mongo_uri.
	TenantRoles []agent.TenantRole `json:"tenant_roles,omitempty"`

	// TenantSources takes the user's tenants from the app's rows. It needs master_key or mongo_uri.
	TenantSources []agent.TenantSource `json:"tenant_from,omitempty"`

	// Principal names the owner of sessions and rate limits. Default: this agent and the caller's
	// identity.
	//
	// It takes request placeholders. If it comes out empty, the request is refused.
	Principal string `json:"principal,omitempty"`

	// Label marks the agent's events, in up to 128 characters.
	//
	// It takes request placeholders, or is {parse_mcp.user_id}.
	Label string `json:"label,omitempty"`

	// EmbedBudget caps the tokens that searches embed in an hour, for each tenant or else each
	// principal. The admin tier is exempt. Default: no cap.
	EmbedBudget int `json:"embed_budget,omitempty"`

	// RateLimit replaces the handler's.
	RateLimit *RateLimit `json:"rate_limit,omitempty"`

	// Briefing adds to the handler's instructions, and replaces its time zone and form of object arguments.
	agent.Briefing
}

// Scope says whose rights apply in Parse Server.
type Scope struct {
	// Kind is master, public (a client that is not signed in), session, impersonate, user or
	// role. Impersonate needs the handler's master_key, and the last two its mongo_uri.
	Kind string `json:"kind"`

	// Value is the session token, the user's id or the role's name. It takes request placeholders.
	// If it comes out empty, the request is refused.
	Value string `json:"value,omitempty"`

	// Mint lets impersonate create a session, for an hour, where the user has none.
	Mint bool `json:"mint,omitempty"`
}

// Tenant opens the rows of one tenant, or of all.
type Tenant struct {
	// Value is what the class's tenant column must hold. It takes request placeholders, or is
	// {parse_mcp.user_id}. If it comes out empty, it opens nothing.
	Value string `json:"value,omitempty"`

	// Bypass, in place of a value, opens the rows of every tenant.
	Bypass bool `json:"bypass,omitempty"`

	// Classes limits the grant to these classes. Grants that name no class then stop counting
	// for them. Default: every class.
	Classes []string `json:"classes,omitempty"`
}

var agentOptions = grammar[Agent]{
	"auth":             {"<kind> [<argument>...] {…}", once, parseAuth},
	"match":            {"[<matcher>...] {…}", once, parseMatch},
	"scope":            {strings.Join(admit.ScopeKinds(), "|") + " [<value>] [mint]", once, parseScope},
	"permissions":      text("readonly|write|admin", func(a *Agent) *string { return &a.Permissions }),
	"tools":            list("<name>...", func(a *Agent) *[]string { return &a.Tools.Only }),
	"except_tools":     list("<name>...", func(a *Agent) *[]string { return &a.Tools.Except }),
	"classes":          list("<class>...", func(a *Agent) *[]string { return &a.Classes.Only }),
	"except_classes":   list("<class>...", func(a *Agent) *[]string { return &a.Classes.Except }),
	"methods":          list("<name>...", func(a *Agent) *[]string { return &a.Methods.Only }),
	"except_methods":   list("<name>...", func(a *Agent) *[]string { return &a.Methods.Except }),
	"filter":           {"<class>|* <json>", freely, parseFilter},
	"tenant":           {"<value> [<class>...]", freely, parseTenant},
	"tenant_from":      {"<class> <user_field> <tenant_field> [<class>...]", freely, parseTenantFrom},
	"tenant_from_role": {"<prefix> [<class>...]", perName, parseTenantFromRole},
	"tenant_bypass":    {"[<class>...]", once, parseTenantBypass},
	"principal":        text("<placeholder>", func(a *Agent) *string { return &a.Principal }),
	"embed_budget":     number(func(a *Agent) *int { return &a.EmbedBudget }),
	"label":            text("<text>", func(a *Agent) *string { return &a.Label }),
	"rate_limit":       rateLimit(func(a *Agent) **RateLimit { return &a.RateLimit }),
	"instructions":     text("<text>", func(a *Agent) *string { return &a.Instructions }),
	"timezone":         text("<zone>", func(a *Agent) *string { return &a.Timezone }),
	"object_arguments": text("json|text", func(a *Agent) *string { return &a.ObjectArguments }),
}

func (r *reader) rules(agents []Agent) []admit.Rule {
	var rules []admit.Rule
	for i := range agents {
		inner := r.block()
		rules = append(rules, inner.rule(&agents[i]))
		r.fail(option.In("agent "+agents[i].Name, inner.err))
	}
	return rules
}

// rule returns what an agent describes, without the modules that [Agent.loadGuests] adds.
func (r *reader) rule(a *Agent) admit.Rule {
	isEmpty := func(set caddy.ModuleMap) bool { return len(set) == 0 }
	r.fail(option.FailIf(slices.ContainsFunc(a.MatchRaw, isEmpty), "match", "has no matcher, so it would always hold"))
	for _, class := range slices.Sorted(maps.Keys(a.Filters)) {
		r.fail(option.In("filter "+class, checkOnlyUserID(a.Filters[class])))
	}
	return admit.Rule{
		Definition: agent.Definition{
			Name:          a.Name,
			Permissions:   agent.Tier(a.Permissions),
			Tools:         a.Tools,
			Classes:       a.Classes,
			Methods:       a.Methods,
			Filters:       a.Filters,
			TenantRoles:   a.TenantRoles,
			TenantSources: a.TenantSources,
			UserTenants:   userTenants(a.Tenants),
			LabelWithUser: a.Label == security.UserIDPlaceholder,
			EmbedBudget:   a.EmbedBudget,
			RateLimit:     r.rateLimit(a.RateLimit),
			Briefing:      a.Briefing,
		},
		Auth:      r.auth(a.AuthRaw),
		HasMatch:  len(a.MatchRaw) > 0,
		Scope:     r.scope(a.Scope),
		Tenants:   r.tenants(a.Tenants),
		Principal: r.value("principal", a.Principal),
		Label:     r.valueOrUser("label", a.Label),
	}
}

func (r *reader) scope(s *Scope) admit.Scope {
	if s == nil {
		return admit.Scope{}
	}
	return admit.Scope{Given: true, Kind: admit.ScopeKind(s.Kind), Value: r.value("scope", s.Value), Mint: s.Mint}
}

func (r *reader) tenants(written []Tenant) []admit.Tenant {
	var tenants []admit.Tenant
	for _, t := range written {
		value := r.valueOrUser(endpoint.TenantOption(t.Value, t.Bypass), t.Value)
		tenants = append(tenants, admit.Tenant{Value: value, Bypass: t.Bypass, Classes: t.Classes})
	}
	return tenants
}

// userTenants returns the classes of each tenant that is the user's id.
func userTenants(written []Tenant) [][]string {
	var classes [][]string
	for _, t := range written {
		if t.Value == security.UserIDPlaceholder {
			classes = append(classes, t.Classes)
		}
	}
	return classes
}

func parseAgent(h *Handler, l *line) error {
	h.Agents = append(h.Agents, Agent{Name: l.args[0]})
	return agentOptions.parseBlock(l, &h.Agents[len(h.Agents)-1])
}

func parseAuth(a *Agent, l *line) (err error) {
	a.AuthRaw, err = l.module(authNamespace, 0)
	return err
}

func parseMatch(a *Agent, l *line) error {
	l.Reset()
	l.Next()
	set, err := caddyhttp.ParseCaddyfileNestedMatcherSet(l.Dispenser)
	a.MatchRaw = caddyhttp.RawMatcherSets{set}
	return err
}

func parseScope(a *Agent, l *line) error {
	a.Scope = &Scope{Kind: l.args[0], Value: l.arg(1), Mint: len(l.args) > 2}
	if a.Scope.Mint && l.args[2] != "mint" {
		return errors.New("too many arguments: only mint can follow the value")
	}
	return nil
}

func parseFilter(a *Agent, l *line) error {
	class := l.args[0]
	filter, err := parseWhere(l.args[1], checkOnlyUserID)
	if err != nil {
		return err
	}
	if earlier, ok := a.Filters[class]; ok {
		filter, err = bothFilters(earlier, filter)
	}
	put(&a.Filters, class, filter)
	return err
}

func bothFilters(a, b json.RawMessage) (json.RawMessage, error) {
	return json.Marshal(struct {
		And []json.RawMessage `json:"$and"`
	}{And: []json.RawMessage{a, b}})
}

const whereExample = `{"status": "open"}`

func parseWhere(text string, checkPlaceholders func(json.RawMessage) error) (json.RawMessage, error) {
	filter, err := parseJSON(text, whereExample)
	if err != nil {
		return nil, err
	}
	return filter, option.First(checkPlaceholders(filter), security.ValidateFilter(filter))
}

func parseTenant(a *Agent, l *line) error {
	a.Tenants = append(a.Tenants, Tenant{Value: l.args[0], Classes: l.from(1)})
	return nil
}

func parseTenantFrom(a *Agent, l *line) error {
	source := agent.TenantSource{Class: l.args[0], UserField: l.args[1], TenantField: l.args[2], Classes: l.from(3)}
	a.TenantSources = append(a.TenantSources, source)
	// Several lines may read one class, and only here is it known which of them is at fault.
	return option.CheckTenantSource(source.Class, source.UserField, source.TenantField, true)
}

func parseTenantFromRole(a *Agent, l *line) error {
	a.TenantRoles = append(a.TenantRoles, agent.TenantRole{Prefix: l.args[0], Classes: l.from(1)})
	return nil
}

func parseTenantBypass(a *Agent, l *line) error {
	a.Tenants = append(a.Tenants, Tenant{Bypass: true, Classes: l.from(0)})
	return nil
}
