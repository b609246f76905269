package oracle

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	callersPerWorld = 6
	readsPerCaller  = 20

	compared     = "comparisons"
	bothRefuse   = "both refuse"
	equal        = "equal"
	withRows     = "weighed: rows returned"
	withheld     = "weighed: rows or fields withheld"
	withBoth     = "weighed: both"
	stricterCase = "stricter: "
	otherCase    = "different: "
	ruleCase     = "class permission: "
)

// Differences that show only in the answers.
const (
	emptyForNotFound = "an anonymous query for one id gives no rows, where Parse Server says not found"
	fileWithoutURL   = "a File has no url in a pipeline or for an act-as caller"
	nullPointer      = "a pointer created as null may be null or absent, under keys or in a pipeline"
	installationGet  = "a query for one _Installation by id is answered as the get that Parse Server allows"
	noRelations      = "a pipeline's rows have no Relation stubs"
)

var rowTools = []string{
	"query_class", "query_class", "query_class", "query_class",
	"count_objects", "count_objects", "get_object", "get_objects", "aggregate", "aggregate",
}

func TestDirectReadsEqualParseServer(t *testing.T) {
	counts := newTally()
	eachSeed(t, servers, callersPerWorld*readsPerCaller, counts, func(t *testing.T, s *server, seed uint64) {
		w := newWorld(s, seed, 12)
		w.install(t)
		app, factory := w.product(t)
		defer app.Close()
		for range callersPerWorld {
			c := w.admit(t, factory)
			for range readsPerCaller {
				r := c.newRead(pick(w.dice, rowTools...))
				counts.add(compared)
				if difference := r.compare(t, counts); difference != "" {
					counts.add(finding)
					t.Errorf("%s with -seed %d -comparisons 1: %s\n%s %s\ncaller %v\npermissions %s",
						finding, seed, difference, r.tool, text(r.arguments()), c, text(r.class.clp))
				}
			}
		}
	})
	counts.atLeast(t, withRows, defaultComparisons/2)
	counts.atLeast(t, withheld, defaultComparisons/2)
	counts.atLeast(t, withBoth, defaultComparisons/3)
	for _, reason := range []string{outsideAllowlist, protectedSelected, protectedCompared, hiddenPointer,
		foreignTenant} {
		counts.atLeast(t, stricterCase+reason, 1)
	}
	for _, rule := range []string{
		"none apply", "a subject is named", "authentication", "authentication and pointers", "pointers", "closed",
	} {
		counts.atLeast(t, ruleCase+rule, 10)
	}
}

// compare makes the read of both, and returns how they differ.
func (r *read) compare(t *testing.T, counts *tally) string {
	rule, _ := r.permission(r.class, r.operation())
	counts.add(ruleCase + rule)
	want, theirs := r.ask(t, r.client)
	got, ours := r.run(t, want)
	anonymousGet := r.operation() == "get" && r.userID == ""
	switch {
	case ours != nil && theirs != nil:
		counts.add(bothRefuse)
	case ours != nil && r.stricter != nil && ours.Code == security.AccessDenied:
		counts.add(stricterCase + r.stricter[0])
	case ours != nil:
		return fmt.Sprintf("only the product refuses: %s: %v", ours.Code, ours)
	case r.stricter != nil:
		return fmt.Sprintf("the product answers, though %s", r.stricter[0])
	case theirs != nil && theirs.Code == objectNotFound && anonymousGet && len(got.Rows) == 0:
		counts.add(otherCase + emptyForNotFound)
	case theirs != nil:
		return fmt.Sprintf("only Parse Server refuses: %v; the product gives %s", theirs, text(got))
	default:
		return r.compareAnswers(t, counts, got, want)
	}
	return ""
}

// omit takes out of Parse Server's answer what the product is known not to give.
func (r *read) omit(value any, omitted map[string]bool) {
	switch node := value.(type) {
	case []any:
		for _, item := range node {
			r.omit(item, omitted)
		}
	case object:
		if node["_type"] == "File" && (r.actsAs || r.tool == "aggregate") {
			delete(node, "url")
			omitted[fileWithoutURL] = true
		}
		for name, child := range node {
			if stub, _ := child.(object); stub["_type"] == "Relation" && r.tool == "aggregate" {
				delete(node, name)
				omitted[noRelations] = true
			}
			r.omit(child, omitted)
		}
	}
}

