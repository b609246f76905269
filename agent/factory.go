package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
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
	// Filters holds a where for each class, or for "*", that is always ANDed in. It may hold
	// [security.UserIDPlaceholder].
	Filters       map[string]json.RawMessage
	TenantRoles   []TenantRole
	TenantSources []TenantSource
	// UserTenants makes the user's id a tenant, once for each list of classes. An empty list is all.
	UserTenants [][]string
	// LabelWithUser puts the user's id on events, in place of the Caller's Label.
	LabelWithUser bool
	// EmbedBudget, unless zero, caps the query tokens that one tenant embeds in an hour.
	EmbedBudget int
	// RateLimit, unless zero, replaces the App's.
	RateLimit RateLimit
	// Briefing adds to the App's.
	Briefing Briefing
}

// Factory makes the Agents of one Definition. It is safe for concurrent use.
type Factory struct {
	app        *App
	definition Definition
	// tools is the definition's filter with its profiles expanded.
	tools     security.NameFilter
	rateLimit RateLimit
	briefing  briefing

	limitAttrs    attrList
	masterWarning sync.Once
	// reviewed is the latest schema that a caller was given.
	reviewed atomic.Pointer[security.Schema]
}

// Define checks a Definition and returns its Factory.
func (app *App) Define(definition Definition) (*Factory, error) {
	only, onlyErr := app.expandProfiles(definition.Tools.Only)
	except, exceptErr := app.expandProfiles(definition.Tools.Except)
	err := errors.Join(
		option.CheckTier(string(definition.Permissions)),
		onlyErr,
		exceptErr,
		definition.RateLimit.validate(),
		ValidateBriefing(definition.Briefing),
		app.validateDataLimits(&definition),
	)
	if err != nil {
		return nil, err
	}
	definition.Permissions = cmp.Or(definition.Permissions, Readonly)
	f := &Factory{
		app:        app,
		definition: definition,
		tools:      security.NameFilter{Only: only, Except: except},
		rateLimit:  cmp.Or(definition.RateLimit, app.config.RateLimit),
		briefing:   joinBriefings(app.config.Briefing, definition.Briefing),
	}
	f.limitAttrs = f.describeLimits()
	f.warnIfUngated()
	return f, nil
}

func (app *App) validateDataLimits(d *Definition) error {
	if err := option.NotNegative("embed_budget", d.EmbedBudget); err != nil {
		return err
	}
	for _, class := range slices.Sorted(maps.Keys(d.Filters)) {
		if err := option.CheckFilter(class, d.Filters[class]); err != nil {
			return err
		}
	}
	for _, source := range d.TenantRoles {
		if err := option.CheckTenantRole(source.Prefix, source.Classes, app.readsSchema()); err != nil {
			return err
		}
	}
	for _, source := range d.TenantSources {
		err := option.CheckTenantSource(source.Class, source.UserField, source.TenantField, app.readsSchema())
		if err != nil {
			return err
		}
		if err := option.CheckClassNames(source.Classes); err != nil {
			return err
		}
	}
	classes := slices.Concat(d.Classes.Only, d.Classes.Except, slices.Concat(d.UserTenants...))
	if err := option.CheckClassNames(classes); err != nil {
		return err
	}
	return app.config.Policy.ValidateMethodNames(slices.Concat(d.Methods.Only, d.Methods.Except))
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
	// Client is the program through which the caller acts, if their credential names one.
	Client Client
}

// Client is a program that acts for a user.
type Client struct {
	// ID tells it from the user's other clients, and must not be a secret. Name is shown to the user.
	ID, Name string
}

// Admit returns the Agent of one request. A session token, user or role is looked up about
// once in each CacheTTL. The error is [ErrUnauthenticated] or a [*security.Error].
func (f *Factory) Admit(ctx context.Context, caller Caller) (*Agent, error) {
	who, err := f.app.identify(ctx, caller.Scope)
	if errors.Is(err, ErrUnauthenticated) {
		f.warnOfUnknownSubject(ctx, caller.Scope)
		return nil, err
	}
	if err != nil {
		return nil, f.app.report(ctx, err)
	}
	if caller.Scope.kind == masterScope {
		f.warnOfMaster(ctx)
	}
	admitted, err := f.newAgent(ctx, caller, who)
	if err != nil {
		return nil, f.app.report(ctx, err)
	}
	return admitted, nil
}

func (f *Factory) newAgent(ctx context.Context, caller Caller, who identity) (*Agent, error) {
	tenancy, err := f.tenancyOf(ctx, caller.Scope, who)
	if err != nil {
		return nil, err
	}
	if who.token != "" {
		caller.Scope.token = who.token
	}
	d := &f.definition
	if d.LabelWithUser {
		caller.Label = who.userID
	}
	caller.Label = auditLabel(caller.Label)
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
		Tenancy: slices.Concat(caller.Tenancy, tenancy),
	}}, nil
}
