package security

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// This file reads $size, $elemMatch, $type and $mod.

// maxLength is more members than a stored list can have.
const maxLength = 1 << 24

// mayHoldList reports whether a list can be stored at the path.
func mayHoldList(path Path) bool {
	return len(path.Inside) > 0 || path.Field.Type == TypeArray || path.Field.Type == ""
}

func errNoList(operator Operator, path Path) error {
	advice := "Compare it with a value."
	if path.Field.Type == TypeObject {
		advice = `Name a key, like "` + path.String() + `.key".`
	}
	if path.Field.Type == TypeRelation {
		advice = "Query its class with $relatedTo."
	}
	return Errorf(InvalidQuery, "%s applies to lists, and %s is a %s. %s", operator, path, path.Field.Type, advice)
}

// size parses the length of a list: a count, or comparisons with counts.
func (p whereParser) size(path Path, operand gjson.Result) (Filter, error) {
	if !mayHoldList(path) {
		return nil, errNoList(Size, path)
	}
	filter, ok := lengthTests(path, operand)
	if !ok {
		return nil, Errorf(InvalidQuery, `$size on %s takes a count, like 2, or a comparison, like {"$gt": 2}.`, path)
	}
	return filter, nil
}

func lengthTests(path Path, operand gjson.Result) (Filter, bool) {
	if !holdsOperators(operand) {
		count, ok := readCount(operand)
		return lengthIs(path, Equal, count), ok && count >= 0 && count == math.Trunc(count)
	}
	var parts []Filter
	for key, value := range operand.ForEach {
		part, ok := lengthTest(path, Operator(key.Str), value)
		if !ok {
			return nil, false
		}
		parts = append(parts, part)
	}
	return And(parts...), true
}

// maxCounts bounds the lengths that one $in lists, since each is a condition.
const maxCounts = 20

func lengthTest(path Path, op Operator, operand gjson.Result) (Filter, bool) {
	if op != In && op != NotIn {
		count, ok := readCount(operand)
		_, isComparison := mirrored[op]
		return lengthIs(path, op, count), ok && isComparison
	}
	if !operand.IsArray() || len(operand.Array()) > maxCounts {
		return nil, false
	}
	var branches []Filter
	for _, item := range operand.Array() {
		count, ok := readCount(item)
		if !ok {
			return nil, false
		}
		branches = append(branches, lengthIs(path, Equal, count))
	}
	if op == NotIn {
		return nor(branches), true
	}
	return or(branches), true
}

func readCount(operand gjson.Result) (float64, bool) {
	count, err := strconv.ParseFloat(operand.String(), 64)
	return count, err == nil && !math.IsNaN(count) && !math.IsInf(count, 0)
}

// lengthIs compares the length of the list at a path with a number.
func lengthIs(path Path, op Operator, count float64) Filter {
	least, most := 0.0, math.Inf(1)
	switch op {
	case NotEqual:
		return Not(lengthIs(path, Equal, count))
	case Equal:
		least, most = math.Ceil(count), math.Floor(count)
	case Greater:
		least = math.Floor(count) + 1
	case GreaterOrEqual:
		least = math.Ceil(count)
	case Less:
		most = math.Ceil(count) - 1
	case LessOrEqual:
		most = math.Floor(count)
	}
	least = max(least, 0)
	if least > most || least > maxLength {
		return Any{}
	}
	if most > maxLength {
		most = math.Inf(1)
	}
	return Condition{path, Size, []Value{least, most}}
}

func (p whereParser) elemMatch(path Path, operand gjson.Result) (Filter, error) {
	if !mayHoldList(path) {
		return nil, errNoList(ElemMatch, path)
	}
	item := partOf(path)
	p.within = &item.Field
	test := Member{Keyed: namesKeys(operand)}
	var err error
	switch {
	case test.Keyed:
		test.Where, err = p.filter(operand)
	case p.depth == maxFilterDepth:
		err = errTooDeep()
	default:
		p.depth++
		test.Where, err = p.constraints(item, operand)
	}
	if err != nil {
		return nil, err
	}
	return Condition{path, ElemMatch, []Value{test}}, nil
}

// namesKeys reports whether the operand of $elemMatch is a filter on a member's keys, as against a
// value or operators for the member itself.
func namesKeys(operand gjson.Result) bool {
	if !operand.IsObject() || extjson.TypeTag(operand) != "" || member(operand, "__redacted").Exists() {
		return false
	}
	for key := range operand.ForEach {
		if !strings.HasPrefix(key.Str, "$") || extjson.IsLogical(key.Str) {
			return true
		}
	}
	return len(operand.Map()) == 0
}

// kindNumbers gives the kinds that MongoDB also knows by a number.
var kindNumbers = map[string]Kind{
	"2": KindString, "3": KindObject, "4": KindArray, "5": KindBytes, "8": KindBool, "9": KindDate, "10": KindNull,
}

// kindsOfColumns leaves out the types whose stored form no result shows.
var kindsOfColumns = map[FieldType]Kind{
	TypeString: KindString, TypeNumber: KindNumber, TypeBoolean: KindBool, TypeDate: KindDate, TypeBytes: KindBytes,
}

func (p whereParser) hasType(path Path, operand gjson.Result) (Filter, error) {
	var kinds []Value
	for _, item := range operand.Array() {
		kind, isNumbered := kindNumbers[item.String()]
		if !isNumbered {
			kind = Kind(item.String())
		}
		if !slices.Contains(kindsInOrder, kind) {
			return nil, Errorf(InvalidQuery,
				`$type on %s takes "string", "number", "bool", "date", "object", "array", "binData" or "null", `+
					`and not %s. Parse does not tell kinds of number apart.`, path, names.Quote(item.String()))
		}
		if !slices.Contains(kinds, Value(kind)) {
			kinds = append(kinds, kind)
		}
	}
	own, isScalar := kindsOfColumns[path.Field.Type]
	switch {
	case kinds == nil:
		return nil, Errorf(InvalidQuery, `$type on %s takes the name of a type, like "string".`, path)
	case path.isLoose() || path.Field.Type == "":
		return Condition{path, HasType, kinds}, nil
	case !isScalar:
		return nil, Errorf(InvalidQuery, "%s is always a %s. Use $exists to find where it is set.",
			path, path.Field.Type)
	}
	var branches []Filter
	if slices.Contains(kinds, Value(own)) {
		branches = append(branches, Condition{path, NotEqual, []Value{nil}})
	}
	if slices.Contains(kinds, Value(KindNull)) {
		branches = append(branches, All{Condition{path, Exists, []Value{true}}, Condition{path, Equal, []Value{nil}}})
	}
	return or(branches), nil
}

func (p whereParser) modulo(path Path, operand gjson.Result) (Filter, error) {
	if !mayHoldList(path) && path.Field.Type != TypeNumber {
		return nil, Errorf(InvalidQuery, "$mod applies to numbers, and %s is a %s.", path, path.Field.Type)
	}
	var values []Value
	for _, item := range operand.Array() {
		if number, ok := readCount(item); ok {
			values = append(values, math.Trunc(number))
		}
	}
	if len(operand.Array()) != 2 || len(values) != 2 || values[0] == 0.0 {
		return nil, Errorf(InvalidQuery, "$mod on %s takes a divisor that is not 0 and a remainder, like [2, 1].", path)
	}
	return Condition{path, Modulo, values}, nil
}
