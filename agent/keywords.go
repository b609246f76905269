package agent

import (
	"context"

	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func errNoTextSearch() error {
	return security.Errorf(security.InvalidArgument, "No class is set up for keyword search.")
}

// SearchKeywords searches a Find View by words, for a tool with [NeedsTextSearch]. Below the admin
// tier, Atlas's scores are rounded.
func (c *Call) SearchKeywords(
	ctx context.Context, view *security.View, query retrieval.KeywordQuery,
) (*retrieval.KeywordResult, error) {
	if c.agent.app.retriever == nil {
		return nil, errNoTextSearch()
	}
	if err := c.checkWrittenPaths(ctx, view, query.Match); err != nil {
		return nil, err
	}
	query.RoundScores = query.RoundScores || c.agent.factory.definition.Permissions != Admin
	return c.agent.app.retriever.SearchKeywords(c.searching(ctx), view, query)
}

// KeywordFilter returns a filter for the rows of a Find View that have any word of a text.
func (c *Call) KeywordFilter(ctx context.Context, view *security.View, text string) (security.Filter, error) {
	if c.agent.app.retriever == nil {
		return nil, errNoTextSearch()
	}
	return c.agent.app.retriever.KeywordFilter(c.searching(ctx), view, text)
}
