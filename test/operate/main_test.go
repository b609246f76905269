// Package operate tests what an operator relies on: hardening, impersonation, telemetry and plugins.
// Its Caddy is built from ./caddy, which adds the example plugin.
package operate

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	toolCall  = "parse.agent.tool_call"
	eventsLog = "http.handlers.parse_mcp.events"

	adminToken = "a-token-for-the-whole-app-0123456789"
	admin      = "agent admin {\nauth token " + adminToken + "\nscope master\npermissions admin\n}\n"
	users      = "agent users {\nauth parse_session\npermissions write\n}\n"

	// subscribed is a global option that has the probe print each Caddy event.
	subscribed = "events {\non * probe\n}\n"
)

// printSpans makes the tracing directive write to the log, in place of a collector.
var printSpans = []string{"OTEL_TRACES_EXPORTER=console", "OTEL_BSP_SCHEDULE_DELAY=20"}

func TestMain(m *testing.M) { harness.Main(m) }

var binary = harness.Shared(func(tb testing.TB) string { return harness.BuildCaddy(tb, "./test/operate/caddy") })

var sharedApp = harness.Shared(func(tb testing.TB) *harness.App {
	return harness.NewApp(tb, stack.ParseOptions{Cloud: cloud(tb), LiveQueryClasses: []string{"Watched"}})
})

func start(tb testing.TB, caddyfile string, env ...string) *harness.Caddy {
	tb.Helper()
	return harness.StartCaddyBinary(tb, binary(tb), caddyfile, env...)
}

// handler has every route open to it, and no rate limit.
func handler(app *harness.App, body string) string {
	return harness.Handler(app, "mongo_uri "+app.DatabaseURI+"\nrate_limit off\n"+body)
}

func as(caddy *harness.Caddy, token string) harness.Caller {
	return harness.Caller{URL: caddy.URL + "/mcp", Token: token}
}

// approving connects a client whose person says yes, once meanwhile has returned.
func approving(t *testing.T, caddy *harness.Caddy, token string, meanwhile func()) *mcp.ClientSession {
	t.Helper()
	agree := func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		meanwhile()
		return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true}}, nil
	}
	return harness.Connect(t, caddy.URL+"/mcp",
		harness.SDKOptions{Version: "2025-11-25", Token: token, Client: &mcp.ClientOptions{ElicitationHandler: agree}})
}

// lines returns the log's JSON lines that hold each of the parts.
func lines(caddy *harness.Caddy, parts ...string) (found []gjson.Result) {
	for line := range strings.Lines(caddy.Log()) {
		if gjson.Valid(line) && missing(line, parts) == "" {
			found = append(found, gjson.Parse(line))
		}
	}
	return found
}

// logged waits for a line that holds each of the parts.
func logged(t *testing.T, caddy *harness.Caddy, parts ...string) gjson.Result {
	t.Helper()
	harness.Eventually(t, "a log line with "+strings.Join(parts, " and "), func() bool {
		return lines(caddy, parts...) != nil
	})
	return lines(caddy, parts...)[0]
}

func missing(text string, parts []string) string {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return part
		}
	}
	return ""
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	if part := missing(text, parts); part != "" {
		t.Errorf("want %s in: %s", part, text)
	}
}

func wantNotIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if at := strings.Index(text, part); at >= 0 {
			t.Errorf("found %s in: %s", part, text[max(0, at-400):min(len(text), at+200)])
		}
	}
}

// scrape returns our series from the admin API.
func scrape(t *testing.T, caddy *harness.Caddy) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, caddy.AdminURL+"/metrics", http.NoBody)
	harness.Check(t, err)
	response, err := http.DefaultClient.Do(request)
	harness.Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	harness.Check(t, err)
	var ours strings.Builder
	for line := range strings.Lines(string(body)) {
		if series, ok := strings.CutPrefix(line, "caddy_parse_mcp_"); ok {
			ours.WriteString(series)
		}
	}
	if response.StatusCode != http.StatusOK || ours.Len() == 0 {
		t.Fatalf("HTTP %d: %s", response.StatusCode, body)
	}
	return ours.String()
}

func database(t *testing.T, app *harness.App) *mongo.Database {
	t.Helper()
	uri, err := url.Parse(app.DatabaseURI)
	harness.Check(t, err)
	client, err := mongo.Connect(options.Client().ApplyURI(app.DatabaseURI))
	harness.Check(t, err)
	t.Cleanup(func() { _ = client.Disconnect(context.Background()) })
	return client.Database(uri.Path[1:])
}

func cloud(tb testing.TB) string {
	path, err := filepath.Abs("cloud.js")
	harness.Check(tb, err)
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	harness.Check(t, err)
	return string(data)
}
