package caddymodule

import (
	"fmt"
	"strconv"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval/embedders"
)

func init() {
	caddy.RegisterModule(httpEmbedder{kind: "openai", build: embedders.OpenAI})
	caddy.RegisterModule(httpEmbedder{kind: "cohere", build: embedders.Cohere})
	caddy.RegisterModule(httpEmbedder{kind: "voyage", build: embedders.Voyage})
}

// httpEmbedder is each of the built-in kinds. Its url and api_key take {env.X} and {file.X}.
type httpEmbedder struct {
	embedders.Config
	*embedders.Embedder `json:"-"`

	kind  string
	build func(embedders.Config) (*embedders.Embedder, error)
}

// CaddyModule returns the Caddy module information.
func (e httpEmbedder) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{
		ID:  caddy.ModuleID(embedderNamespace + "." + e.kind),
		New: func() caddy.Module { return &httpEmbedder{kind: e.kind, build: e.build} },
	}
}

// Model settles which of the two embedded ones is meant.
func (e *httpEmbedder) Model() retrieval.Model { return e.Embedder.Model() }

var httpEmbedderOptions = grammar[embedders.Config]{
	"url":                     text("<url>", func(c *embedders.Config) *string { return &c.URL }),
	"api_key":                 text("<key>", func(c *embedders.Config) *string { return &c.APIKey }),
	"api_key_header":          text("<name>", func(c *embedders.Config) *string { return &c.APIKeyHeader }),
	"model":                   text("<name>", func(c *embedders.Config) *string { return &c.Model }),
	"dimensions":              number(func(c *embedders.Config) *int { return &c.Dimensions }),
	"shorten":                 flag(func(c *embedders.Config) *bool { return &c.Shorten }),
	"query_prefix":            text("<text>", func(c *embedders.Config) *string { return &c.QueryPrefix }),
	"document_prefix":         text("<text>", func(c *embedders.Config) *string { return &c.DocumentPrefix }),
	"batch_size":              number(func(c *embedders.Config) *int { return &c.BatchSize }),
	"cost_per_million_tokens": {"<dollars>", once, parseEmbeddingCost},
}

func parseEmbeddingCost(c *embedders.Config, l *line) (err error) {
	c.CostPerMillionTokens, err = strconv.ParseFloat(l.args[0], 64)
	if err != nil {
		return fmt.Errorf("%s is not a price in plain digits, such as 0.02", names.Quote(l.args[0]))
	}
	return nil
}

// UnmarshalCaddyfile reads the options in docs/configuration.md:
//
//	openai|cohere|voyage {
//		model      <name>
//		dimensions <number>
//		...
//	}
func (e *httpEmbedder) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	return httpEmbedderOptions.parseModule(d, &e.Config, func(r *reader) error {
		r.fail(e.Validate())
		_, err := e.read(r)
		return err
	})
}

// read returns a copy with the key in it, since Caddy's trace log prints the module.
func (e *httpEmbedder) read(r *reader) (embedders.Config, error) {
	config := e.Config
	config.URL = r.checked("url", config.URL, option.CheckURLWithQuery)
	config.APIKey = r.fixed("api_key", config.APIKey)
	return config, r.err
}

// Provision reads the key, and dials nothing.
func (e *httpEmbedder) Provision(caddy.Context) error {
	config, err := e.read(new(reader))
	if err != nil {
		return err
	}
	e.Embedder, err = e.build(config)
	return err
}

var (
	_ Embedder              = (*httpEmbedder)(nil)
	_ caddy.Provisioner     = (*httpEmbedder)(nil)
	_ caddyfile.Unmarshaler = (*httpEmbedder)(nil)
)
