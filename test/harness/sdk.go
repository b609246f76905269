package harness

import (
	"cmp"
	"encoding/json"
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// SDKOptions configures Connect.
type SDKOptions struct {
	// Version is the protocol version, which the server must accept. It defaults to the SDK's latest.
	Version string
	// Token is sent as a bearer token, unless it is empty.
	Token string
	// Transport defaults to http.DefaultTransport.
	Transport http.RoundTripper
	// Client holds handlers for elicitation, progress and notifications.
	Client *mcp.ClientOptions
}

// Connect connects the official Go client to an MCP endpoint until the test ends.
func Connect(tb testing.TB, url string, opts SDKOptions) *mcp.ClientSession {
	tb.Helper()
	transport := &mcp.StreamableClientTransport{
		Endpoint:   url,
		HTTPClient: &http.Client{Transport: bearer{opts.Token, cmp.Or(opts.Transport, http.DefaultTransport)}},
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "parse-mcp-tests", Version: "1"}, opts.Client)
	session, err := client.Connect(tb.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: opts.Version})
	Check(tb, err)
	tb.Cleanup(func() { _ = session.Close() }) // The test may have stopped the server.
	if got := session.InitializeResult().ProtocolVersion; opts.Version != "" && got != opts.Version {
		tb.Fatalf("asked for protocol %s, got %s", opts.Version, got)
	}
	return session
}

// CallTool calls a tool through the official client, with arguments as for Caller.RPC.
func CallTool(tb testing.TB, session *mcp.ClientSession, tool string, args any) Result {
	tb.Helper()
	params := &mcp.CallToolParams{Name: tool}
	if args != nil {
		params.Arguments = toJSON(tb, args)
	}
	answer, err := session.CallTool(tb.Context(), params)
	Check(tb, err)
	var result Result
	Check(tb, json.Unmarshal(toJSON(tb, answer), &result))
	return result
}

type bearer struct {
	token string
	next  http.RoundTripper
}

func (b bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	if b.token != "" {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+b.token)
	}
	return b.next.RoundTrip(req)
}
