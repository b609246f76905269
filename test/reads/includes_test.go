package reads

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// Parse Server removes a pointer whose target is unreadable, which must not change what policy decides.
func TestIncludingAPointerDoesNotChangeWhichRowsShow(t *testing.T) {
	app := harness.NewApp(t, stack.ParseOptions{})
	user, org := app.User(t, "member"), stack.Pointer("Org", "a")
	app.CreateClass(t, stack.Class{Name: "Locked", CLP: stack.ReadOnly("role:staff")})
	app.Create(t, "Org", stack.Object{"objectId": "a", "ACL": stack.ACL{}})
	app.Create(t, "Memo", stack.Object{"objectId": "held", "text": secret, "heldBy": org})
	app.Create(t, "Ref", stack.Object{"memo": stack.Pointer("Memo", "held"),
		"memos": []any{stack.Pointer("Memo", "held")}})
	app.Create(t, "Project",
		stack.Object{"objectId": "ours", "org": org},
		stack.Object{"objectId": "theirs", "org": stack.Pointer("Org", "b"),
			"items": []any{stack.Pointer("Locked", "x")}})

	for name, options := range map[string]string{"rest": "",
		"direct": "mongo_uri " + app.DatabaseURI + "\nreads direct"} {
		t.Run(name, func(t *testing.T) {
			caller := harness.Caller{Token: user.SessionToken, URL: harness.Serve(t, app, options+`
				agent user {
					auth parse_session
					tenant a
					filter Memo "{\"heldBy\": {\"$exists\": false}}"
				}
				class Project {
					tenant_scope org
				}`)}
			caller.Call(t, "get_object",
				`{"class_name": "Memo", "object_id": "held", "include": "heldBy"}`).WantError(t, "parse_error")
			caller.Call(t, "query_class", `{"class_name": "Ref", "include": "memo.heldBy"}`).WantError(t,
				"access_denied")
			wantIn(t, caller.Call(t, "query_class", `{"class_name": "Ref", "include": "memos.heldBy"}`).Text,
				`"memos":[]`)

			want(t, "rows", query(t, caller, `{"class_name": "Project", "include": "org"}`).ids(), "ours")
			wantIn(t, caller.Call(t, "get_object",
				`{"class_name": "Project", "object_id": "ours", "include": "org"}`).Text, `"object_id":"ours"`)
			wantIn(t, caller.Call(t, "get_object",
				`{"class_name": "Project", "object_id": "theirs", "include": "items"}`).Text, "not found")
		})
	}
}

func TestATriggerThatDropsRowsLosesNoOthers(t *testing.T) {
	cloud, err := filepath.Abs("testdata/cloud.js")
	harness.Check(t, err)
	app := harness.NewApp(t, stack.ParseOptions{Cloud: cloud})
	rows := make([]stack.Object, 120)
	for i := range rows {
		rows[i] = stack.Object{"n": i}
	}
	app.Create(t, "Thinned", rows...)
	app.Create(t, "Whole", rows...)
	caller := harness.Caller{URL: harness.Serve(t, app, plainAgents), Token: "operator-token-for-tests"}
	wantIn(t, caller.Call(t, "export_data", `{"class_name": "Whole"}`).Text, `"row_count":120`)

	for _, next := range []string{`{"class_name": "Thinned"}`, `{"class_name": "Thinned", "order": "-n"}`} {
		seen := map[string]bool{}
		for next != "" {
			page := query(t, caller, next)
			for id := range strings.FieldsSeq(page.ids()) {
				seen[id] = true
			}
			next = ""
			if page.NextCall != nil {
				next = string(page.NextCall.Arguments)
			}
		}
		want(t, "rows", len(seen), 108)
	}
}
