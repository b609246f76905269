package helpdesk_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/helpdesk"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestTheAppsOwnToolsAndGlossary(t *testing.T) {
	opts, err := helpdesk.ParseOptions("")
	harness.Check(t, err)
	app := harness.NewApp(t, opts)
	desk, err := helpdesk.Seed(t.Context(), app.Parse, time.Now())
	harness.Check(t, err)
	url := harness.StartCaddy(t, helpdesk.Caddyfile, desk.Env...).URL + "/mcp"
	customer := desk.Acme.Customers[0]

	t.Run("the glossary reaches the model", func(t *testing.T) {
		session := harness.Connect(t, url, harness.SDKOptions{Token: customer.SessionToken})
		if told := session.InitializeResult().Instructions; !strings.Contains(told, "urgent if its priority") {
			t.Errorf("the instructions are: %s", told)
		}
	})
	t.Run("each person gets their own overdue tickets", func(t *testing.T) {
		for _, user := range []stack.User{desk.Acme.Staff, customer} {
			checkOverdue(t, app, url, user)
		}
	})
	t.Run("a reply is approved, and in the caller's name", func(t *testing.T) {
		checkReply(t, app, url, desk)
	})
	t.Run("many tickets are changed, and changed back", func(t *testing.T) {
		checkUndo(t, url, desk.Acme.Staff)
	})
	t.Run("the blocks fit the Cloud Code", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "Caddyfile")
		harness.Check(t, os.WriteFile(file, []byte(helpdesk.Caddyfile), 0o600))
		check := harness.CaddyCommand(t, append(desk.Env, "PORT=1"), "parse-mcp", "check", "-c", file, "--cloud", ".")
		printed, _ := check.Output() // It fails for the embedder, which is not running.
		for _, passed := range []string{"Cloud Code defines each function", "Each query compiles"} {
			if !strings.Contains(string(printed), passed) || strings.Contains(string(printed), "no policy covers") {
				t.Errorf("check printed:\n%s", printed)
			}
		}
	})
}

func checkOverdue(t *testing.T, app *harness.App, url string, user stack.User) {
	t.Helper()
	before := time.Now().AddDate(0, 0, -20).UTC().Truncate(time.Second)
	where := stack.Object{"status": "open", "createdAt": stack.Object{"$lt": stack.Date(before)}}
	query := stack.Query{Where: where, Order: "priority,createdAt"}
	want, err := app.As(user.SessionToken).Find(t.Context(), "Ticket", query)
	harness.Check(t, err)
	caller := harness.Caller{URL: url, Token: user.SessionToken}
	var got, byDefault struct{ Results []stack.Object }
	caller.Call(t, "overdue_tickets", map[string]any{"before": before}).Decode(t, &got)
	caller.Call(t, "overdue_tickets", `{}`).Decode(t, &byDefault)
	sameRow := func(a, b stack.Object) bool { return a.ID() == b.ID() }
	if len(want) == 0 || !slices.EqualFunc(got.Results, want, sameRow) || len(byDefault.Results) <= len(want) {
		t.Errorf("%s got %v, and %d rows by default; want %v", user.Username, got, len(byDefault.Results), want)
	}
}

func checkReply(t *testing.T, app *harness.App, url string, desk *helpdesk.Desk) {
	t.Helper()
	const reply = `{"ticket": "acme-001", "message": "We are on it."}`
	staff := desk.Acme.Staff
	harness.Caller{URL: url, Token: staff.SessionToken}.Call(t, "reply_to_ticket", reply).
		WantError(t, "approval_denied")
	agreeing := func(user stack.User) *harness.JSClient {
		options := harness.JSOptions{Client: harness.TypeScriptV2, URL: url, Token: user.SessionToken, Elicit: "accept"}
		return harness.ConnectJS(t, options)
	}
	if got := agreeing(desk.Globex.Staff).Call(t, "reply_to_ticket", reply); !got.IsError {
		t.Errorf("another company's staff replied: %s", got.Text)
	}
	client := agreeing(staff)
	client.Call(t, "reply_to_ticket", `{"ticket": "acme-001", "message": "We are on it.", "userId": "acme-customer1"}`).
		WantError(t, "invalid_argument")
	got := client.Call(t, "reply_to_ticket", reply)
	stored, err := app.Master().Find(t.Context(), "Comment", stack.Query{Where: stack.Object{"body": "We are on it."}})
	harness.Check(t, err)
	if len(stored) != 1 || gjson.Get(got.Text, "result.objectId").Str != stored[0].ID() {
		t.Fatalf("got %s, and stored %v", got.Text, stored)
	}
	if author, _ := stored[0]["author"].(map[string]any); author["objectId"] != staff.ID {
		t.Errorf("the author is %v", author)
	}
}

func checkUndo(t *testing.T, url string, staff stack.User) {
	t.Helper()
	options := harness.JSOptions{Client: harness.TypeScriptV2, URL: url, Token: staff.SessionToken, Elicit: "accept"}
	client := harness.ConnectJS(t, options)
	others := func() int64 {
		const count = `{"class_name": "Ticket", "where": {"status": "open", "priority": 3}}`
		return gjson.Get(client.Call(t, "count_objects", count).Text, "count").Int()
	}
	before := others()
	const update = `{"class_name": "Ticket", "where": {"status": "open", "priority": 3}, "data": {"priority": 2}}`
	changed := client.Call(t, "update_objects", update).Text
	if left := others(); left != 0 || before != gjson.Get(changed, "changed").Int() || before < 2 {
		t.Fatalf("of %d tickets, %d are left after %s", before, left, changed)
	}
	undone := client.Call(t, "undo_change", `{"change_id": `+gjson.Get(changed, "change_id").Raw+`}`).Text
	if after := others(); after != before {
		t.Errorf("%d of %d tickets are back after %s", after, before, undone)
	}
}
