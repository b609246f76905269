package groups

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// filters gives the numbers of the rows that each filter finds for ann.
var filters = []struct{ where, rows string }{
	{`"status": "open"`, "12"},
	{`"status": null`, "45"},
	{`"status": {"$ne": "open"}`, "345"},
	{`"status": {"$ne": null}`, "123"},
	{`"status": {"$in": []}`, ""},
	{`"status": {"$nin": []}`, "12345"},
	{`"status": {"$in": [null, "open"]}`, "1245"},
	{`"status": {"$nin": ["open"]}`, "345"},
	{`"status": {"$gt": ""}`, "123"},
	{`"status": {"$regex": "\\bdone"}`, "3"},
	{`"status": {"$regex": "^done", "$options": "m"}`, "3"},
	{`"status": {"$regex": "s.done"}`, ""},
	{`"status": {"$regex": "^\\Qit's\\E\\s"}`, "3"},
	{`"status": {"$regex": "^OP", "$options": "i"}`, "12"},
	{`"total": {"$gt": 0, "$lt": 1}`, "12"},
	{`"paid": {"$exists": false}`, "345"},
	{`"paid": {"$ne": true}`, "2345"},
	{`"paid": {"$in": [false]}`, "2"},
	{`"at": {"$gte": "2025-01-01"}`, "23"},
	{`"at": {"$ne": "2024-12-30T03:00:00Z"}`, "2345"},
	{`"at": {"$in": ["2024-12-30T03:00:00Z", "2025-11-02T05:30:00Z"]}`, "12"},
	{`"buyer": "b1"`, "13"},
	{`"buyer": {"$ne": "b1"}`, "245"},
	{`"buyer": {"$nin": ["b1", "b2"]}`, "45"},
	{`"buyer": {"$inQuery": {"className": "Buyer", "where": {"name": "Foreign"}}}`, ""},
	{`"buyer": {"$notInQuery": {"className": "Buyer", "where": {"name": "One"}}}`, "245"},
	{`"status": {"$select": {"query": {"className": "Buyer", "where": {"name": "Two"}}, "key": "likes"}}`, "12"},
	{`"fans": "b2"`, "1"},
	{`"tags": "y"`, "12"},
	{`"tags": 2`, "2"},
	{`"tags": Buyer$b1`, "4"},
	{`"tags": null`, "25"},
	{`"tags": {"$ne": "x"}`, "2345"},
	{`"tags": {"$all": ["x", "y"]}`, "1"},
	{`"tags": {"$containedBy": ["x", "y"]}`, "135"},
	{`"meta.k": "w"`, "23"},
	{`"meta.n": {"$ne": 2}`, "145"},
	{`"meta.k": {"$in": ["v", "w"]}`, "123"},
	{`"meta.k": {"$nin": ["v"]}`, "2345"},
	{`"meta.list": "p"`, "1"},
	{`"meta.list": {"$exists": true}`, "1"},
	{`"meta.who": Buyer$b1`, "1"},
	{`"meta.on": @2025-01-01T00:00:00.000Z`, "1"},
	{`"$or": [{"paid": true}, {"total": 7}], "status": "open"`, "1"},
}

func saleNumbers(result harness.Result) string {
	if result.IsError {
		return result.Text
	}
	var numbers string
	for _, id := range gjson.Get(result.Text, "results.#.objectId").Array() {
		numbers += strings.TrimPrefix(id.Str, "s")
	}
	return numbers
}

func TestAFilterAndItsNegationMeanTheSameOnEveryDatabase(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, as endpoint) {
		for _, f := range filters {
			where := "{" + typed(f.where) + "}"
			isFound := func(n rune) bool { return strings.ContainsRune(f.rows, n) }
			others := string(slices.DeleteFunc([]rune("12345"), isFound))
			for where, want := range map[string]string{where: f.rows, `{"$nor": [` + where + `]}`: others} {
				args := `{"class_name": "Sale", "where": ` + where + `}`
				if got := saleNumbers(as.ann.Call(t, "query_class", args)); got != want {
					t.Errorf("%s: got %q, want %q", where, got, want)
				}
				count := as.ann.Call(t, "count_objects", args).Text
				if !strings.Contains(count, fmt.Sprintf(`"count":%d,`, len(want))) {
					t.Errorf("%s: got %s, want %d", where, count, len(want))
				}
			}
		}
	})
}

