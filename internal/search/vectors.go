package search

import (
	"cmp"
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/index"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/provider"
)

const (
	// An index ranks roughly, so it is asked for twice the rows wanted and some spares.
	spareCandidates = 20
	minCandidates   = 40
	// widening is how many times as many it is asked for, if too few of those pass the View.
	widening = 8
)

const noVectors = "Rows match, but none has an indexed vector of the current model yet. " +
	"The operator can run: caddy parse-mcp embed"

const queryShortened = "The query is longer than the embedding model reads, so only its start was searched for."

// A vectorIndex suggests rows. It may be stale, and knows only some of the rules of a View.
type vectorIndex interface {
	// nearest returns up to n ids, after the rules that the index knows.
	nearest(ctx context.Context, query []float32, n int) ([]string, error)
	// nearestMatching is slower, and asks MongoDB which rows match. Unless it gives up, its ids
	// include the n nearest of those.
	nearestMatching(ctx context.Context, query []float32, n int) (ids []string, gaveUp bool, err error)
}

// rankByVector returns the k nearest rows.
func (s *Semantic) rankByVector(ctx context.Context, k int) (ranking, error) {
	space := s.space()
	candidates, err := s.openIndex(ctx, space)
	if err != nil {
		return ranking{}, err
	}
	notIndexed, err := s.checkGaps(ctx, candidates)
	if err != nil {
		return ranking{}, err
	}
	query, err := s.embedQuery(ctx, space)
	if err != nil {
		return ranking{}, err
	}
	exact := &scorer{mongo: s.engine.mongo, rows: s.rows, space: space, query: query, seen: map[string]bool{}}
	if s.given != nil {
		exact.given = s.given
		exact.required = s.ranksBy()
	}
	ranked, err := exact.top(ctx, candidates, k)
	if _, onAtlas := candidates.(atlasVectors); onAtlas && len(ranked.hits) == 0 {
		// The index may have been dropped, or have failed, since it was last looked at.
		s.engine.vectorIndexes.Forget(s.rows.View.Class())
		if _, err := s.atlasIndex(ctx, space); err != nil {
			return ranking{}, err
		}
	}
	if err != nil {
		return ranking{}, err
	}
	ranked.incomplete = cmp.Or(ranked.incomplete, notIndexed)
	if len(ranked.hits) == 0 && ranked.incomplete == "" {
		return s.explainNothing(ctx)
	}
	return ranked, nil
}

func (s *Semantic) space() index.Space {
	columns := s.class.embed.Columns(s.rows.View.Schema())
	return index.Space{
		Column:     columns.Vector,
		Meta:       columns.Meta,
		Provider:   s.class.embedder.Provider,
		Model:      s.class.embedder.Model,
		Dimensions: s.class.embedder.Dimensions,
		Similarity: s.class.Similarity,
	}
}

func (s *Semantic) openIndex(ctx context.Context, space index.Space) (vectorIndex, error) {
	found, err := s.atlasIndex(ctx, space)
	if err != nil {
		return nil, err
	}
	if found != nil {
		forget := func() { s.engine.vectorIndexes.Forget(s.rows.View.Class()) }
		return atlasVectors{mongo: s.engine.mongo, rows: s.rows, space: space, index: found, forget: forget}, nil
	}
	source := index.SourceOf(s.rows.View, s.class.MaxRows)
	vectors, err := s.class.vectors.Vectors(source, space)
	if err != nil {
		return nil, err
	}
	if err := vectors.Ready(ctx); err != nil {
		return nil, err
	}
	return embeddedVectors{mongo: s.engine.mongo, rows: s.rows, vectors: vectors, maxRows: source.MaxRows}, nil
}

// checkGaps returns a notice if the index is the embedded one, and lacks rows of the caller's.
func (s *Semantic) checkGaps(ctx context.Context, candidates vectorIndex) (string, error) {
	embedded, isEmbedded := candidates.(embeddedVectors)
	if !isEmbedded || !embedded.vectors.Gaps(index.Readable(s.rows.View), nil, 1).Any() {
		return "", nil
	}
	among, err := s.engine.findable(ctx, s.rows, embedded.maxRows)
	if err != nil {
		return "", err
	}
	check := gapCheck{mongo: s.engine.mongo, rows: s.rows, given: s.given}
	check.find = func(among index.Selection, n int) index.Gaps { return embedded.vectors.Gaps(among, nil, n) }
	return check.notice(ctx, among)
}

func (s *Semantic) embedQuery(ctx context.Context, space index.Space) ([]float32, error) {
	if s.query.BeforeEmbed != nil {
		if err := s.query.BeforeEmbed(s.rows.View); err != nil {
			return nil, err
		}
	}
	vectors, err := s.embedShortening(ctx)
	if err != nil {
		return nil, err
	}
	if len(vectors) != 1 || !space.Holds(vectors[0]) {
		cause := fmt.Errorf("embedder %s gave a vector that is missing, of another width, zero or not finite",
			s.class.embedder.Description)
		failure := fault.Embedder.Outage(cause)
		failure.Message = "The embedder gave no usable vector for this query. Try other words."
		return nil, failure
	}
	return vectors[0], nil
}

