package search

import (
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/search/index"
)

// rankGiven is rank for a class whose rows Parse Server chooses.
func (s *keywordSearch) rankGiven(ctx context.Context, k int) (ranking, error) {
	hits, isAll, err := s.givenMatches(ctx)
	if err != nil {
		return ranking{}, err
	}
	var ranked ranking
	if !isAll {
		ranked.incomplete = fmt.Sprintf("Parse Server decides what you see of this class, and was asked about only "+
			"the first %d rows that may have these words. Use rarer words.", s.given.limit)
	}
	for batch := range slices.Chunk(hits, min(givenBatch, s.given.limit)) {
		if s.query.Match != nil {
			batch, err = s.screen(ctx, batch)
			if err != nil {
				return ranking{}, err
			}
		}
		ranked.hits = append(ranked.hits, batch...)
		if len(ranked.hits) >= k {
			ranked.hits = ranked.hits[:k]
			break
		}
	}
	return ranked, nil
}

// givenMatches returns the rows that have some of the words as Parse Server gives them, best first,
// and whether those are all.
func (s *keywordSearch) givenMatches(ctx context.Context) (hits []hit, isAll bool, err error) {
	g := s.given
	suggested, err := s.candidates(ctx, g.limit+1)
	if err != nil {
		return nil, false, err
	}
	isAll = len(suggested) <= g.limit
	if !isAll || len(suggested) > 2*givenBatch {
		if err := g.scan(ctx, len(suggested)); err != nil {
			return nil, false, err
		}
	}
	ids := idsIn(suggested[:min(len(suggested), g.limit)])
	if err := g.ask(ctx, ids); err != nil {
		return nil, false, err
	}
	if !isAll {
		ids = g.ids()
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return !g.has(id, s.required...) })
	hits, err = s.scoreGiven(ctx, ids)
	return hits, isAll || g.isWhole, err
}

// scoreGiven scores rows by the fields that Parse Server gave as they are stored. The index's own
// scores are unfit, since their statistics include what a trigger hides.
func (s *keywordSearch) scoreGiven(ctx context.Context, ids []string) ([]hit, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	columns := s.stored(s.query.Fields)
	scratch := index.NewScratch(index.SourceOf(s.rows.View, s.class.MaxRows), columns, s.class.language)
	err := s.engine.mongo.Stored(ctx, s.rows.Among(ids), 0, columns, func(id string, row bson.Raw) {
		if ctx.Err() == nil {
			scratch.Add(id, row, func(column int) bool { return s.given.has(id, s.query.Fields[column]) })
		}
	})
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if scratch.Gaps(index.Only(ids), columns, 1).Any() {
		s.notIndexed = notAllIndexed
	}
	// Which rows without the words were read depends on hidden ones, so they are kept out of the statistics.
	having, err := s.searchIn(ctx, scratch.Keywords, index.Only(ids), len(ids))
	if err != nil {
		return nil, err
	}
	return s.searchIn(ctx, scratch.Keywords, index.Only(idsIn(having)), len(ids))
}

// searchIn returns the n best selected rows of an index in memory.
func (s *keywordSearch) searchIn(
	ctx context.Context, keywords *index.Keywords, among index.Selection, n int,
) (hits []hit, err error) {
	columns := s.stored(s.query.Fields)
	var matches []index.Match
	if s.query.Prefix {
		matches, err = keywords.Complete(ctx, s.query.Text, s.query.Fuzzy, columns[0], among, n)
	} else {
		matches, err = keywords.Search(ctx, s.query.Text, columns, among, n)
	}
	if err != nil {
		return nil, err
	}
	hits = make([]hit, len(matches))
	for i, match := range matches {
		hits[i] = hit{match.ID, match.Score}
	}
	return hits, nil
}
