package writes

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// gated returns Ann's agent, without Caddy, on an app where every change needs approval.
func (w *world) gated(t *testing.T, observe func(context.Context, agent.Event)) *agent.Agent {
	app, err := agent.NewApp(agent.Config{
		ServerURL:       w.URL,
		AppID:           w.AppID,
		MasterKey:       w.MasterKey,
		Tools:           tools.Builtin(),
		Observe:         observe,
		Logger:          slog.New(slog.DiscardHandler),
		Allow:           []agent.Switch{agent.WriteTools, agent.RawCRUD},
		RequireApproval: []agent.Tier{agent.Write, agent.Admin},
		Policy: security.Policy{Classes: map[string]security.ClassPolicy{
			"Org": {Hidden: security.HideAlways},
			"Task": {
				TenantScope:    "org",
				Fields:         strings.Fields("title points tags parent links notes"),
				WritableFields: strings.Fields("title points tags parent links cost"),
				Methods: []security.Method{
					{
						Name:           "finish",
						Function:       "record",
						Permission:     "write",
						Description:    "Finishes it",
						Instance:       true,
						SupportsDryRun: true,
					},
					{
						Name:       "merge",
						Function:   "record",
						Permission: "write",
						Instance:   true,
						Params:     []security.Param{{Name: "into", Type: "id:Task"}},
					},
				},
			},
		}},
	})
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, app.Close()) })
	factory, err := app.Define(agent.Definition{
		Name:        "user",
		Permissions: agent.Admin,
		TenantRoles: []agent.TenantRole{{Prefix: "org_"}},
		Methods:     security.NameFilter{Only: []string{"finish", "merge"}},
	})
	harness.Check(t, err)
	ann, err := factory.Admit(t.Context(), agent.Caller{Scope: agent.SessionScope(w.ann.SessionToken)})
	harness.Check(t, err)
	return ann
}

func TestPreviewsSpellTheChangeAndShowOnlyTheView(t *testing.T) {
	w := sharedWorld(t)
	w.task(t, "a", stack.Object{
		"objectId": "shown",
		"title":    "Fix\nit",
		"points":   3,
		"tags":     []string{"x", "y"},
		"cost":     98765,
		"notes":    "private",
	})
	ann, before := w.gated(t, nil), w.everything(t)
	for _, c := range []struct{ tool, args, message, path, preview string }{
		{"update_object", updating("Task", "shown",
			`{"title": "Done", "points": {"__op": "Increment", "amount": 2},
			"tags": {"__op": "Remove", "objects": ["x"]},
			"parent": "a1", "links": {"__op": "AddRelation", "objects": ["a1"]},
			"cost": {"__op": "Increment", "amount": 2500000}}`),
			`Update task “Fix\nit” (shown)
  title: "Fix\nit" → "Done"
  points: 3 → 5
  tags: remove ["x"]
  parent: (not set) → task “Ours” (a1)
  links: link task “Ours” (a1)
  cost: +2500000`, "[before,after.points,after.tags]",
			`[{"title": "Fix\nit", "points": 3, "tags": ["x", "y"], "parent": null}, 5, ["y"]]`},
		{
			"create_object", creating("Task", `{"title": "New"}`),
			"Create task “New”\n  title: \"New\"\n  org: tenant \"a\"\n\nWho will be able to read it: only you.",
			"args.data", `{"title": "New"}`,
		},
		{"delete_object", row("Task", "shown"), "Delete task “Fix\\nit” (shown)\n", "before.points", `3`},
		{
			"call_method", calling("finish", "shown", `{"why": "old"}`),
			"Finish task “Fix\\nit” (shown)\n  (Finishes it)\n  why: \"old\"\nA dry run gave: ",
			"dry_run.params.dry_run", `true`,
		},
	} {
		var asked agent.Proposal
		deny := func(_ context.Context, p agent.Proposal) agent.Verdict {
			asked = p
			return agent.Verdict{Outcome: agent.Denied}
		}
		_, err := ann.Execute(t.Context(), agent.Request{Tool: c.tool, Arguments: []byte(c.args), Approver: deny})
		shown := asked.Message + string(asked.Preview)
		if err == nil || !strings.Contains(asked.Message, c.message) || strings.Contains(shown, "9876") ||
			strings.Contains(shown, "private") {
			t.Errorf("%s gave %v after showing:\n%s", c.tool, err, shown)
		}
		wantJSON(t, gjson.GetBytes(asked.Preview, c.path), c.preview)
	}
	if w.everything(t) != before {
		t.Error("a change that was denied was made")
	}
}

