package security

import "github.com/parse-mcp/caddy-parse-mcp/internal/names"

// This file finds what an operator should be told about an app. None of it is for a caller.

// Unscoped returns the classes in the principal's sight that have no tenant scope, if any class has one.
func (a *Access) Unscoped() (unscoped []string) {
	scoped := false
	for _, policy := range a.policy.Classes {
		scoped = scoped || policy.TenantScope != ""
	}
	if !scoped || a.schema == nil {
		return nil
	}
	for _, class := range a.schema.names {
		if a.concealment(class) == "" && a.policyOf(class).TenantScope == "" {
			unscoped = append(unscoped, class)
		}
	}
	return unscoped
}

// MisnamedFields returns the columns, as Class."name", that no View shows because of their names.
func (a *Access) MisnamedFields() (misnamed []string) {
	if a.schema == nil {
		return nil
	}
	for _, class := range a.schema.names {
		for _, field := range a.schema.Class(class).Fields {
			if !names.IsClass(field.Name) && a.concealment(class) == "" {
				misnamed = append(misnamed, class+"."+names.Quote(field.Name))
			}
		}
	}
	return misnamed
}
