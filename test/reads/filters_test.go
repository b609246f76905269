package reads

import (
	"fmt"
	"strings"
	"testing"
)

func TestFiltersFindTheRightRows(t *testing.T) {
	const favourites = `{"$relatedTo": {"object": {"__type": "Pointer", "className": "Customer", "objectId": ` +
		`"%s"}, "key": "favourites"}}`
	manyIDs := strings.Repeat(`"no-such-row-0123456789",`, 1000)
	cases := []struct{ class, where, ids string }{
		{"Order", `null`, "o1 o2 o3"},
		{"Order", `{"note": null}`, "o2"},
		{"Order", `"{\"status\":\"open\"}"`, "o1 o2"},
		{"Order", `{"placedAt": {"$gte": "2025-08-02"}}`, "o2 o3"},
		{"Order", `{"placed_at": {"$gte": "Aug 2, 2025", "$lt": "2025-08-03 14:00 +02:00"}}`, "o2"},
		{"Order", `{"PlacedAt": {"__type": "Date", "iso": "2025-08-01T12:00:00.000Z"}}`, "o1"},
		{"Order", `{"createdAt": {"$gte": "2025-08-01"}}`, "o1 o2 o3"},
		{"Order", `{"createdAt": "2025-08-01"}`, ""},
		{"Order", `{"placedAt": {"$in": ["2025-08-01"]}}`, "o1"},
		{"Order", `{"createdAt": {"$lt": {"$relativeTime": "2 days ago"}}}`, ""},
		{"Order", `{"customer": "c1"}`, "o1"},
		{"Order", `{"customer": {"_type": "Pointer", "class": "Customer", "id": "c1"}}`, "o1"},
		{"Order", `{"customer": {"$containedIn": ["c1", "Customer$c2"]}}`, "o1 o2"},
		{"Order", `{"customer": {"$nin": ["c1"]}, "total": {"$gt": 0}}`, "o2"},
		{"Order", `{"card": {"$exists": true}}`, "o1"},
		{"Order", `{"items": "pen"}`, "o1"},
		{"Order", `{"items": "c2", "items.id": "c2", "items.length": 4}`, "o1"},
		{"Order", `{"items": "k` + secret + `"}`, ""},
		{"Order", `{"customer.name": "First"}`, "o1"},
		{"Order", `{"items": {"$containsAll": ["pen", {"_type": "Pointer", "class": "Customer", "id": "c2"}]}}`, "o1"},
		{"Order", `{"items": {"$all": [{"$regex": "^\\Qpe\\E"}]}}`, "o1"},
		{"Order", `{"items": {"$containedBy": ["pen"]}, "$nor": [{"total": 20}]}`, "o3"},
		{"Order", `{"meta.rank": {"$gte": 2}}`, "o1"},
		{"Order", `{"meta.due": "2025-08-20T12:00:00.000Z"}`, "o1"},
		{"Order", `{"meta.due": {"$gt": "Aug 19, 2025", "$lt": "3 days ago"}}`, "o1"},
		{"Order", `{"status": {"$regex": "^SHIP", "$options": "i"}}`, "o3"},
		{"Order", `{"$or": [{"total": 10}, {"total": 60}, {"total": "-3"}]}`, "o1 o3"},
		{"Order", `{"$or": [{}, {"total": 10}]}`, "o1 o2 o3"},
		{"Order", `{"objectId": "o2"}`, "o2"},
		{"Order", `{"objectId": "ob"}`, ""},
		{"Order", `{"objectId": {"$in": [` + manyIDs + `"o3"]}}`, "o3"},
		{"Order", `{"customer": {"$inQuery": {"className": "Customer", "where": {}}}}`, "o1 o2"},
		{"Order", `{"customer": {"$notInQuery": {"className": "Customer", "where": {"name": "First"}}}}`, "o2 o3"},
		{"Order", `{"customer": {"$in": ["c2"], "$inQuery": {"className": "Customer", "where": {"name": "First"}}}}`,
			""},
		{"Order", `{"customer": {"$select": {"query": {"className": "Customer"}, "key": "friend"}}}`, "o1 o3"},
		{"Customer", `{"objectId": {"$select": {"query": {"className": "Order", "where": {"total": 20}}, "key": ` +
			`"customer.objectId"}}}`, "c2"},
		{"Order", `{"watchers": "c1"}`, "o1"},
		{"Order", `{"$nor": [{"watchers": "c1"}]}`, "o2 o3"},
		{"Order", fmt.Sprintf(favourites, "c1"), "o1 o2 o3"},
		{"Order", fmt.Sprintf(favourites, "cb"), ""},
		{"Order", `{"$or": [{"total": 10}, {"total": 20}], "$and": [` + fmt.Sprintf(favourites, "c2") + `]}`, ""},
		{"Thing", `{"play_count": 3, "done": false}`, "t1"},
		{"Thing", `{"where": {"$nearSphere": {"latitude": 10, "longitude": 20}}}`, "t1 t0"},
		{"Thing", `{"where": {"$nearSphere": {"latitude": 11, "longitude": 20}, "$maxDistanceInKilometers": 50}}`,
			"t0"},
		{"Thing", `{"where": {"$geoWithin": {"$centerSphere": [[20, 10], 0.001]}}}`, "t1"},
		{"Thing", `{"where": {"$within": {"$box": [{"latitude": 10.5, "longitude": 19}, {"latitude": 12, ` +
			`"longitude": 21}]}}}`, "t0"},
		{"Thing", `{"title": {"$text": {"$search": {"$term": "kettles"}}}}`, "t1"},
		{"Inbox", `{}`, "mine"},
	}
	onEachRoute(t, func(t *testing.T, as callers) {
		for _, c := range cases {
			args := fmt.Sprintf(`{"class_name": %q, "where": %s}`, c.class, c.where)
			t.Run(c.where[:min(len(c.where), 70)], func(t *testing.T) {
				want(t, "rows", query(t, as.ann, args).ids(), c.ids)
				var counted struct{ Count int }
				as.ann.Call(t, "count_objects", args).Decode(t, &counted)
				want(t, "count", counted.Count, len(strings.Fields(c.ids)))
			})
		}
	})
}