// embedShortening embeds as much of the query as the model reads.
func (s *Semantic) embedShortening(ctx context.Context) ([][]float32, error) {
	text := s.query.Text
	for {
		vectors, err := s.class.embedder.EmbedQuery(ctx, text)
		shorter, canShorten := provider.Shorten(text)
		if !provider.RefusesSize(err) || !canShorten {
			return vectors, err
		}
		text = shorter
		s.shortened = queryShortened
	}
}

// explainNothing keeps rows that nobody has embedded from passing for no match.
func (s *Semantic) explainNothing(ctx context.Context) (ranking, error) {
	if s.given != nil {
		return s.explainNothingGiven(ctx)
	}
	withText := s.rows
	var anyText bson.A
	for _, field := range s.textFields {
		anyText = append(anyText, bson.M{field: bson.M{"$gt": ""}})
	}
	withText.Stored = bson.D{{Key: "$or", Value: anyText}}
	ids, err := s.engine.mongo.IDs(ctx, withText, 1)
	if err != nil || len(ids) == 0 {
		return ranking{}, err
	}
	return ranking{incomplete: noVectors}, nil
}

// A scorer reads suggested rows under the real View, and scores the vectors that they hold by then.
// So a stale index can miss a row, but can neither leak one nor misplace it.
type scorer struct {
	mongo *mongodb.Client
	rows  mongodb.Matching
	space index.Space
	query []float32
	seen  map[string]bool
	hits  []hit

	// given, unless nil, must confirm each hit, with the required columns as they are stored.
	given    *given
	required []string
}

// top widens until it has some more than the rows wanted, since the last few of a rough order are unsure.
func (s *scorer) top(ctx context.Context, candidates vectorIndex, k int) (ranking, error) {
	n := max(minCandidates, 2*k+spareCandidates)
	enough := k + min(k, spareCandidates/2)
	for _, wanted := range []int{n, widening * n} {
		ids, err := candidates.nearest(ctx, s.query, wanted)
		if err != nil {
			return ranking{}, err
		}
		if err := s.score(ctx, ids); err != nil {
			return ranking{}, err
		}
		// Atlas counts rows that were just deleted, so only a much shorter list shows that there are no more.
		if len(s.hits) >= enough || len(ids) < wanted/2 {
			return ranking{hits: bestOf(s.hits, k)}, nil
		}
	}
	if s.given != nil {
		return s.topGiven(ctx, candidates, k)
	}
	ids, stopped, err := candidates.nearestMatching(ctx, s.query, n)
	if err != nil {
		return ranking{}, err
	}
	if err := s.score(ctx, ids); err != nil {
		return ranking{}, err
	}
	ranked := ranking{hits: bestOf(s.hits, k)}
	if stopped && len(s.hits) < k {
		ranked.incomplete = gaveUp
	}
	return ranked, nil
}

func (s *scorer) score(ctx context.Context, ids []string) error {
	hits, err := s.scoreStored(ctx, ids)
	if err == nil && s.given != nil {
		hits, err = s.confirmed(ctx, hits)
	}
	s.hits = append(s.hits, hits...)
	return err
}

// scoreStored scores those of some rows that it has not been given before.
func (s *scorer) scoreStored(ctx context.Context, ids []string) ([]hit, error) {
	var unseen []string
	for _, id := range ids {
		if !s.seen[id] {
			s.seen[id] = true
			unseen = append(unseen, id)
		}
	}
	if len(unseen) == 0 {
		return nil, nil
	}
	var hits []hit
	vector := make([]float32, s.space.Dimensions)
	err := s.mongo.Stored(ctx, s.rows.Among(unseen), 0, s.space.Columns(), func(id string, row bson.Raw) {
		if s.space.Read(row, vector) {
			hits = append(hits, hit{id, s.space.Score(s.query, vector)})
		}
	})
	return hits, err
}

// embeddedVectors is the index in memory, which knows the ACL and the tenant.
type embeddedVectors struct {
	mongo   *mongodb.Client
	rows    mongodb.Matching
	vectors *index.Vectors
	maxRows int
}

func (e embeddedVectors) nearest(_ context.Context, query []float32, n int) ([]string, error) {
	return e.vectors.Nearest(query, index.Readable(e.rows.View), n), nil
}

func (e embeddedVectors) nearestMatching(ctx context.Context, query []float32, n int) ([]string, bool, error) {
	ids, err := e.mongo.IDs(ctx, e.rows, e.maxRows+1)
	if err != nil {
		return nil, false, err
	}
	return e.vectors.Nearest(query, index.Only(ids), n), len(ids) > e.maxRows, nil
}
