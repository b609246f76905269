package reads

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const plainAgents = `
	rate_limit off
	agent operator {
		auth token operator-token-for-tests
		scope master
		tenant_bypass
	}
	agent user {
		auth parse_session
		tenant_from_role org_
	}
	class Scoped {
		tenant_scope org
	}
`

func TestAServerWithMaxLimitStillGivesEveryRowAndRole(t *testing.T) {
	app := harness.NewApp(t, stack.ParseOptions{Extra: map[string]any{"maxLimit": 20}})
	user := app.User(t, "member")
	var leaves []string
	for i := range 250 {
		leaves = append(leaves, app.Role(t, stack.Role{Name: fmt.Sprint("leaf", i), Users: []string{user.ID}}))
	}
	top := leaves[249]
	for i := range 50 {
		top = app.Role(t, stack.Role{Name: fmt.Sprint("org_", i), Roles: []string{top}})
	}
	rows := make([]stack.Object, 70)
	for i := range rows {
		rows[i] = stack.Object{"org": "49", "n": i, "ACL": stack.ReadableBy("role:org_49")}
	}
	app.Create(t, "Row", rows...)
	caller := harness.Caller{URL: harness.Serve(t, app, plainAgents+"class Row {\n tenant_scope org\n}"),
		Token: user.SessionToken}

	var who struct{ Roles []string }
	caller.Call(t, "whoami", nil).Decode(t, &who)
	want(t, "roles", len(who.Roles), 300)
	page := query(t, caller, `{"class_name": "Row", "order": "n"}`)
	want(t, "rows", len(page.Results), 50)
	want(t, "has_more", page.Pagination.HasMore, true)
	wantIn(t, caller.Call(t, "export_data", `{"class_name": "Row"}`).Text, `"row_count":70`)
}

func TestWithNoMasterKeyPolicyStillHolds(t *testing.T) {
	s := theShop(t)
	url := harness.StartCaddy(t, harness.Site(fmt.Sprintf(`parse_mcp {
		server_url %s
		app_id %s
		agent user {
			auth parse_session
			tenant a
		}
		class Order {
			fields total customer card items placed_at
			tenant_scope org
		}
		class Customer {
			fields name
			tenant_scope org
		}
		class Card {
			hidden
		}
		class Thing {
			canonical_filter "{\"play_count\": {\"$ne\": 3}}"
		}
	}`, s.app.URL, s.app.AppID))).URL + "/mcp"
	ann := harness.Caller{URL: url, Token: s.ann.SessionToken}

	wantNotIn(t, strings.Join(ann.Tools(t), " "), "schema")
	all := ann.Call(t, "query_class", `{"class_name": "Order", "include": "customer,card,items"}`).Text
	wantIn(t, all, `"result_count":4`, `"name":"First"`, `"placedAt"`)
	wantNotIn(t, all, secret, "cost")
	want(t, "typed date", query(t, ann,
		`{"class_name": "Order", "where": {"placedAt": {"$gt": {"__type": "Date", "iso": "2025-08-02"}}}}`).ids(), "o3")
	want(t, "bare id", query(t, ann, `{"class_name": "Order", "where": {"customer": "c2"}}`).ids(), "o2")
	ann.Call(t, "query_class", `{"class_name": "Order", "where": {"cost": 1}}`).WantError(t, "access_denied")
	ann.Call(t, "get_object", `{"class_name": "Order", "object_id": "ob"}`).WantError(t, "parse_error")
	want(t, "a name that needs the schema", ann.Call(t, "query_class", `{"class_name": "Thing"}`).Details.Kind,
		"unenforceable_scope")
	ann.Call(t, "query_class", `{"class_name": "Locked"}`).WantError(t, "parse_error")
}

func TestAPolicyThatCannotBeAppliedClosesTheClass(t *testing.T) {
	s := theShop(t)
	url := harness.Serve(t, s.app, plainAgents+`
		class Order {
			tenant_scope organisation
		}
		class Note {
			canonical_filter "{\"pin\": {\"$ne\": \"1234\"}}"
		}
		class Row {
			canonical_filter "{\"gruop\": {\"$ne\": 1}}"
		}`)
	for _, class := range []string{"Order", "Note", "Row"} {
		result := harness.Caller{URL: url, Token: s.ann.SessionToken}.Call(t, "query_class",
			`{"class_name": "`+class+`"}`)
		want(t, class, result.Details.Kind, "unenforceable_scope")
	}
}

func TestSessionsAreCheckedEvenWhereUsersCannotBeRead(t *testing.T) {
	app := harness.NewApp(t, stack.ParseOptions{})
	live, expired, deleted := app.User(t, "live"), app.User(t, "expired"), app.User(t, "deleted")
	sessions, err := app.Master().Find(t.Context(), "_Session",
		stack.Query{Where: stack.Object{"sessionToken": expired.SessionToken}})
	harness.Check(t, err)
	harness.Check(t, app.Master().Update(t.Context(), "_Session", sessions[0].ID(), stack.Object{"expiresAt": day(1)}))
	harness.Check(t, app.Master().Delete(t.Context(), "_User", deleted.ID))
	harness.Check(t, app.Master().UpdateClass(t.Context(),
		stack.Class{Name: "_User", CLP: &stack.CLP{Create: stack.Allow("*")}}))
	url := harness.Serve(t, app, plainAgents)

	wantIn(t, harness.Caller{URL: url, Token: live.SessionToken}.Call(t, "whoami", nil).Text, live.ID)
	for _, user := range []stack.User{expired, deleted} {
		want(t, "status", harness.Caller{URL: url, Token: user.SessionToken}.RPC(t, "tools/list", nil).Status,
			http.StatusUnauthorized)
	}

	operator := harness.Caller{URL: url, Token: "operator-token-for-tests"}
	wantIn(t, operator.Call(t, "count_objects", `{"class_name": "_User"}`).Text, `"count":2`)
	app.Kill()
	for _, tool := range []string{"query_class", "count_objects", "export_data"} {
		result := operator.Call(t, tool, `{"class_name": "_User"}`)
		result.WantError(t, "unavailable")
		want(t, "has retry_after", result.RetryAfter > 0, true)
	}
}
