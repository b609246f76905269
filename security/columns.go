package security

import (
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const maxFieldsInDetails = 20

// Columns returns the columns that are visible on at least some rows, in the schema's order.
func (v *View) Columns() []Field {
	columns := make([]Field, 0, len(v.class.Fields))
	for _, field := range v.class.Fields {
		if v.shows(field.Name) {
			columns = append(columns, field)
		}
	}
	return columns
}

// Column resolves a caller's name for a column that is visible on at least some rows.
func (v *View) Column(name string) (Field, error) {
	if v.isInternal(name) || v.isInternal(names.Camel(name)) {
		return Field{}, Errorf(SecurityBlocked, "Field %s is internal and cannot be used.", names.Quote(name))
	}
	if !names.IsField(name) {
		return Field{}, Errorf(InvalidArgument,
			"%s is not a field name: start with a letter, then use letters, digits and underscores.", names.Quote(name))
	}
	field, exists := v.anyColumn(name)
	switch {
	case exists && v.shows(field.Name):
		return field, nil
	case exists && field.Name == aclField:
		return Field{}, Errorf(InvalidArgument, "ACL cannot be read, filtered on or sorted by.")
	case exists, v.allowlist != nil:
		// Under an allowlist a missing column gets the same answer, which keeps the names of the others private.
		return Field{}, v.fieldDenied(name)
	}
	err := Errorf(InvalidArgument, "Class %s has no field %s.%s", v.Class(), name, v.suggestColumn(name))
	err.Details = &Details{AllowedFields: v.firstColumnNames()}
	return Field{}, err
}

// Comparable resolves a caller's name for a column that may be filtered on, sorted by or grouped
// by. That takes a column that is visible on every row.
func (v *View) Comparable(name string) (Field, error) {
	field, err := v.Column(name)
	if err != nil {
		return Field{}, err
	}
	if v.protection.covers(field.Name) {
		denial := v.fieldDenied(name)
		denial.Message = "Field " + name + " of class " + v.Class() +
			" is protected on some rows, so it can be read but not filtered on or sorted by."
		return Field{}, denial
	}
	return field, nil
}

// anyColumn finds a column, visible or not. With no schema every name is taken on trust.
func (v *View) anyColumn(name string) (Field, bool) {
	if v.access.schema != nil {
		return v.class.resolve(name)
	}
	field := Field{Name: name}
	switch name {
	case objectIDField:
		field.Type = TypeString
	case createdAtField, updatedAtField:
		field.Type = TypeDate
	}
	return field, true
}

// isAmbiguous reports whether only the schema, which cannot be read, could say which column the
// operator means. A filter on the wrong one could match every row.
func (v *View) isAmbiguous(name string) bool {
	return v.access.schema == nil && names.Camel(name) != name
}

func errAmbiguous(name string) error {
	return Errorf(InvalidQuery,
		"with no schema, %s could mean itself or %s: set master_key or mongo_uri, or write %[2]s",
		name, names.Camel(name))
}

// shows reports whether the column of exactly this name is visible on at least some rows.
func (v *View) shows(name string) bool {
	if isDefaultField(name) {
		return true
	}
	if _, exists := v.class.byName[name]; !exists && v.access.schema != nil {
		return false
	}
	if name == aclField || !names.IsField(name) || v.isInternal(name) {
		return false
	}
	if v.allowlist != nil && !slices.Contains(v.allowlist, name) {
		return false
	}
	return !v.protection.coversAllRows(name)
}

func (v *View) withholds(name string) bool { return !v.shows(name) }

func (v *View) fieldDenied(name string) *Error {
	err := Denied(FieldDenied, "Field %s of class %s is not available.%s", name, v.Class(), v.suggestColumn(name))
	err.Details.DeniedField = name
	err.Details.AllowedFields = v.firstColumnNames()
	return err
}

func (v *View) columnNames() []string {
	if v.access.schema == nil {
		allowed := slices.Compact(slices.Clone(v.allowlist))
		return slices.DeleteFunc(allowed, v.withholds)
	}
	var visible []string
	for _, field := range v.Columns() {
		visible = append(visible, field.Name)
	}
	return visible
}

func (v *View) firstColumnNames() []string {
	visible := v.columnNames()
	return visible[:min(len(visible), maxFieldsInDetails)]
}

func (v *View) suggestColumn(name string) string {
	if strings.EqualFold(name, "id") {
		return " Did you mean: objectId?"
	}
	return names.DidYouMean(name, v.columnNames())
}

// Named returns the visible columns among those that the operator listed, such as the class's
// large fields.
func (v *View) Named(written []string) []string {
	return slices.DeleteFunc(v.access.columnNames(v.class, written), v.withholds)
}

// Indexes returns the indexes whose columns are all visible on every row.
func (v *View) Indexes() []Index {
	return slices.DeleteFunc(slices.Clone(v.class.Indexes), func(index Index) bool {
		return slices.ContainsFunc(index.Keys, func(key IndexKey) bool {
			column, _, _ := strings.Cut(key.Field, ".")
			return !v.shows(column) || v.protection.covers(column)
		})
	})
}
