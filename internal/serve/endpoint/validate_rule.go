package endpoint

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func (s *Spec) validateRules() error {
	tools := toolNames(s.possibleTools())
	for i := range s.Rules {
		rule := &s.Rules[i]
		err := option.First(
			option.CheckName(rule.Name),
			option.In("scope", s.checkScope(rule)),
			s.checkLimits(rule, tools),
			agent.ValidateBriefing(rule.Briefing),
			checkFilters(rule),
			s.checkTenants(rule),
			s.checkTenantRoles(rule),
			s.checkTenantSources(rule),
			checkReachable(rule, s.Rules[:i]),
		)
		if err != nil {
			return option.In("agent "+rule.Name, err)
		}
	}
	return nil
}

func (s *Spec) checkScope(rule *admit.Rule) error {
	scope := rule.Scope
	if rule.Auth.OwnScope {
		if scope.Given || scope.Kind != admit.ScopeOwn {
			return fmt.Errorf("with auth %s the scope is the user's own: remove this option", rule.Auth.Kind)
		}
		return nil
	}
	needs, known := scope.Kind.Needs()
	subject := scope.Value.Written
	switch {
	case !scope.Given:
		return errors.New("is required, to say whose rights apply: " + strings.Join(admit.ScopeKinds(), ", "))
	case !known:
		return option.NotOneOf("kind", string(scope.Kind), admit.ScopeKinds())
	case needs.Subject != "" && subject == "":
		return fmt.Errorf("%s needs %s", scope.Kind, needs.Subject)
	case needs.Subject == "" && subject != "":
		return fmt.Errorf("%s takes no value", scope.Kind)
	case scope.Kind == admit.ScopeImpersonate && subject == "mint":
		return errors.New("impersonate needs a user's id before mint")
	case scope.Mint && scope.Kind != admit.ScopeImpersonate:
		return errors.New("only impersonate takes mint")
	case needs.MasterKey && s.App.MasterKey == "":
		return fmt.Errorf("%s needs the handler's master_key", scope.Kind)
	case needs.Mongo:
		return s.checkMongoScope(scope.Kind, subject)
	}
	return nil
}

// checkMongoScope checks a scope that has rights but no Parse credential.
func (s *Spec) checkMongoScope(kind admit.ScopeKind, subject string) error {
	switch {
	case !s.hasMongo():
		return fmt.Errorf("%s %s", kind, option.NeedsMongo)
	case s.readsOnlyREST():
		return fmt.Errorf("%s reads only from MongoDB, which reads rest forbids for every class", kind)
	case kind == admit.ScopeUser && !security.CanBeUser(subject):
		return fmt.Errorf("%s cannot be a user's id: use scope public or scope role <name>", names.Quote(subject))
	case kind == admit.ScopeRole && (subject == "*" || strings.HasPrefix(subject, "role:")):
		return fmt.Errorf("%s is an ACL key: give the role's bare name", names.Quote(subject))
	}
	return nil
}

// readsOnlyREST reports whether no class may be read from MongoDB.
func (s *Spec) readsOnlyREST() bool {
	for _, class := range s.App.Policy.Classes {
		if class.Reads != "" && class.Reads != security.ReadsREST {
			return false
		}
	}
	return s.App.Policy.Reads == security.ReadsREST
}

func (s *Spec) checkLimits(rule *admit.Rule, tools []string) error {
	checkTools := func(entries []string) error {
		_, err := option.ExpandProfiles(entries, tools, s.App.Profiles)
		return err
	}
	return option.First(
		option.In("permissions", option.CheckTier(string(rule.Permissions))),
		checkNameFilter("tools", rule.Tools, checkTools),
		checkNameFilter("classes", rule.Classes, option.CheckClassNames),
		checkNameFilter("methods", rule.Methods, s.App.Policy.ValidateMethodNames),
		option.NotNegative("embed_budget", rule.EmbedBudget),
		checkRateLimit(rule.RateLimit),
	)
}

// checkNameFilter checks an option such as tools, together with its except_tools.
func checkNameFilter(only string, filter security.NameFilter, checkNames func([]string) error) error {
	except := "except_" + only
	if err := checkNames(filter.Only); err != nil {
		return option.In(only, err)
	}
	if err := checkNames(filter.Except); err != nil {
		return option.In(except, err)
	}
	for _, name := range filter.Except {
		if slices.Contains(filter.Only, name) {
			return option.In(except, fmt.Errorf("%s is in %s too: keep one", names.Quote(name), only))
		}
	}
	return option.NotEmptyList(only, filter.Only)
}

