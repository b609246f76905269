package agent

import (
	"log/slog"
	"maps"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

// embedderNames leaves out a name that has no Embedder behind it.
func (c Config) embedderNames() []string {
	var defined []string
	for _, name := range slices.Sorted(maps.Keys(c.Embedders)) {
		if c.Embedders[name] != nil {
			defined = append(defined, name)
		}
	}
	return defined
}

func (l *attrList) embedding(spent retrieval.Usage) {
	if spent.Calls > 0 {
		*l = append(*l, slog.Int("embed_calls", spent.Calls), slog.Int("embed_tokens", spent.Tokens))
	}
	if spent.CostUSD > 0 {
		*l = append(*l, slog.Float64("embed_cost_usd", spent.CostUSD))
	}
}
