package inspect

import (
	"context"
	"errors"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/assemble"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// No check here loads an embedded index, which would read the whole class. An Atlas index is tried
// with a real search, whose error holds the definition of one that is missing.

const (
	searchPolicyFix = "Search only text that the class's fields allow. " +
		"Its reads cannot be rest, and it needs a tenant_scope once any class has one."
	atlasFix = "Create the Atlas index and wait until it is ready, or set index embedded."
)

func (c *checker) checkSearchable(ctx context.Context, view *security.View) {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	class := view.Class()
	if err := view.CheckSearchable(); err != nil {
		c.fault(searchPolicyFix, "searchable: %s.", explain(err))
		return
	}
	if !c.searchesAtlas(ctx, view) {
		c.ok("class %s is searched by meaning, in memory.", class)
		return
	}
	embed, _ := view.Policy().SearchedEmbed()
	query := retrieval.Query{Class: class, Text: probeText, K: 1, TextField: embed.Fields[0]}
	result, err := assemble.Retriever(c.endpoint.App).Retrieve(ctx, view.Access(), query)
	if err != nil {
		c.fault(atlasFix, "%s", explain(err))
		return
	}
	c.ok("class %s is searched by meaning, through its Atlas index.", class)
	if result.NotReranked != "" {
		c.warn("Check its url, api_key and model.",
			"class %s: reranker %s does not work.", class, view.Policy().Searchable.Rerank)
	}
}

func (c *checker) searchesAtlas(ctx context.Context, view *security.View) bool {
	switch view.Policy().Searchable.Index {
	case "embedded":
		return false
	case "atlas":
		return true
	}
	_, err := c.backend.Mongo.SearchIndexes(ctx, view.Class())
	return !errors.Is(err, mongodb.ErrNoSearch)
}

func (c *checker) checkTextSearch(ctx context.Context) {
	if !c.sameApp {
		return
	}
	for _, view := range c.exposed() {
		search := view.Policy().TextSearch
		// checkNames has reported a field that is missing.
		if search != nil && hasFields(view, search.Fields) {
			c.checkKeywords(ctx, view, search)
		}
	}
}

func (c *checker) checkKeywords(ctx context.Context, view *security.View, search *security.TextSearch) {
	if _, _, err := view.KeywordFields(search); err != nil {
		c.fault(searchPolicyFix, "text_search: %s.", explain(err))
		return
	}
	if search.Index != "atlas" {
		c.ok("class %s can be searched by keywords.", view.Class())
		return
	}
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	query := retrieval.KeywordQuery{Text: probeText, K: 1}
	if _, err := assemble.Retriever(c.endpoint.App).SearchKeywords(ctx, view, query); err != nil {
		c.fault(atlasFix, "%s", explain(err))
		return
	}
	c.ok("class %s is searched by keywords, through its Atlas index.", view.Class())
}
