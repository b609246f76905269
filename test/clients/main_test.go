// Package clients tests real MCP clients, and real builds, against the demo's data and Caddyfile.
package clients

import (
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/helpdesk"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// demo is the seeded help desk, which no test changes.
type demo struct {
	*helpdesk.Desk
	app *harness.App
}

var sharedDemo = harness.Shared(func(tb testing.TB) demo {
	opts, err := helpdesk.ParseOptions("")
	harness.Check(tb, err)
	app := harness.NewApp(tb, opts)
	desk, err := helpdesk.Seed(tb.Context(), app.Parse, time.Now())
	harness.Check(tb, err)
	embedder, err := desk.StartEmbedder(tb.Context())
	harness.Check(tb, err)
	tb.Cleanup(func() { _ = embedder.Close() })
	return demo{desk, app}
})

// serve starts a Caddy for one test, so that tests do not share rate limits.
func (d demo) serve(t *testing.T, caddyfile string) *harness.Caddy {
	t.Helper()
	return harness.StartCaddy(t, caddyfile, d.Env...)
}

// caddyfileWithSite returns the demo's Caddyfile with another first line for its site block.
func caddyfileWithSite(t *testing.T, opening string) string {
	t.Helper()
	const demoOpening = "http://127.0.0.1:{$PORT}, http://localhost:{$PORT} {"
	if !strings.Contains(helpdesk.Caddyfile, demoOpening) {
		t.Fatalf("the demo's Caddyfile no longer has %q", demoOpening)
	}
	return strings.Replace(helpdesk.Caddyfile, demoOpening, opening, 1)
}
