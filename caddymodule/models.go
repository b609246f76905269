package caddymodule

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/caddyserver/caddy/v2"

	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

// loadModels provisions the embedders and rerankers, and holds them to allowed_llm_endpoints.
func (e *endpoint) loadModels(ctx caddy.Context) error {
	var endpoints []string
	allow := func(address string) error {
		endpoints = append(endpoints, address)
		return e.settings.allowLLMEndpoint(address)
	}
	var embedders, rerankers error
	e.embedders, embedders = loadModelsOf[retrieval.Embedder](ctx, &e.settings, "embedder", "EmbeddersRaw", allow)
	e.rerankers, rerankers = loadModelsOf[retrieval.Reranker](ctx, &e.settings, "reranker", "RerankersRaw", allow)
	for name, embedder := range e.embedders {
		e.embedders[name] = containedEmbedder{embedder}
	}
	if len(endpoints) > 0 && e.settings.AllowedLLMEndpoints == nil {
		e.logger.Warn("allowed_llm_endpoints is not set, so rows and queries may be sent to a model at any address", "endpoints", endpoints)
	}
	return cmp.Or(embedders, rerankers)
}

func loadModelsOf[Model any](ctx caddy.Context, h *Handler, option, field string, allow func(address string) error) (models map[string]Model, err error) {
	loaded, err := ctx.LoadModule(h, field)
	if err != nil {
		return nil, inOption(option, err)
	}
	modules, _ := loaded.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		model, isModel := modules[name].(Model)
		remote, hasEndpoint := modules[name].(interface{ Endpoint() string })
		if !isModel || !hasEndpoint {
			return nil, fmt.Errorf("%s %s: %T lacks the methods that every %[1]s has", option, name, modules[name])
		}
		if address := remote.Endpoint(); address != "" {
			if err := allow(address); err != nil {
				return nil, inOption(option+" "+name, err)
			}
		}
		put(&models, name, model)
	}
	return models, nil
}

// providerSettings returns those of a built-in model that take placeholders, and are set.
func providerSettings(url, apiKey *string) []setting {
	return slices.DeleteFunc([]setting{{"url", url, vetURL}, {"api_key", apiKey, nil}}, func(s setting) bool { return *s.value == "" })
}
