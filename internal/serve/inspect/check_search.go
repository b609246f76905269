package inspect

import (
	"context"
	"errors"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// No check here loads an embedded index, which would read the whole class.

const searchPolicyFix = "Search only text that the class's fields allow. Its reads cannot be rest, and it needs a tenant_scope once any class has one."

func (c *checker) checkSearchable(ctx context.Context, view *security.View) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	class, index := view.Class(), view.Policy().Searchable.Index
	if err := view.CheckSearchable(); err != nil {
		c.fault(searchPolicyFix, "searchable: %s.", cause(err))
		return
	}
	if _, err := c.mongo.SearchIndexes(ctx, class); index == "embedded" || index != "atlas" && errors.Is(err, mongodb.ErrNoSearch) {
		c.ok("class %s is searched by meaning, in memory.", class)
		return
	}
	embed, _ := view.Policy().SearchedEmbed()
	c.tryAtlas(class, "meaning", func(r *retrieval.Retriever) error {
		_, err := r.Retrieve(ctx, view.Access(), retrieval.Query{Class: class, Text: probeText, K: 1, TextField: embed.Fields[0]})
		return err
	})
}

func (c *checker) checkTextSearch(ctx context.Context) {
	for _, view := range c.exposed() {
		search := view.Policy().TextSearch
		if search == nil || !c.sameApp || !hasFields(view, search.Fields) {
			continue
		}
		if _, _, err := view.KeywordFields(search); err != nil {
			c.fault(searchPolicyFix, "text_search: %s.", cause(err))
			continue
		}
		if search.Index != "atlas" {
			c.ok("class %s can be searched by keywords.", view.Class())
			continue
		}
		c.tryAtlas(view.Class(), "keywords", func(r *retrieval.Retriever) error {
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			_, err := r.SearchKeywords(ctx, view, retrieval.KeywordQuery{Text: probeText, K: 1})
			return err
		})
	}
}

// tryAtlas runs a real search, whose error holds the definition of an index that is missing.
func (c *checker) tryAtlas(class, by string, search func(*retrieval.Retriever) error) {
	retriever, err := retrieval.New(retrieval.Config{
		MongoURI: c.MongoURI, CollectionPrefix: c.CollectionPrefix, Policy: &c.Policy, Embedders: c.Embedders, Logger: quiet,
	})
	if c.failed(err, "class "+class+" cannot be searched") {
		return
	}
	defer retriever.Close()
	if err := search(retriever); err != nil {
		c.fault("Create the Atlas index and wait until it is ready, or set index embedded.", "%s", cause(err))
		return
	}
	c.ok("class %s is searched by %s, through its Atlas index.", class, by)
}
