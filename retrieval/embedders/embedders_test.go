package embedders_test

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval/embedders"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var kinds = map[string]func(embedders.Config) (*embedders.Embedder, error){
	"openai": embedders.OpenAI, "cohere": embedders.Cohere, "voyage": embedders.Voyage,
}

func start(t *testing.T, kind string, adjust func(*embedders.Config)) (*harness.Provider, *embedders.Embedder) {
	t.Helper()
	provider := harness.NewProvider(t, kind)
	config := embedders.Config{
		URL: provider.URL, APIKey: harness.ProviderKey, Model: "m", Dimensions: harness.ProviderDimensions,
	}
	if adjust != nil {
		adjust(&config)
	}
	embedder, err := kinds[kind](config)
	harness.Check(t, err)
	return provider, embedder
}

func TestBatchesStayWithinEachProvidersLimits(t *testing.T) {
	var texts []string
	for i := range 2100 {
		texts = append(texts, fmt.Sprint("text ", i))
	}
	for i := range 30 {
		texts = append(texts, strings.Repeat("a ", 15_000)+fmt.Sprint(i))
	}
	const words = 2100*2 + 30*15_001
	for kind := range kinds {
		provider, embedder := start(t, kind, func(c *embedders.Config) { c.CostPerMillionTokens = 2 })
		ctx, meter := retrieval.Measure(t.Context())
		vectors, err := embedder.Embed(ctx, retrieval.ForDocument, texts)
		harness.Check(t, err)
		for i, text := range texts {
			if !slices.Equal(vectors[i], harness.WordVector(text, harness.ProviderDimensions)) {
				t.Fatalf("%s: text %d has another's vector", kind, i)
			}
		}
		spent := meter.Usage()
		rightCalls := spent.Calls == len(provider.Requests()) && spent.Calls <= 30
		rightCost := spent.Tokens == words && math.Abs(spent.CostUSD-words*2e-6) <= 1e-9
		if !rightCalls || !rightCost {
			t.Errorf("%s: measured %+v for %d requests", kind, spent, len(provider.Requests()))
		}
	}
}

func TestPurposePrefixWidthAndQueryCache(t *testing.T) {
	for kind, types := range map[string][2]string{
		"openai": {},
		"voyage": {"query", "document"},
		"cohere": {"search_query", "search_document"},
	} {
		provider, embedder := start(t, kind, func(c *embedders.Config) {
			c.QueryPrefix, c.DocumentPrefix = "q: ", "d: "
			c.Dimensions, c.Shorten = 8, true
		})
		ctx, meter := retrieval.Measure(t.Context())
		for _, purpose := range []retrieval.Purpose{retrieval.ForQuery, retrieval.ForDocument, retrieval.ForQuery} {
			_, err := embedder.Embed(ctx, purpose, []string{"hello"})
			harness.Check(t, err)
		}
		want := []harness.EmbedRequest{
			{Model: "m", InputType: types[0], Texts: []string{"q: hello"}, Dimensions: 8},
			{Model: "m", InputType: types[1], Texts: []string{"d: hello"}, Dimensions: 8},
		}
		if got := provider.Requests(); fmt.Sprint(got) != fmt.Sprint(want) || meter.Usage().Calls != 2 {
			t.Errorf("%s: sent %+v, and measured %+v", kind, got, meter.Usage())
		}
	}
}

