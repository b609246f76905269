package hosts

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const zonedConfig = `
	timezone America/New_York
	instructions "Shifts start at nine."
	allow write_tools raw_crud
	rate_limit off
	agent york {
		auth token york-token
		scope master
		permissions write
	}
	agent delhi {
		auth token delhi-token
		scope master
		timezone +05:30
	}
	agent filtered {
		auth token filtered-token
		scope master
		filter Shift ` + "`" + `{"at": {"$gte": "2025-03-10"}}` + "`" + `
	}
	function spell {
		description "Spells a date"
		permission readonly
		param at date
	}
	query shifts_on {
		description "The shifts of a day"
		class Shift
		param day date
		where ` + "`" + `{"at": "{param.day}"}` + "`" + `
	}
	class Shift {
		text_search name
	}
`

// seedShifts puts three rows around 9 March 2025, a day of 23 hours in New York.
func seedShifts(t *testing.T, app *harness.App) {
	for name, text := range map[string]string{
		"before": "2025-03-09T04:30:00Z", "within": "2025-03-10T03:30:00Z", "after": "2025-03-10T04:30:00Z",
	} {
		at, err := time.Parse(time.RFC3339, text)
		harness.Check(t, err)
		app.Create(t, "Shift", stack.Object{
			"objectId": name, "name": name, "at": stack.Date(at), "plan": stack.Object{"at": stack.Date(at)},
			"day": "2025-03-09",
		})
	}
}

func TestDatesWithNoZoneAreInTheCallers(t *testing.T) {
	app := sharedApp(t)
	seedShifts(t, app)
	fields := stack.Fields{"at": {Type: "Date"}, "plan": {Type: "Object"}}
	app.CreateClass(t, stack.Class{Name: "Booking", Fields: fields})
	for _, route := range []string{"direct", "rest"} {
		t.Run(route, func(t *testing.T) {
			url := harness.Serve(t, app, "mongo_uri "+app.DatabaseURI+"\nreads "+route+zonedConfig)
			york := harness.Caller{URL: url, Token: "york-token"}
			checkZonedReads(t, york)
			checkZonedOperators(t, york)
			checkZonedWrites(t, york, app)
			want(t, ask(t, york, "spell", `{"at":"2025-03-09"}`), "result", `"2025-03-09T05:00:00.000Z"`)
			want(t, ask(t, york, "shifts_on", `{"day":"2025-03-09"}`), "results.#.name", `["within"]`)

			const day = `{"class_name":"Shift","where":{"at":"2025-03-09"}}`
			delhi := harness.Caller{URL: url, Token: "delhi-token"}
			want(t, ask(t, delhi, "query_class", day), "results.#.name", `["before"]`)
			want(t, ask(t, delhi, "whoami", `{}`), "[timezone,instructions]",
				`["+05:30","<schema_description>Shifts start at nine.</schema_description>"]`)
			filtered := harness.Caller{URL: url, Token: "filtered-token"}
			want(t, ask(t, filtered, "count_objects", `{"class_name":"Shift"}`), "count", "2")
		})
	}
}

func checkZonedReads(t *testing.T, c harness.Caller) {
	const within, days = `["within"]`, `["2025-03-08","2025-03-09","2025-03-10"]`
	for _, test := range []struct{ tool, arguments, path, want string }{
		{"query_class", `"where":{"at":"2025-03-09"}`, "results.#.name", within},
		{"query_class", `"where":{"plan.at":"2025-03-09"}`, "results.#.name", within},
		{"query_class", `"where":{"at":"2025-03-09T23:30:00"}`, "results.#.name", within},
		{"query_class", `"where":{"at":"2025-03-10T03:30:00Z"}`, "results.#.name", within},
		{"aggregate", `"pipeline":[{"$match":{"at":"2025-03-09"}}]`, "results.#.name", within},
		{"aggregate", `"pipeline":[{"$match":{"$expr":{"$eq":["$at","$day"]}}}]`, "results.#.name", within},
		{"group_by_date", `"field":"at","interval":"day"`, "groups.#.key", days},
		{"group_by", `"field":"at:day","sort":"key_asc"`, "groups.#.key", days},
		{"group_by", `"field":"at:day"`, "timezone", `"America/New_York"`},
		{
			"group_by_date", `"field":"at","interval":"day","timezone":"UTC","where":{"at":"2025-03-10"}`,
			"groups.#.[key,value]", `[["2025-03-10",2]]`,
		},
		{
			"atlas_faceted_search",
			`"facets":{"f":{"type":"date","path":"at","boundaries":["2025-03-09","2025-03-10"]}}`,
			"facets.f.buckets", `[{"value":"2025-03-09T05:00:00.000Z","count":1}]`,
		},
	} {
		want(t, ask(t, c, test.tool, `{"class_name":"Shift",`+test.arguments+`}`), test.path, test.want)
	}
}

