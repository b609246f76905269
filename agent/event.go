package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/outcome"
	"github.com/parse-mcp/caddy-parse-mcp/internal/tokens"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const maxLabelLength = 128

// Event is something that an operator may want a record of: a [*ToolCall], an [*Approval] or a
// [*PromptInjection]. None carries a credential, or the value of an argument other than the name
// of a class of the app.
type Event interface {
	// Name is such as "parse.agent.tool_call".
	Name() string
	// AppendAttrs appends the event's fields, leaving out those that do not apply. Lists and maps
	// in them are shared, and must not be changed.
	AppendAttrs([]slog.Attr) []slog.Attr
}

func (app *App) emit(ctx context.Context, build func() Event) {
	if app.config.Observe != nil {
		app.config.Observe(ctx, build())
	}
}

// ToolCall is the Event of every call, refused ones too.
type ToolCall struct {
	// Agent is the name of the caller's Definition.
	Agent string
	// Tool is empty if the request named no tool that exists.
	Tool     string
	Duration time.Duration
	// ResultSize is the size of a successful result, in bytes.
	ResultSize int
	// Embedding is what the call spent with embedders.
	Embedding retrieval.Usage
	// Failure is nil on success. Its message may repeat the caller's arguments.
	Failure *security.Error

	call *Call
}

func (c *Call) event(started time.Time, result json.RawMessage, failure *security.Error) *ToolCall {
	event := &ToolCall{
		Agent:      c.agent.factory.definition.Name,
		Duration:   time.Since(started),
		ResultSize: len(result),
		Embedding:  c.meter.Usage(),
		Failure:    failure,
		call:       c,
	}
	if c.tool != nil {
		event.Tool = c.tool.Name
	}
	return event
}

// Name implements [Event].
func (*ToolCall) Name() string { return "parse.agent.tool_call" }

// Tokens estimates what the result adds to a model's input.
func (e *ToolCall) Tokens() int { return e.ResultSize / tokens.Bytes }

// AppendAttrs implements [Event].
func (e *ToolCall) AppendAttrs(to []slog.Attr) []slog.Attr {
	a := e.call.agent
	class, keys := e.call.describeArguments()
	attrs := append(attrList(to),
		slog.Duration("duration", e.Duration),
		slog.String("tool", e.Tool),
		slog.Any("args_keys", keys),
		slog.String("auth_type", a.caller.Scope.String()),
		slog.Bool("using_master_key", a.principal.Master),
		slog.String("permissions", string(a.tier())),
	)
	attrs.caller(e.call)
	if inner := e.call.inner; inner != nil {
		attrs.text("inner_tool", inner.tool.Name)
		class, _ = inner.describeArguments()
	}
	attrs.text("class_name", class)
	attrs.text("tenant", strings.Join(a.tenants(), ","))
	attrs = append(attrs, a.factory.limitAttrs...)
	attrs.text("prompt_injection_phrase", cmp.Or(e.call.canary, e.call.reportedCanary))
	attrs.embedding(e.Embedding)
	attrs = append(attrs, slog.Bool("success", e.Failure == nil))
	if e.Failure == nil {
		attrs = append(attrs, slog.Int("result_size", e.ResultSize), slog.Int("est_input_tokens", e.Tokens()))
		if price := a.app.config.CostPerMillionTokens; price > 0 {
			attrs = append(attrs, slog.Float64("est_cost_usd", math.Round(float64(e.Tokens())*price)/1e6))
		}
		return attrs
	}
	attrs.text("error_code", string(e.Failure.Code))
	if outcome.Of(e.Failure) == outcome.ApprovalPending {
		attrs.text("denial_kind", string(outcome.ApprovalPending))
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

func (l *attrList) embedding(spent retrieval.Usage) {
	if spent.Calls > 0 {
		*l = append(*l, slog.Int("embed_calls", spent.Calls), slog.Int("embed_tokens", spent.Tokens))
	}
	if spent.CostUSD > 0 {
		*l = append(*l, slog.Float64("embed_cost_usd", spent.CostUSD))
	}
}

// caller adds who made a call, which every event says.
func (l *attrList) caller(c *Call) {
	a := c.agent
	*l = append(*l, slog.String("agent_id", a.factory.definition.Name), slog.String("principal", a.owner))
	l.text("user_id", a.principal.UserID)
	if a.caller.Scope.kind == impersonateScope {
		l.text("impersonated_user_id", a.principal.UserID)
	}
	l.text("impersonation_label", a.caller.Label)
	if names.IsCorrelationID(c.request.CorrelationID) {
		l.text("correlation_id", c.request.CorrelationID)
	}
}

// auditLabel bounds a label, which may come from a request's header.
func auditLabel(label string) string {
	return firstRunes(strings.TrimSpace(label), maxLabelLength)
}

var sensitiveArguments = []string{
	"where", "pipeline", "ids", "keys", "include", "arguments", "session_token", "password", "secret", "token",
	"auth_data", "authData", "recovery_codes", "api_key", "master_key", "acl_user", "acl_role",
}

// describeArguments lists only declared arguments: an undeclared key is the caller's own text.
func (c *Call) describeArguments() (class string, keys []string) {
	if c.tool == nil {
		return "", []string{}
	}
	arguments := c.arguments
	if arguments == nil {
		arguments = c.request.Arguments
	}
	keys = make([]string, 0, len(c.tool.Args))
	for key, value := range gjson.ParseBytes(arguments).ForEach {
		i := slices.IndexFunc(c.tool.Args, func(arg Arg) bool { return arg.Name == key.Str })
		if i < 0 || slices.Contains(sensitiveArguments, key.Str) || slices.Contains(keys, key.Str) {
			continue
		}
		keys = append(keys, c.tool.Args[i].Name)
		if key.Str == "class_name" && c.agent.factory.knowsClass(value.Str) {
			class = value.Str
		}
	}
	return class, keys
}

// knowsClass keeps a caller's own text, sent as a class's name, out of events. With no schema to
// ask, it goes by the name's form.
func (f *Factory) knowsClass(name string) bool {
	if !f.app.readsSchema() {
		return names.IsClass(name)
	}
	if _, inPolicy := f.app.config.Policy.Classes[name]; inPolicy {
		return true
	}
	schema := f.reviewed.Load()
	appHas := func(class string) bool { return schema.Class(class) != nil }
	return appHas(names.ResolveClass(name, appHas))
}

// describeLimits returns the fields that are the same on each of a Factory's calls.
func (f *Factory) describeLimits() attrList {
	var attrs attrList
	d := &f.definition
	attrs.list("classes_only", d.Classes.Only)
	attrs.list("classes_except", d.Classes.Except)
	attrs.list("tools_only", f.tools.Only)
	attrs.list("tools_except", f.tools.Except)
	attrs.list("methods_only", d.Methods.Only)
	attrs.list("methods_except", d.Methods.Except)
	if len(d.Filters) > 0 {
		attrs = append(attrs, slog.Any("filters", filteredFields(d.Filters)))
	}
	return attrs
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
