package pipelines

import (
	"fmt"
	"strings"
	"testing"
)

func TestWholeRowsHoldOnlyTheView(t *testing.T) {
	const asText = `{"$reduce": {"input": {"$objectToArray": "$$ROOT"}, "initialValue": "", ` +
		`"in": {"$concat": ["$$value", " ", "$$this.k"]}}}`
	neverShown := []string{
		secret, "cost", "ssn", "_rperm", "_p_", "_created_at", "password", "auth_data", "sessionToken",
	}
	s := theShop(t)
	for _, stages := range []string{
		`{"$limit": 5}`,
		`{"$group": {"_id": null, "all": {"$push": "$$ROOT"}}}`,
		`{"$project": {"keys": ` + asText + `}}`,
		`{"$project": {"x": {"$getField": {"field": {"$concat": ["co", "st"]}, "input": "$$ROOT"}}}}`,
		`{"$project": {"x": {"$objectToArray": "$meta"}, "y": {"$objectToArray": "$card"}, ` +
			`"z": "$meta.paid.objectId"}}`,
		`{"$project": {"x": "$meta.deep.in.in.in.in.in.in.card.objectId", "y": "$items.objectId"}}`,
		`{"$unwind": "$items"}, {"$unwind": "$items"}, {"$project": {"x": "$items.objectId"}}`,
		`{"$facet": {"a": [{"$unionWith": "Customer"}], ` +
			`"b": [{"$lookup": {"from": "Order", "pipeline": [], "as": "o"}}]}}`,
		`{"$lookup": {"from": "User", "pipeline": [{"$project": {"keys": ` + asText + `}}], "as": "u"}}`,
		`{"$graphLookup": {"from": "Customer", "startWith": "x", "connectFromField": "boss", ` +
			`"connectToField": "code", "as": "up"}}`,
	} {
		result := s.aggregate(t, "Order", stages)
		if result.IsError {
			t.Errorf("%s: %s", stages, result.Text)
		}
		for _, hidden := range neverShown {
			if strings.Contains(result.Text, hidden) {
				t.Errorf("%s shows %s: %s", stages, hidden, result.Text)
			}
		}
	}
}

