package pipeline

import (
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"
)

// This file compiles the operators that look for values in lists, with equality as in compare.go.

// membership compiles $in.
func (c *compiler) membership(in scope, operator string, items []gjson.Result) (any, *shape, error) {
	sides, err := c.operands(in, items)
	if err != nil {
		return nil, nil, err
	}
	wanted, list := sides[0], sides[1]
	if list.constant.IsArray() {
		test, err := c.amongConstants(wanted, list.constant.Array())
		return test, booleanShape, err
	}
	list, err = c.settle(list)
	if err != nil {
		return nil, nil, err
	}
	// A list that is unset holds nothing, where MongoDB would fail.
	list.value = let("list", op("$ifNull", list.value, bson.A{}), asList("$$list"))
	sought, searched, err := c.search(wanted, list)
	return op(operator, sought, searched), booleanShape, err
}

func (c *compiler) amongConstants(wanted operand, constants []gjson.Result) (bson.D, error) {
	wanted, err := c.settle(wanted)
	if err != nil {
		return nil, err
	}
	meanings, err := c.meaningsBeside(wanted.shape, constants)
	if err != nil {
		return nil, err
	}
	all := anyOf(meanings...)
	if all.spans == nil && all.ids == nil {
		return op("$in", wanted.value, literal(all.values)), nil
	}
	return let("a", wanted.value, all.include("$$a")), nil
}

func (c *compiler) meaningsBeside(other *shape, constants []gjson.Result) ([]meaning, error) {
	meanings := make([]meaning, len(constants))
	for i, constant := range constants {
		var err error
		meanings[i], err = c.meaningBeside(other, constant)
		if err != nil {
			return nil, err
		}
	}
	return meanings, nil
}

// search returns a value and a list, in which MongoDB finds the value just where the list equals wanted.
func (c *compiler) search(wanted, list operand) (sought, searched any, err error) {
	if list.constant.IsArray() {
		return c.searchConstants(wanted, list.constant.Array())
	}
	list, err = c.settle(list)
	if err != nil {
		return nil, nil, err
	}
	equal, isPlain, err := c.compare("$eq", wanted.as("$$wanted"), list.as("$$this"))
	if err != nil {
		return nil, nil, err
	}
	if isPlain && !wanted.isConstant() {
		return wanted.value, list.value, nil
	}
	return true, letAll(document("wanted", wanted.value, "list", list.value), eachOf("$$list", equal)), nil
}

func (c *compiler) searchConstants(wanted operand, constants []gjson.Result) (sought, searched any, err error) {
	if err := c.grow(len(constants) * testBytes); err != nil {
		return nil, nil, err
	}
	wanted, err = c.settle(wanted)
	if err != nil {
		return nil, nil, err
	}
	meanings, err := c.meaningsBeside(wanted.shape, constants)
	if err != nil {
		return nil, nil, err
	}
	tests := bson.A{}
	for _, constant := range meanings {
		tests = append(tests, anyOf(constant).include("$$wanted"))
	}
	return true, let("wanted", wanted.value, tests), nil
}

// indexOf compiles $indexOfArray.
func (c *compiler) indexOf(in scope, operator string, items []gjson.Result) (any, *shape, error) {
	sides, err := c.operands(in, items[:2])
	if err != nil {
		return nil, nil, err
	}
	sought, searched, err := c.search(sides[1], sides[0])
	if err != nil {
		return nil, nil, err
	}
	limits, _, err := c.expressions(in, items[2:])
	return op(operator, append(bson.A{searched, sought}, limits...)), numberShape, err
}

// sets compiles an operator over sets. Text in any of them is first replaced by the dates and pointers
// of the others that it stands for.
func (c *compiler) sets(in scope, operator string, items []gjson.Result) (any, *shape, error) {
	if err := c.grow(len(items) * setBytes); err != nil {
		return nil, nil, err
	}
	sets, err := c.operands(in, items)
	if err != nil {
		return nil, nil, err
	}
	var like *shape
	if i := slices.IndexFunc(sets, func(set operand) bool { return !set.isConstant() }); i >= 0 {
		like = sets[i].shape
	}
	var variables bson.D
	var members, arguments bson.A
	var shapes []*shape
	for i, set := range sets {
		name := "set" + strconv.Itoa(i)
		var argument any
		if set.constant.IsArray() {
			set.value, argument, err = c.constantSet(like, set.constant.Array())
		} else {
			set, err = c.settle(set)
			argument = c.withTypedMembers(set.as("$$" + name))
		}
		if err != nil {
			return nil, nil, err
		}
		variables = with(variables, name, set.value)
		members = append(members, asList("$$"+name))
		arguments = append(arguments, argument)
		shapes = append(shapes, set.shape)
	}
	typed := keepIf(op("$concatArrays", members), op("$or", hasType("$$this", "date"), isPointer("$$this")))
	return letAll(variables, let("typed", typed, op(operator, arguments))), mixOf(shapes...), nil
}

// constantSet returns a list of constants as written, and with each replaced by what it stands for in $$typed.
func (c *compiler) constantSet(like *shape, constants []gjson.Result) (written, replaced any, err error) {
	if err := c.grow(len(constants) * testBytes); err != nil {
		return nil, nil, err
	}
	meanings, err := c.meaningsBeside(like, constants)
	if err != nil {
		return nil, nil, err
	}
	var explicit bson.A
	parts := bson.A{bson.A{}}
	for _, constant := range meanings {
		own := constant.first()
		if constant.bareID != "" {
			own = constant.bareID
		}
		if constant.isFixed() {
			explicit = append(explicit, own)
		}
		parts = append(parts, orItself(keepIf("$$typed", anyOf(constant).include("$$this")), literal(own)))
	}
	return literal(append(bson.A{}, explicit...)), op("$concatArrays", parts), nil
}

// withTypedMembers returns a set in which text is replaced by what it stands for in $$typed.
func (c *compiler) withTypedMembers(set operand) any {
	reading := c.nearestReading("$eq", "$$text", set.shape, "$$this", nil)
	if reading == "$$text" {
		return set.value
	}
	found := let("text", "$$this", orItself(keepIf("$$typed", op("$eq", reading, "$$this")), "$$text"))
	replaced := fold(set.value, bson.A{}, op("$concatArrays", "$$value", found))
	mixes := op("$and", op("$size", "$$typed"), holdsType(asList(set.value), "string"))
	limit := maxPairs
	if c.loops > 0 {
		limit = maxPairsInLoop
	}
	// Each member is compared with all that are typed, and copied with all before it.
	members := op("$size", asList(set.value))
	pairs := op("$multiply", members, op("$add", op("$size", "$$typed"), op("$divide", members, copiesPerPair)))
	return op("$cond", mixes, withinPairs(pairs, limit, replaced), set.value)
}

// orItself returns a list of readings, or if that is empty, a list of the value alone.
func orItself(readings, value any) bson.D {
	return let("readings", readings, op("$cond", isEmpty("$$readings"), bson.A{value}, "$$readings"))
}
