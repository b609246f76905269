package search

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/provider"
)

const (
	// A reranker chooses among this many times the rows wanted, and at least minRerankRows.
	rerankFactor  = 4
	minRerankRows = 20
	// maxRerankBytes is about the 4,096 tokens of a text that Cohere reads.
	maxRerankBytes = 16 << 10
	rerankTimeout  = 10 * time.Second
)

const notReranked = "The reranker failed, so the order and the scores are those of the search alone."

// Reranker scores texts against a query, in any order, and may leave out all but the best.
type Reranker func(ctx context.Context, query string, texts []string) ([]Relevance, error)

// Relevance is the score of the text at an index.
type Relevance struct {
	Index int
	Score float64
}

func (s *Semantic) rowsToFetch() int {
	if s.class.reranker == nil {
		return s.query.K
	}
	return max(minRerankRows, rerankFactor*s.query.K)
}

// rerank returns the rows as they came, and a notice, if the reranker fails. The rows have passed
// the View, so the reranker gets no text that the caller could not read.
func (s *Semantic) rerank(ctx context.Context, rows []fetched) (reranked []fetched, notice string) {
	if s.class.reranker == nil || len(rows) == 0 {
		return rows, ""
	}
	reranked, err := s.askReranker(ctx, rows)
	if err != nil {
		s.engine.logger.WarnContext(ctx, "a reranker failed, so a search kept its own order",
			"class", s.rows.View.Class(), "reranker", s.class.Rerank, "cause", fault.Cause(err).Error())
		return rows, notReranked
	}
	return reranked, ""
}

func (s *Semantic) askReranker(ctx context.Context, rows []fetched) ([]fetched, error) {
	texts := make([]string, len(rows))
	for i, row := range rows {
		texts[i] = provider.Cut(strings.TrimSpace(row.text), maxRerankBytes)
	}
	// Half of the call's time is kept, to answer without the reranker.
	timeout := rerankTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	scores, err := s.class.reranker(ctx, s.query.Text, texts)
	if err != nil {
		return nil, err
	}
	return reorder(rows, scores)
}

// reorder breaks ties by the order that the rows had.
func reorder(rows []fetched, scores []Relevance) ([]fetched, error) {
	if len(scores) == 0 {
		return nil, errors.New("it scored no text")
	}
	scores = slices.SortedFunc(slices.Values(scores), func(a, b Relevance) int {
		return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.Index, b.Index))
	})
	var reranked []fetched
	taken := make([]bool, len(rows))
	for _, scored := range scores {
		if scored.Index < 0 || scored.Index >= len(rows) || taken[scored.Index] || math.IsNaN(scored.Score) {
			return nil, errors.New("it scored a text twice, or one that it was not sent, or with no number")
		}
		taken[scored.Index] = true
		row := rows[scored.Index]
		row.score = scored.Score
		reranked = append(reranked, row)
	}
	return reranked, nil
}
