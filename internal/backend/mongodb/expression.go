package mongodb

import (
	"math"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// expression writes a condition as an aggregation expression that means what [security.Matcher] takes
// it to. No stored value can make one fail, since an error would tell of a row outside the View: each
// operator that minds its operand's type is under a $cond. A value is named by a string such as
// "$tags" or "$$v1.sku".
type expression struct{ variables int }

// test writes an expression about a value.
type test = func(value string) any

func call(operator string, operands ...any) bson.D { return doc(operator, bson.A(operands)) }

func literal(value any) bson.D { return doc("$literal", value) }

func isOfType(value any, types ...string) bson.D { return call("$in", doc("$type", value), types) }

// provided is a conjunction whose second part is evaluated only if the first holds.
func provided(guard, then any) bson.D { return call("$cond", guard, then, false) }

func anyOf(tests []any) any {
	if len(tests) == 0 {
		return false
	}
	return call("$or", tests...)
}

// variable returns a fresh name, and the reference to it.
func (e *expression) variable() (name, reference string) {
	e.variables++
	name = "v" + strconv.Itoa(e.variables)
	return name, "$$" + name
}

func (e *expression) each(list any, in test) bson.D {
	name, item := e.variable()
	return doc("$map", bson.D{{Key: "input", Value: list}, {Key: "as", Value: name}, {Key: "in", Value: in(item)}})
}

func (e *expression) those(list any, passes test) bson.D {
	name, item := e.variable()
	return doc("$filter",
		bson.D{{Key: "input", Value: list}, {Key: "as", Value: name}, {Key: "cond", Value: passes(item)}})
}

func (e *expression) some(list any, passes test) bson.D {
	return call("$anyElementTrue", e.each(list, passes))
}

func (e *expression) with(value any, in test) bson.D {
	name, reference := e.variable()
	return doc("$let", bson.D{{Key: "vars", Value: doc(name, value)}, {Key: "in", Value: in(reference)}})
}

// membersOf gives the members of a list, and none for any other value.
func membersOf(value string) bson.D { return call("$cond", isOfType(value, "array"), value, bson.A{}) }

// onRow writes a condition on a stored row.
func (e *expression) onRow(c security.Condition) any {
	column := "$" + compared(security.Path{Field: c.Path.Field})
	if other, ok := c.OtherColumn(); ok {
		return call(string(c.Op), column, "$"+compared(other))
	}
	return e.at(column, c.Path.Inside, c, true)
}

// at writes a condition on the values at a path below a value. With expands, a list also stands for
// its members.
func (e *expression) at(value string, path []string, c security.Condition, expands bool) any {
	if positive, isDenial := c.Positive(); isDenial {
		return call("$not", e.at(value, path, positive, expands))
	}
	if c.Op == security.ContainedBy {
		isOther := func(item string) any { return call("$not", e.oneOf(item, c.Values)) }
		return call("$not", e.below(value, path, func(list string) any { return e.some(membersOf(list), isOther) }))
	}
	return e.below(value, path, func(found string) any { return e.holds(found, c, expands) })
}

// below tests whether some value at a path passes, following it through every list on the way.
func (e *expression) below(value string, path []string, passes test) any {
	if len(path) == 0 {
		return passes(value)
	}
	key := path[0]
	var inList any = e.those(value, func(item string) any { return isOfType(item, "object") })
	if position, ok := asPosition(key); ok {
		there := call("$slice", value, position, 1)
		inList = call("$concatArrays", inList, e.each(there, func(item string) any { return doc(key, item) }))
	}
	alone := call("$cond", isOfType(value, "object"), value, literal(bson.D{}))
	holders := call("$cond", isOfType(value, "array"), inList, bson.A{alone})
	return e.some(holders, func(holder string) any { return e.below(holder+"."+key, path[1:], passes) })
}

func asPosition(key string) (int32, bool) {
	position, err := strconv.ParseInt(key, 10, 32)
	return int32(position), err == nil && position >= 0 && strconv.FormatInt(position, 10) == key
}

// holds writes a condition, which is no denial, on one value at its path.
func (e *expression) holds(value string, c security.Condition, expands bool) any {
	isSet := call("$not", isOfType(value, "missing"))
	switch c.Op {
	case security.Exists:
		return isSet
	case security.Size:
		length := doc("$size", value)
		inRange := call("$and", call("$gte", length, c.Values[0]), call("$lte", length, c.Values[1]))
		return provided(isOfType(value, "array"), inRange)
	case security.ElemMatch:
		member, _ := c.Values[0].(security.Member)
		return e.some(membersOf(value), func(item string) any { return e.admits(item, member) })
	}
	accepts := func(candidate string) any { return e.accepts(candidate, c) }
	if !expands {
		return accepts(value)
	}
	// In a list, a missing value becomes null.
	found := e.some(call("$concatArrays", bson.A{value}, membersOf(value)), accepts)
	if c.Op == security.HasType {
		return call("$and", isSet, found)
	}
	return found
}

// admits writes the test of $elemMatch on one member.
func (e *expression) admits(item string, member security.Member) any {
	passes := e.onMember(item, member.Where)
	if !member.Keyed {
		return passes
	}
	return provided(call("$or", isOfType(item, "array"), isKind(item, security.KindObject)), passes)
}

func (e *expression) onMember(item string, filter security.Filter) any {
	each := func(members []security.Filter) []any {
		tests := make([]any, len(members))
		for i, member := range members {
			tests[i] = e.onMember(item, member)
		}
		return tests
	}
	switch node := filter.(type) {
	case security.All:
		return call("$and", each(node)...)
	case security.Any:
		return anyOf(each(node))
	case security.None:
		return call("$not", anyOf(each(node)))
	case security.Condition:
		inside := node.Path.Inside
		if len(inside) == 0 {
			return e.at(item, nil, node, false)
		}
		below := func(first string) any { return e.at(first, inside[1:], node, true) }
		return e.with(keyOrPosition(item, inside[0]), below)
	}
	return filter == nil
}

// keyOrPosition gives what an object has under a key, or a list at the position that the key spells.
func keyOrPosition(value, key string) bson.D {
	var inList any = "$$REMOVE"
	if position, ok := asPosition(key); ok {
		inList = call("$arrayElemAt", value, position)
	}
	return call("$cond", isOfType(value, "array"), inList, value+"."+key)
}

// accepts writes a test that looks at one value alone.
func (e *expression) accepts(value string, c security.Condition) any {
	switch c.Op {
	case security.Equal, security.In:
		return e.oneOf(value, c.Values)
	case security.HasType:
		var tests []any
		for _, kind := range c.Values {
			tests = append(tests, isKind(value, kind))
		}
		return anyOf(tests)
	case security.Modulo:
		remainder := call("$mod", doc("$trunc", value), c.Values[0])
		return provided(isKind(value, security.KindNumber), call("$eq", remainder, c.Values[1]))
	}
	operator := string(c.Op)
	switch bound := c.Values[0].(type) {
	case security.Regex:
		return matchesPattern(value, bound)
	case security.Span:
		return e.withDate(value, func(date string) any { return call(operator, date, bound.First) })
	case string:
		return provided(isOfType(value, "string"), call(operator, value, literal(bound)))
	}
	// NaN sorts before every other number, and yet is in no range.
	bound := mongolayout.Bound(c.Op, c.Values[0])
	isComparable := call("$eq", call("$gte", value, math.Inf(-1)), call("$gte", bound, math.Inf(-1)))
	return call("$and", isKind(value, security.KindNumber), isComparable, call(operator, value, bound))
}

func matchesPattern(value string, regex security.Regex) bson.D {
	return provided(isOfType(value, "string"), doc("$regexMatch", bson.D{
		{Key: "input", Value: value},
		{Key: "regex", Value: literal(regex.Pattern)},
		{Key: "options", Value: regex.Options},
	}))
}

// isSpelled tests for an object that is a value in Parse's spelling.
func isSpelled(value string, tags ...string) bson.D { return call("$in", value+".__type", tags) }

func isKind(value string, kind security.Value) bson.D {
	switch kind {
	case security.KindNumber:
		return isOfType(value, "int", "long", "double", "decimal")
	case security.KindObject:
		return call("$and", isOfType(value, "object"), call("$not", isSpelled(value, "Date", "Bytes")))
	case security.KindDate:
		return call("$or", isOfType(value, "date"), isSpelled(value, "Date"))
	case security.KindBytes:
		return call("$or", isOfType(value, "binData"), isSpelled(value, "Bytes"))
	}
	name, _ := kind.(security.Kind)
	return isOfType(value, string(name))
}

// withDate tests a Date, in whichever form it is stored, or text that prints as one.
func (e *expression) withDate(value string, passes test) bson.D {
	converted := func(text string) bson.D {
		return doc("$convert", bson.D{
			{Key: "input", Value: text}, {Key: "to", Value: "date"}, {Key: "onError", Value: nil},
		})
	}
	isPrinted := matchesPattern(value, security.Regex{Pattern: calendar.PrintedPattern})
	unspelled := call("$cond", isPrinted, converted(value), value)
	return e.with(call("$cond", isSpelled(value, "Date"), converted(value+".iso"), unspelled), func(date string) any {
		return provided(isOfType(date, "date"), passes(date))
	})
}
