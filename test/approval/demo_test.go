package approval

import (
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/helpdesk"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestTheDemoClosesATicketAfterApproval(t *testing.T) {
	opts, err := helpdesk.ParseOptions("")
	harness.Check(t, err)
	app := harness.NewApp(t, opts)
	desk, err := helpdesk.Seed(t.Context(), app.Parse, time.Now())
	harness.Check(t, err)
	url := harness.StartCaddy(t, helpdesk.Caddyfile, desk.Env...).URL + "/mcp"
	closing := func(id string) string {
		return `{"class_name": "Ticket", "method_name": "close", "object_id": "` + id + `"}`
	}

	inBothEras(t, func(t *testing.T, version string) {
		where := stack.Object{"status": "open", "objectId": stack.Object{"$regex": "^acme-0"}}
		open, err := app.Master().Find(t.Context(), "Ticket", stack.Query{Where: where})
		harness.Check(t, err)
		id := open[0].ID()
		wantStatus := func(want string) {
			t.Helper()
			row, err := app.Master().Get(t.Context(), "Ticket", id)
			if err != nil || row["status"] != want {
				t.Fatalf("want a ticket that is %s, got %v, %v", want, row, err)
			}
		}
		staff := func(answer string) *harness.JSClient {
			return harness.ConnectJS(t, harness.JSOptions{
				Client: harness.TypeScriptV2, Version: version, URL: url,
				Token: desk.Acme.Staff.SessionToken, Elicit: answer,
			})
		}

		staff("decline").Call(t, "call_method", closing(id)).WantError(t, "approval_denied")
		harness.Caller{URL: url, Token: desk.Globex.Staff.SessionToken}.
			Call(t, "call_method", closing(id)).WantError(t, "parse_error")
		harness.Caller{URL: url, Token: desk.AnalystToken}.
			Call(t, "call_method", closing(id)).WantError(t, "permission_denied")
		wantStatus("open")

		agreeing := staff("accept")
		if got := agreeing.Call(t, "call_method", closing(id)); gjson.Get(got.Text, "result.status").Str != "closed" {
			t.Errorf("got %s", got.Text)
		}
		wantStatus("closed")
		message := gjson.GetBytes(receive(t, "the question", agreeing.Events).Params, "message").Str
		t.Log(message)
		if !strings.Contains(message, "Close ticket “") || !strings.Contains(message, id) ||
			!strings.Contains(message, `{"from":"open","to":"closed"}`) {
			t.Errorf("the question was:\n%s", message)
		}
	})
}
