package security

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// NewClass checks a class that the principal wants to create, and returns its columns. fields is
// in the form of Parse's schema API, where a type's name alone may stand for {"type": name}.
func (a *Access) NewClass(name string, fields json.RawMessage) ([]Field, error) {
	existing, err := a.findClass(name)
	switch {
	case err == nil:
		return nil, Errorf(InvalidArgument, "Class %s already exists.", existing.Name)
	case !errors.Is(err, errUnknownClass):
		return nil, err
	case !names.IsField(name) || a.unalias(name) != name:
		return nil, Errorf(InvalidArgument, "The name %s is kept for Parse's own classes.", name)
	}
	_, bypass := a.principal.tenantsFor([]string{name})
	if a.policyOf(name).TenantScope != "" && !bypass {
		return nil, Denied(TenantDenied, "Class %s is shared by all tenants, so you cannot create it.", name)
	}
	var columns []Field
	for key, spec := range gjson.ParseBytes(fields).ForEach {
		repeated := slices.ContainsFunc(columns, func(f Field) bool { return f.Name == key.Str })
		if repeated || len(columns) == maxEdits {
			return nil, Errorf(InvalidArgument, "fields takes at most %d fields, each once.", maxEdits)
		}
		column, err := a.newColumn(name, key.Str, spec)
		if err != nil {
			return nil, err
		}
		columns = append(columns, column)
	}
	return columns, nil
}

var creatableTypes = []string{
	"String", "Number", "Boolean", "Date", "Object", "Array", "GeoPoint", "File", "Bytes", "Polygon",
	"Pointer", "Relation",
}

// columnSpec is a field as Parse's schema API takes it.
type columnSpec struct {
	Type         string          `json:"type"`
	TargetClass  string          `json:"targetClass"`
	Required     bool            `json:"required"`
	DefaultValue json.RawMessage `json:"defaultValue"`
}

// readColumnSpec also takes the name of a type alone.
func readColumnSpec(written gjson.Result) (columnSpec, error) {
	if written.Type == gjson.String {
		return columnSpec{Type: written.Str}, nil
	}
	var spec columnSpec
	decoder := json.NewDecoder(strings.NewReader(written.Raw))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&spec)
	return spec, err
}

func (a *Access) newColumn(class, name string, spec gjson.Result) (Field, error) {
	if err := checkWrittenKey(name); err != nil {
		return Field{}, err
	}
	declared, err := readColumnSpec(spec)
	if err != nil || !names.IsField(name) {
		return Field{}, Errorf(InvalidArgument,
			`Field %s needs a name of letters, digits and underscores, `+
				`and {"type", "targetClass"?, "required"?, "defaultValue"?}.`, names.Quote(name))
	}
	i := slices.IndexFunc(creatableTypes, func(known string) bool { return strings.EqualFold(known, declared.Type) })
	if i < 0 {
		return Field{}, Errorf(InvalidArgument, "The type of %s must be one of: %s.",
			name, strings.Join(creatableTypes, ", "))
	}
	field := Field{
		Name:        name,
		Type:        FieldType(creatableTypes[i]),
		TargetClass: declared.TargetClass,
		Required:    declared.Required,
	}
	needsTarget := field.Type == TypePointer || field.Type == TypeRelation
	hasTarget := field.TargetClass != ""
	if needsTarget != hasTarget {
		return Field{}, Errorf(InvalidArgument,
			"Field %s: a Pointer or a Relation needs a targetClass, and no other type takes one.", name)
	}
	if hasTarget && field.TargetClass != class {
		target, err := a.Readable(field.TargetClass)
		if err != nil {
			return Field{}, err
		}
		field.TargetClass = target.Class()
	}
	return a.withDefault(field, declared.DefaultValue)
}

func (a *Access) withDefault(field Field, written json.RawMessage) (Field, error) {
	if written == nil {
		return field, nil
	}
	values := valueWriter{access: a}
	value, err := values.column(field, gjson.ParseBytes(written))
	if len(values.targets) > 0 || field.Type == TypeFile {
		return Field{}, Errorf(InvalidArgument, "The default of %s cannot point to a row or a file.", field.Name)
	}
	if err != nil {
		return Field{}, err
	}
	field.Default = encode(value)
	return field, nil
}

// CheckDrop refuses to delete a class of which the principal does not reach every row.
func (v *View) CheckDrop() error {
	switch {
	case isSystem(v.Class()):
		return Errorf(AccessDenied, "Class %s is Parse's own, and cannot be deleted here.", v.Class())
	case v.tenantColumn != "":
		return Denied(TenantDenied, "Class %s is shared by all tenants, so you cannot delete it.", v.Class())
	case v.Rows() != nil:
		return Errorf(AccessDenied, "You reach only some rows of class %s, so you cannot delete it.", v.Class())
	}
	return nil
}
