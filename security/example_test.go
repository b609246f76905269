package security_test

import (
	"encoding/json"
	"fmt"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func ExampleAccess_View() {
	schema := security.NewSchema([]security.Class{{Name: "Order", Fields: []security.Field{
		{Name: "org", Type: security.TypeString},
		{Name: "total", Type: security.TypeNumber},
		{Name: "cost", Type: security.TypeNumber},
	}}})
	policy := security.Policy{Classes: map[string]security.ClassPolicy{
		"Order": {Fields: []string{"total"}, TenantScope: "org"},
	}}
	user := security.Principal{UserID: "u1", Tenancy: []security.Tenancy{{Tenants: []string{"acme"}}}}

	view, _ := policy.For(schema, user).View("Order", security.Find)
	_, err := view.Where(json.RawMessage(`{"cost": {"$gt": 5}}`))
	fmt.Println(security.AsError(err).Details.Kind)

	all, _ := view.Select(nil, nil)
	row, _ := all.Shape(`{"objectId":"o1","org":"acme","total":9,"cost":4}`)
	fmt.Println(string(row))
	// Output:
	// field_denied
	// {"objectId":"o1","total":9}
}
