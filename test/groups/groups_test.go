package groups

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

// pairs prints groups as key=value, and values as they are.
func pairs(result string) string {
	var printed []string
	for _, group := range gjson.Get(result, "groups").Array() {
		printed = append(printed, group.Get("key").Raw+"="+group.Get("value").Raw)
	}
	for _, value := range gjson.Get(result, "values").Array() {
		printed = append(printed, value.Raw)
	}
	return strings.Join(printed, " ")
}

func TestEveryRouteGivesTheSameGroups(t *testing.T) {
	const by, byDate, distinct = "group_by", "group_by_date", "distinct"
	const buyer = `{"_type":"Pointer","class":"Buyer","id":"b1"}`
	cases := []struct{ tool, args, want, also string }{
		{
			by, `"field": "status"`, `"null"=2 "it's\ndone"=1 "open"=2`,
			`"operation":"count","limit":200,"group_count":3`,
		},
		{by, `"field": "status", "apply_canonical_filter": false`, `"null"=2 "it's\ndone"=1 "open"=2 "void"=1`, ""},
		{by, `"field": "status", "sort": "value_desc", "limit": 1`, `"null"=2`, `"truncated":true`},
		{
			by, `"field": "status", "sort": "key_desc", "limit": 3`, `"open"=2 "it's\ndone"=1 "null"=2`,
			`"limit":3,"group_count"`,
		},
		{
			by, `"field": "status", "operation": "sum", "value_field": "total"`,
			`"null"=0 "it's\ndone"=7 "open"=0.30000000000000004`, "",
		},
		{by, `"field": "org", "operation": "sum", "value_field": "total"`, `"a"=7.3`, ""},
		{
			by, `"field": "status", "operation": "average", "value_field": "total", "sort": "value_asc"`,
			`"null"=null "open"=0.15000000000000002 "it's\ndone"=7`, `"operation":"avg"`,
		},
		{by, `"field": "org", "operation": "avg", "value_field": "total"`, `"a"=2.433333333333333`, ""},
		{by, `"field": "paid", "operation": "min", "value_field": "total"`, `"null"=7 false=0.2 true=0.1`, ""},
		{by, `"field": "org", "operation": "max", "value_field": "at"`, `"a"="2025-11-02T06:30:00.000Z"`, ""},
		{by, `"field": "status", "where": {"total": {"$gt": 50}}`, ``, `"groups":[]`},
		{
			by, `"field": "status", "where": {"buyer": {"$inQuery": {"className": "Buyer", "where": {"name": "One"}}}}`,
			`"it's\ndone"=1 "open"=1`, "",
		},
		{by, `"field": "buyer", "sort": "key_desc", "limit": 3`, `"bb"=1 "b2"=1 "b1"=2`, `"pointer_class":"Buyer"`},
		{by, `"field": "card"`, `"null"=5`, `"limit":200,"group_count":1`},
		{by, `"field": "tags", "flatten_arrays": true`, `"null"=3 2=1 "x"=2 "y"=2 ` + buyer + `=1 true=1`, ""},
		{
			by,
			`"field": "tags", "flatten_arrays": true, "operation": "avg", "value_field": "total", ` +
				`"sort": "value_desc", "limit": 3`,
			`"null"=0.20000000000000004 2=0.2 true=0.2`, "",
		},
		{
			by, `"field": "tags", "where": {"objectId": {"$in": ["s1", "s3", "s5"]}}`, `"null"=1 ["x","y","x"]=1 []=1`,
			"",
		},
		{by, `"field": "meta", "where": {"objectId": {"$ne": "s1"}}`, `"null"=2 {"k":"w","n":2}=2`, ""},
		{byDate, `"field": "at", "interval": "year"`, `"null"=1 "2021"=1 "2024"=1 "2025"=2`, `"sort":"key_asc"`},
		{
			byDate, `"field": "at", "interval": "month", "operation": "max", "value_field": "total"`,
			`"null"=null "2021-01"=null "2024-12"=0.1 "2025-11"=7`, "",
		},
		{byDate, `"field": "at", "interval": "week"`, `"null"=1 "2020-W53"=1 "2025-W01"=1 "2025-W44"=2`, ""},
		{
			byDate, `"field": "at", "interval": "week", "timezone": "America/New_York"`,
			`"null"=1 "2020-W53"=1 "2024-W52"=1 "2025-W44"=2`, "",
		},
		{
			byDate, `"field": "at", "interval": "day", "timezone": "-06:00"`,
			`"null"=1 "2021-01-03"=1 "2024-12-29"=1 "2025-11-01"=1 "2025-11-02"=1`, "",
		},
		{
			byDate, `"field": "at", "interval": "hour", "timezone": "America/New_York", "sort": "key_desc", "limit": 1`,
			`"2025-11-02 01:00"=2`, "",
		},
		{
			byDate, `"field": "at", "interval": "minute", "timezone": "+0545", "limit": 2`,
			`"null"=1 "2021-01-04 05:44"=1`, "",
		},
		{byDate, `"field": "at", "interval": "second", "limit": 2`, `"null"=1 "2021-01-03 23:59:59"=1`, ""},
		{distinct, `"field": "total", "sort": "desc"`, `7 0.2 0.1 null`, `"count":4`},
		{distinct, `"field": "buyer"`, `null "b1" "b2" "bb"`, `"pointer_class":"Buyer"`},
		{distinct, `"field": "at", "limit": 2`, `null "2021-01-03T23:59:59.999Z"`, `"truncated":true`},
		{distinct, `"field": "card"`, `null`, ""},
	}
	onEveryRoute(t, func(t *testing.T, as endpoint) {
		for _, c := range cases {
			result := as.ann.Call(t, c.tool, `{"class_name": "Sale", `+c.args+`}`)
			if got := pairs(result.Text); result.IsError || got != c.want || !strings.Contains(result.Text, c.also) {
				t.Errorf("%s %s\n got %s\nwant %s %s", c.tool, c.args, result.Text, c.want, c.also)
			}
		}
		const totals = `{"class_name": "Sale", "field": "org", "operation": "sum", "value_field": "total"}`
		wantIn(t, as.operator.Call(t, by, totals), `{"key":"a","value":10007.3},{"key":"b","value":1000}`)
		wantIn(t, as.ann.Call(t, by, `{"class_name": "Bulk", "field": "half"}`),
			`{"key":0,"value":550},{"key":1,"value":550}`)
	})
}

