package retrieval

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/bridge"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/index"
	"github.com/parse-mcp/caddy-parse-mcp/security"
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

// Retriever searches one Parse app. It is safe for concurrent use. One from [New] runs no find
// trigger: see the package's documentation.
type Retriever struct {
	policy   *security.Policy
	engine   *search.Engine
	chunkers map[string]Chunker
	backend  *backend.Backend
	// ownsBackend is false where the Backend is an App's.
	ownsBackend bool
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
	indexes := cmp.Or(config.Indexes, new(Indexes))
	engine, err := search.New(search.Config{
		Mongo:     on.Mongo,
		Policy:    config.Policy,
		Embedders: engineEmbedders(config),
		Rerankers: engineRerankers(config.Rerankers),
		Indexes:   &indexes.pool,
		Logger:    cmp.Or(config.Logger, slog.Default()),
	})
	if err != nil {
		return nil, err
	}
	return &Retriever{policy: config.Policy, engine: engine, chunkers: maps.Clone(config.Chunkers), backend: on}, nil
}

// engineEmbedders returns those that a searchable class names. No other is asked for its Model.
func engineEmbedders(config Config) map[string]*search.Embedder {
	adapted := map[string]*search.Embedder{}
	for _, class := range config.Policy.Classes {
		embed, isSearched := class.SearchedEmbed()
		embedder := config.Embedders[embed.Embedder]
		if !isSearched || embedder == nil {
			continue
		}
		model := embedder.Model()
		adapted[embed.Embedder] = &search.Embedder{
			Provider:    model.Provider,
			Model:       model.Name,
			Dimensions:  model.Dimensions,
			Description: model.String(),
			EmbedQuery: func(ctx context.Context, text string) ([][]float32, error) {
				return embedder.Embed(ctx, ForQuery, []string{text})
			},
		}
	}
	return adapted
}

func engineRerankers(rerankers map[string]Reranker) map[string]search.Reranker {
	adapted := map[string]search.Reranker{}
	for name, reranker := range rerankers {
		if reranker == nil {
			continue
		}
		adapted[name] = func(ctx context.Context, query string, texts []string) ([]search.Relevance, error) {
			judged, err := reranker.Rerank(ctx, query, texts)
			scores := make([]search.Relevance, len(judged))
			for i, relevance := range judged {
				scores[i] = search.Relevance(relevance)
			}
			return scores, err
		}
	}
	return adapted
}

// Close releases the embedded indexes and the connections. Searches under way still finish.
func (r *Retriever) Close() {
	r.engine.Close()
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
