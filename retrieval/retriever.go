package retrieval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/bridge"
	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/index"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	defaultMaxRows = 1_000_000
	maxDimensions  = 8192
	atlasIndexTTL  = 30 * time.Second
	lookupTimeout  = 8 * time.Second
)

// Config describes a Retriever.
type Config struct {
	// MongoURI names the app's database. Its user needs only the read role.
	MongoURI string
	// CollectionPrefix is Parse Server's collectionPrefix.
	CollectionPrefix string

	// Policy says which classes are searchable.
	Policy *security.Policy
	// Embedders holds, by name, those that the searchable classes name.
	Embedders map[string]Embedder
	// Rerankers holds, by name, those that the searchable classes name.
	Rerankers map[string]Reranker
	// Chunkers holds a Chunker by class. Default: [FixedChunker].
	Chunkers map[string]Chunker

	// Indexes, if set, is shared with other Retrievers.
	Indexes *Indexes
	// Logger is told of trouble that ends no search. Default: [slog.Default].
	Logger *slog.Logger
}

// Indexes lets Retrievers share the embedded indexes that they configure alike. Each lasts until
// the last of them is closed, so a Retriever that replaces another has nothing to load. The zero
// Indexes is ready for use.
type Indexes struct{ pool index.Pool }

// Retriever searches one Parse app. It is safe for concurrent use.
type Retriever struct {
	policy      *security.Policy
	logger      *slog.Logger
	mongo       *mongodb.Client
	classes     map[string]*searchable
	backend     *backend.Backend
	ownsBackend bool
	// atlasIndexes holds nil for a class whose MongoDB has no search.
	atlasIndexes *cache.Cache[*atlasIndex]

	keywords    map[string]*keywordClass
	textIndexes *cache.Cache[[]*textIndex]
}

// searchable is what a Retriever holds for one class.
type searchable struct {
	security.Searchable
	embed    security.Embed
	embedder Embedder
	reranker Reranker // or nil
	chunker  Chunker
	vectors  *index.Lease
	keywords *keywordClass // nil unless Hybrid
}

// New checks a Config and returns its Retriever. It dials nothing: an embedded index loads when
// its class is first searched.
func New(config Config) (*Retriever, error) {
	if config.Policy == nil {
		return nil, errors.New("a Retriever needs a Policy")
	}
	own, err := backend.OpenDatabase(mongodb.Config{URI: config.MongoURI, CollectionPrefix: config.CollectionPrefix})
	if err != nil {
		return nil, err
	}
	r, err := newOn(config, own)
	if err != nil {
		own.Close()
		return nil, err
	}
	r.ownsBackend = true
	return r, nil
}

func init() { bridge.NewRetriever = newOn }

// newOn is New on a Backend that the Retriever does not close.
func newOn(config Config, on *backend.Backend) (*Retriever, error) {
	if err := config.Policy.Validate(); err != nil {
		return nil, err
	}
	mongo := on.Mongo
	database := mongo.Config()
	config.Indexes, config.Logger = cmp.Or(config.Indexes, new(Indexes)), cmp.Or(config.Logger, slog.Default())
	r := &Retriever{
		policy: config.Policy, logger: config.Logger, mongo: mongo, classes: map[string]*searchable{},
		backend:      on,
		atlasIndexes: cache.New[*atlasIndex](len(config.Policy.Classes)+1, atlasIndexTTL, lookupTimeout),
	}
	for _, name := range slices.Sorted(maps.Keys(config.Policy.Classes)) {
		if config.Policy.Classes[name].Searchable == nil {
			continue
		}
		class, err := newSearchable(config, database, name)
		if err != nil {
			r.Close()
			return nil, fmt.Errorf("class %s: %w", name, err)
		}
		r.classes[name] = class
	}
	if err := cmp.Or(r.addKeywordClasses(config, database), r.addKeywordBranches(config, database)); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func newSearchable(config Config, database mongodb.Config, name string) (s *searchable, err error) {
	policy := config.Policy.Classes[name]
	s = &searchable{Searchable: *policy.Searchable, chunker: config.Chunkers[name]}
	s.MaxRows, s.Similarity = cmp.Or(s.MaxRows, defaultMaxRows), cmp.Or(s.Similarity, index.Cosine)
	s.RankConstant = cmp.Or(s.RankConstant, defaultRankConstant)
	if s.chunker == nil {
		s.chunker = FixedChunker{}
	}
	s.embed, _ = policy.SearchedEmbed()
	if s.embedder = config.Embedders[s.embed.Embedder]; s.embedder == nil {
		return nil, fmt.Errorf("there is no embedder %q", s.embed.Embedder)
	}
	if s.reranker = config.Rerankers[s.Rerank]; s.reranker == nil && s.Rerank != "" {
		return nil, fmt.Errorf("there is no reranker %q", s.Rerank)
	}
	model := s.embedder.Model()
	if model.Dimensions < 1 || model.Dimensions > maxDimensions {
		return nil, fmt.Errorf("searchable takes vectors of 1 to %d dimensions, and the embedder is %s", maxDimensions, model)
	}
	settings := [...]any{"vectors", name, policy.TenantScope, s.embed.Into, model, s.Similarity, s.MaxRows}
	s.vectors, err = config.Indexes.pool.Hold(index.Key{Database: database, Settings: settings}, config.Logger)
	return s, err
}

// Close releases the embedded indexes and the connections. Searches under way still finish.
func (r *Retriever) Close() {
	for _, class := range r.classes {
		class.vectors.Release()
		if class.keywords != nil {
			class.keywords.embedded.Release()
		}
	}
	for _, class := range r.keywords {
		class.embedded.Release()
	}
	if r.ownsBackend {
		r.backend.Close()
	}
}

// Access returns a principal's reach under the Retriever's Policy, for one search. The schema and
// its class-level permissions come from MongoDB, and are at most five seconds old.
func (r *Retriever) Access(ctx context.Context, principal security.Principal) (*security.Access, error) {
	schema, err := r.backend.MongoSchema(ctx)
	if err != nil {
		return nil, err
	}
	return r.policy.For(schema, principal), nil
}
