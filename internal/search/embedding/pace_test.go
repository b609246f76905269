package embedding

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/retrieval/embedders"
)

// A text that has been refused for a whole window is not blamed if others can have used the limit up.
func TestABusyAccountShortensNoText(t *testing.T) {
	for _, c := range []struct {
		refusal     string
		bytes       int
		isOverLimit bool
	}{
		{"Rate limit reached on tokens per min: Limit 9000, Used 8900, Requested 1200.", 5000, false},
		{"Too many requests.", minLimitBytes, false},
		{"Too many requests.", 5000, true},
	} {
		refusals := make(chan string, 1)
		refusals <- c.refusal
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			select {
			case refusal := <-refusals:
				w.Header().Set("Retry-After-Ms", "1")
				http.Error(w, refusal, http.StatusTooManyRequests)
			default:
				fmt.Fprint(w, `{"data":[{"embedding":[1]}]}`)
			}
		}))
		t.Cleanup(server.Close)
		embedder, err := embedders.OpenAI(embedders.Config{URL: server.URL, Model: "m", Dimensions: 1})
		if err != nil {
			t.Fatal(err)
		}
		column := &Column{embedder: embedder, model: embedder.Model(), pace: newPace(), throttled: func() {}}
		vectors, _, err := column.ask(t.Context(), []string{strings.Repeat("a", c.bytes)}, limitWindow)
		_, isOverLimit := errors.AsType[overLimitError](err)
		if isOverLimit != c.isOverLimit || (len(vectors) == 1) == c.isOverLimit {
			t.Errorf("%d bytes, after %q: got %v and %v", c.bytes, c.refusal, vectors, err)
		}
	}
}
