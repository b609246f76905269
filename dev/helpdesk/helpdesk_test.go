package helpdesk_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/helpdesk"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestParseServerEnforcesTheSeed(t *testing.T) {
	ctx, today := t.Context(), time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	opts, err := helpdesk.ParseOptions("")
	harness.Check(t, err)
	app := harness.NewApp(t, opts)
	desk, err := helpdesk.Seed(ctx, app.Parse, today)
	harness.Check(t, err)
	staff, customer := app.As(desk.Acme.Staff.SessionToken), app.As(desk.Acme.Customers[0].SessionToken)

	t.Run("dates are spread over the weeks before today", func(t *testing.T) {
		rows, err := app.Master().Find(ctx, "Ticket", stack.Query{Order: "createdAt"})
		harness.Check(t, err)
		first, last := rows[0]["createdAt"].(string), rows[len(rows)-1]["createdAt"].(string)
		if first > "2026-01" || last > "2026-03" {
			t.Errorf("tickets run from %s to %s", first, last)
		}
	})
	t.Run("only the misfiled ticket crosses tenants", func(t *testing.T) {
		rows, err := staff.Find(ctx, "Ticket", stack.Query{Where: stack.Object{"org": stack.Pointer("Org", "globex")}})
		if err != nil || len(rows) != 1 || rows[0].ID() != helpdesk.MisfiledTicket {
			t.Errorf("got %v (%v)", rows, err)
		}
	})
	t.Run("only staff see internal notes", func(t *testing.T) {
		seesNotes := func(client stack.Client) bool {
			rows, err := client.Find(ctx, "Ticket", stack.Query{})
			harness.Check(t, err)
			return slices.ContainsFunc(rows, func(row stack.Object) bool { return row["internalNotes"] != nil })
		}
		if !seesNotes(staff) || seesNotes(customer) {
			t.Errorf("staff: %t, customer: %t", seesNotes(staff), seesNotes(customer))
		}
	})
	t.Run("no client can join another tenant", func(t *testing.T) {
		if _, err := staff.CreateRole(ctx, stack.Role{Name: "org_other"}); err == nil {
			t.Error("staff created a role")
		}
		join := stack.Object{"users": stack.AddRelation("_User", desk.Acme.Staff.ID)}
		if staff.Update(ctx, "_Role", "org_globex", join) == nil {
			t.Error("staff edited a role")
		}
	})
	t.Run("closeTicket follows the ACL", func(t *testing.T) {
		open, err := staff.Find(ctx, "Ticket",
			stack.Query{Where: stack.Object{"status": "open", "requester": desk.Acme.Customers[1].Pointer()}})
		harness.Check(t, err)
		params := stack.Object{"objectId": open[0].ID()}
		if customer.Do(ctx, http.MethodPost, "/functions/closeTicket", params, nil) == nil {
			t.Error("a customer closed another's ticket")
		}
		harness.Check(t, staff.Do(ctx, http.MethodPost, "/functions/closeTicket", params, nil))
		if row, err := staff.Get(ctx, "Ticket", open[0].ID()); err != nil || row["status"] != "closed" {
			t.Errorf("got %v (%v), want a closed ticket", row, err)
		}
	})
	t.Run("a customer's reply reopens a pending ticket", func(t *testing.T) {
		pending, err := customer.Find(ctx, "Ticket", stack.Query{Where: stack.Object{"status": "pending"}})
		harness.Check(t, err)
		_, err = customer.Create(ctx, "Comment", stack.Object{"ticket": stack.Pointer("Ticket", pending[0].ID())})
		harness.Check(t, err)
		harness.Eventually(t, "the ticket to reopen", func() bool {
			row, err := customer.Get(ctx, "Ticket", pending[0].ID())
			return err == nil && row["status"] == "open"
		})
	})
}
