package agent

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Event is something that an operator may want a record of. None carries a credential, or the
// value of an argument other than the class's name.
type Event interface {
	// Name is such as "parse.agent.tool_call".
	Name() string
	// Attrs returns the event's fields, leaving out those that do not apply.
	Attrs() []slog.Attr
}

func (app *App) emit(ctx context.Context, build func() Event) {
	if app.config.Observe != nil {
		app.config.Observe(ctx, build())
	}
}

// ToolCall is the Event of every call, refused ones too.
type ToolCall struct {
	// Tool is empty if the request named no tool that exists.
	Tool     string
	Class    string
	Duration time.Duration
	// ResultSize is the size of a successful result, in bytes.
	ResultSize int
	// Embedding is what the call spent with embedders.
	Embedding retrieval.Usage
	// Failure is nil on success.
	Failure *security.Error

	call *Call
}

func (c *Call) event(started time.Time, result json.RawMessage, failure *security.Error) *ToolCall {
	event := &ToolCall{Duration: time.Since(started), ResultSize: len(result), Embedding: c.meter.Usage(), Failure: failure, call: c}
	if c.tool != nil {
		event.Tool = c.tool.Name
	}
	if class := gjson.GetBytes(c.request.Arguments, "class_name").Str; names.IsClass(class) {
		event.Class = class
	}
	return event
}

// Name implements [Event].
func (*ToolCall) Name() string { return "parse.agent.tool_call" }

// Attrs implements [Event].
func (e *ToolCall) Attrs() []slog.Attr {
	a := e.call.agent
	who, d := a.Identity(), &a.factory.definition
	attrs := attrList{
		slog.Duration("duration", e.Duration),
		slog.String("tool", e.Tool),
		slog.Any("args_keys", e.call.argumentKeys()),
		slog.String("auth_type", who.AuthType),
		slog.Bool("using_master_key", a.principal.Master),
		slog.String("permissions", string(who.Permissions)),
		slog.String("agent_id", who.Agent),
		slog.String("principal", a.owner),
		slog.Bool("success", e.Failure == nil),
	}
	attrs.text("class_name", e.Class)
	attrs.text("tenant", strings.Join(who.Tenants, ","))
	attrs.text("correlation_id", e.call.request.CorrelationID)
	attrs.text("impersonation_label", a.caller.Label)
	attrs.list("classes_only", d.Classes.Only)
	attrs.list("classes_except", d.Classes.Except)
	attrs.list("tools_only", a.factory.tools.Only)
	attrs.list("tools_except", a.factory.tools.Except)
	attrs.embedding(e.Embedding)
	attrs.list("methods_only", d.Methods.Only)
	attrs.list("methods_except", d.Methods.Except)
	if len(d.Filters) > 0 {
		attrs = append(attrs, slog.Any("filters", filteredFields(d.Filters)))
	}
	if e.Failure == nil {
		return append(attrs, slog.Int("result_size", e.ResultSize), slog.Int("est_input_tokens", e.ResultSize/charactersPerToken))
	}
	attrs.text("error_code", string(e.Failure.Code))
	if errors.Is(e.Failure, ErrApprovalDeferred) {
		attrs.text("denial_kind", "approval_pending")
	}
	if e.Failure.Details != nil {
		attrs.text("denial_kind", string(e.Failure.Details.Kind))
	}
	return attrs
}

type attrList []slog.Attr

func (l *attrList) text(key, value string) {
	if value != "" {
		*l = append(*l, slog.String(key, value))
	}
}

func (l *attrList) list(key string, values []string) {
	if len(values) > 0 {
		*l = append(*l, slog.Any(key, values))
	}
}

var sensitiveArguments = []string{
	"where", "pipeline", "ids", "keys", "include", "arguments", "session_token", "password", "secret", "token",
	"auth_data", "authData", "recovery_codes", "api_key", "master_key", "acl_user", "acl_role",
}

// argumentKeys lists only declared arguments: an undeclared key is the caller's own text.
func (c *Call) argumentKeys() []string {
	keys := []string{}
	if c.tool == nil {
		return keys
	}
	for _, arg := range c.tool.Args {
		if !slices.Contains(sensitiveArguments, arg.Name) && gjson.GetBytes(c.request.Arguments, arg.Name).Exists() {
			keys = append(keys, arg.Name)
		}
	}
	return keys
}

// filteredFields lists the fields that each filter names, and none of its values.
func filteredFields(filters map[string]json.RawMessage) map[string][]string {
	fields := map[string][]string{}
	for class, where := range filters {
		named := map[string]bool{}
		collectFields(gjson.ParseBytes(where), named)
		fields[class] = slices.Sorted(maps.Keys(named))
	}
	return fields
}

func collectFields(where gjson.Result, named map[string]bool) {
	for key, value := range where.ForEach {
		if where.IsArray() || strings.HasPrefix(key.Str, "$") {
			collectFields(value, named)
		} else {
			named[key.Str] = true
		}
	}
}
