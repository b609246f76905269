package pipeline

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

func times(n int, text string) string { return strings.Join(slices.Repeat([]string{text}, n), ", ") }

// numbered repeats a format that takes the number of each repeat.
func numbered(n int, format string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, ", ")
}

func setting(expression string) string { return `{"$set": {"x": ` + expression + `}}` }

func reducing(input, initial, in string) string {
	return fmt.Sprintf(`{"$reduce": {"input": %s, "initialValue": %s, "in": %s}}`, input, initial, in)
}

func mapping(input, in string) string {
	return fmt.Sprintf(`{"$map": {"input": %s, "in": %s}}`, input, in)
}

func upTo(n int) string { return fmt.Sprintf(`{"$range": [0, %d]}`, n) }

func doubled(n int) string {
	return reducing(upTo(n), `"a"`, `{"$concat": ["$$value", "$$value"]}`)
}

type costlyPipeline struct{ stages, says string }

func costlyPipelines() []costlyPipeline {
	const large, slow, rows, kept = "16 MiB", "5000000 steps", "250000", "64 KiB"
	const everyShop = `{"$lookup": {"from": "Shop", "pipeline": [], "as": "s"}}`
	text := doubled(12)
	padded := `{"$zip": {"inputs": [` + upTo(1000) + `, []], "useLongestLength": true, ` +
		`"defaults": [0, ` + text + `]}}`
	inLets := `"$$v"`
	for range 5 {
		inLets = `{"$let": {"vars": {"v": {"$concat": [` + times(20, `"$$v"`) + `]}}, "in": ` + inLets + `}}`
	}
	return []costlyPipeline{
		{setting(upTo(6_000_000)), large},
		{setting(`{"$range": [6000000, 0, -1]}`), large},
		{setting(`{"$size": [[` + times(40, upTo(100_000)) + `]]}`), large},
		{times(19, setting(`{"$size": `+upTo(100_000)+`}`)), large},
		{setting(mapping(upTo(2000), upTo(2000))), large},
		{setting(mapping(`[]`, upTo(6_000_000))), large},
		{setting(mapping(`"$tags"`, upTo(6_000_000))), large},
		{setting(mapping(`{"$range": [0, "$total"]}`, `{"$range": [0, "$total"]}`)), large},
		{setting(doubled(22)), large},
		{setting(reducing(`"$tags"`, `[1]`, `{"$concatArrays": ["$$value", "$$value"]}`)), "only once"},
		{setting(reducing(`"$tags"`, `{}`, `{"a": "$$value.a", "b": "$$value"}`)), "only once"},
		{setting(reducing(`"$tags"`, `"a"`, `{"$replaceAll": {"input": "$$value", "find": "a", "replacement": "aa"}}`)),
			"only once"},
		{setting(`{"$let": {"vars": {"v": "a"}, "in": ` + inLets + `}}`), large},
		{setting(`"a"`) + ", " + times(12, setting(`{"$concat": ["$x", "$x", "$x", "$x"]}`)), large},
		{setting(text) + `, {"$project": {` + numbered(300, `"f%d": "$x"`) + `}}`, large},
		{setting(`{"$replaceAll": {"input": ` + text + `, "find": "a", "replacement": ` + text + `}}`), large},
		{setting(padded), large},
		{setting(`{"$regexFindAll": {"input": ` + text + `, "regex": "(?=(a{9}))"}}`), large},
		{setting(`{"$indexOfBytes": [` + text + `, ` + text + `]}`), slow},
		{setting(`{"$indexOfCP": [` + text + `, ` + text + `]}`), slow},
		{setting(`{"$split": [` + text + `, ` + text + `]}`), slow},
		{setting(`{"$trim": {"input": ` + text + `, "chars": ` + text + `}}`), slow},
		{setting(`{"$replaceOne": {"input": ` + text + `, "find": ` + text + `, "replacement": ""}}`), slow},
		{setting(`{"$regexMatch": {"input": ` + text + `, "regex": "a.*b"}}`), slow},
		{setting(`{"$regexFindAll": {"input": ` + text + `, "regex": "a"}}`), slow},
		{setting(mapping(upTo(1000), `{"$in": ["$$this", `+upTo(5000)+`]}`)), slow},
		{setting(mapping(upTo(1000), `{"$size": {"$setUnion": [`+upTo(1000)+`, ["$$this"]]}}`)), slow},
		{setting(mapping(upTo(1000), `{"$size": {"$sortArray": {"input": `+upTo(1000)+`, "sortBy": 1}}}`)), slow},
		{`{"$match": {"$expr": ` + upTo(6_000_000) + `}}`, large},
		{`{"$redact": ` + upTo(6_000_000) + `}`, large},
		{`{"$sortByCount": ` + upTo(6_000_000) + `}`, kept},
		{`{"$replaceWith": {"a": ` + upTo(6_000_000) + `}}`, large},
		{`{"$bucketAuto": {"groupBy": {"$size": ` + upTo(6_000_000) + `}, "buckets": 2}}`, large},
		{`{"$lookup": {"from": "Shop", "let": {"v": ` + upTo(6_000_000) + `}, "as": "s"}}`, large},
		{`{"$unionWith": {"coll": "Shop", "pipeline": [` + setting(upTo(6_000_000)) + `]}}`, large},
		{`{"$facet": {` + numbered(20, `"f%d": [`+setting(`{"$size": `+upTo(100_000)+`}`)+`]`) + `}}`, large},
		{`{"$facet": {` + numbered(33, `"f%d": [{"$count": "n"}]`) + `}}`, "32 branches"},
		{
			`{"$facet": {` + numbered(5, `"f%d": [{"$group": {"_id": null, "all": {"$push": "$$ROOT"}}}]`) + `}}`,
			"gather values",
		},
		{
			`{"$project": {"r": {"$range": [0, 20000]}, "p": "` + strings.Repeat("x", 3000) + `"}}, ` +
				`{"$unwind": "$r"}, {"$group": {"_id": "$r", "all": {"$push": {"$concat": ["$p", "1"]}}}}`,
			"32 MiB of constants",
		},
		{
			`{"$project": {"m": {"$regexMatch": {"regex": ".{0,15}.{0,15}.{0,5}\\d", "input": "` +
				strings.Repeat("x", 30_000) + `"}}}}`,
			"steps",
		},
		{
			`{"$project": {"m": {"$regexMatch": {"regex": ".*\\n+\\d", "input": "` +
				strings.Repeat("x", 30_000) + `"}}}}`,
			"steps",
		},
		{`{"$project": {` + numbered(3, `"f%d": `+upTo(100)) + `}}, ` + numbered(3, `{"$unwind": "$f%d"}`), rows},
		{times(3, setting(upTo(100))+`, {"$unwind": "$x"}`), rows},
		{times(2, everyShop+`, {"$unwind": "$s"}`), rows},
		{`{"$lookup": {"from": "Shop", "pipeline": [` + everyShop + `], "as": "s"}}`, rows},
		{setting(upTo(50_000)) + `, {"$sort": {"total": 1}}`, kept},
		{`{"$group": {"_id": null, "all": {"$push": ` + upTo(50_000) + `}}}`, kept},
		{`{"$setWindowFields": {"output": {"all": {"$push": ` + upTo(50_000) + `}}}}`, kept},
		{setting(`{"$regexMatch": {"input": "$org", "regex": "$org"}}`), "computed pattern"},
		{setting(`{"$regexFind": {"input": "$org", "regex": "(a+)+$"}}`), "pattern"},
		{setting(`"a"`) + `, {"$match": {"x": {"$not": {"$regex": "^(a|a)*$"}}}}`, "pattern"},
		{`{"$match": {"$and": [` + times(200, `{"tags": {"$regex": "a.*b"}}`) + `]}}`, "together"},
		{setting(`[` + times(200, `{"$regexMatch": {"input": "$org", "regex": "a.*b"}}`) + `]`), "together"},
	}
}

