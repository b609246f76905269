package mcp

import (
	"context"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

type promptEntry struct {
	Name        string           `json:"name"`
	Description string           `json:"description"`
	Arguments   []promptArgument `json:"arguments"`
}

type promptArgument struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Required    bool   `json:"required"`
}

type promptMessage struct {
	Role    string      `json:"role"`
	Content textContent `json:"content"`
}

func (x *exchange) listPrompts(_ context.Context, m *message) (result, error) {
	if err := refuseCursor(m.params); err != nil {
		return result{}, err
	}
	entries := []promptEntry{}
	for _, prompt := range x.agent.Prompts() {
		entry := promptEntry{Name: prompt.Name, Description: prompt.Description, Arguments: []promptArgument{}}
		for _, arg := range prompt.Args {
			entry.Arguments = append(entry.Arguments, promptArgument{arg.Name, arg.Description, arg.Required})
		}
		entries = append(entries, entry)
	}
	return result{fields: struct {
		Prompts []promptEntry `json:"prompts"`
	}{entries}}, nil
}

func (x *exchange) findPrompt(name string) (*agent.Prompt, error) {
	prompts := x.agent.Prompts()
	if i := slices.IndexFunc(prompts, func(p *agent.Prompt) bool { return p.Name == name }); i >= 0 {
		return prompts[i], nil
	}
	known := make([]string, len(prompts))
	for i, prompt := range prompts {
		known[i] = prompt.Name
	}
	return nil, invalidParams("There is no prompt %s.%s", names.Quote(name), names.DidYouMean(name, known))
}

func (x *exchange) getPrompt(ctx context.Context, m *message) (result, error) {
	var name, arguments gjson.Result
	if err := pick(m.params, []string{"name", "arguments"}, &name, &arguments); err != nil {
		return result{}, err
	}
	prompt, err := x.findPrompt(name.Str)
	if err != nil {
		return result{}, err
	}
	values, err := promptValues(arguments)
	if err != nil {
		return result{}, err
	}
	rendered, err := x.agent.RenderPrompt(ctx, prompt.Name, values)
	if err != nil {
		return result{}, err
	}
	return result{fields: struct {
		Description string          `json:"description"`
		Messages    []promptMessage `json:"messages"`
	}{prompt.Description, []promptMessage{{Role: "user", Content: text(rendered)}}}}, nil
}

// promptValues takes a number as its text and null as absent, though the protocol has only strings.
func promptValues(arguments gjson.Result) (map[string]string, error) {
	if !isOptionalObject(arguments) {
		return nil, invalidParams(`"arguments" must be an object.`)
	}
	values := map[string]string{}
	for key, value := range arguments.Map() {
		switch value.Type {
		case gjson.Null:
		case gjson.String, gjson.Number:
			values[key] = value.String()
		default:
			return nil, invalidParams("Argument %s must be a string.", names.Quote(key))
		}
	}
	return values, nil
}
