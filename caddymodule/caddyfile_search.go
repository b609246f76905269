package caddymodule

import (
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

var embedOptions = grammar[security.Embed]{
	"into":       text("<field>", func(e *security.Embed) *string { return &e.Into }),
	"embedder":   text("<name>", func(e *security.Embed) *string { return &e.Embedder }),
	"keep_fresh": flag(func(e *security.Embed) *bool { return &e.KeepFresh }),
}

func parseEmbed(c *class, l *line) error {
	c.Embeds = append(c.Embeds, security.Embed{Fields: l.args})
	return embedOptions.parseBlock(l, &c.Embeds[len(c.Embeds)-1])
}

var searchableOptions = grammar[class]{
	"filter_fields": list("<name>...", func(c *class) *[]string { return &c.Searchable.FilterFields }),
	"index":         {"auto|embedded|atlas [<name>]", once, parseIndex},
	"similarity":    text("cosine|euclidean|dotProduct", func(c *class) *string { return &c.Searchable.Similarity }),
	"max_rows":      number(func(c *class) *int { return &c.Searchable.MaxRows }),
	"hybrid":        flag(func(c *class) *bool { return &c.Searchable.Hybrid }),
	"rank_constant": number(func(c *class) *int { return &c.Searchable.RankConstant }),
	"rerank":        text("<name>", func(c *class) *string { return &c.Searchable.Rerank }),
	"chunker":       {"<kind> [<argument>...] {…}", once, parseChunker},
}

func parseSearchable(c *class, l *line) error {
	c.Searchable = &security.Searchable{Vector: l.arg(0)}
	return searchableOptions.parseBlock(l, c)
}

func parseIndex(c *class, l *line) error {
	c.Searchable.Index = l.args[0]
	c.Searchable.IndexName = l.arg(1)
	return nil
}

func parseChunker(c *class, l *line) (err error) {
	c.chunker, err = l.module(chunkerNamespace, 0)
	return err
}

var textSearchOptions = grammar[security.TextSearch]{
	"language": {"<name>", once, parseLanguage},
	"index": {"auto|embedded|atlas [<name>]", once, func(t *security.TextSearch, l *line) error {
		t.Index = l.args[0]
		t.IndexName = l.arg(1)
		return nil
	}},
	"max_rows": number(func(t *security.TextSearch) *int { return &t.MaxRows }),
}

func parseTextSearch(c *class, l *line) error {
	c.TextSearch = &security.TextSearch{Fields: l.args}
	return textSearchOptions.parseBlock(l, c.TextSearch)
}

func parseLanguage(t *security.TextSearch, l *line) error {
	t.Language = l.args[0]
	return option.AllAmong("language", l.args, words.Languages())
}
