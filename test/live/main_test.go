// Package live tests subscriptions, listening streams and notifications against a real LiveQuery server.
package live

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	posts   = "parse://Post/count"
	marks   = "parse://Mark/samples"
	modern  = "2026-07-28"
	updated = "notifications/resources/updated"

	adminToken = "a-token-for-the-whole-app-0123456789"
)

func TestMain(m *testing.M) { harness.Main(m) }

// newApp has Post under test, Mark for rows that everyone sees, and Staff for the role staff alone.
func newApp(tb testing.TB) *harness.App {
	tb.Helper()
	app := harness.NewApp(tb, stack.ParseOptions{LiveQueryClasses: []string{"Post", "Mark", "Staff"}})
	app.CreateClass(tb,
		stack.Class{
			Name:   "Post",
			Fields: stack.Fields{"org": stack.PointerTo("Org"), "archived": stack.Boolean, "draft": stack.Boolean},
		},
		stack.Class{Name: "Mark"},
		stack.Class{Name: "Staff", CLP: stack.ReadOnly("role:staff")})
	return app
}

var sharedApp = harness.Shared(newApp)

// site serves an admin and the app's users, with more options for the handler and for the users.
func site(app *harness.App, options, userOptions string) string {
	return harness.Site(harness.Handler(app, fmt.Sprintf(`
		client_key %s
		live_query_url %s
		rate_limit off
		%s
		agent admin {
			auth token %s
			scope master
			tenant_bypass
		}
		agent user {
			auth parse_session
			tenant_from_role org_
			filter Post {"draft":{"$ne":true}}
			%s
		}
		class Post {
			tenant_scope org
			canonical_filter {"archived":{"$ne":true}}
		}`, app.ClientKey, app.LiveQueryURL, options, adminToken, userOptions)))
}

func as(caddy *harness.Caddy, token string) harness.Caller {
	return harness.Caller{URL: caddy.URL + "/mcp", Token: token}
}

func about(uri string) string { return fmt.Sprintf(`{"uri": %q}`, uri) }

func subscribe(tb testing.TB, c harness.Caller, uris ...string) {
	tb.Helper()
	for _, uri := range uris {
		c.RPC(tb, "resources/subscribe", about(uri)).Decode(tb, new(struct{}))
	}
}

func listenRequest(c harness.Caller, filter string) (_ harness.Caller, body string) {
	return c.With("Mcp-Protocol-Version", modern).With("Mcp-Method", "subscriptions/listen"),
		`{"jsonrpc":"2.0","id":"L","method":"subscriptions/listen","params":{"notifications":` + filter +
			`,"_meta":{"io.modelcontextprotocol/protocolVersion":"` + modern +
			`","io.modelcontextprotocol/clientCapabilities":{}}}}`
}

// listen opens a stream of the stateless era, and reads its acknowledgement.
func listen(tb testing.TB, c harness.Caller, filter string) harness.Stream {
	tb.Helper()
	c, body := listenRequest(c, filter)
	stream := c.Open(tb, http.MethodPost, body)
	if got := gjson.GetBytes(stream.Next(tb).Params, "notifications").Raw; got != filter {
		tb.Fatalf("asked for %s, and was promised %s", filter, got)
	}
	return stream
}

func uriOf(m harness.Message) string { return gjson.GetBytes(m.Params, "uri").Str }

func wantUpdate(tb testing.TB, stream harness.Stream, uri string) {
	tb.Helper()
	if got := stream.Next(tb); got.Method != updated || uriOf(got) != uri {
		tb.Fatalf("want an update of %s, got %s %s", uri, got.Method, got.Params)
	}
}
