package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// maxSourceTenants bounds both the rows and the tenants that one TenantSource gives one user.
const maxSourceTenants = 1000

const (
	whyNoUser    = "Tenants here come from the Parse user, and you are not signed in as one."
	whyNoProfile = "The app has no profile row that gives your user one."
)

// TenantRole derives tenants from roles: the rest of each role name that has the prefix.
type TenantRole struct {
	Prefix string `json:"prefix"`
	// Classes, unless empty, limits these tenants to those classes.
	Classes []string `json:"classes,omitempty"`
}

// TenantSource derives tenants from the app's rows: the TenantField of each row of Class whose
// UserField holds the caller. Either field may be a Pointer, a String or an Array. The rows are read
// with the master key or from MongoDB, so whoever can write them can choose their tenants.
type TenantSource struct {
	Class       string `json:"class"`
	UserField   string `json:"user_field"`
	TenantField string `json:"tenant_field"`
	// Classes, unless empty, limits these tenants to those classes.
	Classes []string `json:"classes,omitempty"`
}

// tenancyOf returns the grants that the Definition derives from who the caller is. One that comes out
// empty is kept, so that wider ones still do not count for its classes.
func (f *Factory) tenancyOf(ctx context.Context, scope Scope, who identity) ([]security.Tenancy, error) {
	var tenancy []security.Tenancy
	for _, source := range f.definition.TenantRoles {
		tenancy = append(tenancy, source.grant(who.roles))
	}
	for _, classes := range f.definition.UserTenants {
		grant := security.Tenancy{Classes: classes, WhyEmpty: whyNoUser}
		if who.userID != "" {
			grant = security.Tenancy{Classes: classes, Tenants: []string{who.userID}}
		}
		tenancy = append(tenancy, grant)
	}
	for _, source := range f.definition.TenantSources {
		grant, err := f.app.grantFrom(ctx, scope, source, who.userID)
		if err != nil {
			return nil, err
		}
		grant.Classes = source.Classes
		tenancy = append(tenancy, grant)
	}
	return tenancy, nil
}

func (r TenantRole) grant(roles []string) security.Tenancy {
	grant := security.Tenancy{Classes: r.Classes}
	for _, role := range roles {
		if tenant, ok := strings.CutPrefix(role, r.Prefix); ok {
			grant.Tenants = append(grant.Tenants, tenant)
		}
	}
	return grant
}

// grantFrom returns a user's tenants as they were at most CacheTTL ago.
func (app *App) grantFrom(
	ctx context.Context, scope Scope, source TenantSource, userID string,
) (security.Tenancy, error) {
	if userID == "" {
		return security.Tenancy{WhyEmpty: whyNoUser}, nil
	}
	name := strings.Join([]string{source.Class, source.UserField, source.TenantField}, " ")
	key := name + " " + scope.String() + " " + userID
	grant, err := app.grants.Get(ctx, key, func(ctx context.Context) (security.Tenancy, error) {
		return cache.InTurn(ctx, app.grantLookUps, func(ctx context.Context) (security.Tenancy, error) {
			return app.lookUpGrant(ctx, scope, source, userID)
		})
	})
	if err == nil || ctx.Err() != nil {
		return grant, err
	}
	// What stopped a read with the master key is for the operator alone.
	failure := security.Errorf(security.Unavailable,
		"Your tenants cannot be looked up. Your credentials are not the cause; the operator's log says what is.")
	failure.Service = fault.AsError(err).Service
	failure.RetryAfter = fault.AsError(err).RetryAfter
	failure.Cause = fmt.Errorf("tenant_from %s: %w", name, fault.Cause(err))
	return security.Tenancy{}, failure
}

func (app *App) lookUpGrant(
	ctx context.Context, scope Scope, source TenantSource, userID string,
) (security.Tenancy, error) {
	// With a wrong master key, the user would seem to have no row. The schema proves the key.
	schema, err := app.schema(ctx, scope)
	if err != nil {
		return security.Tenancy{}, err
	}
	lookup, err := schema.ResolveTenantSource(source.Class, source.UserField, source.TenantField)
	if err != nil {
		return security.Tenancy{}, err
	}
	q, err := lookup.Query(userID)
	if err != nil && fault.AsError(err).Cause == nil {
		// Nothing failed: the user's id is one that rows cannot be told apart by.
		return security.Tenancy{WhyEmpty: err.Error()}, nil
	}
	if err != nil {
		return security.Tenancy{}, err
	}
	tenants, err := app.readTenants(ctx, scope, lookup, q)
	if err == nil && len(tenants) > 0 && lookup.Tenant.Type == security.TypePointer {
		// Parse Server reads a pointer to acme$x back as one to acme, which is another tenant.
		q.Where = lookup.PointingTo(tenants)
		tenants, err = app.readTenants(ctx, scope, lookup, q)
	}
	if len(tenants) == 0 {
		return security.Tenancy{WhyEmpty: whyNoProfile}, err
	}
	return security.Tenancy{Tenants: tenants}, err
}

// readTenants returns the distinct tenants of a look-up's rows.
func (app *App) readTenants(
	ctx context.Context, scope Scope, lookup security.TenantLookup, q security.Query,
) ([]string, error) {
	var tenants []string
	rows := 0
	strayRow := false
	q.Limit = maxSourceTenants + 1
	err := app.findUnguarded(ctx, scope, q, func(row security.Row) bool {
		rows++
		strayRow = !q.View.Admits(row)
		for _, tenant := range lookup.Tenants(row) {
			// A part of the row's text would keep all of it in the cache.
			tenants = append(tenants, strings.Clone(tenant))
		}
		return !strayRow
	})
	slices.Sort(tenants)
	tenants = slices.Compact(tenants)
	switch {
	case err != nil:
		return nil, err
	case strayRow:
		return nil, errors.New("a row came that does not name the user: a find trigger may have replaced the query")
	case rows > maxSourceTenants || len(tenants) > maxSourceTenants:
		return nil, fmt.Errorf("a user has more than %d rows or tenants", maxSourceTenants)
	}
	return slices.Clone(tenants), nil
}

// findUnguarded reads with the master key's rights. MongoDB is preferred where a trigger may stand
// between Parse Server and the stored rows.
func (app *App) findUnguarded(ctx context.Context, scope Scope, q security.Query, yield func(security.Row) bool) error {
	if app.mongo != nil && (!app.asksParse(scope) || app.parse.Triggers(ctx, q.View.Class()).Any()) {
		// The query has no include, so there is no second class to vet.
		return app.mongo.Reader(nil).Find(ctx, q, yield)
	}
	if err := app.parse.CheckKeepsWhere(ctx, q.View.Class()); err != nil {
		return err
	}
	return app.parse.As(parse.Credential{Master: true}).WithMaxScanRows(q.Limit).Find(ctx, q, yield)
}
