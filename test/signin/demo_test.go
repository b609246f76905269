package signin

import (
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/helpdesk"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestTheDemoOffersSignIn(t *testing.T) {
	opts, err := helpdesk.ParseOptions("")
	harness.Check(t, err)
	desk, err := helpdesk.Seed(t.Context(), harness.NewApp(t, opts).Parse, time.Now())
	harness.Check(t, err)
	endpoint := harness.StartCaddy(t, helpdesk.Caddyfile, desk.Env...).URL + "/mcp"

	browser, staff := harness.NewBrowser(t), desk.Acme.Staff
	signIn := func(url string) {
		browser.Open(url)
		browser.Click("Also change data that you can change")
		typeIn(browser, staff.Username, helpdesk.Password)
		browser.Click("Sign in and allow")
	}
	client := harness.ConnectJS(t, harness.JSOptions{
		Client: harness.MCPRemote, URL: endpoint, SignIn: signIn,
	})
	const oldestOpen = `{"class_name": "Ticket", "where": {"status": "open"}, "order": "createdAt", "limit": 1}`
	var page struct{ Results []struct{ ObjectID string } }
	before := client.Call(t, "query_class", oldestOpen)
	before.Decode(t, &page)
	direct := harness.Caller{URL: endpoint, Token: staff.SessionToken}.Call(t, "query_class", oldestOpen)
	if before.Text != direct.Text {
		t.Errorf("signing in shows other data than the user's own token: %s", before.Text)
	}

	id := page.Results[0].ObjectID
	closing := `{"class_name": "Ticket", "method_name": "close", "object_id": "` + id + `"}`
	browser.Open(linkIn(t, client.Call(t, "call_method", closing)))
	typeIn(browser, staff.Username, helpdesk.Password)
	browser.Click("Sign in")
	if page := browser.See("Close ticket “", id, "This cannot be undone"); strings.Contains(page, "call_method") {
		t.Errorf("the page names the tool:\n%s", page)
	}
	browser.Inspect("review-method")
	browser.Click("Approve")
	browser.See("Nothing has changed yet")
	client.Call(t, "call_method", closing).Decode(t, new(struct{}))
	if after := client.Call(t, "query_class", oldestOpen); after.IsError || strings.Contains(after.Text, id) {
		t.Errorf("the ticket is still open: %s", after.Text)
	}
}