func checkZonedOperators(t *testing.T, c harness.Caller) {
	const midnight, instant = `"2025-03-09T05:00:00.000Z"`, `"2025-03-10T03:30:00.000Z"`
	for _, test := range [][2]string{
		{`{"$hour":"$at"}`, `23`},
		{`{"$dayOfMonth":["$at"]}`, `9`},
		{`{"$dayOfWeek":{"date":"$at"}}`, `1`},
		{`{"$hour":{"date":"$at","timezone":"UTC"}}`, `3`},
		{`{"$hour":{"$add":["$at",3600000]}}`, `0`},
		{`{"$dateTrunc":{"date":"$at","unit":"day"}}`, midnight},
		{`{"$dateFromParts":{"year":2025,"month":3,"day":9}}`, midnight},
		{`{"$dateSubtract":{"startDate":"$at","unit":"day","amount":1}}`, `"2025-03-09T04:30:00.000Z"`},
		{`{"$dateDiff":{"startDate":"2025-03-09","endDate":"$at","unit":"day"}}`, `0`},
		{`{"$dateToString":{"date":"$at","format":"%Y-%m-%d"}}`, `"2025-03-09"`},
		{`{"$dateToString":{"date":"$at","format":"%H:%M:%SZ"}}`, `"03:30:00Z"`},
		{`{"$dateToString":{"date":"$at"}}`, instant},
		{`{"$toDate":"$day"}`, midnight},
		{`{"$toDate":"$at"}`, instant},
		{`{"$toDate":"2025-03-10T03:30:00Z"}`, instant},
		{`{"$convert":{"input":"$day","to":"date"}}`, midnight},
		{`{"$convert":{"input":"$name","to":9,"onError":"no"}}`, `"no"`},
		{`{"$dateFromString":{"dateString":"09/03/2025","format":"%d/%m/%Y"}}`, midnight},
		{`{"$dateFromString":{"dateString":"2025-03-10T04:30:00+01:00"}}`, instant},
		{`{"$dateFromString":{"dateString":null,"onNull":"none"}}`, `"none"`},
	} {
		pipeline := `[{"$match":{"name":"within"}},{"$project":{"v":` + test[0] + `}}]`
		got := ask(t, c, "aggregate", `{"class_name":"Shift","pipeline":`+pipeline+`}`).Get("results.0.v").Raw
		if got != test[1] {
			t.Errorf("%s gave %s, want %s", test[0], got, test[1])
		}
	}
}

func checkZonedWrites(t *testing.T, c harness.Caller, app *harness.App) {
	old := stack.Date(time.Date(2025, time.July, 1, 0, 0, 0, 0, time.UTC))
	id := app.Create(t, "Booking", stack.Object{"at": old, "plan": stack.Object{"at": old}})[0]
	row := fmt.Sprintf(`"class_name":"Booking","object_id":%q`, id)
	ask(t, c, "update_object", `{`+row+`,"data":{"at":"2025-07-01 09:00","plan":{"at":"2025-07-01"}}}`)
	want(t, ask(t, c, "get_object", `{`+row+`}`), "object.[at,plan.at]",
		`["2025-07-01T13:00:00.000Z","2025-07-01T04:00:00.000Z"]`)

	prompt := `{"name":"created_in_range","arguments":{"class_name":"Booking","since":"2025-07-01"}}`
	if got := c.RPC(t, "prompts/get", prompt).Body; !strings.Contains(got, "2025-07-01T04:00:00.000Z") {
		t.Errorf("the prompt is %s", got)
	}
}
