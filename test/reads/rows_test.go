package reads

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestValuesAreNormalisedAndRedacted(t *testing.T) {
	const redacted = `{"className":"Card","__redacted":true}`
	onEachRoute(t, func(t *testing.T, as callers) {
		order := query(t, as.ann, `{"class_name": "Order", "where": {"total": 10}}`).Results[0]
		want(t, "columns", order.keys(),
			"archived card createdAt customer items meta note objectId org placedAt status total updatedAt watchers")
		want(t, "date", string(order["placedAt"]), `"2025-08-01T12:00:00.000Z"`)
		want(t, "pointer", string(order["customer"]), `{"_type":"Pointer","class":"Customer","id":"c1"}`)
		want(t, "relation", string(order["watchers"]), `{"_type":"Relation","class":"Customer"}`)
		want(t, "hidden pointer", string(order["card"]), redacted)
		want(t, "object", string(order["meta"]),
			`{"due":"2025-08-20T12:00:00.000Z","paid":`+redacted+`,"rank":2,"ref":`+redacted+`}`)
		wantIn(t, string(order["items"]), `["pen",{"_type":"Pointer","class":"Customer","id":"c2"},`, redacted+"]")

		thing := query(t, as.ann, `{"class_name": "Thing", "where": {"objectId": "t1"}}`).Results[0]
		want(t, "point", string(thing["where"]), `{"_type":"GeoPoint","latitude":10,"longitude":20}`)
		want(t, "polygon", string(thing["area"]), `{"_type":"Polygon","coordinates":[[0,0],[0,1],[1,1],[0,0]]}`)
		want(t, "bytes", string(thing["blob"]), `{"_type":"Bytes","base64":"`+strings.Repeat("QUJD", 12)+`QU..."}`)
	})
}

func TestNoReadShowsASecret(t *testing.T) {
	const include = `"include": ["customer.friend", "items.friend", "meta.paid"]`
	calls := []struct{ tool, args string }{
		{"query_class", `{"class_name": "Order", "apply_canonical_filter": false, ` + include + `}`},
		{"query_class", `{"class_name": "Order", "keys": ["items.ssn", "items.number", "items.name", ` +
			`"meta.paid.number"]}`},
		{"query_class", `{"class_name": "Order", "format": "markdown", ` + include + `}`},
		{"get_object", `{"class_name": "Order", "object_id": "o1", ` + include + `}`},
		{"get_objects", `{"class_name": "Order", "ids": "o1,o3,o5,ob", ` + include + `}`},
		{"export_data", `{"class_name": "Order", "columns": ["customer.name", "items.name", "card", "meta"]}`},
		{"get_sample_objects", `{"class_name": "Customer", "limit": 20}`},
		{"query_class", `{"class_name": "Note", "include": "owner"}`},
		{"query_class", `{"class_name": "Note", "keys": ["pin"]}`},
		{"query_class", `{"class_name": "User"}`},
	}
	onEachRoute(t, func(t *testing.T, as callers) {
		for _, call := range calls {
			result := as.ann.Call(t, call.tool, call.args)
			want(t, call.args+" failed: "+result.Text, result.IsError, false)
			wantNotIn(t, result.Text, secret, "cost", "ssn", "ACL", "authData", "sessionToken")
		}
		wantNotIn(t, as.operator.Call(t, "query_class", `{"class_name": "_User"}`).Text, "authData", "password")
		wantNotIn(t, as.ann.Call(t, "get_object", fmt.Sprintf(`{"class_name": "_User", "object_id": %q}`,
			theShop(t).ann.ID)).Text, theShop(t).ann.SessionToken)
	})
}

func TestProtectedFieldsShowOnTheCallersOwnRows(t *testing.T) {
	onEachRoute(t, func(t *testing.T, as callers) {
		notes := query(t, as.ann, `{"class_name": "Note", "keys": ["pin"]}`).Results
		want(t, "own note", notes[0].keys(), "createdAt objectId pin updatedAt")
		want(t, "another's note", notes[1].keys(), "createdAt objectId updatedAt")
		wantIn(t, as.ann.Call(t, "query_class", `{"class_name": "_User", "keys": ["email"]}`).Text, "ann@example.com")
		as.visitor.Call(t, "query_class", `{"class_name": "Note", "keys": ["pin"]}`).WantError(t, "access_denied")
	})
}

func TestIncludesFollowEachClassesView(t *testing.T) {
	onEachRoute(t, func(t *testing.T, as callers) {
		result := query(t, as.ann, `{"class_name": "Order", "keys": ["total"], "include": ["customer"]}`)
		var customer row
		if err := json.Unmarshal(result.Results[0]["customer"], &customer); err != nil {
			t.Fatal(err)
		}
		want(t, "included row", customer.keys(),
			"__type className createdAt favourites friend name objectId org updatedAt")
		want(t, "large fields left out", fmt.Sprint(result.LeftOut), "map[customer:[bio]]")
		want(t, "row whose customer is another tenant's", result.Results[2].keys(),
			"createdAt objectId total updatedAt")

		named := as.ann.Call(t, "query_class", `{"class_name": "Order", "keys": ["customer.bio"], "limit": 1}`).Text
		wantIn(t, named, `"bio":"Long"`)
		wantNotIn(t, named, `"name"`, "truncated_include_fields")
	})
}

