package harness_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// The Go SDK's own server stands on the other side, so that a failure here is the driver's.
func TestJavaScriptClientsAnswerElicitationsAndReportThem(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "asker", Version: "1"}, nil)
	anyObject := json.RawMessage(`{"type": "object", "properties": {}}`)
	server.AddTool(&mcp.Tool{Name: "ask", InputSchema: anyObject},
		func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			answer, err := req.Session.Elicit(ctx, &mcp.ElicitParams{Message: "May I?", RequestedSchema: anyObject})
			if err != nil {
				return nil, err
			}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: answer.Action}}}, nil
		})
	routes := http.NewServeMux()
	routes.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	site := httptest.NewServer(routes)
	t.Cleanup(site.Close)

	for kind, action := range map[string]string{
		harness.TypeScriptV2: "accept", harness.TypeScriptV1: "decline", harness.MCPRemote: "cancel",
	} {
		t.Run(kind, func(t *testing.T) {
			client := harness.ConnectJS(t,
				harness.JSOptions{Client: kind, URL: site.URL + "/mcp", Token: "any", Elicit: action})
			if got := client.Call(t, "ask", nil).Text; got != action {
				t.Errorf("the server got %q, want %q", got, action)
			}
			for event := (harness.Message{}); event.Method != "elicitation/create"; {
				select {
				case event = <-client.Events:
				case <-time.After(harness.Patience):
					t.Fatal("the elicitation was not reported")
				}
			}
		})
	}
}
