package tools

import (
	"cmp"
	"context"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/switches"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Declared returns a tool for each of a policy's functions and named queries.
func Declared(policy *security.Policy) []*agent.Tool {
	var declared []*agent.Tool
	for _, function := range policy.Functions {
		declared = append(declared, functionTool(function))
	}
	for _, query := range policy.Queries {
		declared = append(declared, namedQueryTool(query))
	}
	return declared
}

func functionTool(function security.Method) *agent.Tool {
	tier := agent.Tier(function.Permission)
	tool := &agent.Tool{
		Name:        function.Name,
		Title:       function.Title,
		Description: cmp.Or(function.Description, function.Title, "Runs the app's function "+function.Name+"."),
		Category:    categoryCustom,
		Tier:        tier,
		Switches:    switches.ForTier[agent.Switch](tier),
		Timeout:     callMethod.Timeout,
		Needs:       agent.NeedsCredential,
		Args:        paramArgs(function.Params),
	}
	if tier != agent.Readonly {
		tool.Effect = agent.Unknown
	}
	if function.SupportsDryRun {
		tool.Args = append(tool.Args, agent.Arg{Name: "dry_run", Type: agent.Boolean, Description: "true previews"})
	}
	own := slices.Clone(tool.Args)
	tool.Run = func(ctx context.Context, call *agent.Call) (any, error) {
		values := onlyArguments(call, own)
		return call.InvokeFunction(ctx, function.Name, values.Finish())
	}
	return tool
}

func paramArgs(params []security.Param) []agent.Arg {
	var args []agent.Arg
	for _, param := range params {
		args = append(args, agent.ParamArg(param))
	}
	return args
}

// onlyArguments returns those of the call's arguments that are among args.
func onlyArguments(call *agent.Call, args []agent.Arg) *compactjson.Object {
	var kept compactjson.Object
	for key, value := range gjson.ParseBytes(call.Arguments()).ForEach {
		if slices.ContainsFunc(args, func(arg agent.Arg) bool { return arg.Name == key.Str }) {
			kept.Copy(key, value)
		}
	}
	return &kept
}
