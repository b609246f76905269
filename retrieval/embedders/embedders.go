// Package embedders holds the embedders of hosted and local providers. They batch, retry, check
// each vector and remember recent queries. No error repeats a key or a text.
package embedders

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/provider"
	"github.com/parse-mcp/caddy-parse-mcp/internal/tokens"
	"github.com/parse-mcp/caddy-parse-mcp/internal/tuning"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// A number in indented JSON takes about 30 bytes.
	replyBytesPerNumber = 64
	replyOverhead       = 1 << 20

	cachedQueries = 1024
	queryTTL      = 10 * time.Minute
	queryTimeout  = 30 * time.Second
)

// Config describes an embedder.
type Config struct {
	// URL is the API's root, such as http://127.0.0.1:11434/v1. A query is kept, as in Azure's
	// https://<resource>.openai.azure.com/openai/deployments/<name>?api-version=2024-10-21.
	// Default: the provider's own.
	URL string `json:"url,omitempty"`

	// APIKey is the provider's key. Required unless url is set.
	APIKey string `json:"api_key,omitempty"`

	// APIKeyHeader is the header that carries the key, for a gateway that has its own. Default: api-key
	// if the URL has Azure's ?api-version=, and otherwise Authorization, as a bearer token.
	APIKeyHeader string `json:"api_key_header,omitempty"`

	// Model is the provider's name for the model. Required.
	Model string `json:"model,omitempty"`

	// Dimensions is the width of a vector, at most 8192. Required.
	Dimensions int `json:"dimensions,omitempty"`

	// Shorten asks the provider to cut its vectors to that width.
	Shorten bool `json:"shorten,omitempty"`

	// QueryPrefix goes before each query, as nomic and e5 models need.
	QueryPrefix string `json:"query_prefix,omitempty"`

	// DocumentPrefix goes before each row's text. A change is not detected, so embed into a new column.
	DocumentPrefix string `json:"document_prefix,omitempty"`

	// BatchSize is the most texts in one request. Lower it for a slow or strict local server.
	// Default: the provider's limit.
	BatchSize int `json:"batch_size,omitempty"`

	// CostPerMillionTokens is the price in US dollars, from which costs are reported.
	CostPerMillionTokens float64 `json:"cost_per_million_tokens,omitempty"`
}

// Validate reports the first mistake, other than in the URL.
func (c Config) Validate() error {
	switch {
	case c.Model == "":
		return errors.New("model is required")
	case c.Dimensions < 1 || c.Dimensions > tuning.MaxDimensions:
		return fmt.Errorf("dimensions is required: the width of the model's vectors, from 1 to %d",
			tuning.MaxDimensions)
	case c.URL == "" && c.APIKey == "":
		return errors.New("api_key is required, or else the url of a server that needs none")
	case c.BatchSize < 0:
		return errors.New("batch_size cannot be negative")
	case c.CostPerMillionTokens < 0, math.IsNaN(c.CostPerMillionTokens), math.IsInf(c.CostPerMillionTokens, 0):
		return errors.New("cost_per_million_tokens must be a price in dollars, such as 0.02")
	}
	return provider.CheckKeyHeader(c.APIKeyHeader)
}

// Embedder is a [retrieval.Embedder] that calls a provider over HTTP.
type Embedder struct {
	config   Config
	dialect  dialect
	endpoint provider.Endpoint
	queries  *cache.Cache[[][]float32]
}

func newEmbedder(d dialect, config Config) (*Embedder, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	endpoint, err := provider.NewEndpoint(fault.EmbeddingProvider, provider.Address{
		Base:      cmp.Or(config.URL, d.url),
		Operation: d.operation,
		APIKey:    config.APIKey,
		KeyHeader: config.APIKeyHeader,
	})
	if err != nil {
		return nil, err
	}
	config.BatchSize = min(cmp.Or(config.BatchSize, d.maxTexts), d.maxTexts)
	return &Embedder{
		config:   config,
		dialect:  d,
		endpoint: endpoint,
		queries:  cache.New[[][]float32](cachedQueries, queryTTL, queryTimeout),
	}, nil
}

