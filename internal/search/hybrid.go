package search

import (
	"cmp"
	"context"

	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
	"github.com/parse-mcp/caddy-parse-mcp/internal/tuning"
)

const (
	// Each branch of a hybrid search goes this many times as deep as the rows wanted.
	hybridDepth = 10
	// tokenWeight puts the leader by keywords first at the default constant, whatever the vectors say.
	tokenWeight = 4
)

// A branch is one of the rankings that are fused.
type branch struct {
	ranking
	weight float64
}

// rank returns the rows to fetch, by vectors alone or by both branches.
func (s *Semantic) rank(ctx context.Context) (ranking, error) {
	if !s.class.Hybrid {
		return s.rankByVector(ctx, s.rowsToFetch())
	}
	// Words go first, so that a refusal comes before the embedder is paid.
	runes := []rune(s.query.Text)
	text := string(runes[:min(len(runes), maxKeywordLength)])
	keywords, err := s.engine.newKeywordSearch(s.class.keywords, s.rows, KeywordQuery{Text: text})
	if err != nil {
		return ranking{}, err
	}
	keywords.given = s.given
	keywords.required = s.showsBy()
	depth := max(hybridDepth*s.query.K, s.rowsToFetch())
	byWords, err := keywords.rank(ctx, depth)
	if err != nil {
		return ranking{}, err
	}
	byVector, err := s.rankByVector(ctx, depth)
	if err != nil {
		return ranking{}, err
	}
	rankConstant := cmp.Or(s.class.RankConstant, tuning.DefaultRankConstant)
	weight := s.keywordWeight(text, byWords)
	return fuse(s.rowsToFetch(), rankConstant, branch{byVector, 1}, branch{byWords, weight}), nil
}

// keywordWeight favours keywords for a query that is one token, such as an order number or an
// address, whose vector says little. An operator's own rank_constant keeps the branches equal.
func (s *Semantic) keywordWeight(text string, byWords ranking) float64 {
	query := words.Typed(text)
	if s.class.RankConstant == 0 && len(byWords.hits) > 0 && len(query) == 1 && query[0].Exact != "" {
		return tokenWeight
	}
	return 1
}

// fuse keeps the n best rows by reciprocal rank. One that leads every branch scores 1.
func fuse(n, rankConstant int, branches ...branch) ranking {
	var fused ranking
	var best float64
	sums := map[string]float64{}
	for _, b := range branches {
		fused.incomplete = cmp.Or(fused.incomplete, b.incomplete)
		best += b.weight / (float64(rankConstant) + 1)
		for i, h := range b.hits {
			sums[h.id] += b.weight / (float64(rankConstant) + float64(1+i))
		}
	}
	for id, sum := range sums {
		fused.hits = append(fused.hits, hit{id, sum / best})
	}
	fused.hits = bestOf(fused.hits, n)
	return fused
}
