package retrieval

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// A reranker chooses among this many times the rows wanted, and at least minRerankPool.
	rerankPoolFactor = 4
	minRerankPool    = 20
	// maxRerankBytes is about the 4,096 tokens of a text that Cohere reads.
	maxRerankBytes = 16 << 10
	rerankTimeout  = 10 * time.Second
)

const notReranked = "The reranker failed, so the order and the scores are those of the search alone."

// Reranker judges how well texts answer a query. It must be safe for concurrent use.
type Reranker interface {
	// Rerank scores the texts, in any order, and may leave out all but the best. There are 1 to
	// 400, and none is blank. An error must not repeat a text or a credential.
	Rerank(ctx context.Context, query string, texts []string) ([]Relevance, error)
}

// Relevance is a Reranker's judgement of one text.
type Relevance struct {
	// Index is the text's place in the list.
	Index int
	// Score lies in 0 to 1.
	Score float64
}

// pool returns how many rows are fetched.
func (s *search) pool() int {
	if s.class.reranker == nil {
		return s.K
	}
	return max(minRerankPool, rerankPoolFactor*s.K)
}

// rerank returns the rows as they came, and a notice, if the reranker fails. The rows have passed
// the View, so the reranker gets no text that the caller could not read.
func (r *Retriever) rerank(ctx context.Context, s *search, rows []fetched) (reranked []fetched, notice string) {
	if s.class.reranker == nil || len(rows) == 0 {
		return rows, ""
	}
	texts := make([]string, len(rows))
	for i, row := range rows {
		text := strings.TrimSpace(row.text)
		texts[i] = strings.ToValidUTF8(text[:min(len(text), maxRerankBytes)], "")
	}
	patience := rerankTimeout
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/2)
	}
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	judged, err := s.class.reranker.Rerank(limited, s.Text, texts)
	if err == nil {
		if reranked, err = reorder(rows, judged); err == nil {
			return reranked, ""
		}
	}
	r.logger.WarnContext(ctx, "a reranker failed, so a search kept its own order",
		"class", s.rows.View.Class(), "reranker", s.class.Rerank, "cause", cmp.Or(security.AsError(err).Cause, err).Error())
	return rows, notReranked
}

// reorder breaks ties by the order that the rows had.
func reorder(rows []fetched, judged []Relevance) (reranked []fetched, err error) {
	judged = slices.SortedFunc(slices.Values(judged), func(a, b Relevance) int { return cmp.Or(cmp.Compare(b.Score, a.Score), a.Index-b.Index) })
	taken := make([]bool, len(rows))
	for _, j := range judged {
		if j.Index < 0 || j.Index >= len(rows) || taken[j.Index] || math.IsNaN(j.Score) {
			return nil, errors.New("it scored a text twice, or one that it was not sent, or with no number")
		}
		row := rows[j.Index]
		row.score, taken[j.Index] = j.Score, true
		reranked = append(reranked, row)
	}
	if reranked == nil {
		return nil, errors.New("it scored no text")
	}
	return reranked, nil
}
