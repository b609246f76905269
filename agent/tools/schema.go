package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

var getSchema = &agent.Tool{
	Name:        "get_schema",
	Title:       "Describe class",
	Description: "A class's fields, types, allowed values, links and methods. Read before filtering.",
	Category:    categorySchema,
	Timeout:     10 * time.Second,
	Needs:       agent.NeedsSchema,
	Args:        []agent.Arg{classArg},
	Run:         agent.Handle(runGetSchema),
}

type classDescription struct {
	ClassName       string                          `json:"class_name"`
	Type            string                          `json:"type"`
	Description     string                          `json:"description,omitempty"`
	Usage           string                          `json:"usage,omitempty"`
	Link            string                          `json:"link,omitempty"`
	Fields          []fieldDescription              `json:"fields"`
	Indexes         []indexDescription              `json:"indexes"`
	Permissions     map[security.Operation][]string `json:"permissions"`
	WritableFields  []string                        `json:"writable_fields,omitempty"`
	AgentMethods    []methodDescription             `json:"agent_methods,omitempty"`
	CanonicalFilter json.RawMessage                 `json:"canonical_filter,omitempty"`
	TextSearch      []string                        `json:"text_search_fields,omitempty"`
	AgentFields     []string                        `json:"agent_fields,omitempty"`
	AgentJoinFields []string                        `json:"agent_join_fields,omitempty"`
	SemanticSearch  *searchDescription              `json:"semantic_search,omitempty"`
	Relations       *relations                      `json:"relations,omitempty"`
	Note            string                          `json:"note,omitempty"`
}

type fieldDescription struct {
	Name          string                  `json:"name"`
	Type          string                  `json:"type"`
	Holds         string                  `json:"holds,omitempty"`
	Required      bool                    `json:"required"`
	Description   string                  `json:"description,omitempty"`
	AllowedValues []security.AllowedValue `json:"allowed_values,omitempty"`
	LargeField    bool                    `json:"large_field,omitempty"`
	TargetClass   string                  `json:"target_class,omitempty"`
	QueryHint     string                  `json:"query_hint,omitempty"`
	FileHint      string                  `json:"file_hint,omitempty"`
	Default       json.RawMessage         `json:"default,omitempty"`
}

type indexDescription struct {
	Name   string   `json:"name"`
	Fields []string `json:"fields"`
	Unique bool     `json:"unique"`
}

type relations struct {
	Outgoing []security.Link `json:"outgoing"`
	Incoming []security.Link `json:"incoming"`
}

var builtInLabels = map[string]string{
	"_User":         "user accounts",
	"_Role":         "roles",
	"_Session":      "sessions",
	"_Installation": "device installations",
	"_Product":      "in-app purchases",
	"_Audience":     "push audiences",
	"_JobStatus":    "job runs",
	"_JobSchedule":  "job schedules",
}

var typeLabels = map[security.FieldType]string{
	security.TypeString:   "string",
	security.TypeNumber:   "number",
	security.TypeBoolean:  "boolean",
	security.TypeDate:     "date/time",
	security.TypeObject:   "object (JSON)",
	security.TypeArray:    "array",
	security.TypeGeoPoint: "geo location",
	security.TypeFile:     "file",
	security.TypeBytes:    "binary data",
	security.TypePolygon:  "polygon (geo shape)",
	security.TypeACL:      "access control list",
	security.TypePointer:  "pointer (reference)",
	security.TypeRelation: "relation (many-to-many)",
}

// uniqueIndexes are those that Parse Server makes unique itself. Its API does not say of others.
var uniqueIndexes = []string{"_User.username_1", "_User.email_1", "_Role.name_1"}

func runGetSchema(ctx context.Context, call *agent.Call, args target) (*classDescription, error) {
	access, err := call.Access(ctx)
	if err != nil {
		return nil, err
	}
	view, err := access.Readable(args.ClassName)
	if err != nil {
		return nil, err
	}
	policy := view.Policy()
	description := &classDescription{
		ClassName:       view.Class(),
		Type:            "custom",
		Description:     call.SchemaText(policy.Description),
		Usage:           call.SchemaText(policy.Usage),
		Link:            view.LinkTemplate(),
		Fields:          describeFields(call, view),
		Indexes:         describeIndexes(view),
		Permissions:     describePermissions(call, view),
		WritableFields:  describeWritable(call, view),
		AgentMethods:    describeMethods(call, view),
		CanonicalFilter: view.CanonicalFilter(),
		TextSearch:      describeTextSearch(view),
		AgentFields:     slices.DeleteFunc(view.Named(policy.Fields), isAlwaysPresent),
		AgentJoinFields: slices.DeleteFunc(view.Named(policy.JoinFields), isAlwaysPresent),
		SemanticSearch:  describeSearch(view),
		Relations:       describeRelations(view),
	}
	if label, ok := builtInLabels[view.Class()]; ok {
		description.Type = "built-in: " + label
	}
	description.addContents(ctx, call, view)
	return description, nil
}

func describeFields(call *agent.Call, view *security.View) []fieldDescription {
	policy := view.Policy()
	large := view.Named(policy.LargeFields)
	docs := map[string]security.FieldDoc{}
	for written, doc := range policy.FieldDocs {
		for _, name := range view.Named([]string{written}) {
			docs[name] = doc
		}
	}
	var fields []fieldDescription
	for _, column := range view.Columns() {
		field := describeField(view.Access(), column)
		field.Description = call.SchemaText(docs[column.Name].Description)
		for _, allowed := range docs[column.Name].Values {
			allowed.Description = call.SchemaText(allowed.Description)
			field.AllowedValues = append(field.AllowedValues, allowed)
		}
		field.LargeField = slices.Contains(large, column.Name)
		field.FileHint = fileHint(call, view, column)
		fields = append(fields, field)
	}
	if policy.Fields == nil {
		fields = append(fields, fieldDescription{Name: "ACL", Type: typeLabels[security.TypeACL]})
	}
	return fields
}

func describeField(access *security.Access, column security.Field) fieldDescription {
	field := fieldDescription{Name: column.Name, Type: typeLabels[column.Type], Required: column.Required}
	if column.TargetClass != "" && access.Conceals(column.TargetClass) {
		return field
	}
	if column.Default != nil {
		field.Default = access.Shape(column.Default)
	}
	if column.TargetClass != "" {
		field.Type += " → " + column.TargetClass
		field.TargetClass = column.TargetClass
	}
	if column.Type == security.TypePointer {
		field.QueryHint = fmt.Sprintf(`{"%s":"<objectId>"}`, column.Name)
	}
	return field
}

func describeIndexes(view *security.View) []indexDescription {
	indexes := []indexDescription{}
	for _, index := range view.Indexes() {
		unique := slices.Contains(uniqueIndexes, view.Class()+"."+index.Name)
		description := indexDescription{Name: index.Name, Unique: unique}
		for _, key := range index.Keys {
			description.Fields = append(description.Fields, key.Field)
		}
		if index.Name == "_id_" {
			description.Fields = []string{"_id"}
		}
		indexes = append(indexes, description)
	}
	return indexes
}

func describeRelations(view *security.View) *relations {
	links := relations{Outgoing: []security.Link{}, Incoming: []security.Link{}}
	for _, link := range view.Access().Links(view) {
		if link.From == view.Class() {
			links.Outgoing = append(links.Outgoing, link)
		}
		if link.To == view.Class() {
			links.Incoming = append(links.Incoming, link)
		}
	}
	if len(links.Outgoing)+len(links.Incoming) == 0 {
		return nil
	}
	return &links
}