func checkFilters(rule *admit.Rule) error {
	for _, class := range sortedNames(rule.Filters) {
		if err := option.CheckFilter(class, rule.Filters[class]); err != nil {
			return err
		}
	}
	return nil
}

// TenantOption returns the option in which a tenant is written, as errors name it.
func TenantOption(written string, bypass bool) string {
	if bypass {
		return "tenant_bypass"
	}
	return "tenant " + written
}

func (s *Spec) checkTenants(rule *admit.Rule) error {
	for _, tenant := range rule.Tenants {
		name := TenantOption(tenant.Value.Written, tenant.Bypass)
		hasValue := tenant.Value.Written != ""
		if hasValue == tenant.Bypass {
			return option.In(name, errors.New("takes either a value or bypass"))
		}
		if err := s.checkTenantClasses(tenant.Classes); err != nil {
			return option.In(name, err)
		}
	}
	return nil
}

func (s *Spec) checkTenantRoles(rule *admit.Rule) error {
	needs, _ := rule.Scope.Kind.Needs()
	hasUser := rule.Auth.OwnScope || needs.Subject != ""
	for _, role := range rule.TenantRoles {
		name := "tenant_from_role " + role.Prefix
		err := option.First(
			option.In(name, option.CheckTenantRole(role.Prefix, role.Classes, s.readsSchema())),
			option.FailIf(!hasUser, name, "needs a user, who has roles, and this scope has none"),
			option.In(name, s.checkTenantClasses(role.Classes)),
		)
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Spec) checkTenantSources(rule *admit.Rule) error {
	for _, source := range rule.TenantSources {
		err := option.First(
			option.CheckTenantSource(source.Class, source.UserField, source.TenantField, s.readsSchema()),
			s.checkTenantClasses(source.Classes),
		)
		if err != nil {
			return option.In("tenant_from "+source.Class, err)
		}
	}
	return nil
}

// checkTenantClasses refuses a class that is not tenant-scoped, which the grant would only seem to narrow.
func (s *Spec) checkTenantClasses(classes []string) error {
	if option.IsEmptyList(classes) {
		return errors.New("classes " + option.EmptyList)
	}
	scoped := s.tenantScopedClasses()
	for _, class := range classes {
		if !slices.ContainsFunc(scoped, func(other string) bool { return mayBeOneClass(class, other) }) {
			return fmt.Errorf("class %s has no tenant_scope.%s", names.Quote(class), names.DidYouMean(class, scoped))
		}
	}
	return nil
}

// mayBeOneClass is true of "User" and "_User", since no schema is at hand to say that they differ.
// It is true of "Note" and "_Note" too: such a grant matches nothing, but released configurations
// that hold one must load.
func mayBeOneClass(a, b string) bool {
	return strings.TrimPrefix(a, "_") == strings.TrimPrefix(b, "_")
}

func (s *Spec) tenantScopedClasses() []string {
	var scoped []string
	for _, name := range sortedNames(s.App.Policy.Classes) {
		if s.App.Policy.Classes[name].TenantScope != "" {
			scoped = append(scoped, name)
		}
	}
	return scoped
}

// hasIdleTenant reports whether a rule is given a tenant although no class is scoped by one.
func (s *Spec) hasIdleTenant(rule *admit.Rule) bool {
	hasValue := func(tenant admit.Tenant) bool { return !tenant.Bypass }
	granted := len(rule.TenantRoles) > 0 || len(rule.TenantSources) > 0 || slices.ContainsFunc(rule.Tenants, hasValue)
	return granted && len(s.tenantScopedClasses()) == 0
}

// checkReachable refuses a rule whose callers an earlier one would all take, with its own rights.
func checkReachable(rule *admit.Rule, earlier []admit.Rule) error {
	for i := range earlier {
		other := &earlier[i]
		if other.Name == rule.Name {
			return errors.New("another agent has this name")
		}
		// "auth none" reaches further with the public scope than with any other.
		widens := rule.Auth.Anonymous && rule.Scope.Kind == admit.ScopePublic && other.Scope.Kind != admit.ScopePublic
		if !other.HasMatch && other.Auth.Digest == rule.Auth.Digest && !widens {
			const message = "is never reached, since agent %s comes first with the same auth and no match"
			return fmt.Errorf(message, other.Name)
		}
	}
	return nil
}
