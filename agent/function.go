package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// InvokeFunction is [Call.Invoke] for one of the policy's Functions.
func (c *Call) InvokeFunction(ctx context.Context, name string, arguments json.RawMessage) (any, error) {
	functions := c.agent.app.config.Policy.Functions
	i := slices.IndexFunc(functions, func(function security.Method) bool { return function.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("the policy declares no function %s", name)
	}
	tier := Tier(functions[i].Permission)
	access, err := c.accessToChange(ctx, tier, switchesFor(tier)...)
	if err != nil {
		return nil, err
	}
	if err := c.refuseBoundHostArguments(functions[i]); err != nil {
		return nil, err
	}
	in := &invocation{call: c, access: access, method: functions[i]}
	return in.plan(ctx, "", arguments)
}

// refuseBoundHostArguments covers a bind with a name such as action, which would be ignored as a host's
// own argument. The host that adds those adds toolCallId or chatInput too.
func (c *Call) refuseBoundHostArguments(function security.Method) error {
	sent := fromText(gjson.ParseBytes(c.request.Arguments))
	if sent.Get("toolCallId").Exists() || sent.Get("chatInput").Exists() {
		return nil
	}
	for _, name := range hostArguments {
		isDeclared := slices.ContainsFunc(c.tool.Args, func(arg Arg) bool { return arg.isNamed(name) })
		if function.Binds[name] != nil && !isDeclared && sent.Get(name).Exists() {
			return c.tool.unknownArgument(name)
		}
	}
	return nil
}

// These types are only for a param, whose value goes on to the app as it was sent.
const (
	// exactInteger does not saturate.
	exactInteger ArgType = -1 - iota
	// anyList keeps the types of its members.
	anyList
)

var paramArgTypes = map[string]ArgType{
	"number": Number, "integer": exactInteger, "boolean": Boolean, "object": Object, "array": anyList,
}

// ParamArg returns the argument of a tool that stands for a param of a function or a named query.
func ParamArg(param security.Param) Arg {
	arg := Arg{Name: param.Name, Type: paramArgTypes[param.Type], Required: param.Required, isParam: true}
	var notes []string
	switch {
	case param.Class() == "_User" || param.Class() == "User":
		notes = append(notes, `a user's objectId, or "me"`)
	case param.Class() != "":
		notes = append(notes, "objectId of a row of "+param.Class())
	case param.Type == "date":
		notes = append(notes, `like "2025-08-01" or "3 days ago"`)
	case param.Type == "string":
		arg.Enum = param.Choices()
	case param.Values != nil:
		// Some hosts take an enum only of strings.
		notes = append(notes, "from: "+strings.Join(param.Choices(), ", "))
	}
	if param.Default != nil {
		encoded, _ := compactjson.Marshal(param.Default) // NewApp refuses one that does not encode.
		notes = append(notes, "default "+string(encoded))
	}
	arg.Description = param.Description
	if notes != nil {
		arg.Description = strings.TrimSpace(param.Description + " (" + strings.Join(notes, "; ") + ")")
	}
	return arg
}

// neededClasses returns, by tool, the classes without which a function or a query can never run.
func neededClasses(policy *security.Policy) map[string][]string {
	needed := map[string][]string{}
	add := func(tool string, params []security.Param, classes ...string) {
		for _, param := range params {
			if param.Required && param.Class() != "" {
				classes = append(classes, param.Class())
			}
		}
		needed[tool] = classes
	}
	for _, function := range policy.Functions {
		var returned []string
		for _, rows := range function.Returns {
			returned = append(returned, rows.Class)
		}
		add(function.Name, function.Params, returned...)
	}
	for _, query := range policy.Queries {
		add(query.Name, query.Params, query.Class)
	}
	return needed
}

// permitClasses keeps a function or a query from a caller to whom it would name a concealed class.
func (a *Agent) permitClasses(tool *Tool) error {
	for _, class := range a.app.declared[tool.Name] {
		access := a.app.config.Policy.For(nil, a.principal)
		class = names.ResolveClass(class, func(string) bool { return false })
		if access.Conceals(class) {
			return security.Denied(security.HiddenClass, "%s works on a class that is not available to you.", tool.Name)
		}
	}
	return nil
}

// hasOnlyDeclared reports whether the caller has no tool but the operator's functions and queries.
func (a *Agent) hasOnlyDeclared() bool {
	if len(a.app.declared) == 0 {
		return false
	}
	return !slices.ContainsFunc(a.app.config.Tools, func(tool *Tool) bool {
		_, isDeclared := a.app.declared[tool.Name]
		return !isDeclared && a.permit(tool) == nil
	})
}
