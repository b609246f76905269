package parse

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// classSchema keeps fields and indexes as text, since their order matters.
type classSchema struct {
	ClassName   string                    `json:"className"`
	Fields      json.RawMessage           `json:"fields"`
	Permissions security.ClassPermissions `json:"classLevelPermissions"`
	Indexes     json.RawMessage           `json:"indexes"`
}

// Schema reads every class. It is also the proof that the master key works: any other request
// with a wrong one runs as an anonymous client.
func (c *Client) Schema(ctx context.Context) (*security.Schema, error) {
	var reply struct {
		Results []classSchema `json:"results"`
	}
	if err := c.read(ctx, master, "/schemas", nil, into(&reply)); err != nil {
		return nil, lookupFailed("the schema", err)
	}
	if reply.Results == nil {
		return nil, fault.ParseServer.Outage(errors.New("parse server: the reply to /schemas holds no results"))
	}
	classes := make([]security.Class, len(reply.Results))
	for i, class := range reply.Results {
		classes[i] = security.Class{
			Name:        class.ClassName,
			Fields:      fieldsOf(class.Fields),
			Permissions: class.Permissions,
			Indexes:     mongolayout.Indexes(class.Indexes),
		}
	}
	return security.NewSchema(classes), nil
}

func fieldsOf(object json.RawMessage) []security.Field {
	var fields []security.Field
	for name, spec := range gjson.ParseBytes(object).ForEach {
		field := security.Field{
			Name:        name.Str,
			Type:        security.FieldType(spec.Get("type").Str),
			TargetClass: spec.Get("targetClass").Str,
			Required:    spec.Get("required").Bool(),
		}
		if value := spec.Get("defaultValue"); value.Exists() {
			field.Default = json.RawMessage(value.Raw)
		}
		fields = append(fields, field)
	}
	return fields
}