func TestMistakesAndDenialsAreErrors(t *testing.T) {
	const invalid, denied = "invalid_argument", "access_denied"
	for _, c := range []struct{ tool, args, code, names string }{
		{"group_by", `"field": "cost"`, denied, "cost"},
		{"group_by", `"field": "org", "operation": "max", "value_field": "cost", "dry_run": true`, denied, "cost"},
		{"group_by", `"field": "status.k"`, invalid, "no parts"},
		{"group_by", `"field": "fans"`, invalid, "Relation"},
		{"group_by", `"field": "org", "operation": "sum"`, invalid, "value_field"},
		{"group_by", `"field": "org", "operation": "sum", "value_field": "status"`, invalid, "Number"},
		{"group_by", `"field": "org", "operation": "min", "value_field": "card"`, invalid, "Pointer"},
		{"group_by", `"field": "org", "limit": 1001`, invalid, "1000"},
		{"distinct", `"field": "org", "limit": -1`, invalid, "5000"},
		{"distinct", `"field": "sessionToken"`, "security_blocked", "internal"},
		{"group_by_date", `"field": "buyer", "interval": "day"`, invalid, "Date"},
		{"group_by_date", `"field": "at", "interval": "day", "timezone": "Local"`, invalid, "time zone"},
	} {
		result := restOnMongo(t).ann.Call(t, c.tool, `{"class_name": "Sale", `+c.args+`}`)
		result.WantError(t, c.code)
		wantIn(t, result, c.names)
	}
}

func TestADryRunShowsNoPolicy(t *testing.T) {
	const args = `{"class_name": "Sale", "field": "tags", "flatten_arrays": true, "where": {"paid": true}, ` +
		`"sort": "value_desc", "dry_run": true}`
	const want = `"pipeline":[{"$match":{"paid":true}},{"$unwind":"$tags"},` +
		`{"$group":{"_id":"$tags","value":{"$sum":1}}},{"$sort":{"value":-1,"_id":1}},{"$limit":201}]`
	wantIn(t, restOnMongo(t).ann.Call(t, "group_by", args), want)
}

