package agent

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// classSpec is a new class as Parse's schema API takes it.
type classSpec struct {
	Fields map[string]columnSpec `json:"fields"`
}

type columnSpec struct {
	Type         security.FieldType `json:"type"`
	TargetClass  string             `json:"targetClass,omitempty"`
	Required     bool               `json:"required,omitempty"`
	DefaultValue json.RawMessage    `json:"defaultValue,omitempty"`
}

// CreateClass plans a new class, from fields in the form of Parse's schema API.
func (c *Call) CreateClass(ctx context.Context, class string, fields json.RawMessage) (*Change, error) {
	access, err := c.accessToChange(ctx, Admin, SchemaOps, RawSchema)
	if err != nil {
		return nil, err
	}
	columns, err := access.NewClass(class, fields)
	if err != nil {
		return nil, err
	}
	change := &Change{
		Tier:    Admin,
		Summary: "Create the class " + class + ", which every client of the app can then read and write",
	}
	specs := map[string]columnSpec{}
	for _, column := range columns {
		specs[column.Name] = columnSpec{
			Type:         column.Type,
			TargetClass:  column.TargetClass,
			Required:     column.Required,
			DefaultValue: column.Default,
		}
		change.Details = append(change.Details, describeColumn(access, column))
	}
	change.Apply = func(ctx context.Context) (any, error) {
		err := c.sendSchema(ctx, http.MethodPost, class, classSpec{Fields: specs})
		return writeResult{ClassName: class, Created: true}, err
	}
	return change, nil
}

func describeColumn(access *security.Access, column security.Field) string {
	line := strings.TrimSpace(column.Name + ": " + string(column.Type) + " " + column.TargetClass)
	if column.Required {
		line += ", required"
	}
	if column.Default != nil {
		line += ", default " + Quote(access.Shape(column.Default))
	}
	return line
}

// DeleteClass plans the removal of a class that has no rows.
func (c *Call) DeleteClass(ctx context.Context, class string) (*Change, error) {
	view, err := c.viewToChange(ctx, class, security.Delete, Admin, SchemaOps, RawSchema)
	if err != nil {
		return nil, err
	}
	if err := view.CheckDrop(); err != nil {
		return nil, err
	}
	rows, err := c.Count(ctx, view, nil)
	if err != nil {
		return nil, err
	}
	if rows > 0 {
		return nil, security.Errorf(security.InvalidArgument,
			"Only an empty class can be deleted, and %s has rows: %d.", view.Class(), rows)
	}
	return &Change{
		Tier:    Admin,
		Summary: "Delete the empty class " + view.Class() + ", with its fields, indexes and permissions",
		Apply: func(ctx context.Context) (any, error) {
			err := c.sendSchema(ctx, http.MethodDelete, view.Class(), nil)
			return writeResult{ClassName: view.Class(), Deleted: true}, err
		},
	}, nil
}

func (c *Call) sendSchema(ctx context.Context, method, class string, body any) error {
	// A request that failed may have changed the schema all the same.
	defer c.agent.app.forgetSchema()
	return c.send(ctx, method, "/schemas/"+class, body, new(struct{}))
}
