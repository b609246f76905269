package oracle

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// question is one generated call on a guardedWorld, and its right answer.
type question struct {
	*viewer
	tool      string
	class     *guardedClass
	arguments object
	// want holds the answer's rows, groups or values, each as JSON.
	want []string
	// hasTies is set if a trigger's order leaves the order of the answer open.
	hasTies bool
	// reached holds every class that is read, and nested those whose filter takes more than a row.
	reached, nested []*guardedClass
}

var guardedTools = []string{
	"query_class", "query_class", "query_class", "query_class", "get_object", "get_objects", "count_objects",
	"count_objects", "group_by", "group_by_date", "distinct", "aggregate", "aggregate", "aggregate", "export_data",
}

func (v *viewer) newQuestion() *question {
	q := &question{viewer: v, tool: pick(v.dice, guardedTools...)}
	q.class = q.someClass()
	for q.tool == "count_objects" && q.class.noCount && v.who != "master" {
		q.class = q.someClass()
	}
	q.reached = []*guardedClass{q.class}
	q.arguments = object{"class_name": q.class.name}
	switch q.tool {
	case "query_class":
		q.askForPages()
	case "get_object", "get_objects":
		q.askByID()
	case "count_objects":
		q.expect(len(q.filtered()))
	case "aggregate":
		q.askForPipeline()
	case "export_data":
		q.askForExport()
	default:
		q.askForGroups()
	}
	return q
}

func (q *question) someClass() *guardedClass { return q.classes[pick(q.dice, shapes...).name] }

func (q *question) expect(value any) { q.want = append(q.want, text(value)) }

// filtered gives the call a where, and returns its rows.
func (q *question) filtered() []object {
	where := q.someWhere(q.class, asWhere)
	q.arguments["where"] = where.where
	return q.find(q.class, where)
}

// someInclude gives the call an include. It stops short of a class whose beforeFind caps the limit:
// Parse Server's own include then gives whichever rows fit.
func (q *question) someInclude() []string {
	if q.class.orgIsPointer && q.chance(15) {
		q.arguments["include"] = []string{tenantColumn}
		return []string{tenantColumn}
	}
	var path []string
	from := q.class
	for range pick(q.dice, 0, 0, 1, 1, 2) {
		column := pick(q.dice, "parent", "link")
		from = q.classes[target(from.name, column)]
		if q.stepsOn(from).has(capLimit, clamp) {
			break
		}
		path = append(path, column)
		q.reached = append(q.reached, from)
		q.arguments["include"] = []string{strings.Join(path, ".")}
	}
	return path
}

// askForPages wants all the rows after the skip, since [question.ask] follows next_call.
func (q *question) askForPages() {
	order, rows := q.someOrder(q.filtered())
	skip := pick(q.dice, 0, 0, 0, 1, 4)
	limit := max(pick(q.dice, 2, 5, 50, 50), len(rows)/3)
	if q.hasTies {
		// Parse Server's own pages overlap under such an order.
		skip = 0
		limit = 50
	}
	maps.Copy(q.arguments, object{"order": order, "skip": skip, "limit": limit})
	include := q.someInclude()
	var keys []string
	if include == nil && q.chance(30) {
		keys = []string{pick(q.dice, "name", "score", "parent"), "flag"}
		q.arguments["keys"] = keys
	}
	for _, row := range rows[min(skip, len(rows)):] {
		printed := q.printed(row, include)
		maps.DeleteFunc(printed, func(column string, _ any) bool {
			return keys != nil && !slices.Contains(keys, column) && !isDefault(column)
		})
		q.expect(printed)
	}
}

func (q *question) askByID() {
	include := q.someInclude()
	if q.tool == "get_object" {
		id := pick(q.dice, q.class.ids...)
		q.arguments["object_id"] = id
		if q.gets(q.class, id) {
			q.expect(q.printed(q.shown[q.class.name][id], include))
		}
		return
	}
	ids := append(some(q.dice, 50, q.class.ids), "missing")
	q.arguments["ids"] = ids
	for _, id := range ids {
		if q.sees(q.class, id) {
			q.expect(q.printed(q.shown[q.class.name][id], include))
		}
	}
}

func (q *question) askForExport() {
	order, rows := q.someOrder(q.filtered())
	columns := []string{"objectId", "name", "score", "flag"}
	maps.Copy(q.arguments, object{"order": order, "columns": columns})
	for _, row := range rows {
		cells := make([]string, len(columns))
		for i, column := range columns {
			if row[column] != nil {
				cells[i] = fmt.Sprint(row[column])
			}
		}
		q.expect(cells)
	}
}

func (q *question) askForGroups() {
	rows := q.filtered()
	field := pick(q.dice, "name", "kind", "score", "flag")
	keyOf := func(row object) any { return row[field] }
	if q.tool == "group_by_date" {
		field = "createdAt"
		keyOf = func(row object) any { return fmt.Sprint(row["createdAt"])[:len("2025-01")] }
		q.arguments["interval"] = "month"
	}
	q.arguments["field"] = field
	sums := q.tool != "distinct" && q.chance(50)
	if sums {
		maps.Copy(q.arguments, object{"operation": "sum", "value_field": "score"})
	}
	for key, total := range totals(rows, keyOf, sums) {
		switch {
		case q.tool == "distinct":
			q.expect(key)
		case key == nil:
			q.expect(object{"key": "null", "value": total})
		default:
			q.expect(object{"key": key, "value": total})
		}
	}
}

// totals counts the rows of each key, or sums their scores.
func totals(rows []object, keyOf func(object) any, sums bool) map[any]float64 {
	byKey := map[any]float64{}
	for _, row := range rows {
		amount := 1.0
		if sums {
			amount, _ = row["score"].(float64)
		}
		byKey[keyOf(row)] += amount
	}
	return byKey
}

