// Package search is the engine behind package retrieval. It ranks a class's rows by vectors, by
// words or by both, on Atlas or on an index in memory. It decides no policy: an index only
// suggests rows, and each is then read under the caller's View, from MongoDB or, where Parse
// Server chooses the rows, through it.
package search

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/index"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
	"github.com/parse-mcp/caddy-parse-mcp/internal/tuning"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// atlasIndexTTL is how long the list of a class's Atlas indexes is remembered.
	atlasIndexTTL = 30 * time.Second
)

// Config describes an Engine. Its maps may be nil, and the rest is required.
type Config struct {
	// Mongo stays open when the Engine closes.
	Mongo *mongodb.Client
	// Policy is valid.
	Policy    *security.Policy
	Embedders map[string]*Embedder
	Rerankers map[string]Reranker
	Indexes   *index.Pool
	Logger    *slog.Logger
}

// Embedder is what a search needs of an embedding model.
type Embedder struct {
	Provider   string
	Model      string
	Dimensions int
	// Description names the model for the operator.
	Description string
	// EmbedQuery should return one vector.
	EmbedQuery func(ctx context.Context, text string) ([][]float32, error)
}

// Engine searches one Parse app. It is safe for concurrent use.
type Engine struct {
	mongo  *mongodb.Client
	logger *slog.Logger

	// Both maps are by the names that the policy gives its classes: see [settingsOf].
	semantic map[string]*semanticClass
	keywords map[string]*keywordClass
	leases   []*index.Lease

	// vectorIndexes holds nil for a class whose MongoDB has no search.
	vectorIndexes *cache.Cache[*atlasIndex]
	textIndexes   *cache.Cache[[]*textIndex]
}

// semanticClass is what an Engine holds for a searchable class.
type semanticClass struct {
	security.Searchable
	// policyName is the class's name as the operator wrote it.
	policyName string
	embed      security.Embed
	embedder   *Embedder
	reranker   Reranker // or nil
	vectors    *index.Lease
	keywords   *keywordClass // nil unless Hybrid
}

// keywordClass is what an Engine holds for a class whose words are searched.
type keywordClass struct {
	security.TextSearch
	language words.Language
	embedded *index.Lease
}

// These two hold all that the operator wrote that shapes an embedded index. Engines share an index
// only if they are equal.
type (
	vectorSettings struct {
		class, tenantScope, column string
		provider, model            string
		dimensions                 int
		similarity                 string
		maxRows                    int
	}
	keywordSettings struct {
		class, tenantScope, fields string
		language                   words.Language
		maxRows                    int
	}
)

// New returns an Engine. It contacts nothing: an embedded index loads when it is first searched.
func New(config Config) (*Engine, error) {
	size := len(config.Policy.Classes) + 1
	e := &Engine{
		mongo:         config.Mongo,
		logger:        config.Logger,
		semantic:      map[string]*semanticClass{},
		keywords:      map[string]*keywordClass{},
		vectorIndexes: cache.New[*atlasIndex](size, atlasIndexTTL, backend.LookupTimeout),
		textIndexes:   cache.New[[]*textIndex](size, atlasIndexTTL, backend.LookupTimeout),
	}
	// A hybrid search uses what the first two steps have made.
	for _, add := range []func(Config, string) error{e.addSemantic, e.addKeywords, e.addKeywordBranch} {
		for _, name := range slices.Sorted(maps.Keys(config.Policy.Classes)) {
			if err := add(config, name); err != nil {
				e.Close()
				return nil, fmt.Errorf("class %s: %w", name, err)
			}
		}
	}
	return e, nil
}

// Close releases the embedded indexes. Searches under way still finish.
func (e *Engine) Close() {
	for _, lease := range e.leases {
		lease.Release()
	}
}

func (e *Engine) hold(config Config, settings any) *index.Lease {
	lease := config.Indexes.Hold(e.mongo, settings, e.logger)
	e.leases = append(e.leases, lease)
	return lease
}

