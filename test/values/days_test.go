package values

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func at(iso string) stack.Object { return stack.Object{"__type": "Date", "iso": iso} }

// The edges of 14 June 2025.
var (
	eve      = at("2025-06-13T23:59:59.999Z")
	midnight = at("2025-06-14T00:00:00.000Z")
	morning  = at("2025-06-14T09:37:15.250Z")
	night    = at("2025-06-14T23:59:59.999Z")
	morrow   = at("2025-06-15T00:00:00.000Z")
	july     = at("2025-07-01T00:00:00.000Z")
)

func seedJobs(tb testing.TB, s server, class string) {
	s.CreateClass(tb, stack.Class{Name: class, Fields: stack.Fields{
		"due": stack.DateField, "slots": stack.Array, "lines": stack.Array, "info": stack.ObjectField,
		"seen": stack.DateField,
	}})
	line := func(when any) stack.Object { return stack.Object{"at": when} }
	daysAgo := func(days int) stack.Object { return stack.Date(time.Now().AddDate(0, 0, -days)) }
	s.Create(tb, class,
		stack.Object{"objectId": "a", "due": eve, "info": line(eve), "seen": daysAgo(3),
			"slots": []any{eve, morrow}, "lines": []any{line(eve), line(morrow)}},
		stack.Object{"objectId": "b", "due": midnight, "info": line(midnight), "seen": daysAgo(20),
			"slots": []any{eve, night, july}, "lines": []any{line(eve), line(night), line(july)}},
		stack.Object{"objectId": "c", "due": morning, "info": line(morning), "seen": daysAgo(800),
			"slots": []any{morning}, "lines": []any{line([]any{eve, morning, july})}},
		stack.Object{"objectId": "d", "due": night, "info": line("2025-06-14"), "seen": daysAgo(-3),
			"slots": []any{"2025-06-14"}, "lines": []any{line([]any{eve, july}), line(morrow)}},
		stack.Object{"objectId": "e", "due": morrow, "info": line([]any{eve, morrow}), "slots": []any{}},
		stack.Object{"objectId": "f", "due": july, "info": line([]any{eve, night})},
		stack.Object{"objectId": "g"},
	)
}

var jobs = harness.Shared(func(tb testing.TB) bool {
	seedJobs(tb, onMongo(tb), "Job")
	seedJobs(tb, onMongo(tb), "WatchedJob")
	seedJobs(tb, onPostgres(tb), "Job")
	return true
})

func onJobs(t *testing.T, policy security.ClassPolicy, test func(*testing.T, caller)) {
	jobs(t)
	run := func(t *testing.T, r route) { test(t, r.open(t, "Job", policy)) }
	onRoutes(t, run, direct, rest, underTrigger, postgres)
}

func TestADayOrALongerPeriodIsASpan(t *testing.T) {
	onJobs(t, security.ClassPolicy{}, func(t *testing.T, c caller) {
		c.wantRows(t, map[string]string{
			`{"due": "2025-06-14"}`:                                     "b c d",
			`{"due": {"$eq": "June 14, 2025"}}`:                         "b c d",
			`{"due": {"__type": "Date", "iso": "2025-06-14"}}`:          "b c d",
			`{"due": "2025-06-14T00:00:00Z"}`:                           "b",
			`{"due": {"$ne": "2025-06-14"}}`:                            "a e f g",
			`{"due": {"$lt": "2025-06-14"}}`:                            "a",
			`{"due": {"$lte": "2025-06-14"}}`:                           "a b c d",
			`{"due": {"$gt": "2025-06-14"}}`:                            "e f",
			`{"due": {"$gte": "2025-06-14", "$lte": "2025-06"}}`:        "b c d e",
			`{"due": {"$lte": "9999-12-31"}}`:                           "a b c d e f",
			`{"due": {"$in": ["2025-06-13", "2025-06-15", null]}}`:      "a e g",
			`{"due": {"$in": ["2025-07", "2025-06-14T00:00:00Z"]}}`:     "b f",
			`{"due": {"$nin": ["2025-06-13", "2025-06-14"]}}`:           "e f g",
			`{"$nor": [{"due": {"$ne": "2025-06"}}]}`:                   "a b c d e",
			`{"due": "2025-Q3"}`:                                        "f",
			`{"due": "2025-W24"}`:                                       "a b c d e",
			`{"due": "2025"}`:                                           "a b c d e f",
			`{"due": "2025-06-14 09:00"}`:                               "c",
			`{"due": {"$gt": "2025-06-14 09:00", "$lt": "2025-06-15"}}`: "c d",
			`{"seen": "last 7 days"}`:                                   "a",
			`{"seen": "next 2 weeks"}`:                                  "d",
			`{"seen": {"$gte": "1 month ago", "$lte": "today"}}`:        "a b",
			`{"seen": {"$lt": "last year"}}`:                            "c",
			`{"seen": {"$gt": "tomorrow"}}`:                             "d",
			`{"createdAt": {"$in": ["yesterday", "today"]}}`:            "a b c d e f g",
			`{"updatedAt": {"$nin": ["last month", "this month"]}}`:     "",
		})
		c.wantRefusal(t, `{"due": "last monday"}`, `"last month"`)
	})
}

