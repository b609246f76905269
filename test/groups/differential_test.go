package groups

import (
	"encoding/json"
	"flag"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var questionCount = flag.Int("questions", 150, "how many seeded questions each route answers")

var (
	keyPaths = []string{
		"state", "state", "client", "cost", "client.country", "client.owner.name", "info.kind", "info.ref no-é",
		"lines.sku", "team.name", "tags",
	}
	numberPaths   = []string{"cost", "cost", "cost", "client.size", "client.owner.age", "lines.qty", "team.age"}
	otherMeasures = []string{
		"count", "count", "count", "count:state", "count:client", "count:lines.sku", "distinct:client",
		"distinct:objectId", "distinct:tags", "distinct:team.name", "min:due", "max:client.since", "max:state",
	}
)

func (d dice) measure() string {
	if d.chance(40) {
		return pick(d, otherMeasures...)
	}
	return pick(d, "sum", "avg", "min", "max", "median", "p90") + ":" + pick(d, numberPaths...)
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func newQuestion(t *testing.T, seed uint64) question {
	d := newDice(seed)
	q := question{zone: time.UTC, inSpring: d.chance(25), byMeasure: d.chance(50), limit: pick(d, 1, 2, 5, 1000)}
	if d.chance(35) {
		q.keys = []string{pick(d, "due", "due", "client.since")}
		q.interval = pick(d, "quarter", "month", "week")
		q.fills = d.chance(50)
		var err error
		q.zone, err = time.LoadLocation(pick(d, "UTC", "America/New_York", "Asia/Tokyo"))
		harness.Check(t, err)
	}
	for range pick(d, 0, 1, 1, 1, 1, 2, 2, 3) - len(q.keys) {
		q.keys = appendNew(q.keys, pick(d, keyPaths...))
	}
	for range pick(d, 1, 1, 2, 4) {
		q.measures = appendNew(q.measures, d.measure())
	}
	isText := slices.Contains([]string{"min:due", "max:client.since", "max:state"}, q.measures[0])
	if d.chance(30) && !isText {
		q.atLeast = new(pick(d, 1.0, 3, 12))
	}
	return q
}

// call returns the tool and its arguments, without their braces.
func (q question) call(t *testing.T) (tool, arguments string) {
	tool = "group_by"
	args := stack.Object{"field": strings.Join(q.keys, ","), "measures": q.measures, "limit": q.limit}
	args["flatten_arrays"] = slices.Contains(q.keys, "tags")
	if q.interval != "" {
		tool = "group_by_date"
		args["interval"] = q.interval
		args["timezone"] = q.zone.String()
		args["fill_empty"] = q.fills
	}
	if q.inSpring {
		args["where"] = stack.Object{"due": stack.Object{"$gte": "2025-02-01", "$lte": "2025-04-30"}}
	}
	if q.atLeast != nil {
		args["having"] = stack.Object{q.measures[0]: stack.Object{"$gte": *q.atLeast}}
	}
	if q.byMeasure {
		args["sort"] = "-" + q.measures[0]
	}
	encoded, err := json.Marshal(args)
	harness.Check(t, err)
	return tool, string(encoded[1 : len(encoded)-1])
}

// groupList is the part of a result that the reckoning gives too.
type groupList struct {
	Groups    []map[string]any `json:"groups"`
	Total     map[string]any   `json:"total"`
	Truncated bool             `json:"truncated"`
}

func (q question) named(values []any) map[string]any {
	members := map[string]any{}
	for i, name := range q.measures {
		members[name] = values[i]
	}
	return members
}

func (q question) printedKey(keys [3]any) any {
	if len(q.keys) == 1 && keys[0] == nil {
		return "null"
	}
	if len(q.keys) == 1 {
		return keys[0]
	}
	members := map[string]any{}
	for i, path := range q.keys {
		members[path] = keys[i]
	}
	return members
}

func (q question) expected(f firm) groupList {
	all := q.answer(f)
	list := groupList{Groups: []map[string]any{}, Truncated: len(all) > q.limit}
	var rows []unwound
	for i, group := range all {
		rows = append(rows, group.rows...)
		if i < q.limit {
			entry := q.named(group.values)
			entry["key"] = q.printedKey(group.keys)
			list.Groups = append(list.Groups, entry)
		}
	}
	if list.Truncated {
		list.Total = q.named(q.measure(rows))
		list.Total["group_count"] = float64(len(all))
	}
	return list
}

func TestEveryRouteAgreesWithPlainReckoning(t *testing.T) {
	cut, listed := 0, 0
	for seed := range uint64(max(*questionCount, 0)) {
		q := newQuestion(t, seed)
		tool, arguments := q.call(t)
		want := q.expected(theFirm)
		listed += len(want.Groups)
		if want.Truncated {
			cut++
		}
		var first string
		for i, r := range routes(t) {
			text := strings.Replace(r.call(t, tool, r.jobs, arguments), r.jobs, "Job", 1)
			if i == 0 {
				first = text
			}
			var got groupList
			if err := json.Unmarshal([]byte(text), &got); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("seed %d, %s: %s {%s}\n got %.1500s\nwant %.1500s", seed, r.name, tool, arguments,
					text, spell(want))
			}
			if text != first {
				t.Fatalf("seed %d: %s {%s}\n%s gives %.1500s\nand not %.1500s", seed, tool, arguments, r.name,
					text, first)
			}
		}
	}
	t.Logf("%d questions had %d groups, and %d lists were cut", *questionCount, listed, cut)
	if cut < *questionCount/5 || listed < *questionCount {
		t.Error("the questions hardly test anything")
	}
}

func spell(value any) string {
	encoded, _ := json.Marshal(value) // Decoded JSON encodes.
	return string(encoded)
}
