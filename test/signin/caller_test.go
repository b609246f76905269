package signin

import (
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestPolicyNamesTheUserWhoSignedIn(t *testing.T) {
	w := sharedWorld(t)
	user := w.signUp(t, "auth0|4/2")
	w.Create(t, "Profile", stack.Object{"user": user.Pointer(), "team": "red"})
	w.Create(t, "Memo",
		stack.Object{"owner": user.Pointer(), "team": "red"},
		stack.Object{"owner": user.Pointer(), "team": "blue"},
		stack.Object{"owner": w.ann.Pointer(), "team": "red"})
	url := harness.StartCaddy(t, site(t, `
		agent members {
			auth parse_login
			tenant_from Profile user team
			filter Memo `+"`"+`{"owner": "{parse_mcp.user_id}"}`+"`"+`
		}
		class Memo {
			tenant_scope team
		}`)).URL
	var total struct{ Count int }
	caller := bearing(url, newUserAgent(t).signIn(url, url, user.Username))
	caller.Call(t, "count_objects", `{"class_name": "Memo"}`).Decode(t, &total)
	if total.Count != 1 {
		t.Errorf("counted %d rows, want the one of the user's own in their team", total.Count)
	}
}
