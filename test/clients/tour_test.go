package clients

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/helpdesk"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// With PARSE_MCP_SCREENSHOTS set to a folder, this saves the picture that the README shows.
func TestTheReadmesChartIsDrawn(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	harness.Check(t, err)
	_, tour, _ := strings.Cut(string(readme), "The model calls `show_chart`")
	_, block, _ := strings.Cut(tour, "```json")
	arguments, _, _ := strings.Cut(block, "```")

	d := sharedDemo(t)
	analyst := harness.Caller{URL: d.serve(t, helpdesk.Caddyfile).URL + "/mcp", Token: d.AnalystToken}
	reply := analyst.RPC(t, "tools/call", `{"name": "show_chart", "arguments": `+arguments+`}`)
	content := gjson.GetBytes(reply.Result, "content")
	picture, err := base64.StdEncoding.DecodeString(content.Get("1.data").Str)
	harness.Check(t, err)
	if len(picture) == 0 || gjson.Get(content.Get("0.text").Str, "row_count").Int() == 0 {
		t.Fatalf("there is no chart: %.500s", reply.Body)
	}
	if folder := os.Getenv("PARSE_MCP_SCREENSHOTS"); folder != "" {
		harness.Check(t, os.WriteFile(filepath.Join(folder, "chart.png"), picture, 0o600))
	}
}
