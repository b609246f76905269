package agent

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

func (c Config) validateEmbedders() error {
	for _, class := range slices.Sorted(maps.Keys(c.Policy.Classes)) {
		for _, embed := range c.Policy.Classes[class].Embeds {
			if c.Embedders[embed.Embedder] == nil {
				return fmt.Errorf("class %s: there is no embedder %s.%s", class, names.Quote(embed.Embedder),
					names.DidYouMean(embed.Embedder, slices.Collect(maps.Keys(c.Embedders))))
			}
		}
	}
	return nil
}

func (l *attrList) embedding(spent retrieval.Usage) {
	if spent.Calls > 0 {
		*l = append(*l, slog.Int("embed_calls", spent.Calls), slog.Int("embed_tokens", spent.Tokens))
	}
	if spent.CostUSD > 0 {
		*l = append(*l, slog.Float64("embed_cost_usd", spent.CostUSD))
	}
}
