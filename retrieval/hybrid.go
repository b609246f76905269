package retrieval

import (
	"cmp"
	"context"
	"fmt"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// Each branch of a hybrid search goes this many times as deep as the rows wanted.
	hybridDepth = 10
	// defaultRankConstant is the usual one of reciprocal rank fusion.
	defaultRankConstant = 60
)

// addKeywordBranches gives each hybrid class the index of its text_search or, with none, one over
// its embed's sources, which opens no keyword tool.
func (r *Retriever) addKeywordBranches(config Config, database mongodb.Config) error {
	for name, class := range r.classes {
		if !class.Hybrid {
			continue
		}
		if class.keywords = r.keywords[name]; class.keywords != nil {
			continue
		}
		sources := security.TextSearch{Fields: class.embed.Fields, MaxRows: class.MaxRows}
		if class.Index == "embedded" {
			sources.Index = class.Index
		}
		keywords, err := newKeywordClass(config, database, name, sources)
		if err != nil {
			return fmt.Errorf("class %s: hybrid: %w", name, err)
		}
		class.keywords = keywords
	}
	return nil
}

// rank returns the search's pool of rows, by vectors alone or by both branches.
func (r *Retriever) rank(ctx context.Context, s *search) (ranking, error) {
	if !s.class.Hybrid {
		return r.rankByVector(ctx, s, s.pool())
	}
	// Words go first, so that a refusal comes before the embedder is paid.
	runes := []rune(s.Text)
	keywords, err := r.newKeywordSearch(s.class.keywords, s.rows, KeywordQuery{Text: string(runes[:min(len(runes), maxKeywordLength)])})
	if err != nil {
		return ranking{}, err
	}
	depth := max(hybridDepth*s.K, s.pool())
	byWords, err := keywords.rank(ctx, depth)
	if err != nil {
		return ranking{}, err
	}
	byVector, err := r.rankByVector(ctx, s, depth)
	return fuse(s.pool(), s.class.RankConstant, byVector, byWords), err
}

// fuse keeps the n best rows by reciprocal rank. One that leads every branch scores 1.
func fuse(n, rankConstant int, branches ...ranking) (fused ranking) {
	sums := map[string]float64{}
	for _, branch := range branches {
		fused.incomplete = cmp.Or(fused.incomplete, branch.incomplete)
		for i, h := range branch.hits {
			sums[h.id] += 1 / (float64(rankConstant) + float64(1+i))
		}
	}
	best := float64(len(branches)) / (float64(rankConstant) + 1)
	for id, sum := range sums {
		fused.hits = append(fused.hits, hit{id, sum / best})
	}
	fused.hits = bestOf(fused.hits, n)
	return fused
}