func TestRowsAreReadUnderPolicyOnPostgres(t *testing.T) {
	as := restOnPostgres(t)
	wantIn(t, as.ann.Call(t, "whoami", nil), `"org_a"`, `"staff"`)
	wantIn(t, as.ann.Call(t, "get_object", `{"class_name": "Sale", "object_id": "s1", "include": "buyer"}`),
		`"name":"One"`, `"card":{"className":"Card","__redacted":true}`, `"at":"2024-12-30T03:00:00.000Z"`)
	for _, id := range []string{"s6", "s7", "s8"} {
		as.ann.Call(t, "get_object", `{"class_name": "Sale", "object_id": "`+id+`"}`).WantError(t, "parse_error")
	}
	several := as.ann.Call(t, "get_objects", `{"class_name": "Sale", "ids": "s4,s5,s7,s8", "include": "buyer"}`)
	wantIn(t, several, `"missing":["s7","s8"]`)
	if strings.Contains(several.Text, "Foreign") {
		t.Errorf("another tenant's row is included: %s", several.Text)
	}
	const fans = `{"$relatedTo": {"object": {"className": "Sale", "objectId": "s1"}, "key": "fans"}}`
	wantIn(t, as.ann.Call(t, "query_class", `{"class_name": "Buyer", "where": `+fans+`}`), `"result_count":1`, "Two")
	const liked = `{"status": {"$select": {"query": {"className": "Buyer"}, "key": "likes"}}}`
	wantIn(t, as.ann.Call(t, "count_objects", `{"class_name": "Sale", "where": `+liked+`}`), `"count":2`)
	wantIn(t, as.operator.Call(t, "count_objects", `{"class_name": "Bulk"}`), `"count":1100`)
	wantIn(t, as.operator.Call(t, "explain_query", `{"class_name": "Bulk", "where": {"n": 1}}`), "Seq Scan")
}

func TestWhatPostgresWouldMisreadIsJudgedOrRefused(t *testing.T) {
	for _, where := range []string{
		`{"tags.0": "x"}`, `{"tags": {"$regex": "x"}}`, `{"meta.n": {"$gt": 1}}`, `{"meta.who": {"$regex": "b"}}`,
		`{"meta.who": {"$inQuery": {"className": "Buyer"}}}`,
	} {
		args := `{"class_name": "Sale", "where": ` + where + `}`
		var got, want struct{ Count int }
		restOnPostgres(t).ann.Call(t, "count_objects", args).Decode(t, &got)
		restOnMongo(t).ann.Call(t, "count_objects", args).Decode(t, &want)
		if got != want {
			t.Errorf("%s: counted %d, and on MongoDB %d", where, got.Count, want.Count)
		}
	}
	s := postgresShop(t)
	url := harness.Serve(t, s.App, "agent user {\n auth parse_session\n filter Sale `{\"meta.n\": 2}`\n}")
	ann := harness.Caller{URL: url, Token: s.ann.SessionToken}
	ann.Call(t, "count_objects", `{"class_name": "Sale"}`).WantError(t, "access_denied")
}

func TestPostgresIsRecognisedWithNoMasterKey(t *testing.T) {
	s := postgresShop(t)
	const handler = "parse_mcp {\n server_url %s\n app_id %s\n agent user {\n auth parse_session\n}\n}"
	caddy := harness.StartCaddy(t, harness.Site(fmt.Sprintf(handler, s.URL, s.AppID)))
	ann := harness.Caller{URL: caddy.URL + "/mcp", Token: s.ann.SessionToken}
	wantIn(t, ann.Call(t, "count_objects", `{"class_name": "Sale", "where": {"status": {"$in": []}}}`), `"count":0`)
	wantIn(t, ann.Call(t, "group_by", `{"class_name": "Sale", "field": "org", "where": {"tags": {"$ne": "x"}}}`),
		`{"key":"a","value":5},{"key":"b","value":1}`)
}
