package security

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// View is what one principal may reach of one class through one operation: a row filter and
// the visible columns. Readers take a View, never a bare class name.
type View struct {
	access *Access
	class  *Class
	op     Operation
	policy ClassPolicy

	// allowlist holds column names; nil allows all.
	allowlist  []string
	protection protection
	// vectors are the columns that hold embeddings, and their companions.
	vectors []string
	// tenantColumn is empty if the class has no tenant scope or the principal bypasses it.
	tenantColumn string
	tenants      []string

	permitted Filter
	narrowing Filter
	// personal is the part of the narrowing that comes from filters which name the user.
	personal Filter
}

func (a *Access) newView(name string, op Operation) (*View, error) {
	class, err := a.findClass(name)
	if err != nil {
		return nil, err
	}
	if !CanBeUser(a.principal.UserID) {
		return nil, Denied(UnenforceableScope, "Your user id cannot be told apart from a role or the public.")
	}
	v := &View{access: a, class: class, op: op, policy: a.policyOf(class.Name), protection: a.protectionOf(class)}
	v.vectors = vectorColumns(v.policy.Embeds)
	if len(v.policy.Fields) > 0 {
		v.allowlist = a.columnNames(class, v.policy.Fields)
	}
	v.permitted, err = a.permittedRows(class, op)
	if err != nil {
		return nil, err
	}
	if a.findProtected != nil {
		v.protection.add(a.findProtected(v))
	}
	v.narrowing, err = v.tenantRows()
	if err != nil {
		return nil, err
	}
	for _, where := range v.policyFilters() {
		if err := v.narrow(where); err != nil {
			return nil, err
		}
	}
	return v, nil
}

// narrow adds one of the operator's filters to the View.
func (v *View) narrow(filter policyFilter) error {
	isPersonal := filter.takesUserID && namesUserID(filter.where)
	// To match no user would not do: under $ne, that matches every row.
	if isPersonal && v.access.principal.UserID == "" {
		return Denied(NoUser, "Class %s shows each user their own rows, and you are not signed in as a user.",
			v.Class())
	}
	rows, err := filter.parse(v)
	if isDenial(err, NoUser) {
		return err
	}
	if err != nil {
		return v.unenforceable(err)
	}
	v.narrowing = And(v.narrowing, rows)
	if isPersonal {
		v.personal = And(v.personal, rows)
	}
	return nil
}

// Class returns the name of the class.
func (v *View) Class() string { return v.class.Name }

// Schema returns the whole class, for readers. It holds columns outside the View, and none at
// all when the schema cannot be read.
func (v *View) Schema() *Class { return v.class }

// Operation returns what the View permits.
func (v *View) Operation() Operation { return v.op }

// Access returns the Access that made the View, for reaching a second class.
func (v *View) Access() *Access { return v.access }

// Policy returns the operator's policy and metadata for the class.
func (v *View) Policy() ClassPolicy { return v.policy }

// Rows returns the whole row filter: what Parse Server permits, and [View.Narrowing].
func (v *View) Rows() Filter { return And(v.permitted, v.narrowing) }

// Narrowing returns the part of the row filter that Parse Server knows nothing of: the tenant,
// the principal's filters and the canonical filter. It can always be evaluated in memory.
func (v *View) Narrowing() Filter { return v.narrowing }

// NarrowingColumns returns the columns that [View.Admits] reads.
func (v *View) NarrowingColumns() []string { return columnsOf(v.narrowing) }

// CanonicalFilter returns the canonical filter as the operator wrote it, or nil if none applies.
func (v *View) CanonicalFilter() json.RawMessage {
	if v.access.skipCanonical {
		return nil
	}
	return v.policy.CanonicalFilter
}

// CheckAsClient refuses a View that cannot be enforced by asking Parse Server as the caller,
// because Parse would withhold a column that the narrowing depends on.
func (v *View) CheckAsClient() error {
	for _, column := range columnsOf(v.narrowing) {
		if v.protection.covers(column) {
			cause := fmt.Errorf("policy filters on %s, which Parse Server protects from this caller", column)
			return v.unenforceable(cause)
		}
	}
	return nil
}

func (v *View) unenforceable(cause error) error {
	err := Denied(UnenforceableScope,
		"The policy of class %s cannot be applied, so it is closed. The operator's log says why.", v.Class())
	err.Cause = fmt.Errorf("class %s: %w", v.Class(), cause)
	return err
}

// tenantRows returns the filter that holds the principal to its tenants, and records them in the View.
func (v *View) tenantRows() (Filter, error) {
	if v.policy.TenantScope == "" {
		return nil, nil
	}
	spellings := v.access.spellings(v.Class())
	tenants, bypass := v.access.principal.tenantsFor(spellings)
	if bypass {
		return nil, nil
	}
	if len(tenants) == 0 {
		return nil, Denied(TenantDenied, "Class %s is scoped by tenant, and you belong to none.%s",
			v.Class(), v.access.principal.whyNoTenant(spellings))
	}
	if v.isAmbiguous(v.policy.TenantScope) {
		return nil, v.unenforceable(errAmbiguous(v.policy.TenantScope))
	}
	field, ok := v.anyColumn(v.policy.TenantScope)
	if !ok || !slices.Contains([]FieldType{TypeString, TypePointer, ""}, field.Type) {
		cause := fmt.Errorf("tenant_scope %s is not a String or Pointer column", v.policy.TenantScope)
		return nil, v.unenforceable(cause)
	}
	v.tenantColumn = field.Name
	v.tenants = tenants
	values := make([]Value, len(tenants))
	for i, tenant := range tenants {
		values[i] = tenant
		if field.Type == TypePointer {
			values[i] = Pointer{field.TargetClass, tenant}
		}
	}
	return Condition{Path{Field: field}, In, values}, nil
}

// policyFilter is a where that the operator wrote.
type policyFilter struct {
	where json.RawMessage
	// everyClass marks the filter under "*", whose columns need not all exist.
	everyClass bool
	// takesUserID marks the principal's filters, as against the class's.
	takesUserID bool
}

func (v *View) policyFilters() []policyFilter {
	var filters []policyFilter
	if where := v.access.principal.Filters["*"]; where != nil {
		filters = append(filters, policyFilter{where: where, everyClass: true, takesUserID: true})
	}
	for _, spelling := range v.access.spellings(v.Class()) {
		if where := v.access.principal.Filters[spelling]; where != nil {
			filters = append(filters, policyFilter{where: where, takesUserID: true})
		}
	}
	if where := v.CanonicalFilter(); where != nil && v.op.reads() {
		filters = append(filters, policyFilter{where: where})
	}
	return filters
}

func (f policyFilter) parse(v *View) (Filter, error) {
	parser := whereParser{view: v, byOperator: true, absentColumns: f.everyClass, takesUserID: f.takesUserID}
	rows, err := parser.parse(f.where)
	if err != nil {
		return nil, err
	}
	if MatchesNothing(rows) {
		return nil, errors.New("a filter of the agent or the class can match no row: " +
			"it may name a column that the class lacks")
	}
	return rows, nil
}

// ValidateFilter reports what is wrong with a filter that an operator wrote, as far as shows
// without a schema.
func ValidateFilter(where json.RawMessage) error {
	view := &View{access: new(Policy).For(nil, Principal{}), class: &Class{}}
	_, err := whereParser{view: view, byOperator: true, untyped: true, takesUserID: true}.parse(where)
	return err
}