// dropNullPointers returns how many it dropped, from included rows too.
func dropNullPointers(rows ...object) (dropped int) {
	for _, row := range rows {
		for name, value := range row {
			switch value := value.(type) {
			case nil:
				if slices.Contains([]string{"owner", "editor", "parent", "card", tenantColumn}, name) {
					delete(row, name)
					dropped++
				}
			case object:
				dropped += dropNullPointers(value)
			case map[string]any:
				dropped += dropNullPointers(value)
			}
		}
	}
	return dropped
}

func (r *read) compareAnswers(t *testing.T, counts *tally, got, want answer) string {
	r.weigh(t, counts, want)
	omitted := map[string]bool{}
	if r.queriesOneInstallation() && !r.master {
		omitted[installationGet] = true
	}
	for _, row := range want.Rows {
		r.omit(row, omitted)
	}
	if r.keys != nil || r.tool == "aggregate" {
		ours := dropNullPointers(got.Rows...)
		theirs := dropNullPointers(want.Rows...)
		if ours != theirs {
			omitted[nullPointer] = true
		}
	}
	if difference := firstDifference(got, want); difference != "" {
		return difference
	}
	for name := range omitted {
		counts.add(otherCase + name)
	}
	counts.add(equal)
	counts.add(equal + ": " + r.tool)
	return ""
}

// weigh counts whether an answer has rows, and whether the master key, under no tenant scope, gets
// more. That takes another request, so a long run stops weighing.
func (r *read) weigh(t *testing.T, counts *tally, given answer) {
	if counts.of(compared) > defaultComparisons {
		return
	}
	bypassing := *r.caller
	bypassing.bypass = true
	unbound := *r
	unbound.caller = &bypassing
	all, _ := unbound.ask(t, r.Master())
	hasRows := len(given.Rows) > 0 || given.Count > 0
	hidesSome := firstDifference(all, given) != ""
	if hasRows {
		counts.add(withRows)
	}
	if hidesSome {
		counts.add(withheld)
	}
	if hasRows && hidesSome {
		counts.add(withBoth)
	}
}

func (r *read) operation() string {
	_, byID := r.where["objectId"].(string)
	switch {
	case r.tool == "count_objects":
		return "count"
	case r.tool == "get_object" || byID:
		return "get"
	}
	return "find"
}

// run returns the product's answer.
func (r *read) run(t *testing.T, want answer) (answer, *security.Error) {
	arguments := r.arguments()
	if r.tool == "aggregate" {
		arguments = object{"class_name": r.class.name, "pipeline": r.passThrough(want), "compact_pointers": false}
	}
	raw, refusal := r.execute(t, r.tool, arguments)
	if refusal != nil {
		return answer{}, refusal
	}
	var result struct {
		Results    []object
		Object     object
		Objects    map[string]object
		Count      int
		Pagination struct {
			HasMore bool `json:"has_more"`
		}
	}
	harness.Check(t, json.Unmarshal(raw, &result))
	if result.Object != nil {
		result.Results = []object{result.Object}
	}
	for _, id := range slices.Sorted(maps.Keys(result.Objects)) {
		result.Results = append(result.Results, result.Objects[id])
	}
	return answer{result.Results, result.Count, result.Pagination.HasMore}, nil
}

// passThrough returns a pipeline that gives the filter's rows. With no filter, it gets a stage that
// passes each row that Parse Server returned, and divides by zero if it ever meets another.
func (r *read) passThrough(want answer) []object {
	match := r.where
	if match == nil {
		ids := []string{}
		for _, row := range want.Rows {
			ids = append(ids, row.ID())
		}
		divisor := object{"$cond": []any{object{"$in": []any{"$objectId", ids}}, 1, 0}}
		match = object{"$or": []object{{"$expr": object{"$divide": []any{1, divisor}}}, {"objectId": "missing"}}}
	}
	return []object{{"$match": match}, {"$sort": object{"objectId": 1}}}
}

// firstDifference names the smallest thing that tells two answers apart.
func firstDifference(got, want answer) string {
	if g, w := got.outline(), want.outline(); g != w {
		return fmt.Sprintf("got %s, want %s", g, w)
	}
	for i, row := range want.Rows {
		if g, w := text(got.Rows[i]), text(row); g != w {
			g, w = aroundDifference(g, w)
			return fmt.Sprintf("row %s differs\ngot  %s\nwant %s", row.ID(), g, w)
		}
	}
	return ""
}

func (a answer) outline() string {
	var ids []string
	for _, row := range a.Rows {
		ids = append(ids, row.ID())
	}
	return fmt.Sprintf("rows %v, count %d, more %t", ids, a.Count, a.HasMore)
}
