package functions

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestAClerkSendsAndSignsAContract(t *testing.T) {
	w := sharedWorld(t)
	nils := w.app("nils")
	all, count := pages(t, nils, "contracts_by_status", `{}`)
	wantTexts(t, all, w.visible(t, "nils", `{}`))
	if count != 3 {
		t.Errorf("60 rows came in %d pages of 25", count)
	}
	found := succeed(t, nils, "contracts_by_status",
		`{"status": "draft", "title": "contract 5 OF", "since": "2025-01"}`)
	wantJSON(t, found.Get("results.#.[objectId,customer.name]"), `[["north-contract-05", "Customer 1 of north"]]`)

	const id = `"contract": "north-contract-05"`
	wantRefused(t, nils.Call(t, "move_contract", `{`+id+`, "status": "signed"}`),
		"parse_error", "A contract that is draft cannot be signed.")
	succeed(t, nils, "move_contract", `{`+id+`, "status": "sent"}`)
	signed := succeed(t, nils, "move_contract", `{`+id+`, "status": "signed", "reason": "Agreed"}`)
	wantJSON(t, signed.Get("result.[objectId,status,owner.class]"), `["north-contract-05", "signed", "_User"]`)
	wantNone(t, signed.Raw, "confidential", "company", "className")
	wantJSON(t, succeed(t, nils, "my_notes", `{`+id+`}`).Get("results.#.text"),
		`["signed for north-customer-01: Agreed", "sent for north-customer-01: No reason given"]`)

	totals := succeed(t, nils, "value_by_status", `{"customer": "north-customer-01"}`)
	where := `{"status": "signed", "customer": {"__type":"Pointer","className":"Customer",` +
		`"objectId":"north-customer-01"}}`
	wantJSON(t, totals.Get("results.3.contracts"), fmt.Sprint(len(w.visible(t, "nils", where))))
}

func TestATrustedUserIDIsAlwaysTheCallers(t *testing.T) {
	w := sharedWorld(t)
	for _, id := range []string{"nils", "sara", "bea"} {
		report := succeed(t, w.app(id), "report", `{}`)
		wantTexts(t, texts(report.Get("result.contracts.#.objectId")), w.visible(t, id, `{"status": "sent"}`))
		wantNone(t, report.Raw, "fileUrl", "region", "confidential")
	}
	nils := w.app("nils")
	before := w.stored(t, "Contract", `{}`).Raw
	for _, key := range []string{"userId", "userid", "docId", "customer", "_SessionToken", "sessiontoken"} {
		args := fmt.Sprintf(`{"contract": "north-contract-01", "status": "signed", %q: "sara"}`, key)
		wantRefused(t, nils.Call(t, "move_contract", args), "invalid_argument", "Unknown argument")
	}
	wantRefused(t, nils.Call(t, "report", `{"userId": "sara"}`), "invalid_argument", "Unknown argument")
	// The first is another company's, and an afterFind hides the second from clerks.
	for _, id := range []string{"south-contract-01", "north-contract-16", "none"} {
		wantRefused(t, nils.Call(t, "move_contract", `{"contract": "`+id+`", "status": "signed"}`),
			"parse_error", "not found in class Contract")
		wantRefused(t, nils.Call(t, "my_notes", `{"contract": "`+id+`"}`), "parse_error", "not found in class Contract")
	}
	wantRefused(t, w.app("newcomer").Call(t, "report", `{}`), "access_denied", "belong to none")
	if w.stored(t, "Contract", `{}`).Raw != before {
		t.Error("a refused call changed a contract")
	}
}

