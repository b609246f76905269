package admit

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"sync"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend"
	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
)

func TestAGenuineTokenHoldsUpNobodyAtItsAddress(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"objectId": "ann", "user": {"objectId": "ann"}}`)
	}))
	defer server.Close()
	app, err := backend.Open(backend.Config{ServerURL: server.URL, AppID: "app"})
	if err != nil {
		t.Fatal(err)
	}
	defer app.Close()

	// As in an App, the requests of one token share a look-up. Here its roles come only at the end.
	const tokens, requests = 2 * maxChecks, 4 * maxChecks
	checked, rolesCome := make(chan struct{}, 2*tokens*requests), make(chan struct{})
	identities := cache.New[*agent.Agent](tokens, 0, 2*maxWait)
	throttle, from := NewThrottle(), netip.MustParseAddr("192.0.2.1")
	var all sync.WaitGroup
	for n := range tokens * requests {
		token := strconv.Itoa(n / requests)
		lookUp := func(ctx context.Context) (*agent.Agent, error) {
			_, err := app.Sessions.Check(ctx, token)
			<-rolesCome
			return nil, err
		}
		all.Go(func() {
			_, err := throttle.try(t.Context(), from, token, quiet, func(ctx context.Context) (*agent.Agent, error) {
				checked <- struct{}{}
				return identities.Get(ctx, token, lookUp)
			})
			if err != nil {
				t.Errorf("token %s: %v", token, err)
				checked <- struct{}{}
			}
		})
	}
	for range tokens * requests {
		<-checked
	}
	close(rolesCome)
	all.Wait()
}
