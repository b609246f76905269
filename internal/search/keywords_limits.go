package search

import (
	"context"
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
)

// This file keeps a search within what Atlas Search can do.

const (
	// maxClauses leaves room for the filter in the 1,024 that Atlas allows on its shared tiers. A query
	// has one for each of its terms in each path.
	maxClauses = 1000
	// cautiousClauses allows for an analyzer of the operator's that cuts a word into several terms.
	cautiousClauses = maxClauses / 8
	// completionClauses is how many a term takes in a completion, which also seeks it as a whole word.
	completionClauses = 2
	// minPieceDepth is how many rows each piece of a long query ranks at least, so that their sums tell.
	minPieceDepth = 1000
	// shortStartScore is for a row that only a start too short for the index has found.
	shortStartScore = 0.1
)

// searchAtlas tries again with the plainest search if Atlas refuses one, as it does when an edit of the
// index has taken effect since it was last looked at.
func (s *keywordSearch) searchAtlas(ctx context.Context, search mongodb.TextSearch, n int) ([]hit, error) {
	hits, err := s.searchInPieces(ctx, search, maxClauses, n)
	if !errors.Is(err, mongodb.ErrSearchRefused) {
		return hits, err
	}
	search.Alternates = nil
	search.Tokens = func(string) bool { return false }
	s.engine.textIndexes.Forget(s.rows.View.Class())
	return s.searchInPieces(ctx, search, cautiousClauses, n)
}

// searchInPieces adds up each row's scores, as Atlas does for the words of one query.
func (s *keywordSearch) searchInPieces(ctx context.Context, search mongodb.TextSearch, clauses, n int) ([]hit, error) {
	perTerm := len(search.Paths) + len(search.Alternates)
	if search.Prefix {
		perTerm = completionClauses
	}
	pieces := piecesOf(search.Text, max(1, clauses/perTerm))
	depth := n
	if len(pieces) > 1 {
		depth = max(n, minPieceDepth)
	}
	sums := map[string]float64{}
	for _, piece := range pieces {
		search.Text = piece
		err := s.engine.mongo.SearchText(ctx, s.rows, search, depth, func(id string, score float64) {
			sums[id] += score
		})
		if err != nil {
			return nil, err
		}
	}
	hits := make([]hit, 0, len(sums))
	for id, sum := range sums {
		hits = append(hits, hit{id, sum})
	}
	// Atlas leaves the order of equal scores to chance.
	return bestOf(hits, n), nil
}

// piecesOf cuts a text into pieces in which none of Lucene's usual analyzers finds more terms than so many.
func piecesOf(text string, maxTerms int) []string {
	var pieces []string
	start, terms := 0, 0
	inWord := false
	for i, r := range text {
		standsAlone := words.IsGram(string(r)) || unicode.Is(unicode.So, r)
		isOfWord := !standsAlone && unicode.In(r, unicode.L, unicode.M, unicode.N)
		startsTerm := standsAlone || (isOfWord && !inWord)
		inWord = isOfWord
		if !startsTerm {
			continue
		}
		if terms == maxTerms {
			pieces = append(pieces, text[start:i])
			start = i
			terms = 0
		}
		terms++
	}
	return append(pieces, text[start:])
}

// completeOnAtlas asks MongoDB itself about the starts that are shorter than any in the index.
func (s *keywordSearch) completeOnAtlas(
	ctx context.Context, index *textIndex, search mongodb.TextSearch, n int,
) ([]hit, error) {
	column := search.Paths[0]
	shortest := index.minGrams(column)
	var patterns []string
	longest := 0
	for _, word := range words.Typed(search.Text).Words() {
		length := utf8.RuneCountInString(word.Term)
		longest = max(longest, length)
		if length < shortest {
			patterns = append(patterns, words.StartPattern(word.Term))
		}
	}
	var hits []hit
	if longest >= shortest {
		search.Fuzzy = search.Fuzzy && longest >= words.MinFuzzyLength
		found, err := s.searchAtlas(ctx, search, n)
		if err != nil {
			return nil, err
		}
		hits = found
	}
	if len(patterns) == 0 || len(hits) == n {
		return hits, nil
	}
	starting := s.rows
	starting.Stored = bson.D{{Key: column, Value: bson.Regex{Pattern: strings.Join(patterns, "|")}}}
	ids, err := s.engine.mongo.IDs(ctx, starting, n)
	if err != nil {
		return nil, err
	}
	return withFurther(hits, ids, n), nil
}

// withFurther puts after some hits the rows that are not among them, up to n in all.
func withFurther(hits []hit, ids []string, n int) []hit {
	score := shortStartScore
	has := make(map[string]bool, len(hits))
	for _, h := range hits {
		has[h.id] = true
		score = min(score, h.score)
	}
	slices.Sort(ids)
	for _, id := range ids {
		if !has[id] && len(hits) < n {
			hits = append(hits, hit{id, score})
		}
	}
	return hits
}