func TestAnAgentWithOnlyFunctionsAndQueriesHasNothingElse(t *testing.T) {
	nils := sharedWorld(t).app("nils")
	wantTexts(t, nils.Tools(t),
		[]string{"report", "move_contract", "contracts_by_status", "value_by_status", "my_notes"})
	for _, tool := range tools.Builtin() {
		if !nils.Call(t, tool.Name, `{"class_name": "Contract"}`).IsError {
			t.Errorf("%s ran", tool.Name)
		}
	}
	hello := nils.RPC(t, "initialize", `{"protocolVersion": "2025-11-25"}`)
	wantJSON(t, gjson.GetBytes(hello.Result, "capabilities.@keys"), `["tools"]`)
	for _, method := range []string{"prompts/list", "resources/list", "resources/templates/list"} {
		wantJSON(t, gjson.GetBytes(nils.RPC(t, method, nil).Result, "@values.0"), `[]`)
	}
	const argument = `"argument": {"name": "className", "value": ""}`
	for _, request := range [][2]string{
		{"prompts/get", `{"name": "explore_database"}`},
		{"resources/read", `{"uri": "parse://Contract/schema"}`},
		{"resources/subscribe", `{"uri": "parse://Contract/count"}`},
		{"completion/complete",
			`{"ref": {"type": "ref/resource", "uri": "parse://{className}/schema"}, ` + argument + `}`},
		{"completion/complete", `{"ref": {"type": "ref/prompt", "name": "class_overview"}, ` + argument + `}`},
	} {
		if reply := nils.RPC(t, request[0], request[1]); reply.Result != nil {
			t.Errorf("%s gave %s", request[0], reply.Body)
		}
	}
	empty := succeed(t, nils, "contracts_by_status", `{"title": "Contrakt"}`)
	wantJSON(t, empty.Get("[results,hint]"), `[[]]`)
}

// approvingAgent has one function, which needs approval.
func approvingAgent(t *testing.T, w *world) *agent.Agent {
	t.Helper()
	policy := security.Policy{Functions: []security.Method{{
		Name: "stamp", Calls: "echo", Title: "Stamp a contract", Permission: "write", SupportsDryRun: true,
		Params:  []security.Param{{Name: "contract", Type: "id:Contract"}, {Name: "tag", Type: "string"}},
		Binds:   map[string]json.RawMessage{"source": json.RawMessage(`"the-mcp-gateway"`)},
		Headers: map[string]string{"sessiontoken": "{parse_mcp.session_token}"},
	}}}
	app, err := agent.NewApp(agent.Config{
		ServerURL: w.URL, AppID: w.AppID, MasterKey: w.MasterKey, Policy: policy, Tools: tools.Declared(&policy),
		Allow: []agent.Switch{agent.WriteTools}, RequireApproval: []agent.Tier{agent.Write},
	})
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, app.Close()) })
	factory, err := app.Define(agent.Definition{Name: "staff", Permissions: agent.Write})
	harness.Check(t, err)
	sven, err := factory.Admit(t.Context(), agent.Caller{Scope: agent.SessionScope(w.person("sven").SessionToken)})
	harness.Check(t, err)
	return sven
}

func TestARowIsReadAgainAfterApproval(t *testing.T) {
	w := sharedWorld(t)
	sven := approvingAgent(t, w)
	for _, test := range []struct {
		tag  string
		edit stack.Object
		want string
	}{
		{"unchanged", nil, ""},
		{"edited", stack.Object{"value": 1}, "changed"},
		{"hidden", stack.Object{"confidential": true}, "not found"},
	} {
		approve := func(ctx context.Context, proposal agent.Proposal) agent.Verdict {
			wantNone(t, proposal.Message+string(proposal.Preview), "the-mcp-gateway", w.person("sven").SessionToken[2:])
			if !strings.Contains(proposal.Message, "Contract 3 of south") {
				t.Errorf("the person is not told which contract: %s", proposal.Message)
			}
			if test.edit != nil {
				harness.Check(t,
					w.Master().Do(ctx, http.MethodPut, "/classes/Contract/south-contract-03", test.edit, nil))
			}
			return agent.Verdict{Outcome: agent.Approved}
		}
		args := json.RawMessage(`{"contract": "south-contract-03", "tag": "` + test.tag + `"}`)
		_, err := sven.Execute(t.Context(), agent.Request{Tool: "stamp", Arguments: args, Approver: approve})
		if (err == nil) != (test.want == "") || !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s: got %v, want %q", test.tag, err, test.want)
		}
		calls := w.stored(t, "Call", `{"tag": "`+test.tag+`", "sent": {"$regex": "^(?!.*dry_run)"}}`)
		if ran := len(calls.Array()) == 1; ran != (err == nil) {
			t.Errorf("%s: the function ran for real in %s", test.tag, calls.Raw)
		}
	}
}
