package bulk

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// serving returns one token's caller, for a request that names a tenant.
func serving(tb testing.TB, app *agent.App, tenants ...string) caller {
	tb.Helper()
	factory, err := app.Define(admin)
	harness.Check(tb, err)
	admitted, err := factory.Admit(tb.Context(), agent.Caller{
		Scope: agent.MasterScope(), Identity: "token", Tenancy: []security.Tenancy{{Tenants: tenants}},
	})
	harness.Check(tb, err)
	return caller{Agent: admitted}
}

func TestATenantDoesNotGetTheOutcomeOfAnothersKey(t *testing.T) {
	w := onMongoDB(t)
	config := w.config()
	config.Policy.Classes["Task"] = security.ClassPolicy{TenantScope: "lot"}
	app := newApp(t, config)
	first, second := w.lot(t, "Task", 0, nil), w.lot(t, "Task", 0, nil)
	args := object(`"class_name":"Task"`, data(`{"title":"Welcome"}`), key("k"))
	serving(t, app, first.name).call(t, "create_object", args, `{"replayed":null}`)
	serving(t, app, second.name).refused(t, "create_object", args, security.InvalidArgument, "new key")
	serving(t, app, first.name, second.name).call(t, "create_object", args, `{"replayed":true}`)
	first.wantCount(t, 1)
	second.wantCount(t, 0)
}

func TestATenantIsNotBoundToTheRowsThatAnotherWasShown(t *testing.T) {
	w := onMongoDB(t)
	config := w.config()
	config.RequireApproval = []agent.Tier{agent.Write}
	config.Policy.Classes["Task"] = security.ClassPolicy{TenantScope: "lot"}
	app := newApp(t, config)
	first, second := w.lot(t, "Task", 3, nil), w.lot(t, "Task", 2, nil)
	args := object(`"class_name":"Task","where":{"points":0}`, data(increment))
	waiting := serving(t, app, first.name)
	waiting.approver = func(context.Context, agent.Proposal) agent.Verdict {
		return agent.Verdict{Outcome: agent.Deferred, Reason: "Open the link."}
	}
	waiting.refused(t, "update_objects", args, security.ApprovalDenied)
	other := serving(t, app, second.name)
	other.approver = answering(agent.Approved, new([]agent.Proposal), nil)
	other.call(t, "update_objects", args, `{"matched":2,"changed":2,"skipped_rows":null}`)
}

func TestACallerIsNotBoundToTheRowsThatOtherRightsWereShown(t *testing.T) {
	w := onMongoDB(t)
	config := w.config()
	config.MongoURI = w.DatabaseURI
	config.RequireApproval = []agent.Tier{agent.Write}
	config.Policy.Classes["Task"] = security.ClassPolicy{TenantScope: "lot"}
	factory, err := newApp(t, config).Define(admin)
	harness.Check(t, err)
	actingAs := func(scope agent.Scope, tenancy ...security.Tenancy) caller {
		admitted, err := factory.Admit(t.Context(), agent.Caller{Scope: scope, Identity: "token", Tenancy: tenancy})
		harness.Check(t, err)
		return caller{Agent: admitted, approver: answering(agent.Approved, new([]agent.Proposal), nil)}
	}
	foreign := w.lot(t, "Task", 3, stack.Object{"title": t.Name()})
	own := w.lot(t, "Task", 2, stack.Object{"title": t.Name()})
	ownTenant := security.Tenancy{Tenants: []string{own.name}}
	args := object(fmt.Sprintf(`"class_name":"Task","where":{"title":%q}`, t.Name()), data(increment))
	request := agent.Request{Tool: "update_objects", Arguments: json.RawMessage(args)}
	deferred(t, actingAs(agent.MasterScope(), ownTenant, security.Tenancy{Bypass: true}), request, "Open the link.")

	// A role has no session to write with, so it gets no plan at all.
	w.Role(t, stack.Role{Name: "Support"})
	actingAs(agent.RoleScope("Support"), ownTenant).
		refused(t, "update_objects", args, security.AccessDenied, "no Parse session")
	actingAs(agent.MasterScope(), ownTenant).
		call(t, "update_objects", args, `{"matched":2,"changed":2,"skipped_rows":null}`)
	foreign.wantCount(t, 3, `"points":0`)
}

func TestAReadonlyClientGetsNothingFromAKey(t *testing.T) {
	w := onMongoDB(t)
	app := newApp(t, w.config())
	ann, reader := admit(t, app, w.ann, admin), admit(t, app, w.ann, agent.Definition{Name: "users"})
	l := w.lot(t, "Task", 1, stack.Object{"title": "Plans"})
	method := l.row(0, key("method"), `"method_name":"bump"`)
	ann.call(t, "call_method", method, `{"result.title":"Plans"}`)
	reader.call(t, "call_method", method, `{"replayed":true,"result":null}`)

	failing := l.row(0, key("fails"), `"method_name":"bump","arguments":{"thenFail":true}`)
	ann.refused(t, "call_method", failing, security.ParseError, "Too late")
	if said := reader.refused(t, "call_method", failing, security.ParseError); strings.Contains(said, "Too late") {
		t.Errorf("the replay shows the error: %s", said)
	}

	many := l.args(key("many"), data(increment))
	ann.call(t, "update_objects", many, `{"changed":1}`)
	reader.refused(t, "update_objects", many, security.PermissionDenied)
	l.wantCount(t, 1, `"points":3`)
}

func TestAnUndoDoesNotTellWhetherAGuessWasRight(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, w *world, config agent.Config) {
		config.Policy.Classes["Task"] = security.ClassPolicy{
			Fields: []string{"lot"}, WritableFields: []string{"secret", "links"},
		}
		ann := w.annUnder(t, config)
		columns := map[string]string{"Task": "secret"}
		if config.MongoURI != "" {
			columns["Masked"] = "title"
		}
		for class, column := range columns {
			for _, guess := range []string{"4711", "1234"} {
				l := w.lot(t, class, 1, stack.Object{column: "4711"})
				set := func(value string) string {
					values := fmt.Sprintf(`{%q:%q}`, column, value)
					return undoOf(ann.call(t, "update_objects", l.args(data(values)), `{"changed":1}`))
				}
				ann.call(t, "undo_change", set(guess), `{"changed":1}`)
				// An older change is undone while the column holds a value that the caller did not write.
				older := set(guess)
				l.edit(t, 0, stack.Object{column: "4711"})
				ann.call(t, "undo_change", older, `{"changed":0,"skipped":1}`)
				l.wantCount(t, 1, fmt.Sprintf(`%q:"4711"`, column))
			}
		}

		members := w.lot(t, "Task", 2, nil).ids
		l := w.lot(t, "Task", 1, stack.Object{"links": stack.AddRelation("Task", members[0])})
		for _, guess := range members {
			link := fmt.Sprintf(`{"links":{"__op":"AddRelation","objects":[%q]}}`, guess)
			change := ann.call(t, "update_object", l.row(0, data(link)), `{}`)
			ann.call(t, "undo_change", undoOf(change),
				`{"changed":0,"skipped_rows.0.reason":"You cannot write the old value of: links."}`)
		}
	})
}