func TestAScanIsWholeOrFails(t *testing.T) {
	s := mongoShop(t)
	s.Create(t, "Thinned", numbered(bulkRows)...)
	ann := s.serve(t, s.mongoURI()+"reads rest\n max_scan_rows 550\n max_result_tokens 400").ann
	tooMany := ann.Call(t, "group_by", `{"class_name": "Bulk", "field": "half", "where": {"n": {"$lte": 550}}}`)
	tooMany.WantError(t, "invalid_query")
	wantIn(t, tooMany, "550", "Narrow")
	wantIn(t, ann.Call(t, "distinct", `{"class_name": "Bulk", "field": "n", "where": {"n": {"$lt": 550}}}`),
		`"truncated":true`, `"original_count":550`)
	wantIn(t, ann.Call(t, "group_by", `{"class_name": "Thinned", "field": "half"}`), `[{"key":0,"value":550}]`)
}

func TestTheScanGuardRefusesWhatNoIndexServes(t *testing.T) {
	s := mongoShop(t)
	s.CreateClass(t, stack.Class{
		Name:    "Indexed",
		Fields:  stack.Fields{"n": stack.Number, "half": stack.Number},
		Indexes: map[string]any{"by_n": stack.Object{"n": 1}},
	})
	s.Create(t, "Indexed", numbered(4)...)
	for _, route := range []string{"", s.mongoURI()} {
		ann := s.serve(t, route+"refuse_collscan show_plan\n class Bulk {\n allow_collscan\n }").ann
		const refusal = `{"refused":true,"reason":"COLLSCAN on Indexed"`
		wantIn(t, ann.Call(t, "query_class", `{"class_name": "Indexed", "where": {"half": 1}}`), refusal,
			"(objectId, n)", `"winning_plan":"`, `COLLSCAN"}`)
		wantIn(t, ann.Call(t, "distinct", `{"class_name": "Indexed", "field": "n", "where": {"half": 1}}`), refusal)
		wantIn(t, ann.Call(t, "query_class", `{"class_name": "Indexed", "where": {"half": 1, "n": 1}}`),
			`"result_count":1`)
		wantIn(t, ann.Call(t, "query_class", `{"class_name": "Indexed"}`), `"result_count":4`)
		wantIn(t, ann.Call(t, "query_class", `{"class_name": "Bulk", "where": {"n": 1}}`), `"result_count":1`)
		if route != "" {
			wantIn(t, ann.Call(t, "aggregate", `{"class_name": "Indexed", "pipeline": [{"$match": {"half": 1}}]}`),
				refusal)
			wantIn(t, ann.Call(t, "export_data", `{"class_name": "Indexed", "pipeline": [{"$match": {"half": 1}}]}`),
				refusal)
			wantIn(t, ann.Call(t, "export_data", `{"class_name": "Indexed", "pipeline": [{"$match": {"n": 1}}]}`),
				`"row_count":1`)
		}
		wantIn(t, ann.Call(t, "export_data", `{"class_name": "Indexed", "where": {"half": 1}}`), refusal)
		// The answer is the same whether or not the sub-query would find a row.
		for _, name := range []string{"One", "Nobody"} {
			where := `{"buyer": {"$inQuery": {"className": "Buyer", "where": {"name": "` + name + `"}}}}`
			wantIn(t, ann.Call(t, "query_class", `{"class_name": "Sale", "where": `+where+`}`), `"refused":true`)
		}
	}
}

func TestTheListingIsShort(t *testing.T) {
	var list json.RawMessage
	restOnMongo(t).ann.RPC(t, "tools/list", nil).Decode(t, &list)
	listed := gjson.GetBytes(list, `tools.#(_meta.category=="aggregate")#`)
	t.Logf("%d characters", len(listed.Raw))
	if len(listed.Array()) != 3 || len(listed.Raw) > 3100 {
		t.Errorf("%d tools take %d characters", len(listed.Array()), len(listed.Raw))
	}
}
