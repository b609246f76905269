package examples

import (
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	allExpenses = `{"class_name": "Expense", "order": "objectId"}`
	sumByGroup  = `{"class_name": "Expense", "field": "department", "operation": "sum", "value_field": "amount"}`
	sumByStages = `{"class_name": "Expense", "pipeline": [{"$group": {"_id": null, "total": {"$sum": "$amount"}}}]}`
)

func TestTheAppWithTriggersAndFunctions(t *testing.T) {
	d := deploy(t, "triggers")
	connect := func(username, answer string) *harness.JSClient {
		return harness.ConnectJS(t, harness.JSOptions{
			Client: harness.TypeScriptV2, URL: d.endpoint, Token: d.sessionOf(t, username), Elicit: answer,
		})
	}
	ada, ben, cy := connect("ada", "accept"), connect("ben", "accept"), connect("cy", "decline")

	// Rows and totals are those that the triggers give each user.
	wantUnauthorized(t, harness.Caller{URL: d.endpoint})
	for _, user := range []struct {
		client     *harness.JSClient
		ids, total string
	}{
		{ada, `["x1","x2","x3"]`, "525"},
		{ben, `["x2","x3","x4"]`, "155"},
		{cy, `["x5"]`, "250"},
	} {
		rows := user.client.Call(t, "query_class", allExpenses)
		want(t, rows, "results.#.objectId", user.ids)
		wantAbsent(t, rows, "account-of")
		want(t, user.client.Call(t, "group_by", sumByGroup), "groups.#.value", "["+user.total+"]")
		want(t, user.client.Call(t, "aggregate", sumByStages), "results.0.total", user.total)
	}
	want(t, ada.Call(t, "waiting_expenses", `{}`), "results.#.objectId", `["x2","x3"]`)
	wantRefusal(t, ada.Call(t, "query_class", `{"class_name": "Employee"}`), "Employee")

	// Only the functions write, and their own rules hold.
	wantNoTools(t, ada.Tools(t), "create_object", "update_object", "update_objects")
	const taxi = `{"purpose": "Taxi", "amount": 20}`
	cy.Call(t, "submit_expense", taxi).WantError(t, "approval_denied")
	d.wantStored(t, "Expense", `{"purpose": "Taxi"}`, 0)
	want(t, ben.Call(t, "submit_expense", taxi), "result.status", `"submitted"`)
	d.wantStored(t, "Expense", `{"purpose": "Taxi", "department": "sales", "source": "assistant"}`, 1)
	want(t, ben.Call(t, "count_objects", `{"class_name": "Expense"}`), "count", "4")

	wantRefusal(t, ben.Call(t, "approve_expense", `{"expense": "x2"}`), "Only a manager")
	wantRefusal(t, cy.Call(t, "approve_expense", `{"expense": "x2"}`), "not found")
	wantRefusal(t, ada.Call(t, "approve_expense", `{"expense": "x4"}`), "not found")
	d.wantStored(t, "Expense", `{"status": "approved"}`, 1)
	approved := ada.Call(t, "approve_expense", `{"expense": "x2"}`)
	want(t, approved, "result.status", `"approved"`)
	wantAbsent(t, approved, "account-of")
	d.wantStored(t, "Expense", `{"status": "approved"}`, 2)
}
