package tools

import (
	"context"
	"encoding/json"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const callMethodName = "call_method"

var callMethod = &agent.Tool{
	Name:        callMethodName,
	Description: "Run one of get_schema's agent_methods.",
	Category:    categoryMutation,
	Effect:      agent.Unknown,
	OnlyInvokes: true,
	Timeout:     60 * time.Second,
	Needs:       agent.NeedsCredential,
	Args: []agent.Arg{
		classArg,
		{Name: "method_name", Required: true},
		{Name: "object_id"},
		{Name: "arguments", Type: agent.Object, Description: `"dry_run":true previews.`},
	},
	Run: agent.Handle(func(ctx context.Context, call *agent.Call, args methodArgs) (any, error) {
		return call.Invoke(ctx, args.ClassName, args.MethodName, args.ObjectID, args.Arguments)
	}),
}

type methodArgs struct {
	ClassName  string          `json:"class_name"`
	MethodName string          `json:"method_name"`
	ObjectID   string          `json:"object_id"`
	Arguments  json.RawMessage `json:"arguments"`
}

type methodDescription struct {
	Name           string                      `json:"name"`
	Title          string                      `json:"title,omitempty"`
	Type           string                      `json:"type"`
	Permission     string                      `json:"permission"`
	Description    string                      `json:"description,omitempty"`
	SupportsDryRun bool                        `json:"supports_dry_run,omitempty"`
	Parameters     map[string]paramDescription `json:"parameters,omitempty"`
}

type paramDescription struct {
	Type        string   `json:"type"`
	Description string   `json:"description,omitempty"`
	Required    bool     `json:"required,omitempty"`
	Values      []string `json:"values,omitempty"`
	Default     any      `json:"default,omitempty"`
}

// describeMethods lists only what the caller could call.
func describeMethods(call *agent.Call, view *security.View) []methodDescription {
	if len(view.Policy().Methods) == 0 || !call.Agent().CanUse(callMethodName) {
		return nil
	}
	var described []methodDescription
	for _, method := range call.Methods(view) {
		params := map[string]paramDescription{}
		for _, param := range method.Params {
			params[param.Name] = paramDescription{
				Type:        param.Type,
				Description: call.SchemaText(param.Description),
				Required:    param.Required,
				Values:      param.Choices(),
				Default:     param.Default,
			}
		}
		described = append(described, methodDescription{
			Name:           method.Name,
			Title:          call.SchemaText(method.Title),
			Type:           method.Kind(),
			Permission:     method.Permission,
			Description:    call.SchemaText(method.Description),
			SupportsDryRun: method.SupportsDryRun,
			Parameters:     params,
		})
	}
	return described
}