func TestEachCallerHasItsOwnView(t *testing.T) {
	onEachRoute(t, func(t *testing.T, as callers) {
		const orders, allOrders = `{"class_name": "Order"}`, `{"class_name": "Order", "apply_canonical_filter": false}`
		want(t, "other tenant", query(t, as.bob, orders).ids(), "ob")
		want(t, "without the canonical filter", query(t, as.ann, allOrders).ids(), "o1 o2 o3 o4")
		want(t, "master with bypass", query(t, as.operator, allOrders).ids(), "o1 o2 o3 o4 o5 ob")
		want(t, "master with tenant and filter", query(t, as.support, allOrders).ids(), "o1 o2 o3")
		want(t, "anonymous under pointer permissions", query(t, as.visitor, `{"class_name": "Inbox"}`).ids(), "")
		wantIn(t, as.visitor.Call(t, "count_objects", `{"class_name": "Inbox"}`).Text, `"count":0`)
		want(t, "get-only class by id",
			query(t, as.ann, `{"class_name": "ByIdOnly", "where": {"objectId": "known"}}`).ids(), "known")
		want(t, "no tenant", as.visitor.Call(t, "query_class", orders).Details.Kind, "tenant")
		want(t, "filtered class", as.support.Call(t, "query_class", `{"class_name": "Thing"}`).Details.Kind,
			"class_filter")
		as.support.Call(t, "get_object", `{"class_name": "Order", "object_id": "o5"}`).WantError(t, "parse_error")
		wantIn(t, as.ann.Call(t, "count_objects", `{"class_name": "Order", "where": {"total": 10}}`).Text,
			`"constraints":{"archived":{"$ne":true},"total":10}`)
		wantIn(t, as.ann.Call(t, "whoami", nil).Text, `"agent":"user"`, `"auth_type":"session_token"`,
			`"roles":["org_a","team"]`, `"tenants":["a"]`)
	})
}

