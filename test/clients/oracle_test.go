package clients

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/helpdesk"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// client is what every MCP client under test can do.
type client interface {
	Tools(tb testing.TB) []string
	Call(tb testing.TB, tool string, args any) harness.Result
}

// checkTwoTenants connects as acme's staff and as a customer of globex, and compares what each
// gets with Parse Server's own answer to that user.
func (d demo) checkTwoTenants(t *testing.T, connect func(t *testing.T, token string) client) {
	t.Helper()
	for tenant, user := range map[string]stack.User{"acme": d.Acme.Staff, "globex": d.Globex.Customers[0]} {
		t.Run(user.Username, func(t *testing.T) {
			c := connect(t, user.SessionToken)
			checkTools(t, c)
			checkTickets(t, c, d.ticketsUnderPolicy(t, user, tenant))
			checkRefusals(t, c, tenant)
		})
	}
}

func checkTools(t *testing.T, c client) {
	tools := c.Tools(t)
	for _, name := range []string{
		"whoami", "get_all_schemas", "get_schema", "query_class", "count_objects", "get_object",
	} {
		if !slices.Contains(tools, name) {
			t.Errorf("%s is not among the tools %v", name, tools)
		}
	}
}

func checkTickets(t *testing.T, c client, want []stack.Object) {
	var got []stack.Object
	for args := json.RawMessage(`{"class_name": "Ticket", "order": "objectId"}`); args != nil; {
		var page struct {
			Results  []stack.Object
			NextCall struct{ Arguments json.RawMessage } `json:"next_call"`
		}
		c.Call(t, "query_class", args).Decode(t, &page)
		got, args = append(got, page.Results...), page.NextCall.Arguments
	}
	if len(got) != len(want) {
		t.Fatalf("got %d tickets, want %d", len(got), len(want))
	}
	for i := range want {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("ticket %d:\n got %v\nwant %v", i, got[i], want[i])
		}
	}
	var counted struct{ Count int }
	c.Call(t, "count_objects", `{"class_name": "Ticket"}`).Decode(t, &counted)
	if counted.Count != len(want) {
		t.Errorf("counted %d tickets, want %d", counted.Count, len(want))
	}
}

// checkRefusals asks for things that Parse Server would give acme's staff.
func checkRefusals(t *testing.T, c client, tenant string) {
	c.Call(t, "query_class", `{"class_name": "Payment"}`).WantError(t, "access_denied")
	c.Call(t, "query_class", `{"class_name": "Ticket", "keys": ["churnRisk"]}`).WantError(t, "access_denied")
	misfiled := c.Call(t, "get_object", `{"class_name": "Ticket", "object_id": "`+helpdesk.MisfiledTicket+`"}`)
	if misfiled.IsError != (tenant != "globex") {
		t.Errorf("a user of %s asked for globex's public ticket and got: %s", tenant, misfiled.Text)
	}
}

// ticketsUnderPolicy returns Parse Server's answer to a user, less what the demo's Caddyfile
// withholds, in the form that tools print.
func (d demo) ticketsUnderPolicy(t *testing.T, user stack.User, tenant string) []stack.Object {
	all, err := d.app.As(user.SessionToken).Find(t.Context(), "Ticket", stack.Query{Order: "objectId"})
	harness.Check(t, err)
	var tickets []stack.Object
	for _, row := range all {
		if stack.Object(row["org"].(map[string]any)).ID() != tenant || row["archived"] == true {
			continue
		}
		maps.DeleteFunc(row, func(field string, _ any) bool { return field == "ACL" || field == "churnRisk" })
		for field, value := range row {
			row[field] = normalised(value)
		}
		tickets = append(tickets, row)
	}
	if len(tickets) == 0 || len(tickets) == len(all) {
		t.Fatalf("policy leaves %d of %d tickets, so the comparison would prove little", len(tickets), len(all))
	}
	return tickets
}

func normalised(value any) any {
	switch typed, _ := value.(map[string]any); typed["__type"] {
	case "Date":
		return typed["iso"]
	case "File":
		return map[string]any{"_type": "File", "name": typed["name"], "url": typed["url"]}
	case "Pointer":
		return map[string]any{"_type": "Pointer", "class": typed["className"], "id": typed["objectId"]}
	default:
		return value
	}
}
