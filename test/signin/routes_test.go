package signin

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var bothEras = []string{"2026-07-28", "2025-11-25"}

func (v *userAgent) approve(node, link, name string) {
	v.t.Helper()
	v.answer(node, v.review(node, link, name, http.StatusOK), "yes", http.StatusOK)
}

func eliciting(t *testing.T, node, version, answer string) *harness.JSClient {
	return harness.ConnectJS(t, harness.JSOptions{
		Client: harness.TypeScriptV2, Version: version, URL: node + "/mcp",
		Token: sharedWorld(t).ben.SessionToken, Elicit: answer,
	})
}

func TestACallThatAClientDeclinesGetsTheLink(t *testing.T) {
	node, v := sharedCaddy(t).URL, newUserAgent(t)
	for _, version := range bothEras {
		for answer, reason := range map[string]string{"decline": "(rejected)", "cancel": "(cancelled)"} {
			client, task := eliciting(t, node, version, answer), newTask(t)
			got := task.close(t, client)
			message := gjson.GetBytes((<-client.Events).Params, "message").Str
			if !strings.Contains(got.Text, reason) || !strings.Contains(message, "Asked by “") {
				t.Errorf("%s, %s: got %s after asking:\n%s", version, answer, got.Text, message)
			}
			task.wantEdits(t, 0)
			v.approve(node, linkIn(t, got), "ben")
			task.close(t, client).Decode(t, new(struct{}))
			task.wantEdits(t, 1)
			if len(client.Events) > 0 {
				t.Errorf("%s: the client was asked again after the user's yes", version)
			}
		}
	}
}

func TestAYesInTheClientClosesTheLink(t *testing.T) {
	node, task := sharedCaddy(t).URL, newTask(t)
	link := task.wantLink(t, eliciting(t, node, bothEras[0], "decline"))
	task.close(t, eliciting(t, node, bothEras[0], "accept")).Decode(t, new(struct{}))
	if page, _ := newUserAgent(t).send(link, "", http.StatusGone); !strings.Contains(page, "in your assistant") {
		t.Errorf("the link says:\n%s", page)
	}
	task.wantEdits(t, 1)
}

func TestWithAlwaysNoClientIsAsked(t *testing.T) {
	node := harness.StartCaddy(t, site(t, strings.Replace(members, "approval_page", "approval_page always", 1))).URL
	for _, version := range bothEras {
		client, task := eliciting(t, node, version, "accept"), newTask(t)
		newUserAgent(t).approve(node, task.wantLink(t, client), "ben")
		task.wantEdits(t, 0)
		task.close(t, client).Decode(t, new(struct{}))
		task.wantEdits(t, 1)
		if len(client.Events) > 0 {
			t.Errorf("%s: the client was asked", version)
		}
	}
}

func TestOneClientCannotSpendAnothersApproval(t *testing.T) {
	w, node, v := sharedWorld(t), sharedCaddy(t).URL, newUserAgent(t)
	user := w.signUp(t, "gus")
	second, err := w.Anonymous().LogIn(t.Context(), "gus", password)
	harness.Check(t, err)
	named := func(name string) harness.Caller {
		caller := harness.Caller{URL: node + "/mcp", Token: user.SessionToken}
		hello := stack.Object{"protocolVersion": "2025-11-25", "clientInfo": stack.Object{"name": name}}
		return caller.With("Mcp-Session-Id", caller.RPC(t, "initialize", hello).Header.Get("Mcp-Session-Id"))
	}
	for name, clients := range map[string][2]harness.Caller{
		"Claude": {bearing(node, v.signIn(node, node, "gus")), bearing(node, v.signIn(node, node, "gus"))},
		"Your assistant": {
			{URL: node + "/mcp", Token: user.SessionToken}, {URL: node + "/mcp", Token: second.SessionToken},
		},
		"Editor": {named("Editor"), named("Terminal")},
	} {
		task := newTask(t)
		page := v.review(node, task.wantLink(t, clients[0]), "gus", http.StatusOK)
		if !strings.Contains(page, name) {
			t.Errorf("the page does not name %s:\n%s", name, page)
		}
		v.answer(node, page, "yes", http.StatusOK)
		task.wantLink(t, clients[1])
		task.wantEdits(t, 0)
		task.close(t, clients[0]).Decode(t, new(struct{}))
		task.wantEdits(t, 1)
	}
}

func TestNobodyIsAskedAboutARowThatTheyCannotWrite(t *testing.T) {
	w, task := sharedWorld(t), newTask(t)
	readOnly := stack.Object{"ACL": stack.Object{w.ann.ID: stack.Object{"read": true}}}
	harness.Check(t, w.Master().Update(t.Context(), "Task", task.id, readOnly))
	got := task.close(t, harness.Caller{URL: sharedCaddy(t).URL + "/mcp", Token: w.ann.SessionToken})
	got.WantError(t, "access_denied")
	if !strings.Contains(got.Text, "do not let you update") {
		t.Errorf("got %s", got.Text)
	}
}
