package operate

import (
	"context"
	"fmt"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestPlainGoImpersonatesAndHardens(t *testing.T) {
	parse := sharedApp(t)
	user := parse.User(t, "from-go")
	harness.Check(t, parse.As(user.SessionToken).LogOut(t.Context()))
	parse.Create(t, "Memo", stack.Object{"text": planted + closing, "ACL": stack.ReadableBy(user.ID)},
		stack.Object{"text": "locked", "ACL": stack.ACL{}})
	var events string
	app, err := agent.NewApp(agent.Config{
		ServerURL: parse.URL, AppID: parse.AppID, MasterKey: parse.MasterKey, Tools: tools.Builtin(),
		Hardening: agent.Hardening{Provenance: true, Canaries: []string{"ignore previous"}},
		Observe: func(_ context.Context, event agent.Event) {
			events += fmt.Sprintln(event.Name(), event.AppendAttrs(nil))
		},
	})
	harness.Check(t, err)
	defer app.Close()
	support, err := app.Define(agent.Definition{Name: "support"})
	harness.Check(t, err)
	caller, err := support.Admit(t.Context(),
		agent.Caller{Scope: agent.ImpersonateScope(user.ID, true), Label: " ticket 4711\n"})
	harness.Check(t, err)

	result, err := caller.Execute(t.Context(),
		agent.Request{Tool: "query_class", Arguments: []byte(`{"class_name":"Memo"}`), CorrelationID: "not an id"})
	harness.Check(t, err)
	wantIn(t, string(result), `"result_count":1`, `<\\/schema_description>`, `"_source":{"class":"Memo"`)
	wantIn(t, events, "prompt_injection_detected",
		"impersonated_user_id="+user.ID+" impersonation_label=ticket 4711 class_name=Memo")
	wantNotIn(t, events, "correlation_id")
}
