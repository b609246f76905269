package caddymodule

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func (a *Agent) check(h *Handler, app *agent.App) error {
	if !names.IsObjectID(a.Name) {
		return errors.New(badName)
	}
	// Defining one option at a time shows which of them a mistake is in.
	define := func(option string, part agent.Definition) error {
		part.Name = a.Name
		_, err := app.Define(part)
		return inOption(option, err)
	}
	err := cmp.Or(
		a.checkAuthAndScope(h),
		failIf(slices.ContainsFunc(a.MatchRaw, isEmptyMatcherSet), "match", "has no matcher, so it would always hold"),
		define("permissions", agent.Definition{Permissions: agent.Tier(a.Permissions)}),
		define("tools", agent.Definition{Tools: security.NameFilter{Only: a.Tools.Only}}),
		define("except_tools", agent.Definition{Tools: security.NameFilter{Except: a.Tools.Except}}),
		define("classes", agent.Definition{Classes: security.NameFilter{Only: a.Classes.Only}}),
		define("except_classes", agent.Definition{Classes: security.NameFilter{Except: a.Classes.Except}}),
		checkNameFilter("tools", a.Tools),
		checkNameFilter("classes", a.Classes),
		a.checkMethods(h),
		inOption("principal", checkTemplate(a.Principal)),
		inOption("label", checkTemplate(a.Label)),
		failIf(a.EmbedBudget < 0, "embed_budget", negative),
		a.RateLimit.check(),
	)
	for _, class := range slices.Sorted(maps.Keys(a.Filters)) {
		filter := a.Filters[class]
		err = cmp.Or(err, define("filter "+class, agent.Definition{Filters: map[string]json.RawMessage{class: filter}}),
			inOption("filter "+class, checkNoPlaceholder(filter)))
	}
	for _, tenant := range a.Tenants {
		err = cmp.Or(err, tenant.check(h))
	}
	for _, role := range a.TenantRoles {
		option := "tenant_from_role " + role.Prefix
		err = cmp.Or(err, define(option, agent.Definition{TenantRoles: []agent.TenantRole{role}}),
			failIf(a.Scope != nil && scopeValues[a.Scope.Kind] == "", option, "needs a user, who has roles, and this scope has none"),
			inOption(option, checkTenantClasses(h, role.Classes)))
	}
	return err
}

func isEmptyMatcherSet(set caddy.ModuleMap) bool { return len(set) == 0 }

func (a *Agent) checkAuthAndScope(h *Handler) error {
	var auth struct {
		Kind string `json:"kind"`
	}
	if a.AuthRaw == nil {
		return inOption("auth", errors.New(required))
	}
	if err := json.Unmarshal(a.AuthRaw, &auth); err != nil {
		return inOption("auth", errors.New(`must be an object with a "kind"`))
	}
	module, err := authModule(auth.Kind)
	if err != nil {
		return inOption("auth", err)
	}
	if _, own := module.(userAuthenticator); own {
		return failIf(a.Scope != nil, "scope", "with auth "+auth.Kind+" the scope is the user's own: remove this option")
	}
	return inOption("scope", a.Scope.check(h))
}

func (s *Scope) check(h *Handler) error {
	kinds := []string{scopeMaster, scopePublic, scopeSession, scopeUser, scopeRole, scopeImpersonate}
	switch {
	case s == nil:
		return errors.New("is required, to say whose rights apply: " + strings.Join(kinds, ", "))
	case !slices.Contains(kinds, s.Kind):
		return notOneOf("kind", s.Kind, kinds)
	case scopeValues[s.Kind] != "" && s.Value == "":
		return fmt.Errorf("%s needs %s", s.Kind, scopeValues[s.Kind])
	case scopeValues[s.Kind] == "" && s.Value != "":
		return fmt.Errorf("%s takes no value", s.Kind)
	case s.Kind == scopeImpersonate && s.Value == "mint":
		return errors.New("impersonate needs a user's id before mint")
	case s.Mint && s.Kind != scopeImpersonate:
		return errors.New("only impersonate takes mint")
	case (s.Kind == scopeMaster || s.Kind == scopeImpersonate) && h.MasterKey == "":
		return errors.New(s.Kind + " needs the handler's master_key")
	case s.Kind == scopeUser || s.Kind == scopeRole:
		return cmp.Or(s.checkActAs(h), checkTemplate(s.Value))
	}
	return checkTemplate(s.Value)
}

