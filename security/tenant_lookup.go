package security

import (
	"encoding/json"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// TenantLookup finds a user's tenants in the app's own rows: the values of Tenant, on the rows of
// Class whose User holds that user.
type TenantLookup struct {
	Class        string
	User, Tenant Field

	schema *Schema
}

// ResolveTenantSource returns the look-up that the operator's names stand for. Its error is for the
// operator.
func (s *Schema) ResolveTenantSource(class, userField, tenantField string) (TenantLookup, error) {
	found := s.Class(names.ResolveClass(class, s.has))
	if found == nil {
		return TenantLookup{}, fmt.Errorf("the app has no class %s", class)
	}
	user, hasUser := found.resolve(userField)
	tenant, hasTenant := found.resolve(tenantField)
	holdsTenant := tenant.Type == TypePointer || tenant.Type == TypeString || tenant.Type == TypeArray
	switch {
	case !hasUser:
		return TenantLookup{}, fmt.Errorf("class %s has no column %s", found.Name, userField)
	case !hasTenant:
		return TenantLookup{}, fmt.Errorf("class %s has no column %s", found.Name, tenantField)
	case !holdsUser(Path{Field: user}):
		return TenantLookup{}, fmt.Errorf("%s.%s is not a Pointer to _User, a String or an Array",
			found.Name, user.Name)
	case !holdsTenant || isInternalColumn(found.Name, tenant.Name):
		return TenantLookup{}, fmt.Errorf("%s.%s is not a Pointer, a String or an Array that can hold a tenant",
			found.Name, tenant.Name)
	}
	return TenantLookup{Class: found.Name, User: user, Tenant: tenant, schema: s}, nil
}

// Query returns the read of a user's rows, with no limit yet. It has the master key's rights and no
// policy, so that the tenants do not depend on what the user may read. No row of it is for a caller.
func (l TenantLookup) Query(userID string) (Query, error) {
	policy := &Policy{Classes: map[string]ClassPolicy{l.Class: {Hidden: HideNever}}}
	own := encode(map[string]string{l.User.Name: UserIDPlaceholder})
	who := Principal{Master: true, UserID: userID, Filters: map[string]json.RawMessage{l.Class: own}}
	view, err := policy.For(l.schema, who).View(l.Class, Find)
	if err != nil {
		return Query{}, err
	}
	selection, err := view.Select([]string{l.Tenant.Name}, nil)
	return Query{View: view, Order: []Sort{{Path: objectIDPath}}, Select: selection}, err
}

// Tenants returns those that a row names: text, or the ids of pointers.
func (l TenantLookup) Tenants(row Row) (tenants []string) {
	add := func(_, value gjson.Result) bool {
		if tenant := tenantOf(value); tenant != "" {
			tenants = append(tenants, tenant)
		}
		return true
	}
	if column := member(gjson.Parse(string(row)), l.Tenant.Name); column.IsArray() {
		column.ForEach(add)
	} else {
		add(gjson.Result{}, column)
	}
	return tenants
}

// PointingTo matches the rows whose Tenant, a Pointer, is stored as one of the tenants.
func (l TenantLookup) PointingTo(tenants []string) Filter {
	values := make([]Value, len(tenants))
	for i, tenant := range tenants {
		values[i] = Pointer{l.Tenant.TargetClass, tenant}
	}
	return Condition{Path{Field: l.Tenant}, In, values}
}
