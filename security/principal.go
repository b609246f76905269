package security

import (
	"encoding/json"
	"slices"
)

// Principal is an authenticated caller with the limits that the operator set for them.
// The zero Principal is an anonymous client.
type Principal struct {
	// Master lifts ACLs, class-level permissions and protected fields, and nothing else.
	Master bool
	// UserID is the caller's _User row, if they are a user.
	UserID string
	// Roles holds every role name in effect, inherited ones too: see [ResolveRoles].
	Roles []string

	// Classes narrows the classes within reach.
	Classes NameFilter
	// Methods narrows the declared methods, each known as name and as Class.name.
	Methods NameFilter
	// Filters holds a where for each class that is always ANDed in. The one under "*" applies
	// to every class as well. They may hold [UserIDPlaceholder].
	Filters map[string]json.RawMessage
	// Tenancy opens tenant-scoped classes. Where it holds nothing for a class, the class is denied.
	Tenancy []Tenancy
}

// NameFilter narrows a set of names. The zero NameFilter allows all.
type NameFilter struct {
	// Only, unless empty, lists every name that is allowed.
	Only []string `json:"only,omitempty"`
	// Except lists names that are refused, whatever Only says.
	Except []string `json:"except,omitempty"`
}

// Allows reports whether the filter lets through the thing that goes by any of these names.
func (f NameFilter) Allows(spellings ...string) bool {
	if containsAny(f.Except, spellings) {
		return false
	}
	return len(f.Only) == 0 || containsAny(f.Only, spellings)
}

// Tenancy grants the rows of some tenants, or of all.
type Tenancy struct {
	// Tenants are values of the class's tenant column: object ids, where it is a Pointer.
	Tenants []string
	// Bypass grants the rows of every tenant.
	Bypass bool
	// Classes, unless empty, limits the grant to these classes. Once a grant names a class,
	// grants that name no class stop counting for it.
	Classes []string
	// WhyEmpty, on a grant that came out with no tenant, is a sentence that tells the caller why.
	WhyEmpty string
}

// grantsFor returns the grants that count for the class that goes by these names.
func (p *Principal) grantsFor(spellings []string) (grants []Tenancy) {
	namesClass := func(t Tenancy) bool { return containsAny(t.Classes, spellings) }
	specific := slices.ContainsFunc(p.Tenancy, namesClass)
	for _, grant := range p.Tenancy {
		isFallback := !specific && len(grant.Classes) == 0
		if isFallback || namesClass(grant) {
			grants = append(grants, grant)
		}
	}
	return grants
}

// whyNoTenant returns a sentence to append to a refusal, or "".
func (p *Principal) whyNoTenant(spellings []string) string {
	for _, grant := range p.grantsFor(spellings) {
		if grant.WhyEmpty != "" {
			return " " + grant.WhyEmpty
		}
	}
	return ""
}

// tenantsFor returns the tenants that count for the class that goes by these names.
func (p *Principal) tenantsFor(spellings []string) (tenants []string, bypass bool) {
	for _, grant := range p.grantsFor(spellings) {
		tenants = append(tenants, grant.Tenants...)
		bypass = bypass || grant.Bypass
	}
	return slices.DeleteFunc(tenants, func(tenant string) bool { return tenant == "" }), bypass
}

// signedIn is true of a user, and of a principal that stands for any member of a role.
func (p *Principal) signedIn() bool { return p.UserID != "" || len(p.Roles) > 0 }

// subjects returns the keys of ACLs and class-level permissions that apply to the principal.
func (p *Principal) subjects() []string {
	subjects := make([]string, 0, len(p.Roles)+2)
	subjects = append(subjects, everyone)
	if p.UserID != "" {
		subjects = append(subjects, p.UserID)
	}
	for _, role := range p.Roles {
		subjects = append(subjects, rolePrefix+role)
	}
	return subjects
}

func containsAny(list, wanted []string) bool {
	return slices.ContainsFunc(wanted, func(name string) bool { return slices.Contains(list, name) })
}