func TestOneMemberOfAListMustLieInTheSpan(t *testing.T) {
	onJobs(t, security.ClassPolicy{}, func(t *testing.T, c caller) {
		c.wantRows(t, map[string]string{
			`{"slots": "2025-06-14"}`:                                                "b c d",
			`{"slots": {"__type": "Date", "iso": "2025-06-14"}}`:                     "b c",
			`{"slots": {"$ne": "2025-06-14"}}`:                                       "a e f g",
			`{"slots": {"$in": ["2025-06-15", "2025-07"]}}`:                          "a b",
			`{"slots": {"$nin": ["2025-06-15", "2025-07"]}}`:                         "c d e f g",
			`{"slots": {"$all": ["2025-06-13", "2025-06-14"]}}`:                      "b",
			`{"slots": {"$containedBy": ["2025-06", "2025-06-14"]}}`:                 "a c d e f g",
			`{"slots": {"$elemMatch": {"$gt": "2025-06-14", "$lte": "2025-06-15"}}}`: "a",
			`{"slots": {"$gt": "2025-06-14"}}`:                                       "a b",
			`{"slots.1": "2025-06-14"}`:                                              "b",
			`{"lines.at": "2025-06-14"}`:                                             "b c",
			`{"lines.at": {"$ne": "2025-06-14"}}`:                                    "a d e f g",
			`{"lines": {"$elemMatch": {"at": "2025-06-14"}}}`:                        "b c",
			`{"info.at": "2025-06-14"}`:                                              "b c d f",
			`{"info.at": {"$lte": "2025-06-14"}}`:                                    "a b c d e f",
			`{"info.at": {"$gt": "2025-06-14"}}`:                                     "e",
		})
	})
}

func TestGroupsByDateReadTheirFilterInTheirZone(t *testing.T) {
	onJobs(t, security.ClassPolicy{}, func(t *testing.T, c caller) {
		// Three rows are due on the day in each zone, and they are not the same three.
		for _, zone := range []string{"UTC", "America/New_York", "Asia/Tokyo"} {
			groups := c.call(t, "group_by_date", `"field": "due", "interval": "day", "where": {"due": "2025-06-14"}`,
				fmt.Sprintf(`"timezone": %q`, zone))
			wantJSON(t, zone, groups.Get("groups"), `[{"key":"2025-06-14","value":3}]`)
		}
	})
}

func TestAPolicyReadsADayAsItsMidnightInUTC(t *testing.T) {
	upToMidnight := security.ClassPolicy{CanonicalFilter: json.RawMessage(`{"due": {"$lte": "2025-06-14"}}`)}
	onJobs(t, upToMidnight, func(t *testing.T, c caller) {
		c.wantRows(t, map[string]string{`{}`: "a b", `{"due": "2025-06-14"}`: "b"})
		groups := c.call(t, "group_by_date", `"field": "due", "interval": "year", "timezone": "-12:00"`)
		wantJSON(t, "groups", groups.Get("groups"), `[{"key":"2025","value":2}]`)
	})
}

// listOfDays returns count days from the start of 2020, each step days after the last.
func listOfDays(count, step int) string {
	days := make([]string, count)
	for i := range days {
		days[i] = time.Date(2020, time.January, 1+i*step, 0, 0, 0, 0, time.UTC).Format(`"2006-01-02"`)
	}
	return "[" + strings.Join(days, ",") + "]"
}

func TestListsOfDaysAreMergedAndBounded(t *testing.T) {
	onJobs(t, security.ClassPolicy{}, func(t *testing.T, c caller) {
		c.wantRows(t, map[string]string{
			`{"due": {"$in": ` + listOfDays(10_000, 1) + `}}`: "a b c d e f",
			`{"due": {"$in": ` + listOfDays(1000, 2) + `}}`:   "a e",
		})
		c.wantRefusal(t, `{"due": {"$in": `+listOfDays(1001, 2)+`}}`, "Use $gte and $lte")
	})
}
