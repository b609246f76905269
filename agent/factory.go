package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Definition is the limits of one kind of caller. Each of them only ever narrows.
type Definition struct {
	// Name identifies the kind in events and in the default principal.
	Name        string
	Permissions Tier
	// Tools may name profiles as well as tools.
	Tools   security.NameFilter
	Classes security.NameFilter
	// Methods names declared methods, as name or Class.name.
	Methods security.NameFilter
	// Filters holds a where for each class, or for "*", that is always ANDed in.
	Filters     map[string]json.RawMessage
	TenantRoles []TenantRole
	// EmbedBudget, unless zero, caps the query tokens that one tenant embeds in an hour.
	EmbedBudget int
	// RateLimit, unless zero, replaces the App's.
	RateLimit RateLimit
}

// TenantRole derives tenants from roles: the rest of each role name that has the prefix.
type TenantRole struct {
	Prefix string `json:"prefix"`
	// Classes, unless empty, limits these tenants to those classes.
	Classes []string `json:"classes,omitempty"`
}

// Factory makes the Agents of one Definition. It is safe for concurrent use.
type Factory struct {
	app        *App
	definition Definition
	// tools is the definition's filter with its profiles expanded.
	tools     security.NameFilter
	rateLimit RateLimit

	limitAttrs     attrList
	warnedOfMaster atomic.Bool
	reviewed       atomic.Pointer[security.Schema]
}

// Define checks a Definition and returns its Factory.
func (app *App) Define(definition Definition) (*Factory, error) {
	f := &Factory{app: app, definition: definition, rateLimit: cmp.Or(definition.RateLimit, app.config.RateLimit)}
	var tierErr, onlyErr, exceptErr error
	f.definition.Permissions, tierErr = parseTier(string(definition.Permissions))
	f.tools.Only, onlyErr = app.expandProfiles(definition.Tools.Only)
	f.tools.Except, exceptErr = app.expandProfiles(definition.Tools.Except)
	if err := errors.Join(tierErr, onlyErr, exceptErr, definition.RateLimit.validate(), f.validateDataLimits()); err != nil {
		return nil, err
	}
	f.limitAttrs = f.describeLimits()
	f.warnIfUngated()
	return f, nil
}

func (f *Factory) validateDataLimits() error {
	d := &f.definition
	if d.EmbedBudget < 0 {
		return errors.New("embed_budget cannot be negative")
	}
	classes := slices.Concat(d.Classes.Only, d.Classes.Except)
	for _, class := range slices.Sorted(maps.Keys(d.Filters)) {
		if err := security.ValidateFilter(d.Filters[class]); err != nil {
			return fmt.Errorf("filter %s: %w", class, err)
		}
		if class != "*" {
			classes = append(classes, class)
		}
	}
	for _, source := range d.TenantRoles {
		if source.Prefix == "" {
			return errors.New("tenant_from_role needs a prefix")
		}
		if !f.app.readsSchema() {
			return errors.New("tenant_from_role needs master_key or mongo_uri, to read a user's roles")
		}
		classes = append(classes, source.Classes...)
	}
	for _, class := range classes {
		if !names.IsClass(class) {
			return fmt.Errorf("%q is not a class name: use letters, digits and underscores, and separate names with spaces", class)
		}
	}
	return f.app.config.Policy.ValidateMethodNames(slices.Concat(d.Methods.Only, d.Methods.Except))
}

// Caller is what authentication found out about one request.
type Caller struct {
	Scope Scope
	// Identity tells this caller from others of the same Definition, and must not be a secret.
	// Default: the user's id, if the scope has one.
	Identity string
	// Principal, if set, owns the caller's sessions and rate limit, in place of the
	// Definition's name together with Identity.
	Principal string
	Tenancy   []security.Tenancy
	// Readonly holds this caller to the [Readonly] tier, whatever the Definition allows.
	Readonly bool
	// Label is put on the caller's events, trimmed and cut to 128 characters.
	Label string
}

// Admit returns the Agent of one request. A session token, user or role is looked up at most
// once in each CacheTTL. The error is [ErrUnauthenticated] or a [*security.Error].
func (f *Factory) Admit(ctx context.Context, caller Caller) (*Agent, error) {
	who, err := f.app.identify(ctx, caller.Scope)
	if errors.Is(err, ErrUnauthenticated) {
		// The caller is told no more than of a wrong token, and the fault may be the operator's.
		if caller.Scope.kind == impersonateScope {
			f.app.config.Logger.WarnContext(ctx, "the user to impersonate does not exist, or has no live session and the scope has no mint", "agent_id", f.definition.Name)
		} else if caller.Scope.actsAs() {
			f.app.config.Logger.WarnContext(ctx, "a scope names no user or role of the app", "agent_id", f.definition.Name)
		}
		return nil, err
	}
	if err != nil {
		return nil, f.app.report(ctx, err)
	}
	if caller.Scope.kind == masterScope {
		f.warnOfMaster(ctx)
	}
	return f.newAgent(caller, who), nil
}

func (f *Factory) newAgent(caller Caller, who identity) *Agent {
	caller.Scope.token, caller.Label = cmp.Or(who.token, caller.Scope.token), auditLabel(caller.Label)
	d := &f.definition
	// The quotes keep one agent's name and identity from passing for another's.
	owner := "agent:" + strconv.Quote(d.Name) + ":" + cmp.Or(caller.Identity, who.userID)
	if caller.Principal != "" {
		owner = "principal:" + caller.Principal
	}
	return &Agent{app: f.app, factory: f, caller: caller, owner: owner, principal: security.Principal{
		Master:  caller.Scope.kind == masterScope,
		UserID:  who.userID,
		Roles:   who.roles,
		Classes: d.Classes,
		Methods: d.Methods,
		Filters: d.Filters,
		Tenancy: slices.Concat(caller.Tenancy, f.tenancyFrom(who.roles)),
	}}
}

func (f *Factory) tenancyFrom(roles []string) []security.Tenancy {
	var tenancy []security.Tenancy
	for _, source := range f.definition.TenantRoles {
		grant := security.Tenancy{Classes: source.Classes}
		for _, role := range roles {
			if tenant, ok := strings.CutPrefix(role, source.Prefix); ok {
				grant.Tenants = append(grant.Tenants, tenant)
			}
		}
		tenancy = append(tenancy, grant)
	}
	return tenancy
}
