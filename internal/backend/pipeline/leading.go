package pipeline

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// takeLeading moves leading filters, sorts and limits ahead of the projection, where they can use
// indexes, and returns the stages that remain. Only what the View itself can parse is moved.
func (s *source) takeLeading(stages []stage) ([]stage, error) {
	// kept are the conditions that stay behind. A limit cannot overtake them, nor a filter a limit.
	var kept []stage
	limited := false
	for ; len(stages) > 0; stages = stages[1:] {
		switch next := stages[0]; {
		case next.name == "$match" && !limited && next.spec.IsObject():
			rest, err := s.takeConditions(next.spec)
			if err != nil {
				return nil, err
			}
			kept = append(kept, rest...)
		case next.name == "$sort" && s.takeSort(next.spec):
		case (next.name == "$limit" || next.name == "$skip") && kept == nil && isWhole(next.spec) && next.spec.Num > 0:
			s.ahead, limited = append(s.ahead, op(next.name, next.spec.Int())), true
		default:
			return append(kept, stages...), nil
		}
	}
	return kept, nil
}

func (s *source) takeConditions(spec gjson.Result) (kept []stage, err error) {
	for _, e := range conjuncts(spec) {
		if e.key == groupKey {
			e.key = objectID
		}
		condition := "{" + string(gjson.AppendJSONString(nil, e.key)) + ":" + e.value.Raw + "}"
		filter, err := s.view.Where(json.RawMessage(condition))
		switch {
		case err == nil:
			s.where = security.And(s.where, filter)
		case isFinal(e, fault.AsError(err)):
			return nil, err
		default:
			kept = append(kept, stage{"$match", gjson.Parse(condition)})
		}
	}
	return kept, nil
}

// conjuncts returns the conditions of a filter, with those under $and among them.
func conjuncts(filter gjson.Result) []entry {
	var all []entry
	for _, e := range entries(filter) {
		if e.key != "$and" || !isListOfObjects(e.value) {
			all = append(all, e)
			continue
		}
		for _, part := range e.value.Array() {
			all = append(all, conjuncts(part)...)
		}
	}
	return all
}

// isFinal tells a mistake from what is only beyond Parse's query language.
func isFinal(condition entry, err *fault.Error) bool {
	if err.Details != nil && err.Details.Kind != "" {
		return err.Details.Kind != fault.FieldDenied
	}
	return err.Code == fault.InvalidQuery && condition.value.Type == gjson.String && !strings.ContainsAny(condition.key, ".$")
}

func (s *source) takeSort(spec gjson.Result) bool {
	var keys bson.D
	for _, e := range entries(spec) {
		name, value, err := s.row.resolve(e.key)
		if err != nil || !isDirection(e.value) || !s.matchesStored(name, value) {
			return false
		}
		keys = with(keys, mongolayout.Column(security.Path{Field: value.column}), e.value.Int())
	}
	if keys != nil {
		s.ahead = append(s.ahead, op("$sort", keys))
	}
	return keys != nil
}

// matchesStored reports whether comparing the stored column shows no more than the projected one.
func (s *source) matchesStored(name string, value *shape) bool {
	if !value.is(scalarTypes...) && !value.is(security.TypePointer) {
		return false
	}
	_, err := s.view.Comparable(name)
	return err == nil && (!value.is(security.TypePointer) || !s.access.Conceals(value.column.TargetClass))
}

func isDirection(value gjson.Result) bool {
	return value.Type == gjson.Number && (value.Num == 1 || value.Num == -1)
}

func isListOfObjects(list gjson.Result) bool {
	items := list.Array()
	for _, item := range items {
		if !item.IsObject() {
			return false
		}
	}
	return list.IsArray() && len(items) > 0
}
