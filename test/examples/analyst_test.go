package examples

import (
	"crypto/rand"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	revenueByMonth = `{"class_name": "Order", "field": "placedAt", "interval": "month",
		"operation": "sum", "value_field": "total"}`
	revenueByCustomer = `{"class_name": "Order", "pipeline": [
		{"$lookup": {"from": "Customer", "localField": "customer", "foreignField": "objectId", "as": "buyer"}},
		{"$unwind": "$buyer"},
		{"$group": {"_id": "$buyer.name", "revenue": {"$sum": "$total"}}},
		{"$sort": {"revenue": -1}}]}`
)

func TestTheAnalystsEndpoint(t *testing.T) {
	headOfficeToken, emeaToken := rand.Text(), rand.Text()
	d := deploy(t, "analyst", "HEAD_OFFICE_TOKEN="+headOfficeToken, "EMEA_TOKEN="+emeaToken)
	headOffice := harness.Caller{URL: d.endpoint, Token: headOfficeToken}
	emea := harness.Caller{URL: d.endpoint, Token: emeaToken}

	// The figures leave out the test order, and the regional ones the other region.
	want(t, headOffice.Call(t, "group_by_date", revenueByMonth), "groups.#.value", "[400,120]")
	want(t, emea.Call(t, "group_by_date", revenueByMonth), "groups.#.value", "[100,120]")
	want(t, headOffice.Call(t, "aggregate", revenueByCustomer), "results.#.revenue", "[300,150,70]")
	want(t, emea.Call(t, "aggregate", revenueByCustomer), "results.#.revenue", "[150,70]")
	const withTests = `{"class_name": "Order", "apply_canonical_filter": false}`
	want(t, headOffice.Call(t, "count_objects", withTests), "count", "5")
	want(t, emea.Call(t, "count_objects", withTests), "count", "3")
	wantRefusal(t, emea.Call(t, "get_object", `{"class_name": "Order", "object_id": "o4"}`), "not found")

	// The master key's rights end where the Caddyfile does.
	for _, analyst := range []harness.Caller{headOffice, emea} {
		customers := analyst.Call(t, "query_class", `{"class_name": "Customer", "order": "name"}`)
		want(t, customers, "results.0.name", `"Alder Ltd"`)
		wantAbsent(t, customers, "@example.com")
		wantRefusal(t, analyst.Call(t, "query_class", `{"class_name": "Payment"}`), "Payment")
		wantRefusal(t, analyst.Call(t, "query_class", `{"class_name": "_User"}`), "User")
		wantNoTools(t, analyst.Tools(t), "create_object", "update_object", "delete_object", "create_class")
	}

	wantUnauthorized(t, harness.Caller{URL: d.endpoint})
	wantUnauthorized(t, harness.Caller{URL: d.endpoint, Token: d.app.User(t, "shopper").SessionToken})
}