// source returns the first stages of a pipeline on a class, and the rows that they leave.
func (q *question) source(c *guardedClass) ([]object, []object) {
	leading := q.someWhere(c, asLeadingMatch)
	stages := []object{{"$match": leading.where}}
	rows := q.find(c, leading)
	if q.chance(30) {
		later := q.filter(c, asLaterMatch, 1)
		stages = append(stages, object{"$limit": 500}, object{"$match": later.where})
		rows = slices.DeleteFunc(rows, func(row object) bool { return !later.holds(row) })
	}
	return stages, rows
}

func (q *question) askForPipeline() {
	stages, rows := q.source(q.class)
	q.arguments["compact_pointers"] = false
	roll := q.IntN(100)
	if roll < 50 {
		q.arguments["pipeline"] = append(stages, q.join(rows)...)
		return
	}
	if roll < 65 {
		other := q.someClass()
		q.reached = append(q.reached, other)
		inner, more := q.source(other)
		stages = append(stages, object{"$unionWith": object{"coll": other.name, "pipeline": inner}})
		rows = append(rows, more...)
	}
	if roll < 80 {
		field := pick(q.dice, "name", "kind", "flag")
		stages = append(stages,
			object{"$group": object{"_id": "$" + field, "total": object{"$sum": "$score"}}},
			object{"$project": object{"_id": 0, "key": "$_id", "total": 1}})
		for key, total := range totals(rows, func(row object) any { return row[field] }, true) {
			q.expect(object{"key": key, "total": total})
		}
	} else {
		for _, row := range rows {
			q.expect(q.printed(row, nil))
		}
	}
	q.arguments["pipeline"] = stages
}

// join returns stages that pair rows with those of another class, by a pointer or by a value.
func (q *question) join(rows []object) []object {
	local := pick(q.dice, "parent", "link", "score", "name", "rank")
	foreign := local
	other := q.someClass()
	if local == "parent" || local == "link" {
		foreign = "objectId"
		other = q.classes[target(q.class.name, local)]
	}
	q.reached = append(q.reached, other)
	lookup := object{"from": other.name, "localField": local, "foreignField": foreign, "as": "j"}
	candidates := q.find(other, everyRow)
	if q.chance(40) {
		lookup["pipeline"], candidates = q.source(other)
	}
	for _, row := range rows {
		key := row[local]
		if p, ok := key.(pointer); ok {
			key = p.ID
		}
		for _, joined := range candidates {
			if joined[foreign] == key {
				q.expect(object{"pair": []any{row.ID(), row["name"], joined.ID(), joined["name"], joined["score"]}})
			}
		}
	}
	pair := []string{"$objectId", "$name", "$j.objectId", "$j.name", "$j.score"}
	// The pairs are gathered in one row, since a pipeline's reply holds a limited number.
	return []object{
		{"$lookup": lookup},
		{"$unwind": "$j"},
		{"$project": object{"pair": pair}},
		{"$group": object{"_id": nil, "pairs": object{"$push": "$pair"}}},
	}
}

// isOrdered reports whether the order of the answer is part of it.
func (q *question) isOrdered() bool {
	return (q.tool == "query_class" || q.tool == "export_data") && !q.hasTies
}

// outcome is what the product gave for a question.
type outcome struct {
	// items are in the form of [question.want].
	items []string
	// replies are whole, as the caller got them.
	replies string
	refusal *security.Error
}

// maxPages ends the following of a next_call that never ends.
const maxPages = 30

func (q *question) ask(t *testing.T) outcome {
	var got outcome
	var arguments any = q.arguments
	for range maxPages {
		raw, refusal := q.execute(t, q.tool, arguments)
		if refusal != nil {
			return q.refused(refusal)
		}
		var reply guardedReply
		harness.Check(t, json.Unmarshal(raw, &reply))
		got.replies += string(raw)
		for _, item := range reply.items(t, q.tool) {
			got.items = append(got.items, text(item))
		}
		if reply.NextCall == nil {
			break
		}
		arguments = reply.NextCall.Arguments
	}
	if !q.isOrdered() {
		slices.Sort(got.items)
	}
	return got
}

func (q *question) refused(refusal *security.Error) outcome {
	got := outcome{replies: text([]any{refusal.Code, refusal.Message, refusal.Details})}
	isNotFound := q.tool == "get_object" && strings.Contains(refusal.Message, "not found")
	if !isNotFound {
		got.refusal = refusal
	}
	return got
}

type guardedReply struct {
	Results  []object
	Object   object
	Objects  map[string]object
	Groups   []any
	Values   []any
	Count    int
	Output   string
	NextCall *struct{ Arguments json.RawMessage } `json:"next_call"`
}

func (r guardedReply) items(t *testing.T, tool string) []any {
	items := slices.Concat(r.Groups, r.Values)
	switch tool {
	case "count_objects":
		return []any{r.Count}
	case "get_object":
		return []any{stripped(r.Object)}
	case "export_data":
		lines, err := csv.NewReader(strings.NewReader(r.Output)).ReadAll()
		harness.Check(t, err)
		for _, cells := range lines[min(1, len(lines)):] {
			items = append(items, cells)
		}
	}
	for _, row := range slices.AppendSeq(r.Results, maps.Values(r.Objects)) {
		pairs, isJoin := row["pairs"].([]any)
		for _, pair := range pairs {
			items = append(items, object{"pair": pair})
		}
		if !isJoin {
			items = append(items, stripped(row))
		}
	}
	return items
}
