package caddymodule

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// chunkerNamespace holds modules that implement [retrieval.Chunker].
const chunkerNamespace = "http.handlers.parse_mcp.chunkers"

func init() {
	caddy.RegisterModule(fixedChunker{})
	caddy.RegisterModule(sentenceChunker{})
}

var searchableOptions = options[class]{
	"filter_fields": list("<name>...", func(c *class) *[]string { return &c.Searchable.FilterFields }),
	"index":         {"auto|embedded|atlas [<name>]", once, parseIndex},
	"similarity":    text("cosine|euclidean|dotProduct", func(c *class) *string { return &c.Searchable.Similarity }),
	"max_rows":      number(func(c *class) *int { return &c.Searchable.MaxRows }),
	"hybrid":        {"", once, func(c *class, _ *line) error { c.Searchable.Hybrid = true; return nil }},
	"rank_constant": number(func(c *class) *int { return &c.Searchable.RankConstant }),
	"rerank":        text("<name>", func(c *class) *string { return &c.Searchable.Rerank }),
	"chunker":       {"<kind> [<argument>...] {…}", once, parseChunker},
}

func parseSearchable(c *class, l *line) error {
	c.Searchable = &security.Searchable{Vector: cmp.Or(l.args...)}
	return searchableOptions.parseBlock(l, c)
}

func parseIndex(c *class, l *line) error {
	c.Searchable.Index, c.Searchable.IndexName = l.args[0], cmp.Or(l.from(1)...)
	return nil
}

func parseChunker(c *class, l *line) (err error) {
	c.chunker, err = l.module(chunkerNamespace, 0)
	return err
}

func (h *Handler) checkSearch() (err error) {
	for _, name := range slices.Sorted(maps.Keys(h.Classes)) {
		if class := h.Classes[name]; class.Searchable != nil {
			err = cmp.Or(err, inOption("class "+name, cmp.Or(
				failIf(h.MongoURI == "", "searchable", needsMongo),
				inOption("searchable", h.ValidateSearch(name)),
			)))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(h.ChunkersRaw)) {
		err = cmp.Or(err, failIf(h.Classes[name].Searchable == nil, "chunkers", "names "+name+", which is not a searchable class"))
	}
	return cmp.Or(err, h.checkRerankers())
}

func (e *endpoint) loadChunkers(ctx caddy.Context) error {
	loaded, err := ctx.LoadModule(&e.settings, "ChunkersRaw")
	if err != nil {
		return inOption("chunker", err)
	}
	modules, _ := loaded.(map[string]any)
	e.chunkers = map[string]retrieval.Chunker{}
	for class, module := range modules {
		var ok bool
		if e.chunkers[class], ok = module.(retrieval.Chunker); !ok {
			return fmt.Errorf("chunker: %T is not a retrieval.Chunker", module)
		}
	}
	return nil
}

// fixedChunker cuts windows of equal size.
type fixedChunker struct {
	retrieval.FixedChunker
	noArguments
}

// CaddyModule returns the Caddy module information.
func (fixedChunker) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: chunkerNamespace + ".fixed", New: func() caddy.Module { return new(fixedChunker) }}
}

// sentenceChunker cuts between sentences.
type sentenceChunker struct {
	retrieval.SentenceChunker
	noArguments
}

// CaddyModule returns the Caddy module information.
func (sentenceChunker) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: chunkerNamespace + ".sentences", New: func() caddy.Module { return new(sentenceChunker) }}
}

type noArguments struct{}

// UnmarshalCaddyfile accepts the kind alone.
func (noArguments) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	_, err := readArgs(d, "")
	return err
}
