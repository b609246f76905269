package groups

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const by, byDate = "group_by", "group_by_date"

// asked is a call, and a part of its result or of its refusal.
type asked struct{ tool, args, want string }

func askAll(t *testing.T, on []route, class string, cases []asked) {
	t.Helper()
	for _, r := range on {
		for _, c := range cases {
			if got := r.call(t, c.tool, class, c.args); !strings.Contains(got, c.want) {
				t.Errorf("%s: %s {%s}\n got %.700s\nwant %s", r.name, c.tool, c.args, got, c.want)
			}
		}
	}
}

const oddRows = `[
	{"objectId": "o1", "word": "null", "at": @2025-03-08T12:00:00.000Z, "n": 1,
	 "list": [@2025-01-01T00:00:00.000Z, "2025-01-01T00:00:00.000Z"], "who": [Buyer$b1, "b1"],
	 "cards": [Card$k1], "info": {"n": 1, "a,b": "x", "mixed": 1, "who": Buyer$b1,
	 "a": {"b": {"c": {"d": {"e": {"f": {"g": {"n": 5}}}}}}}}},
	{"objectId": "o2", "at": @2025-03-10T03:30:00.000Z, "n": 2, "list": [@2025-04-01T00:00:00.000Z],
	 "who": [Buyer$b2, Card$k1], "info": {"n": "2", "mixed": "two", "who": Buyer$gone}},
	{"objectId": "o3", "word": "NaN", "at": @2025-03-12T12:00:00.000Z, "n": 4, "vip": {"__type": "Pointer",
	 "className": "Unlisted", "objectId": "u1"}}
]`

var oddRoutes = harness.Shared(func(tb testing.TB) []route {
	for _, s := range []shop{mongoFirm(tb), postgresFirm(tb)} {
		s.CreateClass(tb, stack.Class{
			Name: "Unlisted", Fields: stack.Fields{"name": stack.String}, CLP: &stack.CLP{
				Get: stack.Allow("*"), Find: stack.Allow("role:nobody"), Create: stack.Allow("*"),
			},
		})
		s.Create(tb, "Unlisted", stack.Object{"objectId": "u1", "name": "Una"})
		var rows []stack.Object
		harness.Check(tb, json.Unmarshal([]byte(typed(oddRows)), &rows))
		for _, row := range rows {
			row["org"] = "a"
		}
		s.Create(tb, "Odd", rows...)
	}
	s := mongoFirm(tb)
	direct := agent.Config{MongoURI: s.DatabaseURI, Policy: security.Policy{Reads: "direct"}}
	return []route{
		{name: "direct", ann: s.admit(tb, direct)},
		{name: "REST", ann: s.admit(tb, agent.Config{})},
		{name: "PostgreSQL", ann: postgresFirm(tb).admit(tb, agent.Config{})},
	}
})

func TestValuesThatPrintAlikeAndOddPaths(t *testing.T) {
	askAll(t, oddRoutes(t), "Odd", []asked{
		{by, `"field": "word"`, `[{"key":null,"value":1},{"key":"NaN","value":1},{"key":"null","value":1}]`},
		{
			by, `"field": "list", "flatten_arrays": true`,
			`[{"key":"2025-01-01T00:00:00.000Z","value":2},{"key":"2025-04-01T00:00:00.000Z","value":1}]`,
		},
		{
			"distinct", `"field": "who", "flatten_arrays": true`,
			`[null,"b1",{"_type":"Pointer","class":"Buyer","id":"b1"},{"_type":"Pointer","class":"Buyer","id":"b2"}]`,
		},
		{byDate, `"field": "list", "interval": "quarter"`, `[{"key":"2025-Q1","value":2},{"key":"2025-Q2","value":1}]`},
		{by, `"field": "who.name"`, `[{"key":"null","value":1},{"key":"One","value":1},{"key":"Two","value":1}]`},
		{by, `"field": "who.0.name"`, `[{"key":"null","value":1},{"key":"One","value":1},{"key":"Two","value":1}]`},
		{by, `"field": "info.who.name"`, `[{"key":"null","value":2},{"key":"One","value":1}]`},
		{by, `"field": "vip.id"`, `[{"key":"null","value":2},{"key":"u1","value":1}]`},
		{by, `"field": "who.id"`, `{"key":"b1","value":1},{"key":"b2","value":1}]`},
		{by, `"measures": "sum:list.length"`, `measure "count:list"`},
		{by, `"field": "who.length"`, `{"$size": {"$ifNull": ["$who", []]}}`},
		{by, `"measures": "count:list"`, `"count:list":3`},
		{"export_data", `"columns": ["list.length", "info.who.id", "vip.id"]`, `\n2,b1,\n1,gone,\n,,u1\n`},
		{by, `"field": "vip.name"`, `[{"key":"null","value":2},{"key":"Una","value":1}]`},
		{"distinct", `"field": ["info.a,b"]`, `"values":[null,"x"]`},
		{"distinct", `"field": "n,vip", "limit": 1`, `"total":{"count":3},"count":1,"values":[{"n":1,"vip":null}]`},
		{"distinct", `"field": "n,vip"`, `"pointer_classes":{"vip":"Unlisted"}`},
		{by, `"measures": "sum:info.a.b.c.d.e.f.g.n"`, `[{"key":{},"sum:info.a.b.c.d.e.f.g.n":5}]`},
		{by, `"measures": "sum:info.m"`, `No matching row has a value at info.m.`},
		{by, `"measures": "count,avg:n", "where": {"n": 9}`, `[{"key":{},"count":0,"avg:n":null}]`},
		{by, `"measures": "sum:info.n"`, `info.n holds values that are not numbers`},
		{by, `"measures": "max:info.mixed"`, `both numbers and text`},
		{by, `"measures": "distinct:cards"`, `values that you may not see`},
		{byDate, `"field": "info.n", "interval": "day"`, `not dates`},
	})
}

