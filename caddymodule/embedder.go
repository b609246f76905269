package caddymodule

import (
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

const embedderNamespace = "http.handlers.parse_mcp.embedders"

// Embedder is a Caddy module in the namespace http.handlers.parse_mcp.embedders that turns texts
// into vectors. To be usable as "embedder <name> <kind>" in a Caddyfile, also implement
// caddyfile.Unmarshaler.
type Embedder interface {
	retrieval.Embedder

	// Endpoint returns the URL to which texts are sent, which allowed_llm_endpoints must allow.
	// It is empty if they never leave the process.
	Endpoint() string
}

func parseEmbedder(h *Handler, l *line) error {
	module, err := l.module(embedderNamespace, 1)
	put(&h.EmbeddersRaw, l.args[0], module)
	return err
}