func TestBadCallsAreRefusedWithTheCause(t *testing.T) {
	order := func(rest string) string { return `{"class_name": "Order", ` + rest + `}` }
	deep := strings.Repeat(`{"$or": [`, 8) + `{"total": 1}` + strings.Repeat(`]}`, 8)
	const (
		denied      = "access_denied"
		blocked     = "security_blocked"
		badQuery    = "invalid_query"
		badArgument = "invalid_argument"
	)
	cases := []struct{ tool, args, code, kind, says string }{
		{"count_objects", order(`"filter": {"status": "open"}`), badArgument, "", "Did you mean: where?"},
		{"query_class", order(`"master": true`), badArgument, "", "Unknown argument"},
		{"query_class", order(`"limit": -1`), badArgument, "", "negative"},
		{"query_class", order(`"where": "status = open"`), badArgument, "", "JSON object"},
		{"query_class", `{"class_name": "Ordr"}`, badArgument, "", "Did you mean: Order"},
		{"query_class", `{"class_name": "Order?include=*"}`, badArgument, "", "not a class name"},
		{"query_class", `{"class_name": "_Join:users:_Role"}`, badArgument, "", "not a class name"},
		{"get_object", order(`"object_id": "a\u0000"`), badArgument, "", "not an object id"},
		{"query_class", `{"class_name": "Thing", "where": {"titel": "x"}}`, badArgument, "", "Did you mean: title"},
		{"query_class", order(`"where": {"staus": "open"}`), denied, "field_denied", "Did you mean: status"},
		{"query_class", order(`"order": "totl"`), denied, "field_denied", "Did you mean: total"},
		{"query_class", order(`"where": {"createdAt": {"$gte": "soon"}}`), badQuery, "", "2025-08-01"},
		{"query_class", order(`"where": {"placedAt": {"$gte": "01/02/2025"}}`), badQuery, "", "just one way"},
		{"query_class", order(`"where": {"objectId": "Order$o1"}`), badQuery, "", "bare id"},
		{"query_class", order(`"where": {"note": {"$regex": "(?<=a+)b"}}`), badQuery, "", ""},
		{"query_class", order(`"where": {"total": "many"}`), badQuery, "", "Number"},
		{"query_class", order(`"where": {"status": ["open"]}`), badQuery, "", "$in"},
		{"query_class", order(`"where": {"status": {"$not": "open"}}`), badQuery, "", "$ne"},
		{"query_class", order(`"where": {"status": {"$regex": "(open"}}`), badQuery, "", "malformed"},
		{"query_class", order(`"where": {"watchers.name": "First"}`), badQuery, "", "$inQuery"},
		{"query_class", order(`"where": {"customer.ssn": "1"}`), denied, "field_denied", "ssn"},
		{"query_class", order(`"where": {"card.number": "1"}`), denied, "hidden_class", "card"},
		{"query_class", order(`"where": {"$expr": {"$gt": ["$total", "$cost"]}}`), denied, "field_denied", "cost"},
		{"query_class", order(`"where": {"items": {"$elemMatch": {"name": "Second"}}}`), badQuery, "", "pointers"},
		{"query_class", order(`"order": "-items.length"`), badArgument, "", "$size"},
		{"query_class", order(`"where": {"$or": {"0": {"cost": 1}}}`), badQuery, "", "list"},
		{"query_class", order(`"where": ` + deep), badQuery, "", "nested"},
		{"query_class", order(`"where": {"note": {"$text": {"$search": {"$term": "x"}}}}`), badQuery, "", "text index"},
		{"query_class", order(`"where": {"meta.paid.objectId": {"$regex": "^k"}}`), badQuery, "", "pointer"},
		{"query_class", order(`"where": {"customer": 5}`), "pointer_shape_mismatch", "", "object id"},
		{"query_class", order(`"where": {"customer": "Order$o1"}`), "pointer_shape_mismatch", "", "points to Customer"},
		{"query_class", order(`"keys": ["cost"]`), denied, "field_denied", "cost"},
		{"query_class", order(`"order": "cost"`), denied, "field_denied", "cost"},
		{"count_objects", order(`"where": {"cost": {"$gt": 5}}`), denied, "field_denied", "cost"},
		{"query_class", order(`"where": {"$or": [{"total": 1}, {"$nor": [{"cost.x": 5}]}]}`), denied, "field_denied",
			"cost"},
		{"query_class", order(`"where": {"customer": {"$inQuery": {"className": "Customer", "where": {"ssn": ` +
			`{"$regex": "^S"}}}}}`), denied, "field_denied", "ssn"},
		{"query_class", order(`"where": {"note": {"$select": {"query": {"className": "Customer"}, "key": "ssn"}}}`),
			denied, "field_denied", "ssn"},
		{"query_class", order(`"keys": ["customer.ssn"]`), denied, "field_denied", "ssn"},
		{"export_data", order(`"columns": ["cost"]`), denied, "field_denied", "cost"},
		{"count_objects", `{"class_name": "Note", "where": {"pin": {"$regex": "^S"}}}`, denied, "field_denied",
			"protected"},
		{"query_class", `{"class_name": "_User", "order": "email"}`, denied, "field_denied", "protected"},
		{"query_class", order(`"include": ["card"]`), denied, "hidden_class", "card"},
		{"query_class", order(`"keys": ["card.number"]`), denied, "hidden_class", "card"},
		{"query_class", order(`"order": "card"`), denied, "hidden_class", "card"},
		{"query_class", order(`"where": {"card": "k1"}`), denied, "hidden_class", "card"},
		{"query_class", order(`"where": {"items": {"__type": "Pointer", "className": "Card", "objectId": "k1"}}`),
			denied, "hidden_class", "items"},
		{"query_class", order(`"where": {"note": {"$select": {"query": {"className": "Card"}, "key": "number"}}}`),
			denied, "hidden_class", "Card"},
		{"query_class", order(`"where": {"org": "b"}`), denied, "tenant", "tenant"},
		{"get_schema", `{"class_name": "Card"}`, denied, "hidden_class", ""},
		{"query_class", `{"class_name": "Session"}`, denied, "hidden_class", ""},
		{"query_class", `{"class_name": "_SCHEMA"}`, denied, "hidden_class", ""},
		{"query_class", `{"class_name": "_Audience"}`, denied, "hidden_class", ""},
		{"query_class", `{"class_name": "Locked"}`, denied, "clp_denied", "find"},
		{"get_schema", `{"class_name": "Locked"}`, denied, "clp_denied", ""},
		{"query_class", `{"class_name": "ByIdOnly"}`, denied, "clp_denied", "find"},
		{"query_class", order(`"where": {"$or": [{"__type": "Date", "$where": "1"}]}`), blocked, "", "$where"},
		{"query_class", order(`"where": {"$or": [{"__type": "Date"}]}`), blocked, "", "__type"},
		{"query_class", order(`"where": {"nope": 1, "_rperm": "*"}`), blocked, "", "_rperm"},
		{"query_class", order(`"where": {"note": {"$regex": "(a+)+$"}}`), blocked, "", "group"},
		{"query_class", `{"class_name": "_User", "where": {"authData.anonymous.id": {"$regex": "^a"}}}`, blocked, "",
			"authData"},
		{"query_class", `{"class_name": "_User", "where": {"sessionToken": {"$regex": "^r"}}}`, blocked, "",
			"sessionToken"},
		{"query_class", `{"class_name": "_User", "where": {"password": {"$regex": "^."}}}`, blocked, "", "password"},
		{"explain_query", `{"class_name": "Order"}`, "permission_denied", "", "master"},
	}
	onEachRoute(t, func(t *testing.T, as callers) {
		for _, c := range cases {
			t.Run(c.args[:min(len(c.args), 90)], func(t *testing.T) {
				result := as.ann.Call(t, c.tool, c.args)
				result.WantError(t, c.code)
				want(t, "kind", result.Details.Kind, c.kind)
				wantIn(t, result.Text, c.says)
				wantNotIn(t, result.Text, secret)
				wantNotIn(t, strings.Join(result.Details.AllowedFields, " "), "cost", "ssn")
			})
		}
	})
}
