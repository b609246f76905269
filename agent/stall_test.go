package agent

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

func TestACallerIsNotBlamedForASilentServer(t *testing.T) {
	for want, serve := range map[fault.Code]http.HandlerFunc{
		fault.Unavailable: func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		fault.RateLimited: func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"results":[{"className":"Note","fields":{}}]}`)
		},
	} {
		server := httptest.NewServer(serve)
		t.Cleanup(server.Close)
		app, err := NewApp(Config{ServerURL: server.URL, AppID: "app", MasterKey: "key"})
		if err != nil {
			t.Fatal(err)
		}
		refusal := fault.LimitHeavyQueries.Refusal(time.Second, "Too heavy.")
		if got := fault.AsError(app.unlessStalled(t.Context(), refusal)).Code; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
