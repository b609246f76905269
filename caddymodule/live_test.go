package caddymodule

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
)

func TestTheNewestConfigThatIsStillLoadedIsInForce(t *testing.T) {
	key := liveKey{name: t.Name()}
	var state *live
	var asked string
	start := func(name string) (cleanUp func()) {
		var err error
		if state, err = acquireLive(key, nil); err != nil {
			t.Fatal(err)
		}
		config := &mcp.Config{Secret: []byte("key"), Logger: quiet, Authenticate: func(*http.Request) (*agent.Agent, error) {
			asked = name
			return nil, agent.ErrUnauthenticated
		}}
		state.adopt(config)
		return func() {
			if err := state.release(config); err != nil {
				t.Error(err)
			}
		}
	}
	wantInForce := func(want string) {
		t.Helper()
		asked = ""
		state.server.ServeHTTP(httptest.NewRecorder(), request(t, "192.0.2.1:9", "example.com"))
		if asked != want {
			t.Errorf("%q is in force, want %q", asked, want)
		}
	}

	cleanUpFirst := start("first")
	cleanUpRejected := start("rejected after it started")
	cleanUpRejected()
	wantInForce("first")

	cleanUpSecond := start("second")
	cleanUpFirst()
	wantInForce("second")

	cleanUpSecond()
	wantInForce("")
}