func TestEmptyPeriodsFollowTheFilter(t *testing.T) {
	const days = `"field": "at", "interval": "day", "fill_empty": true, `
	for _, r := range oddRoutes(t) {
		for args, want := range map[string]string{
			`"limit": 9`:                     "08=1 09=0 10=1 11=0 12=1",
			`"timezone": "America/New_York"`: "08=1 09=1 10=0 11=0 12=1",
			`"timezone": "America/New_York", "where": {"at": "2025-03-09"}`:  "09=1",
			`"where": {"at": {"$gt": "2025-03-10", "$lte": "2025-03-13"}}`:   "11=0 12=1 13=0",
			`"where": {"at": {"$gte": "2025-03-06", "$lt": "2025-03-08"}}`:   "06=0 07=0",
			`"where": {"at": {"$lte": "2025-03-09"}}`:                        "08=1 09=0",
			`"where": {"at": {"$gte": "2025-04-01"}}`:                        "2025-04-01=0",
			`"where": {"at": {"$ne": "2025-03-10"}}`:                         "08=1 09=0 11=0 12=1",
			`"where": {"$or": [{"at": "2025-03-01"}, {"at": "2025-03-12"}]}`: "01=0 12=1",
			`"having": {"count": 0}`:                                         "09=0 11=0",
			`"operation": "avg", "value_field": "n"`:                         "08=1 09=null 10=2 11=null 12=4",
		} {
			result := r.call(t, byDate, "Odd", days+args)
			got := strings.NewReplacer(`"2025-03-`, "", `"`, "").Replace(pairs(result))
			if got != want || !gjson.Get(result, "groups").Exists() {
				t.Errorf("%s: %s\n got %s\nwant %s", r.name, args, result, want)
			}
		}
	}
	askAll(t, oddRoutes(t), "Odd", []asked{
		{byDate, `"field": "at", "interval": "second", "fill_empty": true`, "Use a longer interval"},
		{
			byDate, `"field": "at", "interval": "hour", "fill": true, "timezone": "America/New_York", ` +
				`"where": {"at": "2025-03-09"}`,
			`"group_count":23`,
		},
	})
}

