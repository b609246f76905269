package stack

import (
	"context"
	"net/http"
)

// Class is a schema in the form of Parse's /schemas route.
type Class struct {
	Name   string `json:"className"`
	Fields Fields `json:"fields,omitempty"`
	// CLP is open to all if nil.
	CLP *CLP `json:"classLevelPermissions,omitempty"`
	// Indexes maps an index name to its keys: a struct or json.RawMessage where their order matters.
	Indexes map[string]any `json:"indexes,omitempty"`
}

// Fields maps a column's name to its type.
type Fields map[string]Field

// Field is the type of a column.
type Field struct {
	Type         string `json:"type"`
	TargetClass  string `json:"targetClass,omitempty"`
	Required     bool   `json:"required,omitempty"`
	DefaultValue any    `json:"defaultValue,omitempty"`
}

// The column types that name no other class.
var (
	String    = Field{Type: "String"}
	Number    = Field{Type: "Number"}
	Boolean   = Field{Type: "Boolean"}
	DateField = Field{Type: "Date"}
	Array     = Field{Type: "Array"}
	// ObjectField is a column of JSON objects.
	ObjectField = Field{Type: "Object"}
)

// PointerTo returns the type of a Pointer column.
func PointerTo(class string) Field { return Field{Type: "Pointer", TargetClass: class} }

// RelationTo returns the type of a Relation column.
func RelationTo(class string) Field { return Field{Type: "Relation", TargetClass: class} }

// CLP is a class's permissions. An operation that is left out is denied to every client.
type CLP struct {
	Get             Grant               `json:"get,omitempty"`
	Find            Grant               `json:"find,omitempty"`
	Count           Grant               `json:"count,omitempty"`
	Create          Grant               `json:"create,omitempty"`
	Update          Grant               `json:"update,omitempty"`
	Delete          Grant               `json:"delete,omitempty"`
	AddField        Grant               `json:"addField,omitempty"`
	ReadUserFields  []string            `json:"readUserFields,omitempty"`
	WriteUserFields []string            `json:"writeUserFields,omitempty"`
	ProtectedFields map[string][]string `json:"protectedFields,omitempty"`
}

// Grant says who may do one operation. Its values are true, or a list of columns for "pointerFields".
type Grant map[string]any

// Allow grants an operation to "*", "requiresAuthentication", user ids or "role:<name>".
func Allow(subjects ...string) Grant {
	grant := Grant{}
	for _, subject := range subjects {
		grant[subject] = true
	}
	return grant
}

// ReadOnly returns permissions that let these subjects get, find and count, and nobody write.
func ReadOnly(subjects ...string) *CLP {
	return &CLP{Get: Allow(subjects...), Find: Allow(subjects...), Count: Allow(subjects...)}
}

// CreateClass creates a class. It needs the master key.
func (c Client) CreateClass(ctx context.Context, class Class) error {
	return c.Do(ctx, http.MethodPost, "/schemas/"+class.Name, class, nil)
}

// UpdateClass adds fields and indexes to a class that exists, as _User and _Role always do, and
// replaces its permissions if given. It needs the master key.
func (c Client) UpdateClass(ctx context.Context, class Class) error {
	return c.Do(ctx, http.MethodPut, "/schemas/"+class.Name, class, nil)
}
