package caddymodule

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/endpoint"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

const (
	toolNamespace   = "http.handlers.parse_mcp.tools"
	promptNamespace = "http.handlers.parse_mcp.prompts"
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
func guest(namespace string, field func(*Handler) *[]json.RawMessage) syntax[Handler] {
	return syntax[Handler]{"<kind> [<argument>...] {…}", freely, func(h *Handler, l *line) error {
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
		const message = "this Caddy has no module in %s: build it with the plugin, by xcaddy's --with"
		return nil, fmt.Errorf(message, namespace)
	}
	return nil, option.NotOneOf("kind", kind, kinds)
}

// unloaded names the modules that a Spec will have, so that it can be validated without them.
func unloaded[Module any](raw map[string]json.RawMessage) map[string]Module {
	var none Module
	named := make(map[string]Module, len(raw))
	for name := range raw {
		named[name] = none
	}
	return named
}

// loadGuests provisions the modules that the handler names, and puts them in its Spec.
func (h *Handler) loadGuests(ctx caddy.Context, spec *endpoint.Spec) error {
	// Caddy clears each field that it loads, and those of the handler itself stay as written.
	raw := *h
	if err := loadModels(ctx, &raw, "embedder", "EmbeddersRaw", spec.App.Embedders); err != nil {
		return err
	}
	if err := loadModels(ctx, &raw, "reranker", "RerankersRaw", spec.App.Rerankers); err != nil {
		return err
	}
	if err := loadChunkers(ctx, &raw, spec.App.Chunkers); err != nil {
		return option.In("chunker", err)
	}
	addTools := func(provider ToolProvider) error { return spec.AddTools(provider.Tools()) }
	if err := loadProviders(ctx, &raw, "ToolsRaw", addTools); err != nil {
		return option.In("tool", err)
	}
	addPrompts := func(provider PromptProvider) error { return spec.AddPrompts(provider.Prompts()) }
	if err := loadProviders(ctx, &raw, "PromptsRaw", addPrompts); err != nil {
		return option.In("prompt", err)
	}
	for i := range h.Agents {
		if err := h.Agents[i].loadGuests(ctx, &spec.Rules[i]); err != nil {
			return option.In("agent "+h.Agents[i].Name, err)
		}
	}
	return nil
}

func loadModels[Model any](ctx caddy.Context, h *Handler, kind, field string, into map[string]Model) error {
	loaded, err := ctx.LoadModule(h, field)
	if err != nil {
		return option.In(kind, err)
	}
	modules, _ := loaded.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		model, isModel := modules[name].(Model)
		_, hasEndpoint := modules[name].(endpoint.RemoteModel)
		if !isModel || !hasEndpoint {
			return fmt.Errorf("%s %s: %T lacks the methods that every %[1]s has", kind, name, modules[name])
		}
		into[name] = model
	}
	return nil
}

func loadChunkers(ctx caddy.Context, h *Handler, into map[string]retrieval.Chunker) error {
	loaded, err := ctx.LoadModule(h, "ChunkersRaw")
	if err != nil {
		return err
	}
	modules, _ := loaded.(map[string]any)
	for class, module := range modules {
		chunker, ok := module.(retrieval.Chunker)
		if !ok {
			return fmt.Errorf("%T is not a retrieval.Chunker", module)
		}
		into[class] = chunker
	}
	return nil
}

func loadProviders[Provider any](ctx caddy.Context, h *Handler, field string, add func(Provider) error) (err error) {
	defer admit.ContainPanic(&err)
	loaded, err := ctx.LoadModule(h, field)
	if err != nil {
		return err
	}
	modules, _ := loaded.([]any)
	for _, module := range modules {
		provider, ok := module.(Provider)
		if !ok {
			return fmt.Errorf("%s does not implement %s", caddy.GetModuleName(module), reflect.TypeFor[Provider]())
		}
		if err := add(provider); err != nil {
			return fmt.Errorf("%s: %w", caddy.GetModuleName(module), err)
		}
	}
	return nil
}

// loadGuests provisions the agent's authenticator and matchers, and puts them in its rule.
func (a *Agent) loadGuests(ctx caddy.Context, rule *admit.Rule) error {
	module, err := ctx.LoadModule(a, "AuthRaw")
	if err != nil {
		return option.In("auth", err)
	}
	if err := bindAuth(&rule.Auth, module); err != nil {
		return option.In("auth", err)
	}
	loaded, err := ctx.LoadModule(a, "MatchRaw")
	if err != nil {
		return option.In("match", err)
	}
	var matchers caddyhttp.MatcherSets
	if err := matchers.FromInterface(loaded); err != nil {
		return option.In("match", err)
	}
	rule.Match = matchers.AnyMatchWithError
	return nil
}