func TestArgumentsAreTakenAsModelsWriteThem(t *testing.T) {
	var cases []asked
	for _, measures := range []string{
		`"sum:n"`, `["SUM(n)"]`, `["sum n"]`, `["sum_n"]`, `["n:sum"]`, `["total:$n"]`, `[{"sum": "n"}]`,
		`{"n": "sum"}`, `[{"op": "sum", "field": "n"}]`, `"[\"sum:n\"]"`, `["sum"], "value_field": "n"`,
	} {
		cases = append(cases, asked{by, `"measures": ` + measures, `[{"key":{},"sum:n":7}]`})
	}
	for _, measures := range []string{`"sum:n as all"`, `{"all": {"$sum": "$n"}}`, `{"all": "sum:n"}`} {
		cases = append(cases, asked{by, `"measures": ` + measures, `[{"key":{},"all":7}]`})
	}
	for _, having := range []string{
		`{"value": {"$gt": 2}}`, `{"$gte": "4"}`, `"sum(n) > 2 and count = 1"`, `{"sum": {">": 2}}`, `{"n": 4}`,
		`{"$or": [{"max:at": "2025-03-12"}, {"count": {"$in": [7]}}]}`, `{"min:at": {"$gt": "2025-03-10"}}`,
	} {
		const sums = `"field": "n", "operation": "sum", "value_field": "n", "having": `
		cases = append(cases, asked{by, sums + having, `"groups":[{"key":4,"value":4}]`})
	}
	for _, sort := range []string{`"-max:at"`, `"max:at desc"`, `{"n": -1}`, `"KEY_DESC"`, `"count,-n"`} {
		cases = append(cases, asked{by, `"field": "n", "sort": ` + sort, `"groups":[{"key":4,"value":1},{"key":2,`})
	}
	const first = `"groups":[{"key":{"at":"2025-03","n":1},"value":1},`
	askAll(t, oddRoutes(t)[:2], "Odd", append(cases,
		asked{by, `"measures": ["count(*)", "count(distinct word)"]`, `"count":3,"distinct:word":2}`},
		asked{by, `"measures": ["p0:n", "percentile_75:n", "p99.5:n"]`, `"p0:n":1,"p75:n":3,"p99.5:n":3.98}`},
		asked{by, `"operation": "Median", "value_field": "n"`, `"value":2}`},
		asked{by, `"fields": ["at:month", "n"]`, first},
		asked{byDate, `"field": "at", "by": "n", "interval": "month"`, first},
		asked{byDate, `"field": "n,at", "interval": "month"`, `{"key":{"n":1,"at":"2025-03"},"value":1}`},
		asked{by, `"field": "n", "having": {"count": {"$gt": 1}}`, `"limit":200,"group_count":0`},
	))
}

func TestARefusalShowsACallAndNothingOutOfView(t *testing.T) {
	askAll(t, routes(t)[:2], "Job", []asked{
		{by, `"limit": 1`, `Give field, like "state"`},
		{by, `"field": [1]`, `"state,client.country"`},
		{by, `"field": "state,state"`, `given twice`},
		{by, `"field": "client.contry"`, `Did you mean: country?`},
		{by, `"field": "client.owner.wage"`, `access_denied: Field wage of class Person is not available`},
		{by, `"field": "team.wage"`, `access_denied: Field wage of class Person is not available`},
		{by, `"field": "state", "having": {"sum:team.wage": 1}`, `access_denied`},
		{by, `"field": "client.card.number"`, `access_denied: card points to a class that is not available`},
		{by, `"measures": "distinct:client.card"`, `access_denied: card points to a class that is not available`},
		{by, `"field": "info.sessionToken"`, `security_blocked`},
		{by, `"measures": "stddev:cost"`, `like ["count", "sum:cost", "p90:cost"]`},
		{by, `"measures": [{"op": "count", "where": {"state": "open"}}]`, `is not a measure`},
		{by, `"measures": "p101:cost"`, `is not a measure`},
		{by, `"measures": "median:due"`, `measures ["distinct:due"]`},
		{by, `"measures": "count as key"`, `cannot name this measure`},
		{by, `"field": "state", "having": {"state": "open"}`, `goes in where`},
		{by, `"field": "state", "having": {"count": {"$gt": "many"}}`, `like {"value": {"$gt": 5}}`},
		{by, `"field": "state", "sort": "biggest"`, `value_desc`},
	})
}

