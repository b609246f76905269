package caddymodule

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"runtime/debug"
	"slices"

	"github.com/caddyserver/caddy/v2"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/prompts"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

const (
	toolNamespace   = "http.handlers.parse_mcp.tools"
	promptNamespace = "http.handlers.parse_mcp.prompts"

	builtinProfile = "lean"
	guestCategory  = "custom"
)

// ToolProvider is a Caddy module in the namespace http.handlers.parse_mcp.tools that adds tools.
// To be usable as "tool <kind>" in a Caddyfile, also implement caddyfile.Unmarshaler.
type ToolProvider interface {
	// Tools is called once, after Provision. No name may be a built-in's. A tool of the write tier
	// is also put behind "allow write_tools", and one of the admin tier behind "allow schema_ops",
	// unless it names switches of its own.
	Tools() []*agent.Tool
}

// PromptProvider is a Caddy module in the namespace http.handlers.parse_mcp.prompts that adds
// prompts. To be usable as "prompt <kind>" in a Caddyfile, also implement caddyfile.Unmarshaler.
type PromptProvider interface {
	// Prompts is called once, after Provision. No name may be a built-in's.
	Prompts() []*agent.Prompt
}

// guest is an option that adds a module of the namespace to a list.
func guest(namespace string, field func(*Handler) *[]json.RawMessage) option[Handler] {
	return option[Handler]{"<kind> [<argument>...] {…}", freely, func(h *Handler, l *line) error {
		module, err := l.module(namespace, 0)
		*field(h) = append(*field(h), module)
		return err
	}}
}

func guestModule(namespace, kind string) (caddy.Module, error) {
	var kinds []string
	for _, module := range caddy.GetModules(namespace) {
		if module.ID.Name() == kind {
			return module.New(), nil
		}
		kinds = append(kinds, module.ID.Name())
	}
	if kinds == nil {
		return nil, fmt.Errorf("this Caddy has no module in %s: build it with the plugin, by xcaddy's --with", namespace)
	}
	return nil, notOneOf("kind", kind, kinds)
}

// loadGuests puts the guests' tools and prompts after the built-in ones.
func (e *endpoint) loadGuests(ctx caddy.Context) error {
	e.tools, e.prompts = tools.Builtin(), prompts.Builtin()
	return cmp.Or(
		inOption("tool", eachGuest(ctx, &e.settings, "ToolsRaw", e.addTools)),
		inOption("prompt", eachGuest(ctx, &e.settings, "PromptsRaw", e.addPrompts)),
	)
}

func eachGuest[T any](ctx caddy.Context, h *Handler, field string, add func(T) error) (err error) {
	defer contain(&err)
	loaded, err := ctx.LoadModule(h, field)
	if err != nil {
		return err
	}
	modules, _ := loaded.([]any)
	for _, module := range modules {
		provider, ok := module.(T)
		if !ok {
			return fmt.Errorf("%s does not implement %s", caddy.GetModuleName(module), reflect.TypeFor[T]())
		}
		if err := add(provider); err != nil {
			return fmt.Errorf("%s: %w", caddy.GetModuleName(module), err)
		}
	}
	return nil
}

var guestSwitches = map[agent.Tier][]agent.Switch{agent.Write: {agent.WriteTools}, agent.Admin: {agent.SchemaOps}}

func (e *endpoint) addTools(provider ToolProvider) error {
	for _, declared := range provider.Tools() {
		tool := *declared
		changes := guestSwitches[tool.Tier] != nil
		switch {
		case tool.Name == builtinProfile || slices.ContainsFunc(e.tools, func(other *agent.Tool) bool { return other.Name == tool.Name }):
			return fmt.Errorf("the name %s is taken, and a plugin cannot replace a tool", tool.Name)
		case changes && tool.Effect == agent.Reads:
			return errors.New(tool.Name + " is above the readonly tier, so it must declare its Effect: clients would be told that it only reads")
		case !changes && tool.Effect != agent.Reads && tool.Effect != agent.Unknown:
			return errors.New(tool.Name + " changes data, so it must declare the write or admin Tier")
		}
		if len(tool.Switches) == 0 {
			tool.Switches = guestSwitches[tool.Tier]
		}
		tool.Category = cmp.Or(tool.Category, guestCategory)
		e.tools = append(e.tools, &tool)
	}
	return nil
}

func (e *endpoint) addPrompts(provider PromptProvider) error {
	for _, prompt := range provider.Prompts() {
		if slices.ContainsFunc(e.prompts, func(other *agent.Prompt) bool { return other.Name == prompt.Name }) {
			return fmt.Errorf("the name %s is taken, and a plugin cannot replace a prompt", prompt.Name)
		}
		e.prompts = append(e.prompts, prompt)
	}
	return nil
}

// presumedTools are the tools as far as shows before guests are provisioned. If there are guests,
// any name may be one of theirs, and it is Provision that refuses those that are not.
func (h *Handler) presumedTools() []*agent.Tool {
	presumed := tools.Builtin()
	if len(h.ToolsRaw) == 0 {
		return presumed
	}
	named := slices.Concat(slices.Collect(maps.Values(h.Profiles))...)
	for _, a := range h.Agents {
		named = slices.Concat(named, a.Tools.Only, a.Tools.Except)
	}
	for _, name := range named {
		_, isProfile := h.Profiles[name]
		known := slices.ContainsFunc(presumed, func(tool *agent.Tool) bool { return tool.Name == name })
		if !known && !isProfile && name != builtinProfile && names.IsField(name) {
			presumed = append(presumed, &agent.Tool{Name: name, Run: presumed[0].Run})
		}
	}
	return presumed
}

// contain, when deferred, turns a guest's panic into an error.
func contain(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("a module panicked: %v\n%s", cause, debug.Stack())
	}
}

func authenticate(auth Authenticator, r *http.Request) (id Identity, ok bool, err error) {
	defer contain(&err)
	return auth.Authenticate(r)
}

// containedEmbedder matters in the background, where a panic would end the process.
type containedEmbedder struct{ retrieval.Embedder }

func (c containedEmbedder) Embed(ctx context.Context, purpose retrieval.Purpose, texts []string) (vectors [][]float32, err error) {
	defer contain(&err)
	return c.Embedder.Embed(ctx, purpose, texts)
}