// Model implements [retrieval.Embedder].
func (e *Embedder) Model() retrieval.Model {
	return retrieval.Model{Provider: e.dialect.name, Name: e.config.Model, Dimensions: e.config.Dimensions}
}

// Endpoint returns the URL to which texts are sent, without its query.
func (e *Embedder) Endpoint() string { return e.endpoint.URL }

// Embed implements [retrieval.Embedder].
func (e *Embedder) Embed(ctx context.Context, purpose retrieval.Purpose, texts []string) ([][]float32, error) {
	if purpose != retrieval.ForQuery || len(texts) != 1 {
		return e.embed(ctx, purpose, texts)
	}
	key := sha256.Sum256([]byte(texts[0]))
	return e.queries.Get(ctx, string(key[:]), func(ctx context.Context) ([][]float32, error) {
		return e.embed(ctx, purpose, texts)
	})
}

func (e *Embedder) embed(ctx context.Context, purpose retrieval.Purpose, texts []string) ([][]float32, error) {
	prefix := e.config.DocumentPrefix
	if purpose == retrieval.ForQuery {
		prefix = e.config.QueryPrefix
	}
	inputs := make([]string, len(texts))
	for i, text := range texts {
		if text == "" {
			return nil, security.Errorf(security.InvalidArgument, "An empty text cannot be embedded.")
		}
		inputs[i] = prefix + text
	}
	vectors := make([][]float32, 0, len(inputs))
	for len(vectors) < len(inputs) {
		done := len(vectors)
		made, err := e.request(ctx, purpose, inputs[done:done+e.batchLen(texts[done:], prefix)])
		if err != nil {
			return nil, err
		}
		vectors = append(vectors, made...)
	}
	return vectors, nil
}

// BatchLen returns how many of the first documents go in one request. Embed returns nothing if any of
// its requests fails, so to keep what has been paid for, give it so many at a time.
func (e *Embedder) BatchLen(texts []string) int { return e.batchLen(texts, e.config.DocumentPrefix) }

// batchLen takes each byte for a token, so that no language can pass the provider's limit.
func (e *Embedder) batchLen(texts []string, prefix string) int {
	size := 0
	for i, text := range texts {
		size += len(prefix) + len(text)
		overflows := i > 0 && size > e.dialect.maxTokens
		if overflows || i == e.config.BatchSize {
			return i
		}
	}
	return len(texts)
}

func (e *Embedder) request(ctx context.Context, purpose retrieval.Purpose, batch []string) ([][]float32, error) {
	size := 0
	for _, input := range batch {
		size += len(input)
	}
	// Cohere sends the texts back, escaped. The bound leaves room for any width, so that a wrong one is named.
	maxBytes := replyOverhead + 6*size + len(batch)*tuning.MaxDimensions*replyBytesPerNumber
	var answer reply
	if err := e.endpoint.Post(ctx, e.dialect.request(e.config, purpose, batch), &answer, int64(maxBytes)); err != nil {
		return nil, err
	}
	spent := answer.tokens()
	if spent <= 0 {
		spent = tokens.In(size)
	}
	cost := float64(spent) * e.config.CostPerMillionTokens / 1e6
	retrieval.Record(ctx, retrieval.Usage{Calls: 1, Tokens: spent, CostUSD: cost})

	vectors, err := answer.vectors()
	if err != nil {
		return nil, e.endpoint.Faulty(err.Error())
	}
	// A query's vector is remembered for other callers, so it is always checked.
	if purpose == retrieval.ForDocument && len(vectors) == len(batch) && provider.CallerChecks(ctx) {
		return vectors, nil
	}
	if err := e.Model().Check(vectors, len(batch)); err != nil {
		return nil, e.endpoint.Faulty(err.Error())
	}
	return vectors, nil
}

var (
	_ retrieval.Embedder = (*Embedder)(nil)
	_ provider.Batcher   = (*Embedder)(nil)
)
