package hints

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const meantRefunded = `Did you mean "refunded" for state?`

var emptyFilters = []struct{ class, where, hint string }{
	{"Job", `"state": "Refunded"`, meantRefunded},
	{"Job", `"state": {"$eq": "refnuded"}`, meantRefunded},
	{"Job", `"state": {"$in": ["x", "refundd"]}`, meantRefunded},
	{"Job", `"state": "Reffunded"`, meantRefunded},
	{"Job", `"state": "refunted"`, meantRefunded},
	{"Job", `"$or": [{"state": "REFUNDED"}, {"cost": 99}]`, meantRefunded},
	{"Job", `"state": "In Progress"`, `Did you mean "in_progress" for state?`},
	{"Job", `"city": "sao paulo"`, `Did you mean "São Paulo" for city?`},
	{"Job", `"city": "KOLN"`, `Did you mean "Köln " for city?`},
	{"Job", `"city": "It's"`, `Did you mean "it's" for city?`},
	{"Job", `"objectId": {"$in": ["J1"]}`, `Did you mean "j1" for objectId?`},
	{"Job", `"tags": "urgent"`, `Did you mean "Urgent" for tags?`},
	{"Job", `"info.kind": "repair"`, `Did you mean "Repair" for info.kind?`},
	{"Sparse", `"state": "Rare"`, `Did you mean "rare" for state?`},
	{"Job", `"state": {"$regex": "^Ref"}`, `The case differs, so try {"state":{"$regex":"^Ref","$options":"i"}}.`},
	{
		"Job", `"state": {"$regex": "/fund/"}`,
		`The slashes are part of the pattern, so try {"state":{"$regex":"fund"}}.`,
	},
	{
		"Job", `"info.seen": {"$regex": "^2025-06"}`,
		`info.seen holds Dates, which no pattern matches, so try {"info.seen":"2025-06"}.`,
	},
	{"Job", `"done": false`, `done is unset on some rows, so try {"done":{"$ne":true}}.`},
	{"Job", `"cost": 0`, `cost is unset on some rows, so try {"cost":{"$in":[0,null]}}.`},
	{"Job", `"blank": "x"`, `blank is unset on every row.`},
	{"Job", `"lines.qty": "2"`, `lines.qty holds another type, so try {"lines.qty":2}.`},
	{"Sparse", `"info.Who": "x"`, `info.Who is unset on every row. info holds {who: {name: String}}.`},
	{"Job", `"state": "Refunded", "cost": 5`, `Rows match without {"state":"Refunded"}. ` + meantRefunded},
	{
		"Job", `"$and": [{"state": "refunded"}, {"cost": 7}]`,
		`Rows match without {"state":"refunded"}, or without {"cost":7}.`,
	},
	{
		"Job", `"state": "Refunded", "cost": 99`,
		`No row matches {"state":"Refunded"}. ` + meantRefunded + ` No row matches {"cost":99}.`,
	},
	{
		"Job", `"client": {"$inQuery": {"className": "Person", "where": {"name": "acme"}}}`,
		`No row of Person matches. Did you mean "Acme" for name?`,
	},
	{"Job", `"client.name": "acme"`, `No row of Person matches. Did you mean "Acme" for name?`},
	{
		"Job", `"client": "Acme"`,
		`client takes the object id of a Person, and you can read none with that id. ` +
			`To go by another field, use {"client":{"$inQuery":{"className":"Person","where":{…}}}}.`,
	},
	{
		"Job", `"state": "archived"`,
		"Rows match that the class leaves out by default. " +
			"To get them, call query_class with apply_canonical_filter false.",
	},
	{"Private", `"state": "X"`, `You can read no rows of Private, whatever the filter.`},

	// A true zero, another number, and values that an ACL, a permission or a trigger hides.
	{"Job", `"state": "cancelled"`, ""},
	{"Job", `"code": "INV-1043"`, ""},
	{"Job", `"state": "embargoed"`, ""},
	{"Counted", `"state": "stored"`, ""},
	{"Masked", `"state": "stored"`, ""},
	{"Masked", `"state": "dropped"`, ""},
	// The trigger refuses each of the hint's queries.
	{"Fussy", `"state": "wanted"`, ""},
}

func TestAnEmptyFilterSaysWhatWouldHaveMatched(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, ann caller) {
		for _, test := range emptyFilters {
			result := ann.count(t, test.class, test.where)
			wantText(t, test.where, result.Get("count").Raw, "0")
			wantText(t, test.where, result.Get("hint").Str, test.hint)
		}
	})
}

func TestEveryToolGivesTheHint(t *testing.T) {
	ann := onMongo(t).asAnn(t, onMongo(t).directConfig())
	for _, call := range callsWith(`{"state": "Refunded"}`) {
		wantText(t, call.tool+" "+call.arguments, ann.call(t, call.tool, call.arguments).Get("hint").Str, meantRefunded)
	}
	for _, call := range callsWith(`{"state": "refunded"}`) {
		wantText(t, call.tool+" "+call.arguments, ann.call(t, call.tool, call.arguments).Get("hint").Str, "")
	}
	for _, call := range []toolCall{
		{"query_class", `"class_name": "Job", "where": {"state": "refunded", "cost": 5}, "skip": 1`},
		{"export_data", `"class_name": "Job", "where": {"state": "refunded", "cost": 5}, "skip": 1`},
		{"aggregate", `"class_name": "Job", "pipeline": [{"$match": {"state": "refunded", "cost": 5}}, {"$skip": 1}]`},
	} {
		wantText(t, call.tool+" past its rows", ann.call(t, call.tool, call.arguments).Get("hint").Str, "")
	}
}

