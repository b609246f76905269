package pipeline

import (
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// expression compiles an aggregation expression, and returns what is known of its value.
func (c *compiler) expression(in scope, written gjson.Result) (any, *shape, error) {
	if c.overgrown != nil {
		return nil, nil, c.overgrown
	}
	if isReference(written) {
		return c.reference(in, written.Str)
	}
	members := entries(written)
	switch {
	case written.IsArray():
		list, shapes, err := c.expressions(in, written.Array())
		return list, mixOf(shapes...), err
	case isConstantScalar(written):
		return c.literal(written)
	case !holdsOperators(written):
		return c.object(in, members)
	case len(members) > 1:
		return nil, nil, invalid("An expression has one operator, and this has more: %s.", names.Quote(written.Raw))
	}
	name, items := members[0].key, members[0].value.Array()
	if name == "$range" && !isConstantRange(items) {
		return c.computedRange(in, items)
	}
	if compare := comparerOf(name, items); compare != nil {
		return compare(c, in, name, items)
	}
	argument, result, err := c.operator(in, name, members[0].value)
	return c.inZone(name, argument), result, err
}

// literal compiles a constant that is compared with nothing.
func (c *compiler) literal(written gjson.Result) (any, *shape, error) {
	value, err := c.constant(nil, written)
	if err != nil {
		return nil, nil, err
	}
	switch constant := value.(type) {
	case time.Time:
		return value, dateShape, nil
	case bson.D:
		return literal(value), nil, nil
	case string:
		if strings.HasPrefix(constant, "$") {
			return literal(value), textShape, nil
		}
		return value, textShape, nil
	case bool:
		return value, booleanShape, nil
	case nil:
		return nil, nil, nil
	}
	return value, numberShape, nil
}

func isReference(value gjson.Result) bool { return strings.HasPrefix(value.Str, "$") }

func (c *compiler) expressions(in scope, items []gjson.Result) (bson.A, []*shape, error) {
	list := make(bson.A, len(items))
	shapes := make([]*shape, len(items))
	for i, item := range items {
		value, known, err := c.expression(in, item)
		if err != nil {
			return nil, nil, err
		}
		list[i] = value
		shapes[i] = known
	}
	return list, shapes, nil
}

// reference resolves "$path" or "$$variable.path".
func (c *compiler) reference(in scope, written string) (any, *shape, error) {
	variable, isVariable := strings.CutPrefix(written, "$$")
	if !isVariable {
		return c.referenceFrom(current, in.doc, written[1:])
	}
	name, path, dotted := strings.Cut(variable, ".")
	value, defined := in.variables[name]
	switch {
	case name == "ROOT" || name == "CURRENT":
		value = in.doc
	case name == "NOW":
		value = dateShape
	case !defined && isVariableName(name):
		return nil, nil, invalid("Variable %s is not defined here.", name)
	case !defined && !slices.Contains(systemVariables, name):
		return nil, nil, blocked("Variable %s is not available.", names.Quote(name))
	}
	if value != nil && value.constant.Exists() {
		value = value.withConstant(gjson.Result{})
	}
	if !dotted {
		value.need()
		return written, value, nil
	}
	return c.referenceFrom("$$"+name, value, path)
}

// referenceFrom resolves a path that starts at a variable.
func (c *compiler) referenceFrom(variable string, start *shape, path string) (any, *shape, error) {
	r, err := start.follow(path, false)
	if err != nil {
		return nil, nil, err
	}
	r.value.need()
	return c.valueAt(variable, r), r.value, nil
}

// isVariableName leaves out MongoDB's own variables, which are in capitals, and ours.
func isVariableName(name string) bool {
	return names.IsField(name) && name[0] >= 'a' && name != joinKey
}

func checkVariableName(name string) error {
	if !isVariableName(name) {
		return invalid("%s cannot name a variable: start with a lower-case letter.", names.Quote(name))
	}
	return nil
}

// bind compiles variables, and returns the scope in which they are defined.
func (c *compiler) bind(in scope, definitions gjson.Result) (bson.D, scope, error) {
	compiled := bson.D{}
	inner := in
	for _, e := range entries(definitions) {
		if err := checkVariableName(e.key); err != nil {
			return nil, in, err
		}
		value, known, err := c.expression(in, e.value)
		if err != nil {
			return nil, in, err
		}
		compiled = with(compiled, e.key, value)
		if constant, ok := in.constantIn(e.value); ok {
			known = known.withConstant(constant)
		}
		inner = inner.with(e.key, known)
	}
	return compiled, inner, nil
}

// object compiles a document whose values are expressions.
func (c *compiler) object(in scope, members []entry) (bson.D, *shape, error) {
	compiled := bson.D{}
	result := newDocument()
	for _, e := range members {
		if err := checkOutputKey(e.key); err != nil {
			return nil, nil, err
		}
		value, known, err := c.expression(in, e.value)
		if err != nil {
			return nil, nil, err
		}
		compiled = with(compiled, e.key, value)
		result.members[e.key] = known
	}
	return compiled, result, nil
}

// operator compiles the argument of an operator.
func (c *compiler) operator(in scope, name string, argument gjson.Result) (any, *shape, error) {
	switch {
	case !slices.Contains(expressionOperators, name):
		suggestion := names.DidYouMean(name, expressionOperators)
		return nil, nil, invalid("Operator %s is not supported.%s", names.Quote(name), suggestion)
	case name == "$literal":
		return plain(argument), nil, nil
	case name == "$getField" || name == "$setField" || name == "$unsetField":
		return c.fieldOperator(in, name, argument)
	case argument.IsObject() && !holdsOperators(argument) && takesOptions(name):
		return c.options(in, name, argument)
	case slices.Contains(regexOperators, name) && argument.IsObject():
		return c.regexOptions(in, argument)
	}
	items := []gjson.Result{argument}
	if argument.IsArray() {
		items = argument.Array()
	}
	if name == "$mergeObjects" && len(items) > maxKeys {
		return nil, nil, blocked("$mergeObjects takes at most %d objects.", maxKeys)
	}
	list, shapes, err := c.expressions(in, items)
	if err != nil {
		return nil, nil, err
	}
	if argument.IsArray() {
		return list, resultOf(name, shapes), nil
	}
	return list[0], resultOf(name, shapes), nil
}

func takesOptions(name string) bool {
	return resultOption[name] != "" || name == "$reduce" || strings.HasPrefix(name, "$date")
}

// options compiles named arguments, some of which define variables for the others.
func (c *compiler) options(in scope, operator string, argument gjson.Result) (any, *shape, error) {
	inner, err := c.innerScope(in, operator, argument)
	if err != nil {
		return nil, nil, err
	}
	compiled := bson.D{}
	result := resultOf(operator, nil)
	for _, e := range entries(argument) {
		var value any
		var known *shape
		switch {
		case e.key == "vars":
			value = inner.definitions
		case e.key == "input" && inner.input != nil:
			value, known = inner.input, inner.inputShape
		case e.key == "sortBy" && e.value.IsObject() && operator == "$sortArray":
			value, err = sortKeys(inner.inputShape, e.value)
		case e.key == "sortBy" && e.value.IsObject():
			value, err = sortKeys(in.doc, e.value)
		case slices.Contains(dateOptions, e.key) && isConstantText(e.value):
			value, err = c.constant(dateShape, e.value)
		case inner.input != nil && (e.key == "in" || e.key == "cond"):
			c.loops++
			value, known, err = c.expression(inner.scope, e.value)
			c.loops--
		case e.key == "in" || e.key == "cond":
			value, known, err = c.expression(inner.scope, e.value)
		default:
			value, known, err = c.expression(in, e.value)
		}
		if err != nil {
			return nil, nil, err
		}
		compiled = with(compiled, e.key, value)
		if e.key == resultOption[operator] {
			result = known
		}
	}
	return compiled, result, nil
}

// regexOptions compiles the named arguments of an operator that takes a pattern.
func (c *compiler) regexOptions(in scope, argument gjson.Result) (any, *shape, error) {
	compiled, _, err := c.object(in, entries(argument))
	if err != nil {
		return nil, nil, err
	}
	given := argument.Map()
	if !isConstantText(given["regex"]) || given["options"].Exists() && !isConstantText(given["options"]) {
		return compiled, nil, nil
	}
	compiled = slices.DeleteFunc(compiled, func(e bson.E) bool { return e.Key == "regex" || e.Key == "options" })
	pattern, flags := readRegex(given["regex"].Str, given["options"].Str)
	c.spendPattern(pattern, flags)
	return append(compiled, document("regex", literal(pattern), "options", flags)...), nil, nil
}

// iteration is the scope of an operator's "in" or "cond", with the input that it runs over.
type iteration struct {
	scope
	// definitions is the compiled "vars".
	definitions bson.D
	input       any
	inputShape  *shape
}

func (c *compiler) innerScope(in scope, operator string, argument gjson.Result) (iteration, error) {
	given := argument.Map()
	definitions, bound, err := c.bind(in, given["vars"])
	if err != nil {
		return iteration{}, err
	}
	inner := iteration{scope: bound, definitions: definitions}
	if !given["input"].Exists() {
		return inner, nil
	}
	inner.input, inner.inputShape, err = c.expression(in, given["input"])
	if err != nil {
		return iteration{}, err
	}
	item := "this"
	if given["as"].Exists() {
		item = given["as"].Str
	}
	if err := checkVariableName(item); err != nil {
		return iteration{}, err
	}
	inner.scope = inner.with(item, inner.inputShape)
	if operator == "$reduce" {
		inner.scope = inner.with("value", nil)
	}
	return inner, nil
}

// fieldOperator compiles an operator that names a field by a value. Such a name can be computed,
// which is harmless: the document holds nothing outside the View.
func (c *compiler) fieldOperator(in scope, operator string, argument gjson.Result) (any, *shape, error) {
	field, input := argument, gjson.Result{}
	if given := argument.Map(); given["field"].Exists() {
		field, input = given["field"], given["input"]
	}
	if names.IsInternal(field.Str) {
		return nil, nil, errInternalField(field.Str)
	}
	ofDocument := !input.Exists() || input.Str == "$$ROOT" || input.Str == "$$CURRENT"
	if operator == "$getField" && ofDocument {
		if field.Type == gjson.String && !strings.ContainsAny(field.Str, "$.") {
			return in.doc.use(field.Str)
		}
		in.doc.need()
	}
	compiled, _, err := c.expression(in, argument)
	return compiled, nil, err
}
