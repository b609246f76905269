// Package auth_test checks who gets in, and as whom, with a real Caddy and Parse Server.
package auth_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A desk is an app with two users. Anyone may read the Note "everyone", each user the one with
// their name, and only the master key "nobody". Anyone may read each Ticket, whose title is its org.
type desk struct {
	*harness.App
	ann, bob stack.User
}

var sharedDesk = harness.Shared(func(tb testing.TB) desk {
	app := harness.SharedApp(tb)
	d := desk{app, app.User(tb, "ann"), app.User(tb, "bob")}
	app.Role(tb, stack.Role{Name: "org_acme", Users: []string{d.ann.ID}})
	app.Create(tb, "Note",
		stack.Object{"title": "everyone"},
		stack.Object{"title": "ann", "ACL": stack.ReadableBy(d.ann.ID)},
		stack.Object{"title": "bob", "ACL": stack.ReadableBy(d.bob.ID)},
		stack.Object{"title": "nobody", "ACL": stack.ReadableBy()})
	for _, org := range []string{"acme", "globex", "org_", "{env.ORG}"} {
		app.Create(tb, "Ticket", stack.Object{"title": org, "org": org})
	}
	return d
})

var allNotes = []string{"ann", "bob", "everyone", "nobody"}

const scopedTickets = "class Ticket {\ntenant_scope org\n}\n"

// agent returns an agent block with these lines.
func agent(name string, lines ...string) string {
	return "agent " + name + " {\n" + strings.Join(lines, "\n") + "\n}\n"
}

func serve(t *testing.T, app *harness.App, body string, env ...string) harness.Caller {
	t.Helper()
	return harness.Caller{URL: harness.Serve(t, app, body, env...)}
}

func bearer(c harness.Caller, token string) harness.Caller {
	c.Token = token
	return c
}

func query(t *testing.T, c harness.Caller, class string) harness.Result {
	t.Helper()
	return c.Call(t, "query_class", `{"class_name": "`+class+`", "order": "title"}`)
}

func wantTitles(t *testing.T, c harness.Caller, class string, want ...string) {
	t.Helper()
	var page struct{ Results []struct{ Title string } }
	query(t, c, class).Decode(t, &page)
	var got []string
	for _, row := range page.Results {
		got = append(got, row.Title)
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %q, want %q", class, got, want)
	}
}

func wantAgent(t *testing.T, c harness.Caller, want string) {
	t.Helper()
	var got struct{ Agent string }
	c.Call(t, "whoami", nil).Decode(t, &got)
	if got.Agent != want {
		t.Errorf("served by agent %q, want %q", got.Agent, want)
	}
}

const sessionHeader = "Mcp-Session-Id"

// inSession returns the caller within a new MCP session.
func inSession(t *testing.T, c harness.Caller) harness.Caller {
	t.Helper()
	got := c.RPC(t, "initialize",
		`{"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}`)
	if got.Status != http.StatusOK || got.Header.Get(sessionHeader) == "" {
		t.Fatalf("initialize: HTTP %d: %s", got.Status, got.Body)
	}
	return c.With(sessionHeader, got.Header.Get(sessionHeader))
}

func wantAbsent(t *testing.T, where, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("%s holds the secret %q", where, secret)
		}
	}
}
