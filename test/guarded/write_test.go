package guarded

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestWritesHoldWhenAnAfterFindChangesTheRow(t *testing.T) {
	w := sharedWorld(t)
	all := stack.Allow("*")
	w.app.CreateClass(t, stack.Class{
		Name: "Case",
		Fields: stack.Fields{
			"org": stack.String, "lentTo": stack.String, "title": stack.String, "note": stack.String,
			"cost": stack.Number, "owner": stack.PointerTo("_User"), "parent": stack.PointerTo("Case"),
		},
		CLP: &stack.CLP{Get: all, Find: all, Update: stack.Grant{"pointerFields": []string{"owner"}}},
	})
	owner := w.ann.Pointer()
	w.app.Create(t, "Case",
		stack.Object{"objectId": "mine", "org": "a", "owner": owner, "title": "old", "cost": 731, "note": secret},
		stack.Object{"objectId": "lent", "org": "b", "lentTo": "a", "owner": owner})
	url := harness.Serve(t, w.app, w.mongoURI()+agents+`
		allow write_tools raw_crud
		require_approval write
		class Case {
			tenant_scope org
			writable_fields org title note cost parent
		}`)
	var shown string
	approve := func(_ context.Context, question *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		shown = question.Params.Message
		return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true}}, nil
	}
	update := func(token, id, data string) harness.Result {
		session := harness.Connect(t, url, harness.SDKOptions{
			Token: token, Client: &mcp.ClientOptions{ElicitationHandler: approve},
		})
		args := fmt.Sprintf(`{"class_name": "Case", "object_id": %q, "data": %s}`, id, data)
		return harness.CallTool(t, session, "update_object", args)
	}
	ann := w.ann.SessionToken

	w.app.Create(t, "Folder", stack.Object{"cases": []any{stack.Pointer("Case", "lent"),
		stack.Pointer("Case", "mine")}})
	reader := harness.Caller{URL: url, Token: ann}
	reader.Call(t, "get_object", `{"class_name": "Case", "object_id": "lent"}`).WantError(t, "parse_error")
	folder := reader.Call(t, "query_class", `{"class_name": "Folder", "include": "cases"}`).Text
	if !strings.Contains(folder, `"objectId":"mine"`) || strings.Contains(folder, `"objectId":"lent"`) {
		t.Errorf("want only the tenant's own case included, got %s", folder)
	}

	update(ann, "lent", `{"title": "taken"}`).WantError(t, "parse_error")
	update(ann, "mine", `{"parent": "lent"}`).WantError(t, "invalid_argument")
	wantDenial(t, update("operator", "lent", `{"org": "a"}`), "tenant")
	lent, err := w.app.Master().Count(t.Context(), "Case", stack.Object{"org": "b", "title": nil})
	harness.Check(t, err)
	if lent != 1 {
		t.Error("the row of another tenant was changed")
	}

	const data = `{"org": "a", "title": "new", "note": "n", "cost": {"__op": "Increment", "amount": 5}}`
	update(ann, "mine", data).Decode(t, new(struct{}))
	for _, line := range []string{`title: "old" → "new"`, `note: "n"`, "cost: +5"} {
		if !strings.Contains(shown, line) || strings.Contains(shown, secret) || strings.Contains(shown, "731") {
			t.Errorf("want the line %s and nothing hidden, in the preview:\n%s", line, shown)
		}
	}

	operator := harness.Caller{URL: url, Token: "operator"}
	plan := operator.Call(t, "explain_query", `{"class_name": "Case"}`)
	if !plan.IsError || !strings.Contains(plan.Text, "afterFind") {
		t.Errorf("want explain_query to name the trigger, got %s", plan.Text)
	}
}