func TestTheTextNullIsNeverReadAsNullInSilence(t *testing.T) {
	ann := onMongo(t).asAnn(t, onMongo(t).directConfig())
	const says = `{"$regex":"^null$"}`
	for filter, want := range map[string]bool{
		`{"cost": "null"}`: true, `{"$or": [{"note": {"$nin": ["null"]}}]}`: true,
		`{"cost": null}`: false, `{"info.size": {"$not": {"$type": "null"}}}`: false,
	} {
		for _, call := range callsWith(filter) {
			if hint := ann.call(t, call.tool, call.arguments).Get("hint").Str; strings.Contains(hint, says) != want {
				t.Errorf("%s %s: got the hint %q", call.tool, call.arguments, hint)
			}
		}
	}
	for column, want := range map[string]string{"cost": "1", "note": "2", "client": "1", "info.kind": "2"} {
		stages := `[{"$limit": 9}, {"$match": {"` + column + `": "null"}}, {"$count": "n"}]`
		result := ann.call(t, "aggregate", `"class_name": "Job", "pipeline": `+stages)
		wantText(t, stages, result.Get("results.0.n").Raw, want)
		wantText(t, column, ann.count(t, "Job", `"`+column+`": "null"`).Get("count").Raw, want)
		if !strings.Contains(result.Get("hint").Str, says) {
			t.Errorf("%s: got %s", stages, result.Raw)
		}
	}
}

type toolCall struct{ tool, arguments string }

// callsWith returns a call of each tool that takes a filter.
func callsWith(filter string) []toolCall {
	where := `"class_name": "Job", "where": ` + filter
	pipeline := `"class_name": "Job", "pipeline": [{"$match": ` + filter + `}, {"$count": "n"}]`
	return []toolCall{
		{"count_objects", where},
		{"query_class", where},
		{"query_class", where + `, "format": "csv"`},
		{"export_data", where},
		{"export_data", pipeline},
		{"aggregate", pipeline},
		{"group_by", where + `, "field": "city"`},
		{"group_by_date", where + `, "field": "createdAt", "interval": "day"`},
		{"distinct", where + `, "field": "city"`},
	}
}

func TestMeIsNoObjectID(t *testing.T) {
	f := onMongo(t)
	ann := f.asAnn(t, f.config())
	own := fmt.Sprintf(`{"objectId":%q}`, f.ann.ID)
	for _, tool := range []string{"query_class", "count_objects"} {
		hint := ann.call(t, tool, `"class_name": "_User", "where": {"objectId": "me"}`).Get("hint").Str
		wantText(t, tool, hint, `"me" stands for you only in a pointer field. Your own row is `+own+".")
	}
}

func TestATestForFalseWarnsOfUnsetRows(t *testing.T) {
	result := onMongo(t).asAnn(t, onMongo(t).config()).count(t, "Job", `"urgent": false`)
	wantText(t, "count", result.Get("count").Raw, "1")
	wantText(t, "hint", result.Get("hint").Str,
		`Any rows where urgent is unset are left out. {"urgent":{"$ne":true}} includes them.`)
}

// countingReads puts a proxy before Parse Server, which counts the reads of Job.
func countingReads(t *testing.T, config *agent.Config) *atomic.Int64 {
	target, err := url.Parse(config.ServerURL)
	harness.Check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
	reads := new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/classes/Job") && r.Header.Get("X-Parse-Session-Token") != "" {
			reads.Add(1)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	config.ServerURL = server.URL + target.Path
	return reads
}

func TestRowsCostNoQueryAndAHintFew(t *testing.T) {
	f := onMongo(t)
	config := f.config()
	reads := countingReads(t, &config)
	ann := f.asAnn(t, config)
	readsOf := func(where string) int64 {
		// The first call also learns of triggers and the database.
		ann.count(t, "Job", where)
		reads.Store(0)
		ann.count(t, "Job", where)
		return reads.Load()
	}
	for _, where := range []string{`"state": "open"`, `"urgent": false`} {
		if got := readsOf(where); got != 1 {
			t.Errorf("%s takes %d reads, want 1", where, got)
		}
	}
	allWrong := `"state": "wrong", "city": "wrong", "code": "wrong", "note": "wrong", "blank": "wrong", "cost": 0`
	// The count, twelve queries, and a check for long text before the patterns on each of five fields.
	const most = 1 + 12 + 5
	if got := readsOf(allWrong); got < 2 || got > most {
		t.Errorf("a hint brings the reads to %d, want from 2 to %d", got, most)
	}
}

func TestAHintObeysTheScanGuard(t *testing.T) {
	f := onMongo(t)
	config := f.directConfig()
	config.ScanGuard = &agent.ScanGuard{}
	ann := f.asAnn(t, config)
	wantText(t, "with no index", ann.count(t, "Sparse", `"state": "Rare"`).Get("hint").Str, "")
	wantText(t, "by an index", ann.count(t, "Sparse", `"objectId": "z", "state": "Rare"`).Get("hint").Str,
		`Rows match without {"state":"Rare"}. Did you mean "rare" for state?`)
}
