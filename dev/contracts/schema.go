package contracts

import (
	"context"
	"encoding/json"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

func createSchema(ctx context.Context, master stack.Client) error {
	company, user, contract := stack.PointerTo("Company"), stack.PointerTo("_User"), stack.PointerTo("Contract")
	byCompany := map[string]any{"company": json.RawMessage(`{"_p_company": 1}`)}
	classes := []stack.Class{
		{Name: "Company", Fields: stack.Fields{"name": stack.String}},
		{Name: "Profile", Indexes: byCompany, Fields: stack.Fields{
			"user": user, "company": company, "manager": stack.Boolean,
		}},
		{Name: "Customer", Indexes: byCompany, Fields: stack.Fields{
			"company": company, "name": stack.String, "region": stack.String,
		}},
		{Name: "Contract", Indexes: byCompany, Fields: stack.Fields{
			"company": company, "customer": stack.PointerTo("Customer"), "owner": user,
			"title": stack.String, "status": stack.String, "value": stack.Number, "startsAt": stack.DateField,
			"confidential": stack.Boolean, "fileUrl": stack.String,
		}},
		{Name: "Invoice", Indexes: byCompany, Fields: stack.Fields{
			"company": company, "contract": contract, "amount": stack.Number, "paid": stack.Boolean,
		}},
		{Name: "Note", Fields: stack.Fields{"owner": user, "contract": contract, "text": stack.String}},
	}
	for _, class := range classes {
		// Such an app writes in its Cloud Functions, with the master key.
		class.CLP = stack.ReadOnly("*")
		if err := master.CreateClass(ctx, class); err != nil {
			return err
		}
	}
	return nil
}
