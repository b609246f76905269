package helpdesk

import (
	"context"
	"encoding/json"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

func createSchema(ctx context.Context, master stack.Client) error {
	for _, class := range builtInClasses() {
		if err := master.UpdateClass(ctx, class); err != nil {
			return err
		}
	}
	for _, class := range customClasses() {
		if err := master.CreateClass(ctx, class); err != nil {
			return err
		}
	}
	return nil
}

const signedIn = "requiresAuthentication"

func builtInClasses() []stack.Class {
	users := stack.ReadOnly(signedIn)
	users.Update = stack.Allow(signedIn)
	return []stack.Class{
		{Name: "_User", Fields: stack.Fields{"displayName": stack.String}, CLP: users},
		// Role names decide the tenant, so no client may create or edit a role.
		{Name: "_Role", CLP: stack.ReadOnly("role:staff")},
	}
}

func customClasses() []stack.Class {
	org, user := stack.PointerTo("Org"), stack.PointerTo("_User")

	tickets := stack.ReadOnly(signedIn)
	tickets.Create, tickets.Update = stack.Allow(signedIn), stack.Allow(signedIn)
	tickets.ProtectedFields = map[string][]string{"*": {"internalNotes"}, "role:staff": {}}
	comments := stack.ReadOnly(signedIn)
	comments.Create = stack.Allow(signedIn)

	return []stack.Class{
		{Name: "Org", CLP: stack.ReadOnly(signedIn), Fields: stack.Fields{
			"name": stack.String, "slug": stack.String, "plan": stack.String, "seats": stack.Number,
		}},
		{Name: "Ticket", CLP: tickets, Fields: stack.Fields{
			"subject": {Type: "String", Required: true}, "body": stack.String,
			"status": {Type: "String", DefaultValue: "open"}, "priority": stack.Number, "tags": stack.Array,
			"org": org, "requester": user, "assignee": user,
			"closedAt": stack.DateField, "minutesSpent": stack.Number, "archived": stack.Boolean,
			"internalNotes": stack.String, "churnRisk": stack.Number,
			"screenshot": {Type: "File"}, "document": {Type: "File"},
		}, Indexes: map[string]any{"org_status": json.RawMessage(`{"_p_org": 1, "status": 1}`)}},
		{Name: "Comment", CLP: comments, Fields: stack.Fields{
			"ticket": stack.PointerTo("Ticket"), "org": org, "author": user, "body": stack.String,
		}},
		{Name: "Article", CLP: stack.ReadOnly("*"), Fields: stack.Fields{
			"title": stack.String, "body": stack.String, "topic": stack.String, "views": stack.Number, "org": org,
		}},
		{Name: "Payment", CLP: stack.ReadOnly("role:staff"), Fields: stack.Fields{
			"org": org, "amountCents": stack.Number, "cardLast4": stack.String,
		}},
	}
}