func TestBadPipelinesAreRefusedWithTheCause(t *testing.T) {
	const denied, blocked, invalid = "access_denied", "security_blocked", "invalid_query"
	lookup := func(from, foreign string) string {
		const stage = `{"$lookup": {"from": %q, "localField": "note", "foreignField": %q, "as": "x"}}`
		return fmt.Sprintf(stage, from, foreign)
	}
	cases := []struct{ stages, code, kind, says string }{
		{``, blocked, "", "1 to 20"},
		{strings.Repeat(`{"$limit": 1}, `, 20) + `{"$limit": 1}`, blocked, "", "1 to 20"},
		{`{"$match": {"$or": [` + strings.Repeat(`{"total": 1}, `, 2000) + `{}]}}`, blocked, "", "2000 keys"},
		{`{"$set": {"` + strings.Repeat("a.", 20) + `b": 1}}`, blocked, "", "20 parts"},
		{
			strings.Repeat(`{"$match": {"customer": {"$inQuery": {"className": "Customer", "where": {}}}}}, `, 11) +
				`{"$limit": 1}`,
			blocked, "", "10 sub-queries",
		},
		{
			`{"$lookup": {"from": "Order", "localField": "customer", "foreignField": "customer", "as": "a\u0000"}}`,
			invalid, "", "output field",
		},
		{`{"$out": "x"}`, blocked, "", "$out"},
		{`{"$facet": {"a": [{"$collStats": {}}]}}`, blocked, "", "$collStats"},
		{`{"$project": {"x": {"$function": {}}}}`, blocked, "", "$function"},
		{`{"$project": {"x": {"$meta": "indexKey"}}}`, blocked, "", "$meta"},
		{`{"$project": {"x": "$$USER_ROLES"}}`, blocked, "", "USER_ROLES"},
		{`{"$project": {"x": "$$ROOT._rperm"}}`, blocked, "", "_rperm"},
		{`{"$project": {"x": {"$getField": "_hashed_password"}}}`, blocked, "", "internal"},
		{`{"$match": {"note": {"$regex": "` + strings.Repeat("a", 513) + `"}}}`, blocked, "", "512"},
		{`{"$lookup": {"from": {"db": "admin", "coll": "x"}, "pipeline": [], "as": "x"}}`, blocked, "", "class"},
		{`{"$project": {"sessionToken": "$note"}}`, denied, "denied_field_key", ""},
		{`{"$project": {"x": "$_p_customer"}}`, denied, "storage_form_field_ref", "customer"},
		{`{"$sortByCount": "$cost"}`, denied, "field_denied", "cost"},
		{`{"$match": {"$or": [{"cost": 1}]}}`, denied, "field_denied", "cost"},
		{`{"$sort": {"cost": 1}}`, denied, "field_denied", "cost"},
		{`{"$match": {"org": "b"}}`, denied, "tenant", ""},
		{`{"$match": {"card": "k1"}}`, denied, "hidden_class", ""},
		{lookup("Customer", "ssn"), denied, "field_denied", "ssn"},
		{lookup("Order", "card"), denied, "hidden_class", ""},
		{lookup("Card", "number"), denied, "hidden_class", ""},
		{lookup("Session", "objectId"), denied, "hidden_class", ""},
		{lookup("_Join:users:_Role", "owningId"), denied, "hidden_class", ""},
		{
			`{"$graphLookup": {"from": "Audit", "startWith": "x", "connectFromField": "text", ` +
				`"connectToField": "text", "as": "x"}}`,
			denied, "unenforceable_scope", "only Parse Server",
		},
		{`{"$facet": {"a": [{"$unionWith": "_SCHEMA"}]}}`, denied, "hidden_class", ""},
		{
			`{"$graphLookup": {"from": "Note", "startWith": "x", "connectFromField": "objectId", ` +
				`"connectToField": "pin", "as": "x"}}`,
			denied, "field_denied", "protected",
		},
		{
			`{"$graphLookup": {"from": "Order", "startWith": "x", "connectFromField": "customer", ` +
				`"connectToField": "objectId", "as": "x"}}`,
			denied, "unenforceable_scope", "$lookup",
		},
		{
			`{"$lookup": {"from": "Note", "localField": "customer", "foreignField": "objectId", "as": "x"}}`,
			"pointer_shape_mismatch", "", "Customer",
		},
		{`{"$group": {"_id": "$status"}}, {"$sort": {"total": 1}}`, invalid, "", "at this stage"},
		{`{"$project": {"x": "$customer.name"}}`, invalid, "", "$lookup"},
		{`{"$match": {"placedAt": {"$gt": "soon"}}}`, invalid, "", "2025-08-01"},
		{`{"$project": {"x": {"$summ": "$total"}}}`, invalid, "", "$sum"},
		{`{"$project": {"x": {"$toInt": "$status"}}}`, invalid, "", "Failed to parse number"},
	}
	s := theShop(t)
	for _, c := range cases {
		result := s.aggregate(t, "Order", c.stages)
		asExpected := result.Code == c.code && result.Details.Kind == c.kind && strings.Contains(result.Text, c.says)
		if !asExpected || strings.Contains(result.Text, secret) {
			t.Errorf("%.200s\n got %s %s: %.300s\nwant %s %s with %q",
				c.stages, result.Code, result.Details.Kind, result.Text, c.code, c.kind, c.says)
		}
	}
	if got := s.aggregate(t, "Order", `{"$sortByCount": "$_p_customer"}`).Details.SuggestedRewrite; got != "$customer" {
		t.Errorf("the suggested rewrite is %q", got)
	}
}

// MongoDB moves a filter ahead of a stage that it takes for a mere renaming. After a union, nothing
// knows the name to be a column, so only the View stands between the filter and the stored row.
func TestFiltersCannotOvertakeAProjection(t *testing.T) {
	const search = `{"$graphLookup": {"from": "Customer", "startWith": "x", "connectFromField": "boss", ` +
		`"connectToField": "code", "as": "up"}}`
	const join = `{"$lookup": {"from": "Customer", "localField": "objectId", "foreignField": "objectId", "as": "up"}}`
	const forget = `{"$unionWith": {"coll": "Customer", "pipeline": [{"$project": {"up": "x"}}]}}`
	s := theShop(t)
	const ssnAsList = `{"$ifNull": [{"$cond": [{"$isArray": "$up.ssn"}, "$up.ssn", ["$up.ssn"]]}, []]}`
	filters := []string{
		`{"up.ssn": "` + secret + `"}`,
		`{"$expr": {"$in": ["` + secret + `", ` + ssnAsList + `]}}`,
	}
	for _, stages := range []string{
		search,
		`{"$set": {"n": 1}}, {"$sort": {"n": 1}}, ` + search,
		search + `, {"$unwind": "$up"}`,
		join,
		join + `, {"$unwind": "$up"}`,
	} {
		for _, filter := range filters {
			result := s.aggregate(t, "Customer", stages+", "+forget+`, {"$match": `+filter+`}`)
			if !strings.Contains(result.Text, `"results":[]`) {
				t.Errorf("%s tells a hidden value after %s: %.300s", filter, stages, result.Text)
			}
		}
	}
}
