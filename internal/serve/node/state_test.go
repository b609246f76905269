package node

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
)

func TestTheNewestConfigThatIsStillLoadedIsInForce(t *testing.T) {
	key := Key{Name: t.Name()}
	asked := make(chan string, 1)
	start := func(name string) (*State, *mcp.Config) {
		state, err := Acquire(key, nil)
		if err != nil {
			t.Fatal(err)
		}
		config := &mcp.Config{Secret: []byte("key"), Logger: slog.New(slog.DiscardHandler)}
		config.Authenticate = func(*http.Request) (*agent.Agent, error) {
			asked <- name
			return nil, agent.ErrUnauthenticated
		}
		state.Apply(config)
		return state, config
	}
	state, first := start("first")
	release := func(config *mcp.Config) {
		if err := state.Release(config); err != nil {
			t.Error(err)
		}
	}
	wantInForce := func(want string) {
		t.Helper()
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/mcp", nil)
		state.Server.ServeHTTP(httptest.NewRecorder(), r)
		got := ""
		if len(asked) > 0 {
			got = <-asked
		}
		if got != want {
			t.Errorf("%q is in force, want %q", got, want)
		}
	}

	_, rejected := start("rejected after it started")
	release(rejected)
	wantInForce("first")

	_, second := start("second")
	release(first)
	wantInForce("second")

	release(second)
	wantInForce("")
	if Servers()[key] != nil {
		t.Error("the state outlived its last config")
	}
}
