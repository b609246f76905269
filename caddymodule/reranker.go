package caddymodule

import (
	"cmp"
	"maps"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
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

func (h *Handler) checkRerankers() (err error) {
	defined := slices.Sorted(maps.Keys(h.RerankersRaw))
	for _, name := range defined {
		err = cmp.Or(err, failIf(!names.IsObjectID(name), "reranker "+name, badName))
	}
	for _, class := range slices.Sorted(maps.Keys(h.Classes)) {
		if search := h.Classes[class].Searchable; search != nil && search.Rerank != "" {
			unknown := "the handler has no reranker " + names.Quote(search.Rerank) + "." + names.DidYouMean(search.Rerank, defined)
			err = cmp.Or(err, inOption("class "+class, failIf(!slices.Contains(defined, search.Rerank), "searchable", unknown)))
		}
	}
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
func (r httpReranker) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{
		ID:  caddy.ModuleID(rerankerNamespace + "." + r.kind),
		New: func() caddy.Module { return &httpReranker{kind: r.kind, build: r.build} },
	}
}

var httpRerankerOptions = options[rerankers.Config]{
	"url":     text("<url>", func(c *rerankers.Config) *string { return &c.URL }),
	"api_key": text("<key>", func(c *rerankers.Config) *string { return &c.APIKey }),
	"model":   text("<name>", func(c *rerankers.Config) *string { return &c.Model }),
	"top_n":   number(func(c *rerankers.Config) *int { return &c.TopN }),
}

// UnmarshalCaddyfile reads the options in docs/search.md:
//
//	cohere|voyage {
//		model   <name>
//		api_key <key>
//		url     <url>
//		top_n   <number>
//	}
func (r *httpReranker) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	l := newLine(d)
	if _, err := readArgs(d, "{…}"); err != nil {
		return err
	}
	if err := httpRerankerOptions.parseBlock(l, &r.Config); err != nil {
		return err
	}
	err := r.Validate()
	for _, s := range providerSettings(&r.URL, &r.APIKey) {
		err = cmp.Or(err, s.check())
	}
	return l.where.wrap(err)
}

// Provision reads the key into a copy, since Caddy's trace log prints the module.
func (r *httpReranker) Provision(caddy.Context) (err error) {
	config := r.Config
	for _, s := range providerSettings(&config.URL, &config.APIKey) {
		if err := s.resolve(); err != nil {
			return err
		}
	}
	r.Reranker, err = r.build(config)
	return err
}

var (
	_ Reranker              = (*httpReranker)(nil)
	_ caddy.Provisioner     = (*httpReranker)(nil)
	_ caddyfile.Unmarshaler = (*httpReranker)(nil)
)
