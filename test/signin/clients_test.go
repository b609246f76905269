package signin

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestClientsGoFromABareURLToReadingAsTheUser(t *testing.T) {
	endpoint := sharedCaddy(t).URL + "/mcp"
	browser := harness.NewBrowser(t)
	for _, c := range []struct {
		client, version, user string
		writes                bool
	}{
		{harness.TypeScriptV2, "2026-07-28", "ann", false},
		{harness.TypeScriptV1, "2025-11-25", "ben", true},
		{harness.MCPRemote, "", "ben", false},
	} {
		signIn := func(url string) {
			browser.Open(url)
			browser.See("asks to use your account", "Acme Help Desk", "A program on this device")
			if c.writes {
				browser.Click("Also change data that you can change")
			}
			typeIn(browser, c.user, password)
			browser.Click("Sign in and allow")
		}
		client := harness.ConnectJS(t, harness.JSOptions{
			Client: c.client, Version: c.version, URL: endpoint, SignIn: signIn,
		})
		wantNotes(t, client, c.user)
		if writes := slices.Contains(client.Tools(t), "update_object"); writes != c.writes {
			t.Errorf("%s: the user allowed changes: %t, and update_object is listed: %t", c.client, c.writes, writes)
		}
		if !c.writes {
			newTask(t).close(t, client).WantError(t, "permission_denied")
		}
	}
}

func TestPagesOnAPhone(t *testing.T) {
	w, node := sharedWorld(t), sharedCaddy(t).URL
	authenticator := w.EnrolTOTP(t, w.signUp(t, "cleo"))
	browser, v := harness.NewBrowser(t), newUserAgent(t)

	claude := v.authorizeURL(node, node, "Claude", callback, oauth2.GenerateVerifier())
	browser.Open(claude)
	browser.See("Claude asks to use your account", "claude.ai", "Read data that you can read")
	browser.Inspect("connect")

	browser.Open(strings.Replace(claude, "S256", "plain", 1))
	browser.See("must use PKCE", "Tell the application at claude.ai")
	browser.Inspect("refusal")

	const markup = `<img src=x onerror=alert(1)>`
	lookalike := "https://" + strings.Repeat("claude.ai.", 12) + "example/"
	browser.Open(v.authorizeURL(node, node, markup+strings.Repeat("W", 200), lookalike, oauth2.GenerateVerifier()))
	browser.See(markup, "claude.ai.example")
	browser.Inspect("long-names")

	signIn := func(url string) {
		browser.Open(url)
		typeIn(browser, "cleo", "wrong")
		browser.Click("Sign in and allow")
		browser.See("The username or password is wrong")
		browser.Inspect("wrong-password")

		browser.Fill("password", password)
		browser.Click("Sign in and allow")
		browser.See("authenticator app")
		browser.Inspect("code")
		browser.Fill("code", "0")
		browser.Click("Continue")
		browser.See("That code is wrong")
		browser.Fill("code", authenticator())
		browser.Click("Continue")
	}
	client := harness.ConnectJS(t, harness.JSOptions{
		Client: harness.TypeScriptV2, URL: node + "/mcp", SignIn: signIn,
	})
	wantNotes(t, client, "cleo")
}

func TestTheAppsOwnPageSignsPeopleIn(t *testing.T) {
	w := sharedWorld(t)
	passwordless := w.User(t, "dora")
	var endpoint string
	app := httptest.NewServer(http.HandlerFunc(func(page http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(page, `<!doctype html><form method="post" action="%s/oauth/return">`+
			`<input type="hidden" name="state" value="%s">`+
			`<input type="hidden" name="session_token" value="%s"><button>Continue with Example</button></form>`,
			endpoint, html.EscapeString(r.URL.Query().Get("state")), passwordless.SessionToken)
	}))
	defer app.Close()
	// As localhost it is another site, whose post comes without our cookie.
	loginURL := strings.Replace(app.URL, "127.0.0.1", "localhost", 1) + "/connect?from=mcp"
	endpoint = harness.Serve(t, w.App, strings.Replace(members, "app_name", "login_url "+loginURL+"\napp_name", 1))

	browser := harness.NewBrowser(t)
	signIn := func(url string) {
		browser.Open(url)
		browser.Click("Continue with Example")
		browser.See("Signed in as dora", "TypeScript client asks")
		browser.Inspect("handed-back")
		browser.Click("Also change data that you can change")
		browser.Click("Allow")
	}
	client := harness.ConnectJS(t, harness.JSOptions{
		Client: harness.TypeScriptV2, URL: endpoint, SignIn: signIn,
	})
	var who struct {
		UserID string `json:"user_id"`
	}
	client.Call(t, "whoami", nil).Decode(t, &who)
	if who.UserID != passwordless.ID {
		t.Errorf("signed in as %q, want %q", who.UserID, passwordless.ID)
	}

	task := newTask(t)
	browser.Open(task.wantLink(t, client))
	browser.Click("Continue with Example")
	browser.Click("Approve")
	browser.See("Nothing has changed yet")
	task.close(t, client).Decode(t, new(struct{}))
	task.wantEdits(t, 1)
}
