package clients

import (
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parse-mcp/caddy-parse-mcp/dev/helpdesk"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// bothEras has the stateless protocol version and the last one with sessions.
var bothEras = []string{"2026-07-28", "2025-11-25"}

func TestGoClientGetsWhatParseGivesUnderPolicy(t *testing.T) {
	d := sharedDemo(t)
	url := d.serve(t, helpdesk.Caddyfile).URL + "/mcp"
	for _, version := range []string{"2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"} {
		t.Run(version, func(t *testing.T) {
			d.checkTwoTenants(t, connectGo(url, harness.SDKOptions{Version: version}))
		})
	}
}

func TestJavaScriptClientsGetWhatParseGivesUnderPolicy(t *testing.T) {
	d := sharedDemo(t)
	url := d.serve(t, helpdesk.Caddyfile).URL + "/mcp"
	for name, opts := range map[string]harness.JSOptions{
		"client 2 stateless": {Client: harness.TypeScriptV2, Version: "2026-07-28"},
		"client 2 sessions":  {Client: harness.TypeScriptV2, Version: "2025-11-25"},
		"sdk 1":              {Client: harness.TypeScriptV1, Version: "2025-11-25"},
		"mcp-remote":         {Client: harness.MCPRemote},
	} {
		t.Run(name, func(t *testing.T) { d.checkTwoTenants(t, connectJS(url, opts)) })
	}
}

func connectJS(url string, opts harness.JSOptions) func(*testing.T, string) client {
	return func(t *testing.T, token string) client {
		opts.URL, opts.Token = url, token
		return harness.ConnectJS(t, opts)
	}
}

func connectGo(url string, opts harness.SDKOptions) func(*testing.T, string) client {
	return func(t *testing.T, token string) client {
		opts.Token = token
		return goClient{harness.Connect(t, url, opts)}
	}
}

type goClient struct{ session *mcp.ClientSession }

func (c goClient) Tools(tb testing.TB) []string {
	var names []string
	for tool, err := range c.session.Tools(tb.Context(), nil) {
		harness.Check(tb, err)
		names = append(names, tool.Name)
	}
	return names
}

func (c goClient) Call(tb testing.TB, tool string, args any) harness.Result {
	tb.Helper()
	return harness.CallTool(tb, c.session, tool, args)
}
