package harness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"math"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
)

// What a Provider accepts and makes.
const (
	ProviderKey        = "sk-stand-in-0123456789"
	ProviderDimensions = 32
	// ProviderMaxText is the length in bytes past which the kinds openai and azure refuse a text.
	ProviderMaxText = 4 * 8192
)

// Provider stands in for a paid embedding API, and refuses what its documentation says that it
// refuses. Like the real ones, it quotes keys and texts in its errors. A text's vector is [WordVector].
type Provider struct {
	// Kind is openai, azure, cohere or voyage.
	Kind string
	// URL is the API's root.
	URL string

	mu        sync.Mutex
	requests  []EmbedRequest
	intercept func(http.ResponseWriter, EmbedRequest) bool
	limits    ProviderLimits
	purchases []purchase
}

// EmbedRequest is a well-formed request to a Provider.
type EmbedRequest struct {
	Model, InputType string
	Texts            []string
	// Dimensions is 0 unless the request names a width.
	Dimensions int
}

type providerRules struct {
	path, textsKey, widthKey string
	maxTexts, maxTokens      int
	inputTypes               []string
	errorFormat              string
}

var rulesByKind = map[string]providerRules{
	"openai": {"/v1/embeddings", "input", "dimensions", 2048, 300_000, []string{""}, `{"error":{"message":%q}}`},
	"azure": {
		"/openai/deployments/d/embeddings", "input", "dimensions", 2048, 300_000, []string{""},
		`{"error":{"message":%q}}`,
	},
	"voyage": {
		"/v1/embeddings", "input", "output_dimension", 1000, 120_000, []string{"", "query", "document"},
		`{"detail":%q}`,
	},
	"cohere": {
		"/v2/embed", "texts", "output_dimension", 96, math.MaxInt, []string{"search_query", "search_document"},
		`{"message":%q}`,
	},
}

// NewProvider starts a Provider that ends with the test.
func NewProvider(tb testing.TB, kind string) *Provider {
	p := &Provider{Kind: kind}
	server := httptest.NewServer(http.HandlerFunc(p.serve))
	tb.Cleanup(server.Close)
	p.URL = server.URL + path.Dir(rulesByKind[kind].path)
	if kind == "azure" {
		p.URL += "?api-version=2024-10-21"
	}
	return p
}

// Option returns the Caddyfile option for an embedder of that name and model, with any further lines.
func (p *Provider) Option(name, model string, lines ...string) string {
	return fmt.Sprintf("embedder %s %s {\nurl %s\napi_key %s\nmodel %s\ndimensions %d\n%s\n}\n",
		name, p.dialect(), p.URL, ProviderKey, model, ProviderDimensions, strings.Join(lines, "\n"))
}

// dialect is the kind of embedder that speaks to it.
func (p *Provider) dialect() string {
	if p.Kind == "azure" {
		return "openai"
	}
	return p.Kind
}

// Intercept shows each well-formed request to answer first, which returns true if it has replied.
func (p *Provider) Intercept(answer func(http.ResponseWriter, EmbedRequest) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.intercept = answer
}

// Requests returns the well-formed requests so far.
func (p *Provider) Requests() []EmbedRequest {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

func (p *Provider) serve(w http.ResponseWriter, r *http.Request) {
	rules := rulesByKind[p.Kind]
	request, status, mistake := p.read(r, rules)
	if mistake != "" {
		p.fail(w, status, mistake)
		return
	}
	p.mu.Lock()
	p.requests = append(p.requests, request)
	intercept := p.intercept
	p.mu.Unlock()
	if intercept != nil {
		if answered := intercept(w, request); answered {
			return
		}
	}
	if paid := p.charge(w, request); paid {
		_ = json.NewEncoder(w).Encode(p.reply(request)) // The client may have left.
	}
}

func (p *Provider) fail(w http.ResponseWriter, status int, message string) {
	http.Error(w, fmt.Sprintf(rulesByKind[p.Kind].errorFormat, message), status)
}

func (p *Provider) read(r *http.Request, rules providerRules) (request EmbedRequest, status int, mistake string) {
	var members map[string]json.RawMessage
	isAzure := p.Kind == "azure"
	key, wantedKey := r.Header.Get("Authorization"), "Bearer "+ProviderKey
	if isAzure {
		// Azure takes a bearer token for one of Entra's.
		key, wantedKey = cmp.Or(key, r.Header.Get("Api-Key")), ProviderKey
	}
	switch {
	case r.Method != http.MethodPost || r.URL.Path != rules.path || r.URL.Query().Has("api-version") != isAzure:
		return request, http.StatusNotFound, "no such route"
	case key != wantedKey:
		return request, http.StatusUnauthorized, "incorrect key: " + key
	case r.Header.Get("Content-Type") != "application/json" || json.NewDecoder(r.Body).Decode(&members) != nil:
		return request, http.StatusBadRequest, "not JSON"
	}
	var types []string
	known := map[string]any{
		"model":        &request.Model,
		"input_type":   &request.InputType,
		rules.textsKey: &request.Texts,
		rules.widthKey: &request.Dimensions,
	}
	if p.Kind == "cohere" {
		known["embedding_types"] = &types
	}
	for name, value := range members {
		if known[name] == nil || json.Unmarshal(value, known[name]) != nil {
			return request, http.StatusBadRequest, "bad argument " + name
		}
	}
	if p.Kind == "cohere" && !slices.Equal(types, []string{"float"}) {
		return request, http.StatusBadRequest, "embedding_types is required"
	}
	return request, http.StatusBadRequest, p.overLimit(request, rules)
}

func (p *Provider) overLimit(request EmbedRequest, rules providerRules) string {
	for _, text := range request.Texts {
		if text == "" || p.dialect() == "openai" && len(text) > ProviderMaxText {
			return "invalid input: " + text
		}
	}
	switch {
	case request.Model == "" || !slices.Contains(rules.inputTypes, request.InputType):
		return "bad model or input_type"
	case len(request.Texts) == 0 || len(request.Texts) > rules.maxTexts || request.tokens() > rules.maxTokens:
		return "bad batch size"
	}
	return ""
}

// tokens counts words.
func (r EmbedRequest) tokens() int { return len(strings.Fields(strings.Join(r.Texts, " "))) }

func (p *Provider) reply(request EmbedRequest) any {
	type object = map[string]any
	var vectors [][]float32
	var data []object
	for i, text := range request.Texts {
		vectors = append(vectors, WordVector(text, cmp.Or(request.Dimensions, ProviderDimensions)))
		data = append(data, object{"index": i, "embedding": vectors[i]})
	}
	if p.Kind == "cohere" {
		return object{
			"embeddings": object{"float": vectors},
			"texts":      request.Texts,
			"meta":       object{"billed_units": object{"input_tokens": request.tokens()}},
		}
	}
	slices.Reverse(data) // Only the index is promised.
	return object{"data": data, "usage": object{"total_tokens": request.tokens()}}
}

// WordVector returns a unit vector that is near those of texts with the same words.
func WordVector(text string, dimensions int) []float32 {
	counts := make([]float64, dimensions)
	counts[0] = 0.01
	for word := range strings.FieldsSeq(strings.ToLower(text)) {
		hash := fnv.New32a()
		hash.Write([]byte(word))
		counts[int(hash.Sum32()>>8)%dimensions]++
	}
	var length float64
	for _, count := range counts {
		length = math.Hypot(length, count)
	}
	vector := make([]float32, dimensions)
	for i, count := range counts {
		vector[i] = float32(count / length)
	}
	return vector
}
