package pipeline

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// takeLeading moves leading filters, sorts and limits ahead of the projection, where they can use
// indexes, and returns the stages that remain. Only what the View itself can parse is moved.
func (s *source) takeLeading(stages []stage) ([]stage, error) {
	// kept are the conditions that stay behind. A limit cannot overtake them, nor a filter a limit.
	var kept []stage
	limited := false
	for i, next := range stages {
		switch {
		case next.name == "$match" && !limited && next.spec.IsObject():
			rest, err := s.takeConditions(next.spec)
			if err != nil {
				return nil, err
			}
			kept = append(kept, rest...)
		case next.name == "$sort":
			keys, ok := s.storedSortKeys(next.spec)
			if !ok {
				return append(kept, stages[i:]...), nil
			}
			s.ahead = append(s.ahead, op("$sort", keys))
		case isPaging(next) && kept == nil:
			s.ahead = append(s.ahead, op(next.name, next.spec.Int()))
			limited = true
		default:
			return append(kept, stages[i:]...), nil
		}
	}
	return kept, nil
}

// isPaging reports whether the stage limits or skips by a number above zero.
func isPaging(s stage) bool {
	return (s.name == "$limit" || s.name == "$skip") && isWhole(s.spec) && s.spec.Num > 0
}

// takeConditions adds to the source's filter what the View can parse, and returns the rest as stages.
func (s *source) takeConditions(spec gjson.Result) (kept []stage, err error) {
	for _, e := range conjuncts(spec) {
		if e.key == groupKey {
			e.key = objectID
		}
		condition := e.asObject()
		filter, err := s.view.Where(json.RawMessage(condition))
		switch {
		case err == nil:
			if err := s.growByFilter(filter); err != nil {
				return nil, err
			}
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
	comparesColumnWithText := condition.value.Type == gjson.String && !strings.ContainsAny(condition.key, ".$")
	return err.Code == fault.InvalidQuery && comparesColumnWithText
}

// storedSortKeys returns a sort over stored columns, or false if it has to follow the projection.
func (s *source) storedSortKeys(spec gjson.Result) (bson.D, bool) {
	var keys bson.D
	for _, e := range entries(spec) {
		name, value, err := s.row.resolve(e.key)
		if err != nil || !isDirection(e.value) || !s.matchesStored(name, value) {
			return nil, false
		}
		s.compared = append(s.compared, value.column)
		keys = with(keys, storedName(value.column), e.value.Int())
	}
	return keys, keys != nil
}

// matchesStored reports whether comparing the stored column shows no more than the projected one.
func (s *source) matchesStored(name string, value *shape) bool {
	if !value.is(scalarTypes...) && !value.is(security.TypePointer) {
		return false
	}
	_, err := s.view.Comparable(name)
	return err == nil && !s.pointsToConcealed(value)
}

func (c *compiler) pointsToConcealed(value *shape) bool {
	return value.is(security.TypePointer) && c.access.Conceals(value.column.TargetClass)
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