func TestAnotherTenantsRowAnswersLikeAMissingOne(t *testing.T) {
	onEachRoute(t, func(t *testing.T, as callers) {
		missing := as.ann.Call(t, "get_object", `{"class_name": "Order", "object_id": "zz"}`)
		missing.WantError(t, "parse_error")
		for _, id := range []string{"ob", "o5", "o4"} {
			other := as.ann.Call(t, "get_object", `{"class_name": "Order", "object_id": "`+id+`"}`)
			want(t, id, other.Code+other.Text, missing.Code+missing.Text)
		}
		wantIn(t, as.ann.Call(t, "get_objects", `{"class_name": "Order", "ids": ["o2", "ob", "o2", "zz"]}`).Text,
			`"objects":{"o2":{`, `"missing":["ob","zz"],"requested":3,"found":1`)
		wantIn(t, as.ann.Call(t, "get_objects", `{"class_name": "Order", "ids": []}`).Text,
			`"objects":{},"missing":[],"requested":0,"found":0`)
	})
}

func TestFollowingNextCallVisitsEveryRowOnce(t *testing.T) {
	onEachRoute(t, func(t *testing.T, as callers) {
		for args, total := range map[string]int{
			`{"class_name": "Row"}`: 120,
			`{"class_name": "Row", "order": "-group", "limit": "7", "keys": []}`:                   120,
			`{"class_name": "Row", "where": {"group": 1}, "order": "createdAt desc", "limit": 20}`: 40,
			`{"class_name": "Heavy"}`: 4,
			`{"class_name": "Order", "order": "-createdAt", "limit": 1, "where": {"$relatedTo": {"object": ` +
				`"Customer$c1", "key": "favourites"}}}`: 3,
		} {
			seen, visits := map[string]bool{}, 0
			for next := args; next != ""; {
				page := query(t, as.ann, next)
				for id := range strings.FieldsSeq(page.ids()) {
					seen[id] = true
					visits++
				}
				want(t, "has_more", page.Pagination.HasMore, page.NextCall != nil)
				next = ""
				if page.NextCall != nil && len(page.Results) > 0 {
					next = string(page.NextCall.Arguments)
				}
			}
			want(t, "rows of "+args, len(seen), total)
			want(t, "visits of "+args, visits, total)
		}
		exact := query(t, as.ann, `{"class_name": "Row", "where": {"group": 0}, "limit": 40, "order": ""}`)
		want(t, "more after exactly limit rows", exact.Pagination.HasMore || exact.Truncated, false)
		want(t, "truncated at 50 of 100", query(t, as.ann, `{"class_name": "Row", "limit": 0}`).Truncated, true)
	})
}

func TestResultLimits(t *testing.T) {
	onEachRoute(t, func(t *testing.T, as callers) {
		first := query(t, as.ann, `{"class_name": "Heavy"}`)
		want(t, "rows that fit", first.ids(), "h1 h2")
		want(t, "next_skip", first.Cut.NextSkip, 2)
		huge := query(t, as.ann, `{"class_name": "Heavy", "skip": 3}`)
		want(t, "row without its heaviest field", huge.Results[0].keys(), "createdAt objectId title updatedAt")
		want(t, "dropped fields", fmt.Sprint(huge.Cut.DroppedFields), "[body]")
		wantIn(t, as.ann.Call(t, "get_objects", `{"class_name": "Heavy", "ids": "h1,h2,h3,zz"}`).Text,
			`"missing":["zz"]`, `"dropped_for_size":["h3"]`)
		wantIn(t, as.ann.Call(t, "query_class", `{"class_name": "Heavy", "format": "csv"}`).Text, `"row_count":2`,
			`"next_skip":2`)
		wantIn(t, as.ann.Call(t, "get_object", `{"class_name": "Heavy", "object_id": "h4"}`).Text,
			`"dropped_fields":["body"]`, `"arguments":{"class_name":"Heavy","object_id":"h4","field":"body"}`)
	})
}

func TestExportFormats(t *testing.T) {
	const columns = `"columns": ["note", {"total": "Sum"}, "archived", "customer", "placed_at"]`
	outputs := map[string]string{
		"csv": "note,Sum,archived,customer,placed_at\n'=SUM(A1),10,false,c1,2025-08-01T12:00:00.000Z\n" +
			",20,,c2,2025-08-02T12:00:00.000Z\n\"a|b\nc\",-3,,cb,2025-08-03T12:00:00.000Z\n",
		"markdown": "| note | Sum | archived | customer | placed_at |\n| --- | --- | --- | --- | --- |\n" +
			"| =SUM(A1) | 10 | false | c1 | 2025-08-01T12:00:00.000Z |\n|  | 20 |  | c2 | " +
			"2025-08-02T12:00:00.000Z |\n" +
			"| a\\|b c | -3 |  | cb | 2025-08-03T12:00:00.000Z |\n",
	}
	onEachRoute(t, func(t *testing.T, as callers) {
		export := func(args string) string {
			var result struct{ Output string }
			as.ann.Call(t, "export_data", args).Decode(t, &result)
			return result.Output
		}
		for format, output := range outputs {
			want(t, format, export(`{"class_name": "Order", "format": "`+format+`", `+columns+`}`), output)
		}
		want(t, "table", export(`{"class_name": "Order", "format": "table", "columns": "customer.name", "limit": 2}`),
			"+---------------+\n| customer.name |\n+---------------+\n| First         |\n| Second        "+
				"|\n+---------------+\n")
		want(t, "a lone empty cell", export(`{"class_name": "Order", "columns": ["note"], "where": {"total": 20}}`),
			"note\n\"\"\n")
		want(t, "no rows", export(`{"class_name": "Order", "where": {"total": 0}}`), "objectId\n")
		wantIn(t, as.ann.Call(t, "export_data", `{"class_name": "Row", "row_cap": 119}`).Text, `"row_count":119`,
			`"truncated":true,"row_cap":119`)
		wantNotIn(t, as.ann.Call(t, "export_data", `{"class_name": "Row", "row_cap": 120}`).Text, "truncated")
		wantIn(t, as.ann.Call(t, "export_data", `{"class_name": "Thing"}`).Text, `"omitted_columns":[`, `"playCount"`)
	})
}