// shownFor returns the message of a call that nobody approves, and the call's error.
func shownFor(t *testing.T, caller *agent.Agent, tool, args string) (message string, err error) {
	deny := func(_ context.Context, p agent.Proposal) agent.Verdict {
		message = p.Message
		return agent.Verdict{Outcome: agent.Denied}
	}
	_, err = caller.Execute(t.Context(), agent.Request{Tool: tool, Arguments: []byte(args), Approver: deny})
	return message, err
}

func TestAValueCannotHideFromThePreviewAsABlankedPointer(t *testing.T) {
	w := sharedWorld(t)
	ann, id := w.gated(t, nil), w.task(t, "a", stack.Object{"points": 1})
	for class, isRefused := range map[string]bool{`"Org"`: true, `"_Session"`: true, `"Task"`: false, `1`: false} {
		value := `{"className": ` + class + `, "objectId": "x", "payTo": "mallory"}`
		for tool, args := range map[string]string{
			"create_object": creating("Task", `{"tags": [`+value+`]}`),
			"update_object": updating("Task", id, `{"tags": {"__op": "Add", "objects": [`+value+`]}}`),
			"call_method":   calling("finish", id, `{"options": `+value+`}`),
		} {
			message, err := shownFor(t, ann, tool, args)
			if isRefused && (message != "" || !strings.Contains(fmt.Sprint(err), "its other keys")) {
				t.Errorf("%s with %s gave %v after showing:\n%s", tool, class, err, message)
			}
			if !isRefused && !strings.Contains(message, "mallory") {
				t.Errorf("%s with %s gave %v, and showed only:\n%s", tool, class, err, message)
			}
		}
	}
}

func TestALongTitleCannotStandInForTheIDOfAnArgument(t *testing.T) {
	w := sharedWorld(t)
	decoy := w.task(t, "a", stack.Object{"title": "Ours (a1)" + strings.Repeat(" ", 300)})
	message, err := shownFor(t, w.gated(t, nil), "call_method", calling("merge", "a1", `{"into": "`+decoy+`"}`))
	if !strings.Contains(message, "into: task “Ours (a1) ") || !strings.Contains(message, "…” ("+decoy+")\n") {
		t.Errorf("got %v after showing:\n%s", err, message)
	}
}

func TestAChangeIsMadeOnlyToTheRowThatWasShown(t *testing.T) {
	w := sharedWorld(t)
	var events string
	ann := w.gated(t, func(_ context.Context, event agent.Event) { events += fmt.Sprint(event.AppendAttrs(nil)) })
	id := w.task(t, "a", stack.Object{"points": 1})
	approveAfter := func(meanwhile func()) error {
		_, err := ann.Execute(t.Context(), agent.Request{
			Tool:      "update_object",
			Arguments: json.RawMessage(updating("Task", id, `{"points": {"__op": "Increment", "amount": 1}}`)),
			Approver: func(context.Context, agent.Proposal) agent.Verdict {
				meanwhile()
				return agent.Verdict{Outcome: agent.Approved}
			},
		})
		return err
	}
	err := approveAfter(func() {
		harness.Check(t, w.Master().Update(t.Context(), "Task", id, stack.Object{"points": 10}))
	})
	if err == nil || security.AsError(err).Code != security.ApprovalDenied {
		t.Errorf("got %v for a row that changed during the wait", err)
	}
	harness.Check(t, approveAfter(func() {}))
	wantJSON(t, w.stored(t, "/classes/Task/"+id).Get("points"), `11`)
	if !strings.Contains(events, "methods_only=[finish merge]") {
		t.Errorf("the events lack the method filter: %s", events)
	}
}
