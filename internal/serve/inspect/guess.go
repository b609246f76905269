package inspect

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file guesses from the schema alone whose rows are whose, and which columns hold secrets.

var (
	// ownerNames are in order of likelihood.
	ownerNames = []*regexp.Regexp{
		regexp.MustCompile(`(?i)^(owner|owned_?by)_?(id|ptr)?$`),
		regexp.MustCompile(`(?i)^user_?(id|ptr)?$`),
		regexp.MustCompile(`(?i)^(created_?by|creator|author)_?(id|ptr)?$`),
	}
	ownerListName = regexp.MustCompile(`(?i)^(owner|user|member|participant)_?(id)?s$`)
	// ownerIDName keeps a String that holds an author's name from passing for their id.
	ownerIDName = regexp.MustCompile(`(?i)id$|^(owner|user)$`)
	profileName = regexp.MustCompile(`(?i)(profile|member(ship)?|user|employee|staff|person)s?(_?(info|data))?$`)
	tenantName  = regexp.MustCompile(
		`(?i)^(tenant|company|org|organi[sz]ation|workspace|team|account|business|customer)_?(id|ptr)?$`)
)

// ownerColumn returns the column most likely to say which user a row belongs to, or "".
func ownerColumn(class *security.Class) string {
	if class.Name == userClass {
		return ""
	}
	for _, name := range ownerNames {
		for _, field := range class.Fields {
			holdsID := field.Type == security.TypeString && ownerIDName.MatchString(field.Name)
			if name.MatchString(field.Name) && (pointsToUser(field) || holdsID) {
				return field.Name
			}
		}
	}
	if i := slices.IndexFunc(class.Fields, pointsToUser); i >= 0 {
		return class.Fields[i].Name
	}
	for _, field := range class.Fields {
		if field.Type == security.TypeArray && ownerListName.MatchString(field.Name) {
			return field.Name
		}
	}
	return ""
}

func pointsToUser(field security.Field) bool {
	return field.Type == security.TypePointer && field.TargetClass == userClass
}

// ownerFilter returns the line of an agent that gives each user their own rows, or "".
func ownerFilter(class *security.Class) string {
	column := ownerColumn(class)
	if column == "" {
		return ""
	}
	return fmt.Sprintf("filter %s `{%q: %q}`", class.Name, column, security.UserIDPlaceholder)
}

// A profile is a class whose rows may say which tenant a user belongs to.
type profile struct {
	Class, user, tenant string
	// scopes holds the tenant's column in each class that has one.
	scopes map[string]string
	// signs counts the names that sound right.
	signs int
}

// Line returns the agent's option.
func (p *profile) Line() string {
	return fmt.Sprintf("tenant_from %s %s %s", p.Class, p.user, p.tenant)
}

// scopeOf returns the column for a class's tenant_scope, or "". The profile may be nil.
func (p *profile) scopeOf(class string) string {
	if p == nil {
		return ""
	}
	return p.scopes[class]
}

func (p *profile) isLikelierThan(other *profile) bool {
	switch {
	case other == nil:
		return true
	case p.signs != other.signs:
		return p.signs > other.signs
	}
	return len(p.scopes) > len(other.scopes)
}

// likelyProfile returns nil if no class looks like one.
func likelyProfile(whole *security.Access) *profile {
	var classes []*security.Class
	for _, view := range whole.Listed() {
		if !isParseClass(view.Class()) || view.Class() == userClass {
			classes = append(classes, view.Schema())
		}
	}
	var best *profile
	for _, class := range classes {
		for _, field := range class.Fields {
			if found := profileBy(class, field, classes); found != nil && found.isLikelierThan(best) {
				best = found
			}
		}
	}
	return best
}

// profileBy returns nil unless the class is named like a profile, and other classes share the column.
// Any class with an owner and a tenant has a profile's columns, and users can often write to it.
func profileBy(class *security.Class, tenant security.Field, classes []*security.Class) *profile {
	found := &profile{Class: class.Name, user: ownerColumn(class), tenant: tenant.Name, scopes: map[string]string{}}
	if class.Name == userClass {
		found.user = "objectId"
	}
	if found.user == "" || found.user == tenant.Name || !profileName.MatchString(class.Name) {
		return nil
	}
	for _, name := range []string{tenant.Name, tenant.TargetClass} {
		if tenantName.MatchString(name) {
			found.signs++
		}
	}
	isPointer := tenant.Type == security.TypePointer && !pointsToUser(tenant)
	if !isPointer && (tenant.Type != security.TypeString || found.signs == 0) {
		return nil
	}
	for _, other := range classes {
		if column := sameTenantColumn(other, tenant); column != "" {
			found.scopes[other.Name] = column
		}
	}
	// One of them is the profile's own.
	if len(found.scopes) < 2 {
		return nil
	}
	return found
}

// sameTenantColumn returns the column of a class that holds what the tenant column does, or "".
func sameTenantColumn(class *security.Class, tenant security.Field) string {
	holdsTenant := func(field security.Field) bool {
		return field.Type == tenant.Type && field.TargetClass == tenant.TargetClass
	}
	if field, ok := class.Field(tenant.Name); ok && holdsTenant(field) {
		return field.Name
	}
	if i := slices.IndexFunc(class.Fields, holdsTenant); i >= 0 && tenant.Type == security.TypePointer {
		return class.Fields[i].Name
	}
	return ""
}

// looksSecret spares the types that can only be about a secret, such as the Date passwordChangedAt.
func looksSecret(field security.Field) bool {
	switch field.Type {
	case security.TypeBoolean, security.TypeDate, security.TypePointer, security.TypeRelation:
		return false
	}
	return names.SoundsSecret(field.Name)
}
