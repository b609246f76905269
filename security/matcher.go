package security

import (
	"context"
	"regexp"

	"github.com/tidwall/gjson"
)

// RowTest evaluates a filter on a row in memory. It fails only if the context ends.
type RowTest func(context.Context, Row) (bool, error)

// Matcher returns the test of a filter, for readers. It returns nil if the filter takes more than the row,
// as a sub-query does, or has a pattern that Go cannot run.
func Matcher(filter Filter) RowTest {
	runnable, ok := inMemory(filter)
	if !ok {
		return nil
	}
	return func(ctx context.Context, row Row) (bool, error) {
		passes := evaluation{done: ctx.Done()}.matches(runnable, gjson.Parse(string(row)))
		if err := ctx.Err(); err != nil {
			return false, err
		}
		return passes, nil
	}
}

// inMemory returns the filter with its patterns compiled, and whether it can be evaluated in memory.
func inMemory(filter Filter) (Filter, bool) {
	switch node := filter.(type) {
	case nil:
		return nil, true
	case All:
		members, ok := eachInMemory(node)
		return All(members), ok
	case Any:
		members, ok := eachInMemory(node)
		return Any(members), ok
	case None:
		members, ok := eachInMemory(node)
		return None(members), ok
	case Condition:
		return conditionInMemory(node)
	}
	return nil, false
}

func eachInMemory(filters []Filter) ([]Filter, bool) {
	members := make([]Filter, len(filters))
	for i, filter := range filters {
		member, ok := inMemory(filter)
		if !ok {
			return nil, false
		}
		members[i] = member
	}
	return members, true
}

func conditionInMemory(condition Condition) (Filter, bool) {
	if condition.Op == ElemMatch {
		test, _ := condition.Values[0].(Member)
		where, ok := inMemory(test.Where)
		test.Where = where
		condition.Values = []Value{test}
		return condition, ok
	}
	if condition.Op != Matches {
		return condition, condition.Path.Field.Type != TypeRelation
	}
	regex, _ := condition.Values[0].(Regex)
	compiled, err := regex.compile()
	regex.compiled = compiled
	condition.Values = []Value{regex}
	return condition, err == nil
}

func (r Regex) compile() (*regexp.Regexp, error) {
	return regexp.Compile("(?" + r.Options + ":" + r.Pattern + ")")
}
