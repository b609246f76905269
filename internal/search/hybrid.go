package search

import (
	"cmp"
	"context"
)

// Each branch of a hybrid search goes this many times as deep as the rows wanted.
const hybridDepth = 10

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
	return fuse(s.rowsToFetch(), s.class.RankConstant, byVector, byWords), nil
}

// fuse keeps the n best rows by reciprocal rank. One that leads every branch scores 1.
func fuse(n, rankConstant int, branches ...ranking) ranking {
	var fused ranking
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
