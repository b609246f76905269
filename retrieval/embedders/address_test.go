package embedders_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval/embedders"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestTheQueryAndTheKeyGoWhereTheProviderWantsThem(t *testing.T) {
	seen := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen <- fmt.Sprint(r.URL, r.Header["Authorization"], r.Header["Api-Key"], r.Header["X-Key"])
		fmt.Fprint(w, `{"data":[{"embedding":[1]}]}`)
	}))
	defer server.Close()
	for _, c := range []struct{ url, header, want string }{
		{"/v1", "", "/v1/embeddings [Bearer k] [] []"},
		{"/d/m?api-version=1", "", "/d/m/embeddings?api-version=1 [] [k] []"},
		{"/d/m/embeddings?a=b&api-version=1", "", "/d/m/embeddings?a=b&api-version=1 [] [k] []"},
		{"/d/m/?api-version=1", "authorization", "/d/m/embeddings?api-version=1 [Bearer k] [] []"},
		{"/v1?a=b", "x-key", "/v1/embeddings?a=b [] [] [k]"},
	} {
		embedder, err := embedders.OpenAI(embedders.Config{
			URL: server.URL + c.url, APIKey: "k", APIKeyHeader: c.header, Model: "m", Dimensions: 1,
		})
		harness.Check(t, err)
		_, err = embedder.Embed(t.Context(), retrieval.ForQuery, []string{"a"})
		harness.Check(t, err)
		if got := <-seen; got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestAURLsQueryIsNeverRepeated(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		panic(http.ErrAbortHandler)
	}))
	defer server.Close()
	embedder, err := embedders.OpenAI(embedders.Config{URL: server.URL + "?key=hush", Model: "m", Dimensions: 1})
	harness.Check(t, err)
	_, err = embedder.Embed(t.Context(), retrieval.ForDocument, []string{"a"})
	said := fmt.Sprint(embedder.Endpoint(), security.AsError(err).Cause)
	if strings.Count(said, server.URL) != 2 || strings.Contains(said, "hush") {
		t.Error(said)
	}
}

func TestAQueryWaitsOutALimitThatNamesNoPause(t *testing.T) {
	provider, embedder := start(t, "voyage", nil)
	provider.Limit(harness.ProviderLimits{Requests: 1, Window: 3 * time.Second})
	for _, query := range []string{"a", "b", "a"} {
		_, err := embedder.Embed(t.Context(), retrieval.ForQuery, []string{query})
		harness.Check(t, err)
	}
	if paid := fmt.Sprint(provider.Paid()); paid != "[a b]" {
		t.Errorf("paid for %s", paid)
	}
}