func (e *Engine) addSemantic(config Config, name string) error {
	policy := config.Policy.Classes[name]
	if policy.Searchable == nil {
		return nil
	}
	class := &semanticClass{Searchable: *policy.Searchable, policyName: name}
	class.Similarity = cmp.Or(class.Similarity, tuning.Cosine)
	class.embed, _ = policy.SearchedEmbed() // a valid policy has one
	class.embedder = config.Embedders[class.embed.Embedder]
	class.reranker = config.Rerankers[class.Rerank]
	switch {
	case class.embedder == nil:
		return fmt.Errorf("there is no embedder %q", class.embed.Embedder)
	case class.reranker == nil && class.Rerank != "":
		return fmt.Errorf("there is no reranker %q", class.Rerank)
	case class.embedder.Dimensions < 1 || class.embedder.Dimensions > tuning.MaxDimensions:
		return fmt.Errorf("searchable takes vectors of 1 to %d dimensions, and the embedder is %s",
			tuning.MaxDimensions, class.embedder.Description)
	}
	class.vectors = e.hold(config, vectorSettings{
		class:       name,
		tenantScope: policy.TenantScope,
		column:      class.embed.Into,
		provider:    class.embedder.Provider,
		model:       class.embedder.Model,
		dimensions:  class.embedder.Dimensions,
		similarity:  class.Similarity,
		maxRows:     class.MaxRows,
	})
	e.semantic[name] = class
	return nil
}

func (e *Engine) addKeywords(config Config, name string) error {
	search := config.Policy.Classes[name].TextSearch
	if search == nil {
		return nil
	}
	class, err := e.newKeywordClass(config, name, *search)
	if err != nil {
		return err
	}
	e.keywords[name] = class
	return nil
}

// addKeywordBranch gives a hybrid class the index of its text_search or, with none, one over its
// embed's sources, which opens no keyword tool.
func (e *Engine) addKeywordBranch(config Config, name string) error {
	class := e.semantic[name]
	if class == nil || !class.Hybrid {
		return nil
	}
	if keywords := e.keywords[name]; keywords != nil {
		class.keywords = keywords
		return nil
	}
	sources := security.TextSearch{Fields: class.embed.Fields, MaxRows: class.MaxRows}
	if class.Index == tuning.Embedded {
		sources.Index = tuning.Embedded
	}
	keywords, err := e.newKeywordClass(config, name, sources)
	if err != nil {
		return fmt.Errorf("hybrid: %w", err)
	}
	class.keywords = keywords
	return nil
}

func (e *Engine) newKeywordClass(config Config, name string, search security.TextSearch) (*keywordClass, error) {
	class := &keywordClass{TextSearch: search, language: cmp.Or(words.Language(search.Language), words.English)}
	if !slices.Contains(words.Languages(), string(class.language)) {
		return nil, fmt.Errorf("text_search has no language %s: use one of %s",
			names.Quote(search.Language), strings.Join(words.Languages(), ", "))
	}
	if class.MaxRows > index.MaxKeywordRows {
		return nil, fmt.Errorf("the max_rows of text_search can be at most %d", index.MaxKeywordRows)
	}
	class.embedded = e.hold(config, keywordSettings{
		class:       name,
		tenantScope: config.Policy.Classes[name].TenantScope,
		fields:      strings.Join(class.Fields, " "),
		language:    class.language,
		maxRows:     class.MaxRows,
	})
	return class, nil
}

// settingsOf returns what is held for a View's class, under whichever name the operator gave it.
// Call it only once the View's own policy has opened the class to this kind of search. The View has
// then shown that one spelling means its class, and the class's own name is tried first. So the
// settings of an app's own User never serve _User.
func settingsOf[T any](byPolicyName map[string]*T, view *security.View) *T {
	appHasNone := func(string) bool { return false }
	for _, name := range names.ClassSpellings(view.Class(), appHasNone) {
		if settings := byPolicyName[name]; settings != nil {
			return settings
		}
	}
	return nil
}