func TestFailuresAreClearAndQuoteNothing(t *testing.T) {
	const secret = "confidential"
	elsewhere := harness.NewProvider(t, "openai")
	vector := func(numbers string) string { return `{"data":[{"index":0,"embedding":[` + numbers + `]}]}` }
	for _, c := range []struct {
		status   int
		body     string
		code     security.Code
		cause    string
		requests int
	}{
		{401, harness.ProviderKey, security.Unavailable, "does not accept api_key", 1},
		{404, secret, security.Unavailable, "check url", 1},
		{307, "", security.Unavailable, "redirects are not followed", 1},
		{400, secret, security.InvalidArgument, "too long", 1},
		{500, "input is too large to process: " + secret, security.InvalidArgument, "too long", 1},
		{429, `{"error":{"type":"insufficient_quota"}}`, security.Unavailable, "no credit", 1},
		{429, `{"message":"limited to 1000 API calls / month"}`, security.Unavailable, "no credit", 1},
		{429, secret, security.RateLimited, "status 429", 4},
		{503, secret, security.Unavailable, "status 503", 4},
		{200, "<html>" + secret, security.Unavailable, "not the JSON", 1},
		{200, `{}`, security.Unavailable, "0 vectors came back for 1 texts", 1},
		{200, vector("1,2,3"), security.Unavailable, "has 3 dimensions, but the embedder declares 2", 1},
		{200, vector("1,null"), security.Unavailable, "not a finite number", 1},
		{200, vector("1,1e99"), security.Unavailable, "not a finite number", 1},
		{200, vector("0,0"), security.Unavailable, "all zeros", 1},
		{200, `{"data":[{"index":1,"embedding":[1,2]}]}`, security.Unavailable, "does not number", 1},
		{200, strings.Repeat(" ", 2<<20) + vector("1,2"), security.Unavailable, "longer than", 1},
	} {
		provider, embedder := start(t, "openai", func(c *embedders.Config) { c.Dimensions = 2 })
		provider.Intercept(func(w http.ResponseWriter, _ harness.EmbedRequest) bool {
			w.Header().Set("Retry-After-Ms", "1")
			w.Header().Set("Location", elsewhere.URL+"/embeddings")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
			return true
		})
		_, err := embedder.Embed(t.Context(), retrieval.ForQuery, []string{secret})
		if err == nil {
			t.Fatalf("%s: no error", c.cause)
		}
		failure := security.AsError(err)
		said := fmt.Sprint(failure.Message, failure.Cause)
		if strings.Contains(said, secret) || strings.Contains(said, harness.ProviderKey) {
			t.Errorf("%s: the text or the key is quoted: %s", c.cause, said)
		}
		if strings.Contains(failure.Message, provider.URL) {
			t.Errorf("%s: the caller is told the address: %s", c.cause, failure.Message)
		}
		if failure.Code != c.code || !strings.Contains(said, c.cause) || len(provider.Requests()) != c.requests {
			t.Errorf("%s: got %s after %d requests: %s", c.cause, failure.Code, len(provider.Requests()), said)
		}
	}
	if len(elsewhere.Requests()) > 0 {
		t.Error("a redirect was followed")
	}
}

func TestRetriesObeyTheProvider(t *testing.T) {
	provider, embedder := start(t, "openai", nil)
	var refusals atomic.Int32
	refuseOnce := func(pause string) {
		refusals.Store(1)
		provider.Intercept(func(w http.ResponseWriter, _ harness.EmbedRequest) bool {
			if refusals.Add(-1) < 0 {
				return false
			}
			w.Header().Set("Retry-After", pause)
			w.WriteHeader(http.StatusTooManyRequests)
			return true
		})
	}
	refuseOnce("1")
	began := time.Now()
	_, err := embedder.Embed(t.Context(), retrieval.ForDocument, []string{"a"})
	if err != nil || time.Since(began) < time.Second {
		t.Errorf("got %v after %s", err, time.Since(began))
	}
	for _, pause := range []string{"3600", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)} {
		refuseOnce(pause)
		_, err := embedder.Embed(t.Context(), retrieval.ForDocument, []string{"a"})
		if err == nil || security.AsError(err).RetryAfter < 50*time.Minute {
			t.Errorf("Retry-After: %s gave %v", pause, err)
		}
	}
}

func TestCancellationEndsACallThatHangs(t *testing.T) {
	provider, embedder := start(t, "voyage", nil)
	ctx, cancel := context.WithCancel(t.Context())
	provider.Intercept(func(http.ResponseWriter, harness.EmbedRequest) bool {
		cancel()
		<-t.Context().Done()
		return true
	})
	_, err := embedder.Embed(ctx, retrieval.ForDocument, []string{"a"})
	if err == nil || security.AsError(err).Code != security.Cancelled {
		t.Errorf("got %v", err)
	}
}

func TestTokensAreEstimatedWhereTheServerCountsNone(t *testing.T) {
	provider, embedder := start(t, "openai", func(c *embedders.Config) {
		c.Dimensions = 1
		c.URL += "/embeddings/"
	})
	provider.Intercept(func(w http.ResponseWriter, _ harness.EmbedRequest) bool {
		_, _ = io.WriteString(w, `{"data":[{"embedding":[1]}],"usage":{"total_tokens":0}}`)
		return true
	})
	ctx, meter := retrieval.Measure(t.Context())
	_, err := embedder.Embed(ctx, retrieval.ForQuery, []string{"nine byte"})
	if err != nil || meter.Usage().Tokens != 3 {
		t.Errorf("got %v and %+v", err, meter.Usage())
	}
}
