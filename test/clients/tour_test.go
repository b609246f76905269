package clients

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/helpdesk"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const chartOfTickets = `{"kind": "bar", "title": "Tickets by priority and status", "tool": "group_by",
	"arguments": {"class_name": "Ticket", "field": "priority,status"}}`

// With PARSE_MCP_SCREENSHOTS set to a folder, this saves the picture that the README shows.
func TestTheDemoGivesTheReadmesAnswersAndChart(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	harness.Check(t, err)
	d := sharedDemo(t)
	url := d.serve(t, helpdesk.Caddyfile).URL + "/mcp"

	for sentence, user := range map[string]stack.User{
		"The tools answer **%d**":              d.Acme.Staff,
		"asks the same and gets **%d**":        d.Acme.Customers[0],
		"Staff of another company get **%d**.": d.Globex.Staff,
	} {
		var open struct{ Count int }
		caller := harness.Caller{URL: url, Token: user.SessionToken}
		caller.Call(t, "count_objects", `{"class_name": "Ticket", "where": {"status": "open"}}`).Decode(t, &open)
		if want := fmt.Sprintf(sentence, open.Count); !strings.Contains(string(readme), want) {
			t.Errorf("the README does not say: %s", want)
		}
	}

	staff := harness.Caller{URL: url, Token: d.Acme.Staff.SessionToken}
	reply := staff.RPC(t, "tools/call", `{"name": "show_chart", "arguments": `+chartOfTickets+`}`)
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