// affordablePipelines says of each whether it needs a guard.
func affordablePipelines() map[string]bool {
	const join = `{"$lookup": {"from": "Shop", "localField": "shop", "foreignField": "objectId", "as": "s"}}`
	const commas = `{"$cond": [{"$eq": ["$$value", ""]}, "$$this", {"$concat": ["$$value", ", ", "$$this"]}]}`
	const twoLists = `{"a": {"$concatArrays": ["$$value.a", ["$$this"]]}, "b": {"$concatArrays": ["$$value.b", [1]]}}`
	return map[string]bool{
		`{"$group": {"_id": "$org", "n": {"$sum": 1}, "most": {"$max": "$total"}}}, {"$sort": {"n": -1}}`: false,
		`{"$group": {"_id": {"$dateToString": {"date": "$createdAt"}}, "all": {"$push": "$$ROOT"}}}`:      false,
		join + `, {"$project": {"total": 1, "org": {"$first": "$s.org"}}}`:                                false,
		join + `, {"$unwind": "$s"}, {"$match": {"s.total": 1}}, {"$sortByCount": "$s.org"}`:              false,
		`{"$unwind": "$tags"}, {"$unwind": "$tags.parts"}, {"$count": "n"}`:                               false,
		setting(`{"$concat": ["$org", " ", "$objectId"]}`):                                                false,
		setting(upTo(365)) + `, {"$unwind": "$x"}, {"$sort": {"x": 1}}`:                                   false,
		setting(`{"$range": [0, 6000000, 100000]}`):                                                       false,

		setting(reducing(`"$tags"`, `""`, commas)):                                                        true,
		setting(reducing(`"$tags"`, `{"a": [], "b": []}`, twoLists)):                                      true,
		setting(mapping(`{"$range": [0, {"$size": "$tags"}]}`, `{"$arrayElemAt": ["$tags", "$$this"]}`)):  true,
		setting(`{"$filter": {"input": "$tags", "cond": {"$in": ["$$this", "$tags"]}}}`):                  true,
		setting(`"$tags"`) + `, {"$unwind": "$x"}, {"$unwind": "$tags"}`:                                  true,
		times(2, `{"$lookup": {"from": "Shop", "localField": "tags", "foreignField": "_id", "as": "s"}}`): true,
		`{"$set": {"tags.org": "$org"}}`:                                                                  true,
		`{"$project": {` + numbered(20, `"f%d": "$org"`) + `}}`:                                           true,
	}
}

