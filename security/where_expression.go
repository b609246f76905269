package security

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// This file reads the two uses of $expr that need no expression to be run: the length of a list, and
// one column against another. Every other use is blocked.

// mirrored gives each comparison with its sides exchanged.
var mirrored = map[Operator]Operator{
	Equal: Equal, NotEqual: NotEqual,
	Less: Greater, LessOrEqual: GreaterOrEqual, Greater: Less, GreaterOrEqual: LessOrEqual,
}

// orderedTypes are those of the columns that can be compared with each other. Inside an Object or
// Array, the order of two values could show the id of a blanked pointer.
var orderedTypes = []FieldType{TypeNumber, TypeDate, TypeString, TypeBoolean}

func errExpression() error {
	return Errorf(SecurityBlocked, `Operator $expr is blocked, but for two columns of one type, as in {"$gt": `+
		`["$cost", "$budget"]}, and the $size of a list. Compare fields with values, or use $match in aggregate.`)
}

func (p whereParser) expression(expression gjson.Result) (Filter, error) {
	if p.byOperator || p.within != nil || !expression.IsObject() || len(expression.Map()) != 1 {
		return nil, errExpression()
	}
	if err := p.spendCondition(); err != nil {
		return nil, err
	}
	var name string
	var operands []gjson.Result
	for key, value := range expression.ForEach {
		name, operands = key.Str, value.Array()
	}
	op := Operator(name)
	_, isComparison := mirrored[op]
	switch {
	case (name == "$and" || name == "$or") && len(operands) > 0, name == "$not" && len(operands) == 1:
		return p.logicalExpression(name, operands)
	case !isComparison || len(operands) != 2:
		return nil, errExpression()
	case operands[1].Type == gjson.Number:
		return p.lengthExpression(operands[0], op, operands[1].Num)
	case operands[0].Type == gjson.Number:
		return p.lengthExpression(operands[1], mirrored[op], operands[0].Num)
	}
	return p.twoColumns(operands[0], op, operands[1])
}

func (p whereParser) logicalExpression(name string, operands []gjson.Result) (Filter, error) {
	p.depth++
	if p.depth > maxFilterDepth {
		return nil, errTooDeep()
	}
	var parts []Filter
	for _, operand := range operands {
		part, err := p.expression(operand)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	switch name {
	case "$and":
		return And(parts...), nil
	case "$or":
		return or(parts), nil
	}
	return nor(parts), nil
}

// lengthExpression compares {"$size": "$list"} with a number. A list that is unset has no members.
func (p whereParser) lengthExpression(size gjson.Result, op Operator, count float64) (Filter, error) {
	list := member(size, "$size")
	fallback := member(list, "$ifNull").Array()
	if len(fallback) == 2 && fallback[1].IsArray() && len(fallback[1].Array()) == 0 {
		list = fallback[0]
	}
	if !hasOnlyKeys(size, "$size") || !namesColumn(list) {
		return nil, errExpression()
	}
	path, err := p.path(list.Str[1:])
	if err != nil {
		return nil, err
	}
	if !mayHoldList(path) {
		return nil, errNoList(Size, path)
	}
	filter := lengthIs(path, op, count)
	whenEmpty := func(c Condition) bool { return evaluation{}.acceptsList(c, gjson.Parse("[]")) }
	isList := lengthIs(path, GreaterOrEqual, 0)
	if evaluate(filter, whenEmpty) {
		return Or(filter, Not(isList)), nil
	}
	if op == NotEqual {
		return And(filter, isList), nil
	}
	return filter, nil
}

// namesColumn reports whether an operand is like "$cost", with no dot and no variable.
func namesColumn(operand gjson.Result) bool {
	name, found := strings.CutPrefix(operand.Str, "$")
	return found && name != "" && !strings.ContainsAny(name, "$.")
}

func (p whereParser) twoColumns(left gjson.Result, op Operator, right gjson.Result) (Filter, error) {
	if !namesColumn(left) || !namesColumn(right) {
		return nil, errExpression()
	}
	first, err := p.path(left.Str[1:])
	if err != nil {
		return nil, err
	}
	second, err := p.path(right.Str[1:])
	if err != nil {
		return nil, err
	}
	if first.Field.Type != second.Field.Type || !slices.Contains(orderedTypes, first.Field.Type) {
		return nil, errExpression()
	}
	// It is said from both sides, since the columns that a filter reads are those of its paths.
	return All{Condition{first, op, []Value{second}}, Condition{second, mirrored[op], []Value{first}}}, nil
}
