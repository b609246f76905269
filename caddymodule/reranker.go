package caddymodule

import (
	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval/rerankers"
)

const rerankerNamespace = "http.handlers.parse_mcp.rerankers"

func init() {
	caddy.RegisterModule(httpReranker{kind: "cohere", build: rerankers.Cohere})
	caddy.RegisterModule(httpReranker{kind: "voyage", build: rerankers.Voyage})
}

// Reranker is a Caddy module in the namespace http.handlers.parse_mcp.rerankers that reorders what
// a search found. To be usable as "reranker <name> <kind>" in a Caddyfile, also implement
// caddyfile.Unmarshaler.
type Reranker interface {
	retrieval.Reranker
	// Endpoint is as for an [Embedder].
	Endpoint() string
}

func parseReranker(h *Handler, l *line) error {
	module, err := l.module(rerankerNamespace, 1)
	put(&h.RerankersRaw, l.args[0], module)
	return err
}

// httpReranker is each of the built-in kinds. Its url and api_key take {env.X} and {file.X}.
type httpReranker struct {
	rerankers.Config
	*rerankers.Reranker `json:"-"`

	kind  string
	build func(rerankers.Config) (*rerankers.Reranker, error)
}

// CaddyModule returns the Caddy module information.
func (m httpReranker) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{
		ID:  caddy.ModuleID(rerankerNamespace + "." + m.kind),
		New: func() caddy.Module { return &httpReranker{kind: m.kind, build: m.build} },
	}
}

var httpRerankerOptions = grammar[rerankers.Config]{
	"url":            text("<url>", func(c *rerankers.Config) *string { return &c.URL }),
	"api_key":        text("<key>", func(c *rerankers.Config) *string { return &c.APIKey }),
	"api_key_header": text("<name>", func(c *rerankers.Config) *string { return &c.APIKeyHeader }),
	"model":          text("<name>", func(c *rerankers.Config) *string { return &c.Model }),
	"top_n":          number(func(c *rerankers.Config) *int { return &c.TopN }),
}

// UnmarshalCaddyfile reads the options in docs/configuration.md:
//
//	cohere|voyage {
//		model   <name>
//		api_key <key>
//		url     <url>
//		...
//	}
func (m *httpReranker) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	return httpRerankerOptions.parseModule(d, &m.Config, func(r *reader) error {
		r.fail(m.Validate())
		_, err := m.read(r)
		return err
	})
}

// read returns a copy with the key in it, since Caddy's trace log prints the module.
func (m *httpReranker) read(r *reader) (rerankers.Config, error) {
	config := m.Config
	config.URL = r.checked("url", config.URL, option.CheckURLWithQuery)
	config.APIKey = r.fixed("api_key", config.APIKey)
	return config, r.err
}

// Provision reads the key, and dials nothing.
func (m *httpReranker) Provision(caddy.Context) error {
	config, err := m.read(new(reader))
	if err != nil {
		return err
	}
	m.Reranker, err = m.build(config)
	return err
}

var (
	_ Reranker              = (*httpReranker)(nil)
	_ caddy.Provisioner     = (*httpReranker)(nil)
	_ caddyfile.Unmarshaler = (*httpReranker)(nil)
)