func TestCostlyPipelinesAreRefused(t *testing.T) {
	for _, c := range costlyPipelines() {
		_, err := compileOnOrder(t, "["+c.stages+"]")
		if fault.LimitOf(err) != fault.LimitQueryCost || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%.300s\n got %v\nwant a refusal with %q", c.stages, err, c.says)
		}
	}
}

var guardVariable = regexp.MustCompile(`"\$\$m\d+"`)

func TestOnlyPipelinesThatOutgrowTheirRowsAreGuarded(t *testing.T) {
	for stages, want := range affordablePipelines() {
		plan, err := compileOnOrder(t, "["+stages+"]")
		if err != nil {
			t.Errorf("%s: %v", stages, err)
			continue
		}
		text, err := bson.MarshalExtJSON(document("stages", plan.Stages), false, false)
		if err != nil {
			t.Fatal(err)
		}
		if got := guardVariable.Match(text); got != want {
			t.Errorf("%s: has a guard: %t, want %t", stages, got, want)
		}
	}
}

func TestEveryOperatorHasACostAndNoOtherDoes(t *testing.T) {
	argument := gjson.Parse(`{"regex": "a"}`)
	for _, operator := range append(slices.Clone(expressionOperators), "$unheardOf") {
		e := &estimator{compiler: &compiler{ctx: t.Context()}}
		e.operator(nil, operator, argument)
		if isAllowed := slices.Contains(expressionOperators, operator); isAllowed != (e.refusal == nil) {
			t.Errorf("%s: the refusal is %v", operator, e.refusal)
		}
	}
}

// checkRangesAreShort fails on a range of constants that is too long, outside a $literal.
func checkRangesAreShort(t *testing.T, value gjson.Result) {
	if value.Type != gjson.JSON {
		return
	}
	for key, child := range value.ForEach {
		if key.Str == "$literal" {
			continue
		}
		if ends := child.Array(); key.Str == "$range" && isConstantRange(ends) {
			members := math.Abs(ends[1].Num-ends[0].Num) / max(1, math.Abs(child.Get("2").Num))
			if members*scalarBytes > maxRowBytes {
				t.Fatalf("the plan holds the range %s", child)
			}
		}
		checkRangesAreShort(t, child)
	}
}
