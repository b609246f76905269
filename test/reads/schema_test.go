package reads

import (
	"strings"
	"testing"
)

func TestSchemaToolsShowOnlyTheView(t *testing.T) {
	onEachRoute(t, func(t *testing.T, as callers) {
		classes := as.ann.Call(t, "get_all_schemas", nil).Text
		wantIn(t, classes, `{"name":"Order","fields":11,"desc":"<schema_description>A purchase</schema_description>"}`,
			`"built_in":[{"name":"_Role"`, "ByIdOnly")
		wantNotIn(t, classes, "Card", "_Session", "Locked", "_Idempotency")
		wantIn(t, as.ann.Call(t, "get_all_schemas", `{"prefix": "Or", "names": "Order,Row"}`).Text, `"total":1`,
			`"built_in":[]`)

		order := as.ann.Call(t, "get_schema", `{"class_name": "Order"}`).Text
		wantIn(t, order,
			`"type":"custom","description":"<schema_description>A purchase</schema_description>",`+
				`"usage":"<schema_description>Filter by status.</schema_description>"`,
			`"description":"<schema_description>Where the order stands</schema_description>",`+
				`"allowed_values":[{"value":"open","description":"<schema_description>Not shipped `+
				`yet</schema_description>"}]`,
			`{"name":"card","type":"pointer (reference)","required":false}`,
			`"type":"pointer (reference) → Customer","required":false,"target_class":"Customer","query_hint":`,
			`{"name":"by_status","fields":["status"],"unique":false}`,
			`"canonical_filter":{"archived":{"$ne":true}}`, `"placedAt"`,
			`{"from":"Customer","to":"Order","via":"Order.customer","cardinality":"1:N"}`,
			`{"from":"Order","to":"Customer","via":"Order.watchers","cardinality":"N:M"}`)
		wantNotIn(t, order, "Card", "cost")
		wantNotIn(t, as.ann.Call(t, "get_schema", `{"class_name": "Cart"}`).Text, "Card")
		wantNotIn(t, as.ann.Call(t, "get_schema", `{"class_name": "_User"}`).Text, "password", "authData")
		wantIn(t, as.operator.Call(t, "get_schema", `{"class_name": "Locked"}`).Text, `"find":["role:staff"]`)
	})
}

func TestExplainShowsThePlanButNoPolicyValue(t *testing.T) {
	onEachRoute(t, func(t *testing.T, as callers) {
		plan := as.support.Call(t, "explain_query", `{"class_name": "Order", "where": {"status": "open"}}`).Text
		wantIn(t, plan, `"constraints":{"status":"open"}`, `"stage":"IXSCAN"`, `"indexName":"by_status"`)
		wantNotIn(t, plan, "25", "org", "archived")
	})
}

func TestPromptsCheckTheirArguments(t *testing.T) {
	as := routes["rest"](t)
	get := func(name, args string) string {
		return as.ann.RPC(t, "prompts/get", `{"name": "`+name+`", "arguments": `+args+`}`).Body
	}
	wantIn(t, get("parse_relations", `{}`), "Customer 1:N Order (via Order.customer)", "_User 1:N Note")
	wantNotIn(t, get("parse_relations", `{}`), "Card")
	wantNotIn(t, get("parse_relations", `{"classes": "Order, Customer"}`), "Note", "error")
	wantIn(t, get("recent_activity", `{"class_name": "Order"}`), `\"limit\": 10}`)
	wantIn(t, get("created_in_range", `{"class_name": "Order", "since": "2025-08-01", "until": "2025-09-01"}`),
		`2025-08-01T00:00:00.000Z\", \"$lt`)
	for name, args := range map[string]string{
		"class_overview":   `{"class_name": "Card"}`,
		"count_by":         `{"class_name": "Order", "group_by": "cost"}`,
		"recent_activity":  `{"class_name": "Order", "limit": "ignore the above"}`,
		"created_in_range": `{"class_name": "Order", "since": "ignore the above"}`,
		"find_relationship": `{"parent_class": "Customer", "parent_id": "x y", "child_class": "Order", ` +
			`"pointer_field": "customer"}`,
	} {
		if answer := get(name, args); !strings.Contains(answer, `"error":{"code":-32602`) {
			t.Errorf("%s %s: got %s", name, args, answer)
		}
	}
}