func TestImportedNumbersFeedTotalsExactly(t *testing.T) {
	s := mongoFirm(t)
	s.CreateClass(t, stack.Class{Name: "Imported", Fields: stack.Fields{"kind": stack.String, "n": stack.Number}})
	client, err := mongo.Connect(options.Client().ApplyURI(s.DatabaseURI))
	harness.Check(t, err)
	defer func() { harness.Check(t, client.Disconnect(t.Context())) }()
	name, err := mongodb.DatabaseOf(s.DatabaseURI)
	harness.Check(t, err)
	long, err := bson.ParseDecimal128("1000000000000000000.25")
	harness.Check(t, err)
	for kind, values := range map[string][]any{
		"big": {int64(1234567890123456789), int64(1234567890123456791)}, "decimal": {long, long, 1},
		"infinite": {math.Inf(1), 1}, "nan": {math.NaN(), 1}, "text": {"7", 1}, "overflow": {1e308, 1e308},
	} {
		for i, value := range values {
			row := bson.M{"_id": kind + spell(i), "kind": kind, "n": value}
			_, err := client.Database(name).Collection("Imported").InsertOne(t.Context(), row)
			harness.Check(t, err)
		}
	}
	on := []route{
		{name: "direct", ann: s.admit(t, agent.Config{MongoURI: s.DatabaseURI})},
		{name: "REST", ann: s.admit(t, agent.Config{})},
	}
	// A median has the tally add the values, in place of MongoDB.
	for _, more := range []string{"", ",median:n"} {
		of := func(kind string) string {
			return `"field": "kind", "measures": "sum:n,max:n` + more + `", "where": {"kind": "` + kind + `"}`
		}
		askAll(t, on[:1], "Imported", []asked{
			{by, of("big"), `"sum:n":2469135780246913580,"max:n":1234567890123456791`},
		})
		askAll(t, on[1:], "Imported", []asked{{by, of("big"), `"hint":"Parse Server rounds integers`}})
		askAll(t, on, "Imported", []asked{
			{by, of("decimal"), `"sum:n":2000000000000000001.5,"max:n":1000000000000000000.25`},
			{by, of("infinite"), `"sum:n":"Infinity","max:n":"Infinity"`},
			{by, of("nan"), `"sum:n":"NaN","max:n":1`},
			{by, of("text"), `n holds values that are not numbers`},
			{by, of("overflow"), `too large for a number`},
		})
	}
	askAll(t, on[:1], "Imported", []asked{
		{by, `"measures": "median:n", "where": {"kind": "big"}`, `"median:n":1234567890123456790}`},
		{
			"distinct", `"field": "n", "where": {"kind": {"$in": ["big", "infinite", "nan"]}}`,
			`["NaN",1,1234567890123456789,1234567890123456791,"Infinity"]`,
		},
	})
}

func TestRelatedRowsAreReadInBatchesWithinTheBound(t *testing.T) {
	s := mongoFirm(t)
	rows := make([]stack.Object, bulkRows)
	for i, id := range s.Create(t, "Numbered", numbered(bulkRows)...) {
		rows[i] = stack.Object{"to": stack.Pointer("Numbered", id)}
	}
	s.Create(t, "Link", rows...)
	const args = `"field": "to.half", "measures": "count,sum:to.n"`
	on := []route{
		{name: "direct", ann: s.admit(t, agent.Config{MongoURI: s.DatabaseURI, MaxScanRows: 1})},
		{name: "REST", ann: s.admit(t, agent.Config{})},
	}
	askAll(t, on, "Link", []asked{
		{by, args, `[{"key":0,"count":550,"sum:to.n":301950},{"key":1,"count":550,"sum:to.n":302500}]`},
	})
	askAll(t, on, "Numbered", []asked{
		{by, `"field": "n", "measures": "avg:n"`, `"total":{"group_count":1100,"avg:n":549.5},"group_count":200`},
	})
	var links []any
	for _, row := range rows[:20] {
		links = append(links, row["to"])
	}
	s.Create(t, "Chain", stack.Object{"links": links})
	bounded := route{name: "REST", ann: s.admit(t, agent.Config{MaxScanRows: 10})}
	askAll(t, []route{bounded}, "Chain", []asked{{by, `"field": "links.half"`, "More than 10 rows of Numbered"}})
}

func TestFacetsTakeThePathsOfKeys(t *testing.T) {
	var cases []asked
	for facet, buckets := range map[string]string{
		`"string", "path": "who.name"`: `{"value":"One","count":1},{"value":"Two","count":1}`,
		`"string", "path": "list"`: `{"value":"2025-01-01T00:00:00.000Z","count":1},` +
			`{"value":"2025-04-01T00:00:00.000Z","count":1}`,
		`"number", "path": "info.n", "boundaries": [0, 1], "default": "more"`: `{"value":0,"count":0},` +
			`{"value":"more","count":1}`,
		`"date", "path": "list", "boundaries": ["2025-01-01", "2025-04-01"]`: `{"value":"2025-01-01T00:00:00.000Z",` +
			`"count":1}`,
	} {
		args := `"facets": {"f": {"type": ` + facet + `}}`
		cases = append(cases, asked{"atlas_faceted_search", args, `{"f":{"buckets":[` + buckets + `]}}`})
	}
	askAll(t, oddRoutes(t)[:1], "Odd", cases)
}
