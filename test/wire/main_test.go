// Package wire tests the protocol end to end, through Caddy and Parse Server.
package wire

import (
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	statelessVersion = "2026-07-28"
	sessionVersion   = "2025-11-25"

	policy = `
		rate_limit off
		agent users {
			auth parse_session
		}
		class Secret {
			hidden
		}`
)

func TestMain(m *testing.M) { harness.Main(m) }

// A world is an app in which Ann can read seven notes and Ben one.
type world struct {
	app      *harness.App
	ann, ben stack.User
}

var sharedWorld = harness.Shared(func(tb testing.TB) world {
	app := harness.SharedApp(tb)
	w := world{app, app.User(tb, "ann"), app.User(tb, "ben")}
	app.CreateClass(tb,
		stack.Class{Name: "Secret"},
		stack.Class{Name: "Notebook"},
		stack.Class{Name: "Note", Fields: stack.Fields{
			"text": stack.String, "book": stack.PointerTo("Notebook"), "secret": stack.PointerTo("Secret"),
		}})
	for range 7 {
		app.Create(tb, "Note", stack.Object{"text": "Ann's", "ACL": stack.ReadableBy(w.ann.ID)})
	}
	app.Create(tb, "Note", stack.Object{"text": "Ben's", "ACL": stack.ReadableBy(w.ben.ID)})
	return w
})

var sharedURL = harness.Shared(func(tb testing.TB) string { return harness.Serve(tb, sharedWorld(tb).app, policy) })

func inBothEras(t *testing.T, test func(t *testing.T, version string)) {
	t.Helper()
	for _, version := range []string{statelessVersion, sessionVersion} {
		t.Run(version, func(t *testing.T) { test(t, version) })
	}
}

func connect(t *testing.T, user stack.User, version string) *mcp.ClientSession {
	t.Helper()
	return harness.Connect(t, sharedURL(t), harness.SDKOptions{Version: version, Token: user.SessionToken})
}

// startSession returns a caller that sends a new session's id.
func startSession(t *testing.T, url string, user stack.User) harness.Caller {
	t.Helper()
	caller := harness.Caller{URL: url, Token: user.SessionToken}
	got := caller.RPC(t, "initialize", `{"protocolVersion":"`+sessionVersion+`","capabilities":{}}`)
	id := got.Header.Get("Mcp-Session-Id")
	if id == "" {
		t.Fatalf("no session id: HTTP %d: %s", got.Status, got.Body)
	}
	return caller.With("Mcp-Session-Id", id)
}
