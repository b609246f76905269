package security

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// FieldType is the type of a column, as Parse's schema API spells it. It is empty when the
// schema cannot be read.
type FieldType string

// The column types.
const (
	TypeString   FieldType = "String"
	TypeNumber   FieldType = "Number"
	TypeBoolean  FieldType = "Boolean"
	TypeDate     FieldType = "Date"
	TypeObject   FieldType = "Object"
	TypeArray    FieldType = "Array"
	TypeGeoPoint FieldType = "GeoPoint"
	TypeFile     FieldType = "File"
	TypeBytes    FieldType = "Bytes"
	TypePolygon  FieldType = "Polygon"
	TypePointer  FieldType = "Pointer"
	TypeRelation FieldType = "Relation"
	TypeACL      FieldType = "ACL"
)

// Field is a column.
type Field struct {
	Name string
	Type FieldType
	// TargetClass is set on a Pointer or a Relation.
	TargetClass string
	Required    bool
	// Default is in Parse's JSON form, or nil.
	Default json.RawMessage

	owner string
}

// Owner returns the class that has the column, once that class is in a [Schema].
func (f Field) Owner() string { return f.owner }

// Index is an index that Parse Server knows of.
type Index struct {
	Name string
	Keys []IndexKey
}

// IndexKey is one column of an index.
type IndexKey struct {
	// Field is the column's API name.
	Field string
	// Kind is "1", "-1", "text", "2d", "2dsphere" or "hashed".
	Kind string
}

// Class is the schema of one class.
type Class struct {
	Name        string
	Fields      []Field
	Permissions ClassPermissions
	Indexes     []Index

	byName map[string]int
}

// Field returns the column with exactly this name, whether or not any caller may see it.
func (c *Class) Field(name string) (Field, bool) {
	i, ok := c.byName[name]
	if !ok {
		return Field{}, false
	}
	return c.Fields[i], true
}

// resolve finds a column by its literal name or, failing that, from snake_case.
func (c *Class) resolve(name string) (Field, bool) {
	if field, ok := c.Field(name); ok {
		return field, true
	}
	return c.Field(names.Camel(name))
}

// Schema is an immutable snapshot of an app's classes.
type Schema struct {
	classes map[string]*Class
	names   []string
}

// NewSchema returns a Schema that owns the given classes.
func NewSchema(classes []Class) *Schema {
	schema := &Schema{classes: make(map[string]*Class, len(classes))}
	for i := range classes {
		class := &classes[i]
		class.byName = make(map[string]int, len(class.Fields))
		for position, field := range class.Fields {
			class.byName[field.Name] = position
			class.Fields[position].owner = class.Name
		}
		schema.classes[class.Name] = class
	}
	schema.names = slices.Sorted(maps.Keys(schema.classes))
	return schema
}

// Class returns the class with exactly this name, or nil. A nil Schema has no classes.
func (s *Schema) Class(name string) *Class {
	if s == nil {
		return nil
	}
	return s.classes[name]
}

func (s *Schema) has(class string) bool { return s.Class(class) != nil }

const (
	userClass         = "_User"
	sessionClass      = "_Session"
	installationClass = "_Installation"

	objectIDField  = "objectId"
	createdAtField = "createdAt"
	updatedAtField = "updatedAt"
	aclField       = "ACL"
)

// isInternalClass reports whether the class is one of Parse's own that can never be reached.
func isInternalClass(class string) bool {
	return strings.HasPrefix(class, "_") && !names.IsSystemClass(class)
}

// isHiddenByDefault reports whether the class is hidden where the policy does not say.
func isHiddenByDefault(class string) bool {
	return class == sessionClass || class == "_Product" || isMasterOnly(class)
}

// isMasterOnly reports whether Parse Server keeps the class for the master key.
func isMasterOnly(class string) bool {
	return class == "_Audience" || class == "_JobStatus" || class == "_JobSchedule"
}

func isDefaultField(name string) bool {
	return name == objectIDField || name == createdAtField || name == updatedAtField
}

// isInternalColumn adds the columns that are internal only at the top level of a row.
func isInternalColumn(class, name string) bool {
	if names.IsInternal(name) {
		return true
	}
	return class == userClass && (name == "password" || name == "bcryptPassword")
}
