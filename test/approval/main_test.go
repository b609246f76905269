// Package approval tests that a change waits for a person, through Caddy and Parse Server, with
// official clients of both eras. Every test reads the database afterwards.
package approval

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	statelessVersion = "2026-07-28"
	sessionVersion   = "2025-11-25"

	gatedWriters = `
		allow write_tools raw_crud
		require_approval write
		rate_limit off
		cache_ttl 0
		agent users {
			auth parse_session
			permissions write
		}
		`
)

func TestMain(m *testing.M) { harness.Main(m) }

type world struct {
	app      *harness.App
	ann, ben stack.User
}

var sharedWorld = harness.Shared(func(tb testing.TB) world {
	app := harness.SharedApp(tb)
	app.CreateClass(tb, stack.Class{Name: "Task", Fields: stack.Fields{"status": stack.String, "edits": stack.Number}})
	return world{app, app.User(tb, "ann"), app.User(tb, "ben")}
})

func site(tb testing.TB, policy string) string {
	return harness.Site(harness.Handler(sharedWorld(tb).app, policy))
}

var sharedCaddy = harness.Shared(func(tb testing.TB) *harness.Caddy {
	return harness.StartCaddy(tb, site(tb, gatedWriters))
})

func inBothEras(t *testing.T, test func(t *testing.T, version string)) {
	t.Helper()
	for _, version := range []string{statelessVersion, sessionVersion} {
		t.Run(version, func(t *testing.T) { test(t, version) })
	}
}

// A person answers a question.
type person func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error)

var yes = &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true}}

func answers(result *mcp.ElicitResult) person {
	return func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) { return result, nil }
}

// acceptsAfter is a person who agrees once something else has happened.
func acceptsAfter(t *testing.T, event func(context.Context) error) person {
	return func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		if err := event(t.Context()); err != nil {
			t.Error(err)
		}
		return yes, nil
	}
}

// connect gives user a Go client, which declares elicitation only if there is a person.
func connect(t *testing.T, caddy *harness.Caddy, user stack.User, version string, asked person) *mcp.ClientSession {
	t.Helper()
	return harness.Connect(t, caddy.URL+"/mcp", harness.SDKOptions{
		Version: version, Token: user.SessionToken, Client: &mcp.ClientOptions{ElicitationHandler: asked},
	})
}

// A task is an open row that counts the updates that reach it.
type task struct {
	world
	id string
}

func newTask(t *testing.T) task {
	t.Helper()
	w := sharedWorld(t)
	return task{w, w.app.Create(t, "Task", stack.Object{"status": "open", "edits": 0})[0]}
}

// closing is the arguments of the update_object that closes the task.
func (k task) closing() string {
	return fmt.Sprintf(`{"class_name":"Task","object_id":%q,`+
		`"data":{"status":"closed","edits":{"__op":"Increment","amount":1}}}`, k.id)
}

func (k task) close(t *testing.T, session *mcp.ClientSession) harness.Result {
	t.Helper()
	return harness.CallTool(t, session, "update_object", k.closing())
}

func (k task) wantEdits(t *testing.T, want float64) {
	t.Helper()
	row, err := k.app.Master().Get(t.Context(), "Task", k.id)
	harness.Check(t, err)
	if row["edits"] != want || (row["status"] == "closed") != (want > 0) {
		t.Errorf("want %v edits, and the database has %v", want, row)
	}
}

// wantOutcome takes the reason of a refusal, or "" for a task that was closed once.
func (k task) wantOutcome(t *testing.T, got harness.Result, reason string) {
	t.Helper()
	if reason == "" {
		got.Decode(t, new(struct{}))
		k.wantEdits(t, 1)
		return
	}
	got.WantError(t, "approval_denied")
	if !strings.Contains(got.Text, reason) {
		t.Errorf("want the reason %q, got: %s", reason, got.Text)
	}
	k.wantEdits(t, 0)
}
