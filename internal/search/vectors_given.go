package search

import (
	"context"
	"slices"

	"github.com/tidwall/gjson"
)

// explainRows is how many of the caller's rows are read to say why nothing was found.
const explainRows = 200

const textChanged = "Parse Server gives you a field that this search ranks or filters by otherwise than it is " +
	"stored, so those rows cannot be found by meaning. Use query_class."

// confirmed returns those of some hits that Parse Server gives with the required columns as they are stored.
func (s *scorer) confirmed(ctx context.Context, hits []hit) ([]hit, error) {
	if err := s.given.ask(ctx, idsIn(hits)); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(hits, func(h hit) bool { return !s.given.has(h.id, s.required...) }), nil
}

// topGiven ends a search whose nearest rows Parse Server withholds. If the caller has few rows it
// scores them all. Otherwise it goes on down the index, as far as the bound.
func (s *scorer) topGiven(ctx context.Context, candidates vectorIndex, k int) (ranking, error) {
	g := s.given
	if err := g.scan(ctx, g.limit); err != nil {
		return ranking{}, err
	}
	if g.isWhole {
		err := s.score(ctx, g.ids(s.required...))
		return ranking{hits: bestOf(s.hits, k)}, err
	}
	ids, stopped, err := candidates.nearestMatching(ctx, s.query, g.limit)
	if err != nil {
		return ranking{}, err
	}
	hits, err := s.scoreStored(ctx, ids)
	if err != nil {
		return ranking{}, err
	}
	found := 0
	for batch := range slices.Chunk(bestOf(hits, len(hits)), givenBatch) {
		kept, err := s.confirmed(ctx, batch)
		if err != nil {
			return ranking{}, err
		}
		s.hits = append(s.hits, kept...)
		found += len(kept)
		if found >= k {
			break
		}
	}
	ranked := ranking{hits: bestOf(s.hits, k)}
	if len(s.hits) < k && (stopped || len(ids) >= g.limit) {
		ranked.incomplete = gaveUp
	}
	return ranked, nil
}

// explainNothingGiven is explainNothing from the caller's first rows, since no other may decide what is said.
func (s *Semantic) explainNothingGiven(ctx context.Context) (ranking, error) {
	g, err := s.engine.openGiven(ctx, s.rows.View, s.ranksBy())
	if err != nil || g == nil {
		return ranking{}, err
	}
	if err := g.scan(ctx, explainRows); err != nil {
		return ranking{}, err
	}
	unchanged := g.ids(s.ranksBy()...)
	if len(unchanged) < len(g.ids()) {
		return ranking{incomplete: textChanged}, nil
	}
	withText := slices.DeleteFunc(unchanged, func(id string) bool {
		return s.textOf(gjson.ParseBytes(g.rows[id].shaped)) == ""
	})
	if len(withText) == 0 {
		return ranking{}, nil
	}
	ids, err := s.engine.mongo.IDs(ctx, s.rows.Among(withText), 1)
	if err != nil || len(ids) == 0 {
		return ranking{}, err
	}
	return ranking{incomplete: noVectors}, nil
}
