package signin

import (
	"html"
	"net/http"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestThePageIsInTheAppsWords(t *testing.T) {
	const declared = `
		function remind_everyone {
			title "Send a reminder"
			description "Writes to each owner"
			permission write
		}
		class WorkOrder {
			create_acl ` + "`" + `{"currentUser": {"read": true}, "role:crew": {"read": true}}` + "`" + `
			method wo_close {
				title "Close work order"
				permission write
				instance
			}
		}
		`
	w, v := sharedWorld(t), newUserAgent(t)
	nia := w.signUp(t, "nia")
	private := stack.Object{"objectId": "hidden-id", "ACL": stack.ReadableBy("hidden-id")}
	other, err := w.Master().SignUp(t.Context(), "hidden-name", password, private)
	harness.Check(t, err)
	order := w.Create(t, "WorkOrder", stack.Object{"title": "Leak", "owner": other.Pointer(), "crew": []any{}})[0]
	node := harness.StartCaddy(t, site(t, declared+members)).URL
	client := harness.Caller{URL: node + "/mcp", Token: nia.SessionToken}
	mine := stack.Object{"owner": nia.Pointer(), "crew": []any{nia.Pointer()}}
	for _, c := range []struct {
		tool string
		args stack.Object
		want []string
	}{
		{"remind_everyone", nil, []string{"<h1>Send a reminder", "Writes to each owner", "cannot be undone"}},
		{
			"call_method", stack.Object{"class_name": "WorkOrder", "method_name": "wo_close", "object_id": order},
			[]string{"<h1>Close work order “Leak”", "cannot be undone"},
		},
		{
			"update_object", stack.Object{"class_name": "WorkOrder", "object_id": order, "data": mine},
			[]string{"<h1>Update work order “Leak”", ">user hidden-id<", ">user “nia” (nia)<", "[user “nia”"},
		},
		{
			"create_object", stack.Object{"class_name": "WorkOrder", "data": mine},
			[]string{"<h1>Create work order", "only you and members of “crew”"},
		},
	} {
		page := html.UnescapeString(v.review(node, linkIn(t, client.Call(t, c.tool, c.args)), "nia", http.StatusOK))
		_, page, _ = strings.Cut(page, "</style>")
		for _, text := range c.want {
			if !strings.Contains(page, text) {
				t.Errorf("%s: the page lacks %q:\n%s", c.tool, text, page)
			}
		}
		for _, text := range []string{c.tool, ">_User", " _User", `"_User`, "wo_close", "hidden-name"} {
			if strings.Contains(page, text) {
				t.Errorf("%s: the page has %q:\n%s", c.tool, text, page)
			}
		}
	}
}
