package signin

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// These tests walk through the pages by keyboard, and go back, reload and tap twice on the way.

func keyIn(b harness.Browser, name, password string) {
	b.Type("username", name)
	b.Type("password", password)
}

func TestConnectingSurvivesBackReloadAndDoubleTaps(t *testing.T) {
	w, node, v, browser := sharedWorld(t), sharedCaddy(t).URL, newUserAgent(t), harness.NewBrowser(t)
	hal := w.signUp(t, "hal")
	authenticator := w.EnrolTOTP(t, hal)
	codes := make(chan string, 8)
	client := httptest.NewServer(http.HandlerFunc(func(page http.ResponseWriter, r *http.Request) {
		if code := r.URL.Query().Get("code"); code != "" {
			codes <- code
		}
		fmt.Fprint(page, "<!doctype html>The client has its code")
	}))
	defer client.Close()
	verifier := oauth2.GenerateVerifier()

	browser.Open(v.authorizeURL(node, node, "Claude", client.URL, verifier))
	keyIn(browser, "hal", "wrong")
	browser.Press("Sign in and allow")
	browser.See("password is wrong")
	browser.Reload()
	browser.Type("password", password)
	browser.Press("Sign in and allow")
	browser.See("authenticator app")
	browser.Back()
	browser.See("password is wrong", "Sign in and allow")
	browser.Type("password", password)
	browser.DoubleTap("Sign in and allow")
	browser.See("authenticator app")
	browser.Reload()
	browser.Type("code", authenticator())
	browser.DoubleTap("Continue")
	browser.See("The client has its code")
	exchange := url.Values{"grant_type": {"authorization_code"}, "code": {<-codes}, "code_verifier": {verifier}}
	wantNotes(t, bearing(node, v.token(node, exchange, http.StatusOK)), "hal")
	if sessions := w.sessionsOf(t, hal); len(sessions) != 1 {
		t.Errorf("%d Parse sessions were made, want 1", len(sessions))
	}

	browser.Back()
	browser.Reload()
	browser.See("This sign-in is over", "Go back to your assistant")
	browser.Inspect("over")
	browser.Open(node + "/mcp/oauth/sign-in")
	browser.See("No sign-in is under way")
	browser.Inspect("nothing-under-way")
	browser.Press("Your account and connected applications")
	browser.See("Sign in to your account")
}

func TestApprovingSurvivesBackReloadAndDoubleTaps(t *testing.T) {
	w, node, browser := sharedWorld(t), sharedCaddy(t).URL, harness.NewBrowser(t)
	ida := w.signUp(t, "ida")
	client, task := bearing(node, newUserAgent(t).signIn(node, node, "ida")), newTask(t)
	review := func(link, name string) {
		browser.Open(link)
		keyIn(browser, name, password)
		browser.DoubleTap("Sign in")
	}

	link := task.wantLink(t, client)
	review(link, "ben")
	browser.See("Wrong account")
	browser.Reload()
	browser.Inspect("wrong-account")
	review(link, "ida")
	browser.See("Update task")
	harness.Check(t, w.Master().Update(t.Context(), "Task", task.id, stack.Object{"status": "urgent"}))
	browser.Press("Approve")
	browser.See("The row has changed", "Nothing was changed")
	browser.Reload()
	browser.Inspect("row-changed")
	again := task.close(t, client)
	if !strings.Contains(again.Text, "The row has changed") {
		t.Errorf("the call does not say why it asks again: %s", again.Text)
	}

	review(linkIn(t, again), "ida")
	browser.Reload()
	browser.See("Update task", `"urgent"`)
	browser.DoubleTap("Approve")
	for _, move := range []func(){browser.Reload, browser.Back, browser.Reload, browser.Back, browser.Reload} {
		move()
		browser.See("Approved", "Go back to your assistant")
	}
	task.close(t, client).Decode(t, new(struct{}))
	task.wantEdits(t, 1)
	if sessions := w.sessionsOf(t, ida); len(sessions) != 1 {
		t.Errorf("%d Parse sessions are left, want the grant's alone", len(sessions))
	}

	data := stack.Object{"title": "Renew the lease", "status": strings.Repeat("A long text. ", 30) + "The end."}
	review(linkIn(t, client.Call(t, "create_object", stack.Object{"class_name": "Task", "data": data})), "ida")
	browser.See("Create task “Renew the lease”", "Who will be able to read it: only you", "more characters")
	browser.Press("In full")
	browser.See("The end.")
	browser.Inspect("review-new")
	harness.Check(t, w.Master().Update(t.Context(), "_User", ida.ID, stack.Object{"password": "another"}))
	browser.Press("Approve")
	browser.See("You have been signed out")
	browser.Inspect("password-changed")
}

func TestTheAccountPageSurvivesBackReloadAndDoubleTaps(t *testing.T) {
	w, node, browser := sharedWorld(t), sharedCaddy(t).URL, harness.NewBrowser(t)
	w.signUp(t, "jo")
	client, task := bearing(node, newUserAgent(t).signIn(node, node, "jo")), newTask(t)
	task.wantLink(t, client)

	browser.Open(node + "/mcp/account")
	browser.Inspect("account-sign-in")
	keyIn(browser, "jo", password)
	browser.DoubleTap("Sign in")
	browser.See("Connected applications", "Claude", "Can read and change", "just now", "Export <b>fails</b>")
	browser.Inspect("account")
	browser.Press("Review")
	browser.See("asks you to approve")
	browser.Press("Approve")
	browser.See("Nothing has changed yet")
	task.close(t, client).Decode(t, new(struct{}))

	browser.Press("Your account and connected applications")
	browser.See("Nothing is waiting")
	browser.DoubleTap("Disconnect")
	browser.Reload()
	browser.See("Disconnected", "No application is connected")
	browser.Inspect("account-empty")
	client.WantStatus(t, http.StatusUnauthorized)
	browser.Back()
	browser.See("No application is connected")

	browser.Press("Sign out")
	browser.See("Signed out")
	browser.Reload()
	browser.Inspect("signed-out")
	browser.Back()
	browser.See("Sign in to your account")
}
