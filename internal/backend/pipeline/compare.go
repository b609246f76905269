package pipeline

import (
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file compiles the operators that compare two values. Before MongoDB's own operator runs, text is
// replaced by its reading that is nearest to the other value: a day by the instant in it that is nearest
// to a date, and an id by the pointer that has it. Where the shapes rule that out, nothing is added.

// comparer compiles an operator with its list of arguments into a whole expression.
type comparer func(c *compiler, in scope, operator string, items []gjson.Result) (any, *shape, error)

// comparerOf returns nil for an operator that compares nothing, or that has the wrong number of arguments.
func comparerOf(operator string, items []gjson.Result) comparer {
	switch {
	case len(items) < 2:
		return nil
	case slices.Contains(setOperators, operator):
		return (*compiler).sets
	case operator == "$indexOfArray":
		return (*compiler).indexOf
	case len(items) > 2:
		return nil
	case slices.Contains(comparisons, operator) || operator == "$cmp":
		return (*compiler).comparison
	case operator == "$in":
		return (*compiler).membership
	case operator == "$subtract" || operator == "$min" || operator == "$max":
		return (*compiler).arithmetic
	}
	return nil
}

// operand is one compiled argument.
type operand struct {
	value any
	shape *shape
	// constant is the argument as it was written, if it is one.
	constant gjson.Result
}

func (o operand) isConstant() bool { return o.constant.Exists() }

// as returns the operand as a variable that has been given its value.
func (o operand) as(variable string) operand {
	o.value = variable
	return o
}

func (c *compiler) operands(in scope, items []gjson.Result) ([]operand, error) {
	operands := make([]operand, len(items))
	for i, item := range items {
		constant, ok := in.constantIn(item)
		if ok {
			if err := c.growByConstant(constant); err != nil {
				return nil, err
			}
			operands[i].constant = constant
			continue
		}
		var err error
		operands[i].value, operands[i].shape, err = c.expression(in, item)
		if err != nil {
			return nil, err
		}
	}
	return operands, nil
}

// settle gives a constant one value, so that another can be compared with it.
func (c *compiler) settle(o operand) (operand, error) {
	if !o.isConstant() {
		return o, nil
	}
	if o.constant.IsArray() {
		list, err := c.constant(nil, o.constant)
		return operand{value: literal(list)}, err
	}
	value, known, err := c.literal(o.constant)
	return operand{value: value, shape: known}, err
}

// meaningBeside reads a constant of an expression. Only text and pointers take the type of the other
// side, since an expression may well ask whether a value is null, 0 or false.
func (c *compiler) meaningBeside(other *shape, constant gjson.Result) (meaning, error) {
	isSpelled := func(item gjson.Result) bool {
		value := unwrap(item)
		return value.Type == gjson.String || extjson.TypeTag(value) == "Pointer" && other.classOfID() != ""
	}
	switch {
	case other.is(security.TypeBoolean):
		other = booleanShape
	case !other.isUntyped() && !slices.ContainsFunc(constant.Array(), isSpelled):
		other = nil
	}
	return c.meaningOf(other, constant)
}

func (c *compiler) comparison(in scope, operator string, items []gjson.Result) (any, *shape, error) {
	sides, err := c.operands(in, items)
	if err != nil {
		return nil, nil, err
	}
	compared, _, err := c.compare(operator, sides[0], sides[1])
	return compared, numberShape, err
}

var mirrored = map[string]string{"$lt": "$gt", "$lte": "$gte", "$gt": "$lt", "$gte": "$lte"}

func isOrder(operator string) bool { return mirrored[operator] != "" }

// compare applies an operator to two operands. It also reports whether that took no more than the operator.
func (c *compiler) compare(operator string, a, b operand) (compared bson.D, isPlain bool, err error) {
	if a.isConstant() && b.isConstant() {
		// Text is the side that can be read in several ways.
		if a.constant.Type == gjson.String {
			b, err = c.settle(b)
		} else {
			a, err = c.settle(a)
		}
		if err != nil {
			return nil, false, err
		}
	}
	switch {
	case b.isConstant():
		return c.compareWithConstant(operator, a, b.constant, false)
	case a.isConstant():
		return c.compareWithConstant(operator, b, a.constant, true)
	}
	left := c.nearestReading(operator, "$$a", a.shape, "$$b", b.shape)
	right := c.nearestReading(operator, "$$b", b.shape, "$$a", a.shape)
	if left == "$$a" && right == "$$b" {
		return op(operator, a.value, b.value), true, nil
	}
	return letAll(document("a", a.value, "b", b.value), op(operator, left, right)), false, nil
}

func (c *compiler) compareWithConstant(
	operator string, other operand, written gjson.Result, isFirst bool,
) (compared bson.D, isPlain bool, err error) {
	constant, err := c.meaningBeside(other.shape, written)
	if err != nil {
		return nil, false, err
	}
	apply := func(value, reading any) bson.D {
		if isFirst {
			return op(operator, reading, value)
		}
		return op(operator, value, reading)
	}
	if !isOrder(operator) {
		if constant.isFixed() {
			return apply(other.value, literal(constant.first())), true, nil
		}
		return let("a", other.value, apply("$$a", constant.nearest("$$a"))), false, nil
	}
	order := operator
	if isFirst {
		order = mirrored[operator]
	}
	bound, typed := literal(constant.bound(order)), constant.otherBound(order)
	if typed == nil {
		return apply(other.value, bound), true, nil
	}
	reading := op("$cond", hasType("$$a", typed.types...), typed.value, bound)
	return let("a", other.value, apply("$$a", reading)), false, nil
}

// nearest returns the reading of the constant that is nearest to a variable.
func (m meaning) nearest(variable string) bson.D {
	branches := bson.A{branch(anyOf(m).include(variable), variable)}
	if m.span != nil {
		branches = append(branches, branch(hasType(variable, "date"), m.span.First))
	}
	return choose(branches, literal(m.first()))
}

// include tests whether a variable equals one of the alternatives.
func (a alternatives) include(variable string) bson.D {
	tests := bson.A{op("$in", variable, literal(a.values))}
	for _, span := range a.spans {
		tests = append(tests, op("$and", op("$gte", variable, span.First), op("$lte", variable, span.Last)))
	}
	if a.ids != nil {
		tests = append(tests, op("$and", isPointer(variable), op("$in", variable+"."+objectID, literal(a.ids))))
	}
	for _, items := range a.lists {
		same := bson.A{op("$eq", op("$size", variable), len(items))}
		for i, item := range items {
			same = append(same, let("item", op("$arrayElemAt", variable, i), anyOf(item).include("$$item")))
		}
		tests = append(tests, op("$cond", hasType(variable, "array"), op("$and", same), false))
	}
	return op("$or", tests)
}

// nearestReading returns the reading of one variable that is nearest to another. That is the variable
// itself if their shapes leave it no other.
func (c *compiler) nearestReading(operator, variable string, known *shape, other string, beside *shape) any {
	var branches bson.A
	class := known.classOfID()
	mayBeText := known.isUntyped() || known.gives(security.TypeString)
	switch {
	case class != "" && (beside.isUntyped() || beside.gives(security.TypeString) && beside.classOfID() == ""):
		forms := bson.A{storedPointer(class, variable), op("$concat", class+"$", variable)}
		branches = append(branches, branch(op("$in", other, forms), other))
	case class == "" && mayBeText:
		if beside.isUntyped() || beside.is(security.TypeDate) {
			branches = append(branches, branch(hasType(other, "date"), c.nearestInstant(variable, other)))
		}
		if beside.isUntyped() && !isOrder(operator) {
			asPointer := op("$cond", spellsPointer(variable, other), other, variable)
			branches = append(branches, branch(isPointer(other), asPointer))
		}
	}
	if branches == nil {
		return variable
	}
	return op("$cond", hasType(variable, "string"), choose(branches, variable), variable)
}

// spellsPointer tests whether text is the id of a pointer, with or without its class.
func spellsPointer(text, pointer string) bson.D {
	id, class := pointer+"."+objectID, pointer+".className"
	isWellFormed := op("$and", hasType(id, "string"), hasType(class, "string"))
	return op("$cond", isWellFormed, op("$in", text, bson.A{id, op("$concat", class, literal("$"), id)}), false)
}

// nearestInstant reads stored text that starts with an ISO day. Other text stays as it is.
func (c *compiler) nearestInstant(text, date string) bson.D {
	isISO := op("$regexMatch", document("input", text, "regex", `^\d{4}-\d\d-\d\d`))
	first := op("$cond", isISO, c.storedTextAsDate(text), nil)
	isDay := op("$eq", op("$strLenBytes", text), len(time.DateOnly))
	last := c.storedTextAsDate(op("$concat", text, "T23:59:59.999"))
	inDay := op("$max", "$$first", op("$min", date, last))
	return let("first", first, op("$cond", "$$first", op("$cond", isDay, inDay, "$$first"), text))
}

// arithmetic compiles $subtract, $min and $max of two values, where text can be a date.
func (c *compiler) arithmetic(in scope, operator string, items []gjson.Result) (any, *shape, error) {
	list, shapes, err := c.expressions(in, items)
	if err != nil {
		return nil, nil, err
	}
	for i, item := range items {
		other := shapes[1-i]
		_, spellsDate := calendar.ReadUntyped(item.Str, c.access.Now())
		like := dateShape
		switch {
		case operator == "$subtract" && isConstantText(item) && other.is(security.TypeNumber):
			like = other
		case !spellsDate || !other.isUntyped() && !other.is(security.TypeDate):
			continue
		}
		constant, err := c.constant(like, item)
		if err != nil {
			return nil, nil, err
		}
		if operator != "$subtract" && other.isUntyped() {
			reading := op("$cond", hasType("$$a", "date"), constant, item.Str)
			return let("a", list[1-i], op(operator, "$$a", reading)), nil, nil
		}
		list[i], shapes[i] = constant, like
	}
	// A date minus a number is a date. Minus a value of unknown type, it may be a duration.
	if operator == "$subtract" && shapes[0].is(security.TypeDate) && shapes[1].gives(security.TypeNumber) {
		return op(operator, list), dateShape, nil
	}
	return op(operator, list), resultOf(operator, shapes), nil
}
