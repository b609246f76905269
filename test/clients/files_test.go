package clients

import (
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parse-mcp/caddy-parse-mcp/dev/helpdesk"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestTheDemosAttachmentsReachTheOfficialClient(t *testing.T) {
	d := sharedDemo(t)
	url := d.serve(t, helpdesk.Caddyfile).URL + "/mcp"
	staff := harness.Connect(t, url, harness.SDKOptions{Token: d.Acme.Staff.SessionToken})
	reading := func(field string) map[string]string {
		return map[string]string{"class_name": "Ticket", "object_id": helpdesk.AttachedTicket, "field": field}
	}

	shown, err := staff.CallTool(t.Context(), &mcp.CallToolParams{Name: "read_file", Arguments: reading("screenshot")})
	harness.Check(t, err)
	image, isImage := shown.Content[len(shown.Content)-1].(*mcp.ImageContent)
	if !isImage || image.MIMEType != "image/png" || shown.StructuredContent != nil {
		t.Errorf("the screenshot came as %+v", shown)
	}
	var form string
	harness.AwaitPDFEngine(func() string {
		form = harness.CallTool(t, staff, "read_file", reading("document")).Text
		return form
	})
	if !strings.Contains(form, "50,000") {
		t.Errorf("the order form came as %s", form)
	}
	stranger := harness.Caller{URL: url, Token: d.Globex.Staff.SessionToken}
	stranger.Call(t, "read_file", reading("document")).WantError(t, "parse_error")
}
