package mcp

import (
	"context"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const (
	maxCompletions = 100  // the protocol's limit
	maxTyped       = 4096 // bytes; each completion of a list repeats them
)

type completion struct {
	Values  []string `json:"values"`
	Total   int      `json:"total"`
	HasMore bool     `json:"hasMore"`
}

func (x *exchange) complete(ctx context.Context, m *message) (result, error) {
	var ref, argument gjson.Result
	if err := pick(m.params, []string{"ref", "argument"}, &ref, &argument); err != nil {
		return result{}, err
	}
	name, typed := argument.Get("name").Str, argument.Get("value").Str
	if name == "" || len(typed) > maxTyped {
		return result{}, invalidParams(`"argument" needs a "name", and a "value" of at most %d bytes.`, maxTyped)
	}
	arg, err := x.findArgument(ref, name)
	if err != nil {
		return result{}, err
	}
	values := []string{}
	if arg.Kind == agent.ClassName || arg.Kind == agent.ClassList {
		classes, err := x.agent.Classes(ctx)
		if err != nil {
			return result{}, err
		}
		values = completeClasses(classes, typed, arg.Kind == agent.ClassList)
	}
	found := completion{
		Values:  values[:min(len(values), maxCompletions)],
		Total:   len(values),
		HasMore: len(values) > maxCompletions,
	}
	return result{fields: struct {
		Completion completion `json:"completion"`
	}{found}}, nil
}

// findArgument looks in the prompt or resource template that ref names. An argument that is
// not there comes back as the zero value, which has no completions.
func (x *exchange) findArgument(ref gjson.Result, name string) (agent.PromptArg, error) {
	var args []agent.PromptArg
	switch ref.Get("type").Str {
	case "ref/prompt":
		prompt, err := x.findPrompt(ref.Get("name").Str)
		if err != nil {
			return agent.PromptArg{}, err
		}
		args = prompt.Args
	case "ref/resource":
		uri := ref.Get("uri").Str
		if !slices.ContainsFunc(x.resourceKinds(), func(k resourceKind) bool { return k.template() == uri }) {
			return agent.PromptArg{}, invalidParams("%s is not in resources/templates/list.", names.Quote(uri))
		}
		args = []agent.PromptArg{{Name: templateVariable, Kind: agent.ClassName}}
	default:
		return agent.PromptArg{}, invalidParams(`"ref" needs a "type" of ref/prompt or ref/resource.`)
	}
	if i := slices.IndexFunc(args, func(arg agent.PromptArg) bool { return arg.Name == name }); i >= 0 {
		return args[i], nil
	}
	return agent.PromptArg{}, nil
}

// completeClasses matches by prefix, in any case. In a list it completes the last name, and
// leaves out those before it.
func completeClasses(classes []string, typed string, isList bool) []string {
	partial := typed
	if isList {
		partial = strings.TrimLeft(typed[strings.LastIndexByte(typed, ',')+1:], " ")
	}
	before := strings.TrimSuffix(typed, partial)
	chosen := strings.FieldsFunc(before, func(r rune) bool { return r == ',' || r == ' ' })
	values := []string{}
	for _, class := range classes {
		if hasPrefixFold(class, partial) && !slices.Contains(chosen, class) {
			values = append(values, before+class)
		}
	}
	return values
}

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}