func (s *Scope) checkActAs(h *Handler) error {
	switch {
	case h.MongoURI == "":
		return errors.New(s.Kind + " " + needsMongo)
	case h.readsOnlyREST():
		return fmt.Errorf("%s reads only from MongoDB, which reads rest forbids for every class", s.Kind)
	case s.Kind == scopeUser && !security.CanBeUser(s.Value):
		return fmt.Errorf("%s cannot be a user's id: use scope public or scope role <name>", names.Quote(s.Value))
	case s.Kind == scopeRole && (s.Value == "*" || strings.HasPrefix(s.Value, "role:")):
		return fmt.Errorf("%s is an ACL key: give the role's bare name", names.Quote(s.Value))
	}
	return nil
}

func (t Tenant) check(h *Handler) error {
	option := "tenant " + t.Value
	if t.Bypass {
		option = "tenant_bypass"
	}
	return cmp.Or(
		failIf(t.Bypass == (t.Value != ""), option, "takes either a value or bypass"),
		inOption(option, cmp.Or(checkTemplate(t.Value), checkTenantClasses(h, t.Classes))),
	)
}

// checkTenantClasses refuses a class that is not tenant-scoped, which the grant would only seem to narrow.
func checkTenantClasses(h *Handler, classes []string) error {
	if isEmptyList(classes) {
		return errors.New("classes " + emptyList)
	}
	scoped := h.tenantScoped()
	for _, class := range classes {
		sameClass := func(name string) bool { return strings.TrimPrefix(name, "_") == strings.TrimPrefix(class, "_") }
		if !slices.ContainsFunc(scoped, sameClass) {
			return fmt.Errorf("class %s has no tenant_scope.%s", names.Quote(class), names.DidYouMean(class, scoped))
		}
	}
	return nil
}

// hasIdleTenant reports whether the agent is given a tenant that no class is scoped by.
func (a *Agent) hasIdleTenant(h *Handler) bool {
	granted := len(a.TenantRoles) > 0 || slices.ContainsFunc(a.Tenants, func(t Tenant) bool { return !t.Bypass })
	return granted && len(h.tenantScoped()) == 0
}

func (h *Handler) tenantScoped() (classes []string) {
	for name, class := range h.Classes {
		if class.TenantScope != "" {
			classes = append(classes, name)
		}
	}
	return classes
}

func checkNameFilter(option string, filter security.NameFilter) error {
	for _, name := range filter.Except {
		if slices.Contains(filter.Only, name) {
			return inOption("except_"+option, fmt.Errorf("%s is in %s too: keep one", names.Quote(name), option))
		}
	}
	return failIf(isEmptyList(filter.Only), option, emptyList)
}

func checkTemplate(text string) error {
	_, err := parseTemplate(text)
	return err
}

// checkReachable refuses an agent whose callers an earlier one would all take, with its own rights.
func (a *Agent) checkReachable(earlier []Agent) error {
	for _, other := range earlier {
		if other.Name == a.Name {
			return errors.New("another agent has this name")
		}
		// "auth none" reaches further with the public scope than with any other.
		widens := a.isPublic() && !other.isPublic() && sameJSON(a.AuthRaw, json.RawMessage(`{"kind":"none"}`))
		if len(other.MatchRaw) == 0 && sameJSON(a.AuthRaw, other.AuthRaw) && !widens {
			return fmt.Errorf("is never reached, since agent %s comes first with the same auth and no match", other.Name)
		}
	}
	return nil
}

func (a *Agent) isPublic() bool { return a.Scope != nil && a.Scope.Kind == scopePublic }

func sameJSON(a, b json.RawMessage) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}
