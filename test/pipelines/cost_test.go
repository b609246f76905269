package pipelines

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// seedLoads stores a small row and a large one in Load, and in Closed the same with the large one unreadable.
func seedLoads(tb testing.TB, app *harness.App) {
	tb.Helper()
	for _, class := range []string{"Load", "Closed"} {
		large := stack.Object{
			"objectId": "large", "text": strings.Repeat("a", 1<<20), "n": 6_000_000,
			"names": slices.Repeat([]string{"name"}, 20_000), "lists": slices.Repeat([][]int{{1}}, 10_000),
			"mixed": slices.Repeat([]any{"x", stack.Pointer("Person", "u1")}, 1000),
		}
		if class == "Closed" {
			large["ACL"] = stack.ACL{}
		}
		app.Create(tb, class, large)
		app.Create(tb, class, stack.Object{
			"objectId": "small", "text": "banana", "n": 3, "names": []string{"Ann", "Bob"},
			"lists": [][]int{{1}, {2}}, "mixed": []any{"u1", stack.Pointer("Person", "u1")},
		})
	}
}

func TestGuardsRefuseOnlyLargeRowsThatTheCallerSees(t *testing.T) {
	const large, slow = "16 MiB", "5000000 steps"
	giving := func(expression string) string { return `{"$project": {"_id": 0, "x": ` + expression + `}}` }
	times := func(n int, text string) string { return strings.Join(slices.Repeat([]string{text}, n), ", ") }
	inJoin := func(stage string) string {
		return `{"$lookup": {"from": "Person", "let": {"t": "$text"}, "pipeline": [` + stage + `], "as": "p"}}, ` +
			giving(`{"$size": "$p"}`)
	}
	const search = `{"$indexOfBytes": ["$$t", {"$concat": [{"$substrBytes": ["$$t", 500000, -1]}, "b"]}]}`
	const joined = `{"$reduce": {"input": "$names", "initialValue": "", "in": {"$concat": ` +
		`["$$value", {"$cond": [{"$eq": ["$$value", ""]}, "", ", "]}, "$$this"]}}}`
	j := theJobs(t)
	for _, c := range []struct{ stages, small, says string }{
		{giving(joined), `"Ann, Bob"`, slow},
		{giving(`{"$range": [0, "$n"]}`), `[0,1,2]`, "10000 members"},
		{giving(`{"$range": ["$n", 0, -1]}`), `[3,2,1]`, "10000 members"},
		{giving(`{"$map": {"input": "$names", "in": "$text"}}`), `["banana","banana"]`, large},
		{giving(`{"$strLenCP": {"$concat": [` + times(40, `"$text"`) + `]}}`), `240`, large},
		{
			times(8, `{"$set": {"text": {"$concat": ["$text", "$text"]}}}`) + ", " + giving(`{"$strLenCP": "$text"}`),
			`1536`, large,
		},
		{`{"$set": {"names.t": "$text"}}, ` + giving(`"$names.t"`), `["banana","banana"]`, large},
		{giving(`{"$replaceAll": {"input": "$text", "find": "b", "replacement": "$text"}}`), `"bananaanana"`, large},
		{giving(`{"$size": {"$regexFindAll": {"input": "$text", "regex": "a"}}}`), `3`, large},
		{giving(`{"$indexOfCP": ["$text", "$text"]}`), `0`, slow},
		{giving(`{"$trim": {"input": "$text", "chars": "$text"}}`), `""`, slow},
		{giving(`{"$filter": {"input": "$names", "cond": {"$in": ["$$this", "$names"]}}}`), `["Ann","Bob"]`, slow},
		{`{"$set": {"t": "$text"}}, {"$match": {"t": {"$regex": "a.*n"}}}, ` + giving(`"$n"`), `3`, slow},
		{`{"$match": {"$expr": {"$gte": [{"$indexOfBytes": ["$text", "$text"]}, 0]}}}, ` + giving(`"$n"`), `3`, slow},
		{
			`{"$redact": {"$cond": [{"$indexOfCP": ["$text", "$text"]}, "$$PRUNE", "$$KEEP"]}}, ` + giving(`"$n"`),
			`3`, slow,
		},
		{`{"$group": {"_id": null, "x": {"$sum": {"$indexOfCP": ["$text", "$text"]}}}}, ` + giving(`"$x"`), `0`, slow},
		{`{"$unwind": "$names"}, {"$unwind": "$lists"}, {"$count": "x"}`, `4`, "250000"},
		{inJoin(`{"$set": {"at": ` + search + `}}`), `2`, slow},
		{inJoin(`{"$match": {"$expr": {"$gte": [` + search + `, -1]}}}`), `2`, slow},
		{giving(`{"$size": {"$setUnion": ["$mixed", "$mixed"]}}`), `1`, "pairs"},
		{giving(`{"$size": "$lists.key"}`), `0`, "list of lists"},
	} {
		_, err := aggregateAs(t, j.stored, "Load", c.stages)
		if fault.LimitOf(err) != fault.LimitQueryCost || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%.300s\n got %v\nwant a refusal with %q", c.stages, err, c.says)
		}
		j.want(t, "Closed", c.stages, fmt.Sprintf(`[{"x":%s}]`, c.small))
	}
}

func TestWorkInProportionToALargeRowIsAnswered(t *testing.T) {
	const named = `{"$filter": {"input": "$names", "cond": {"$ne": ["$$this", ""]}}}`
	j := theJobs(t)
	for stages, want := range map[string]string{
		`{"$unwind": "$names"}, {"$count": "x"}`:                                      `20000`,
		`{"$project": {"_id": 0, "x": {"$size": ` + named + `}}}`:                     `20000`,
		`{"$project": {"_id": 0, "x": {"$indexOfCP": [{"$toUpper": "$text"}, "b"]}}}`: `-1`,
	} {
		j.want(t, "Load", `{"$match": {"objectId": "large"}}, `+stages, `[{"x":`+want+`}]`)
	}
}

func TestUnwoundRowsCannotFillTheDisk(t *testing.T) {
	const stages = `{"$set": {"copy": {"$range": [0, 120]}}}, {"$unwind": "$copy"}, ` +
		`{"$group": {"_id": "$copy", "text": {"$first": "$text"}}}, {"$group": {"_id": {"$strLenBytes": "$text"}}}`
	_, err := aggregateAs(t, theJobs(t).stored, "Load", `{"$match": {"objectId": "large"}}, `+stages)
	if fault.LimitOf(err) != fault.LimitQueryCost || !strings.Contains(err.Error(), "100 MB") {
		t.Errorf("got %v, want a refusal for memory", err)
	}
}
