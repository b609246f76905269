package security

import (
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// isClosedToWrites reports whether the class is Parse's own, and the operator opened none of its fields.
func (v *View) isClosedToWrites() bool {
	return isSystem(v.Class()) && len(v.policy.WritableFields) == 0
}

// canWrite reports whether the column of exactly this name may be written on at least some rows.
func (v *View) canWrite(name string) bool {
	if checkWrittenKey(name) != nil || v.isClosedToWrites() {
		return false
	}
	// writable_fields stands in for the allowlist. Whatever else hides a column still does.
	writable := *v
	if len(v.policy.WritableFields) > 0 {
		writable.allowlist = v.access.columnNames(v.class, v.policy.WritableFields)
	}
	return writable.shows(name)
}

// writableColumn resolves a caller's name for a column that they may write.
func (v *View) writableColumn(name string) (Field, error) {
	if err := checkWrittenKey(name); err != nil {
		return Field{}, err
	}
	field, exists := v.anyColumn(name)
	if exists && v.canWrite(field.Name) {
		return field, nil
	}
	// A caller with several tenants has to name one, whether or not it can be changed later.
	if exists && v.op == Create && v.isTenantColumn(field) {
		return field, nil
	}
	_, err := v.Column(name)
	if err == nil || AsError(err).Code == AccessDenied {
		return Field{}, v.notWritable(name)
	}
	return Field{}, err
}

// Writable returns the names of the columns that may be written on at least some rows.
func (v *View) Writable() (writable []string) {
	for _, field := range v.class.Fields {
		if v.canWrite(field.Name) {
			writable = append(writable, field.Name)
		}
	}
	return writable
}

func (v *View) notWritable(name string) error {
	writable := slices.DeleteFunc(v.Writable(), func(other string) bool { return other == name })
	suggestion := names.DidYouMean(name, writable)
	err := Denied(FieldDenied, "Field %s of class %s cannot be written.%s", name, v.Class(), suggestion)
	err.Details.DeniedField = name
	err.Details.AllowedFields = slices.Clip(writable[:min(len(writable), maxFieldsInDetails)])
	return err
}

// Locating returns the View through which to look for so many rows by id, to change them or point
// at them. The canonical filter is no barrier, and does not apply.
func (a *Access) Locating(class string, rows int) (*View, error) {
	first, second := Find, Get
	if rows == 1 {
		first, second = Get, Find
	}
	unfiltered := a.WithoutCanonicalFilters()
	if view, err := unfiltered.View(class, first); err == nil {
		return view, nil
	}
	return unfiltered.View(class, second)
}
