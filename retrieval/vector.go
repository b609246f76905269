package retrieval

import (
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/index"
)

const (
	// An index ranks roughly, so it is asked for twice the rows wanted and some spares.
	spareCandidates = 20
	minCandidates   = 40
	widening        = 8
)

const (
	gaveUp    = "The search stopped before it had found enough rows that match. Narrow the filter."
	noVectors = "Rows match, but none has an indexed vector of the current model yet. The operator can run: caddy parse-mcp embed"
)

// A vectorIndex suggests rows. It may be stale, and knows only some of the rules of a View.
type vectorIndex interface {
	// nearest returns up to n ids, after the rules that the index knows.
	nearest(ctx context.Context, query []float32, n int) ([]string, error)
	// nearestMatching is slower, and asks MongoDB which rows match. Unless it gives up, its ids
	// include the n nearest of those.
	nearestMatching(ctx context.Context, query []float32, n int) (ids []string, gaveUp bool, err error)
}

// rankByVector returns the k nearest rows.
func (r *Retriever) rankByVector(ctx context.Context, s *search, k int) (ranking, error) {
	columns, model := s.class.embed.Columns(s.rows.View.Schema()), s.class.embedder.Model()
	space := index.Space{
		Column: columns.Vector, Meta: columns.Meta, Similarity: s.class.Similarity,
		Provider: model.Provider, Model: model.Name, Dimensions: model.Dimensions,
	}
	candidates, err := r.openIndex(ctx, s, space)
	if err != nil {
		return ranking{}, err
	}
	query, err := s.embedQuery(ctx, space)
	if err != nil {
		return ranking{}, err
	}
	exact := &scorer{mongo: r.mongo, rows: s.rows, space: space, query: query, seen: map[string]bool{}}
	ranked, err := exact.top(ctx, candidates, k)
	if _, onAtlas := candidates.(atlas); onAtlas && len(ranked.hits) == 0 {
		// The index may have been dropped, or have failed, since it was last looked at.
		r.atlasIndexes.Forget(s.rows.View.Class())
		if _, err := r.atlasIndex(ctx, s, space); err != nil {
			return ranking{}, err
		}
	}
	if err == nil && len(ranked.hits) == 0 && ranked.incomplete == "" {
		ranked.incomplete, err = r.explainNothing(ctx, s)
	}
	return ranked, err
}

func (r *Retriever) openIndex(ctx context.Context, s *search, space index.Space) (vectorIndex, error) {
	found, err := r.atlasIndex(ctx, s, space)
	if err != nil {
		return nil, err
	}
	if found != nil {
		return atlas{r.mongo, s.rows, space, found}, nil
	}
	vectors, err := s.class.vectors.Vectors(index.SourceOf(s.rows.View, s.class.MaxRows), space)
	if err != nil {
		return nil, err
	}
	return embedded{r.mongo, s.rows, vectors, s.class.MaxRows}, vectors.Ready(ctx)
}

func (s *search) embedQuery(ctx context.Context, space index.Space) ([]float32, error) {
	if s.BeforeEmbed != nil {
		if err := s.BeforeEmbed(s.rows.View); err != nil {
			return nil, err
		}
	}
	vectors, err := s.class.embedder.Embed(ctx, ForQuery, []string{s.Text})
	if err != nil {
		return nil, err
	}
	if len(vectors) != 1 || !space.Holds(vectors[0]) {
		failure := fault.Embedder.Outage(fmt.Errorf("embedder %s gave a vector that is missing, of another width, zero or not finite", s.class.embedder.Model()))
		failure.Message = "The embedder gave no usable vector for this query. Try other words."
		return nil, failure
	}
	return vectors[0], nil
}

// explainNothing keeps rows that nobody has embedded from passing for no match.
func (r *Retriever) explainNothing(ctx context.Context, s *search) (reason string, err error) {
	rows := s.rows
	rows.Stored = bson.D{{Key: s.TextField, Value: bson.M{"$gt": ""}}}
	err = r.mongo.Stored(ctx, rows, 1, nil, func(string, bson.Raw) { reason = noVectors })
	return reason, err
}

// A scorer reads suggested rows under the real View, and scores the vectors that they hold now.
// So a stale index can miss a row, but can neither leak one nor misplace it.
type scorer struct {
	mongo *mongodb.Client
	rows  mongodb.Matching
	space index.Space
	query []float32
	seen  map[string]bool
	hits  []hit
}

// top widens until it has some more than the rows wanted, since the last few of a rough order are unsure.
func (s *scorer) top(ctx context.Context, candidates vectorIndex, k int) (ranking, error) {
	n, enough := max(minCandidates, 2*k+spareCandidates), k+min(k, spareCandidates/2)
	for _, wanted := range []int{n, widening * n} {
		ids, err := candidates.nearest(ctx, s.query, wanted)
		if err == nil {
			err = s.score(ctx, ids)
		}
		// Atlas counts rows that were just deleted, so only a much shorter list shows that there are no more.
		if err != nil || len(s.hits) >= enough || len(ids) < wanted/2 {
			return s.best(k, false), err
		}
	}
	ids, stopped, err := candidates.nearestMatching(ctx, s.query, n)
	if err == nil {
		err = s.score(ctx, ids)
	}
	return s.best(k, stopped), err
}

func (s *scorer) score(ctx context.Context, ids []string) error {
	if ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return s.seen[id] }); len(ids) == 0 {
		return nil
	}
	for _, id := range ids {
		s.seen[id] = true
	}
	vector := make([]float32, s.space.Dimensions)
	return s.mongo.Stored(ctx, s.rows.Among(ids), 0, s.space.Columns(), func(id string, row bson.Raw) {
		if s.space.Read(row, vector) {
			s.hits = append(s.hits, hit{id, s.space.Score(s.query, vector)})
		}
	})
}

func (s *scorer) best(k int, stopped bool) ranking {
	ranked := ranking{hits: bestOf(s.hits, k)}
	if stopped && len(s.hits) < k {
		ranked.incomplete = gaveUp
	}
	return ranked
}

// embedded is the index in memory, which knows the ACL and the tenant.
type embedded struct {
	mongo   *mongodb.Client
	rows    mongodb.Matching
	vectors *index.Vectors
	maxRows int
}

func (e embedded) nearest(_ context.Context, query []float32, n int) ([]string, error) {
	return e.vectors.Nearest(query, index.Readable(e.rows.View), n), nil
}

func (e embedded) nearestMatching(ctx context.Context, query []float32, n int) ([]string, bool, error) {
	ids, err := idsOf(ctx, e.mongo, e.rows, e.maxRows+1)
	return e.vectors.Nearest(query, index.Only(ids), n), len(ids) > e.maxRows, err
}

func idsOf(ctx context.Context, mongo *mongodb.Client, rows mongodb.Matching, limit int) (ids []string, err error) {
	err = mongo.Stored(ctx, rows, limit, nil, func(id string, _ bson.Raw) { ids = append(ids, id) })
	return ids, err
}
