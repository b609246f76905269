// Package rerankers holds the rerankers of hosted providers. No error repeats a key or a text.
package rerankers

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/provider"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

const maxReplyBytes = 1 << 20

// Config describes a reranker.
type Config struct {
	// URL is the API's root, such as https://api.cohere.com/v2. Default: the provider's own.
	URL string `json:"url,omitempty"`

	// APIKey is the provider's key. Required unless url is set.
	APIKey string `json:"api_key,omitempty"`

	// APIKeyHeader is the header that carries the key, for a gateway that has its own. Default: api-key
	// if the URL has Azure's ?api-version=, and otherwise Authorization, as a bearer token.
	APIKeyHeader string `json:"api_key_header,omitempty"`

	// Model is the provider's name for the model. Required.
	Model string `json:"model,omitempty"`

	// TopN is the most rows that a search then returns. Default: as many as it asked for.
	TopN int `json:"top_n,omitempty"`
}

// Validate reports the first mistake, other than in the URL.
func (c Config) Validate() error {
	switch {
	case c.Model == "":
		return errors.New("model is required")
	case c.URL == "" && c.APIKey == "":
		return errors.New("api_key is required, or else the url of a server that needs none")
	case c.TopN < 0:
		return errors.New("top_n cannot be negative")
	}
	return provider.CheckKeyHeader(c.APIKeyHeader)
}

// Reranker is a [retrieval.Reranker] that calls a provider over HTTP.
type Reranker struct {
	config   Config
	endpoint provider.Endpoint
	// limit puts the number of results where the provider expects it.
	limit func(*request, int)
}

// Cohere returns a reranker for Cohere. It dials nothing.
func Cohere(config Config) (*Reranker, error) {
	return newReranker(config, "https://api.cohere.com/v2", func(r *request, n int) { r.TopN = n })
}

// Voyage returns a reranker for Voyage AI. It dials nothing.
func Voyage(config Config) (*Reranker, error) {
	return newReranker(config, "https://api.voyageai.com/v1", func(r *request, n int) { r.TopK = n })
}

func newReranker(config Config, defaultURL string, limit func(*request, int)) (*Reranker, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	endpoint, err := provider.NewEndpoint(fault.Reranker, provider.Address{
		Base:      cmp.Or(config.URL, defaultURL),
		Operation: "/rerank",
		APIKey:    config.APIKey,
		KeyHeader: config.APIKeyHeader,
	})
	if err != nil {
		return nil, err
	}
	return &Reranker{config: config, endpoint: endpoint, limit: limit}, nil
}

// Endpoint returns the URL to which texts are sent, without its query.
func (r *Reranker) Endpoint() string { return r.endpoint.URL }

type request struct {
	Model     string   `json:"model"`
	Query     string   `json:"query"`
	Documents []string `json:"documents"`
	TopN      int      `json:"top_n,omitempty"`
	TopK      int      `json:"top_k,omitempty"`
}

// Shrink implements [provider.Shrinker]. Cutting the longest texts, and not dividing them among
// requests, also serves under a limit on the tokens of a minute.
func (r *request) Shrink() bool {
	longest := len(r.Query)
	for _, text := range r.Documents {
		longest = max(longest, len(text))
	}
	if longest <= provider.MinTextBytes {
		return false
	}
	limit := max(longest/2, provider.MinTextBytes)
	r.Query = provider.Cut(r.Query, limit)
	for i, text := range r.Documents {
		r.Documents[i] = provider.Cut(text, limit)
	}
	return true
}

type result struct {
	Index *int
	Score *float64 `json:"relevance_score"`
}

// Rerank implements [retrieval.Reranker].
func (r *Reranker) Rerank(ctx context.Context, query string, texts []string) ([]retrieval.Relevance, error) {
	wanted := len(texts)
	if r.config.TopN > 0 {
		wanted = min(wanted, r.config.TopN)
	}
	asked := request{Model: r.config.Model, Query: query, Documents: slices.Clone(texts)}
	r.limit(&asked, wanted)
	// Cohere answers with Results, and Voyage with Data.
	var reply struct{ Results, Data []result }
	if err := r.endpoint.Post(ctx, &asked, &reply, maxReplyBytes); err != nil {
		return nil, err
	}
	var judged []retrieval.Relevance
	for _, item := range slices.Concat(reply.Results, reply.Data) {
		if item.Index != nil && item.Score != nil {
			judged = append(judged, retrieval.Relevance{Index: *item.Index, Score: *item.Score})
		}
	}
	if len(judged) != wanted {
		return nil, r.endpoint.Faulty("the reply does not score as many texts as were asked for: check url")
	}
	return judged, nil
}

var _ retrieval.Reranker = (*Reranker)(nil)
