package pipeline

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

var (
	comparisons   = strings.Fields("$eq $ne $gt $gte $lt $lte")
	listOperators = map[string]string{
		"$in": "$in", "$nin": "$nin", "$all": "$all", "$containedIn": "$in", "$containsAll": "$all",
	}
	// constantOperators take an operand that is no value of the field.
	constantOperators = strings.Fields("$exists $size $type $mod $regex $options " +
		"$bitsAllSet $bitsAllClear $bitsAnySet $bitsAnyClear")
)

func (f *flow) match(spec gjson.Result) error {
	filter, err := f.filter(f.scope, spec)
	if err != nil {
		return err
	}
	f.emit("$match", filter)
	return nil
}

// filter compiles MongoDB's query language over projected documents.
func (c *compiler) filter(in scope, spec gjson.Result) (bson.D, error) {
	if !spec.IsObject() {
		return nil, invalid(`$match takes a filter, like {"status": "open"}.`)
	}
	parts := bson.A{}
	for _, e := range entries(spec) {
		part, err := c.condition(in, e)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	if len(parts) == 0 {
		return bson.D{}, nil
	}
	return op("$and", parts), nil
}

// condition compiles one member of a filter.
func (c *compiler) condition(in scope, e entry) (bson.D, error) {
	switch {
	case isLogical(e):
		return c.logical(in, e)
	case e.key == "$expr":
		expression, _, err := c.expression(in, e.value)
		return op("$expr", expression), err
	case e.key == "$sampleRate" && e.value.Type == gjson.Number:
		return op(e.key, e.value.Num), nil
	case isOperator(e):
		return nil, invalid("Operator %s is not supported at the top of $match. Use $and, $or, $nor or $expr.",
			names.Quote(e.key))
	}
	path, field, err := in.doc.follow(e.key, true)
	if err != nil {
		return nil, err
	}
	field.need()
	operators, err := c.operators(in, field, e.value)
	if err != nil {
		return nil, err
	}
	if withDates, ok := asDates(operators); ok && !field.is(scalarTypes...) {
		// Nothing says whether the field holds dates or their text, and we print both alike.
		return op("$or", op(path, operators), op(path, withDates)), nil
	}
	return op(path, operators), nil
}

// logical compiles $and, $or or $nor.
func (c *compiler) logical(in scope, e entry) (bson.D, error) {
	if !isListOfObjects(e.value) {
		return nil, invalid("%s takes a list of one or more filters.", e.key)
	}
	branches := bson.A{}
	for _, item := range e.value.Array() {
		branch, err := c.filter(in, item)
		if err != nil {
			return nil, err
		}
		branches = append(branches, branch)
	}
	return op(e.key, branches), nil
}

// operators compiles what a filter says about one field: a bare value, or an object of operators.
func (c *compiler) operators(in scope, field *shape, spec gjson.Result) (bson.D, error) {
	members := entries(spec)
	if !holdsOperators(spec) {
		members = []entry{{"$eq", spec}}
	}
	var compiled bson.D
	for _, e := range members {
		var operand any
		var err error
		switch {
		case slices.Contains(comparisons, e.key):
			operand, err = c.constant(field, e.value)
		case listOperators[e.key] != "" && e.value.IsArray():
			e.key = listOperators[e.key]
			operand, err = c.constant(field, e.value)
		case slices.Contains(constantOperators, e.key):
			operand = plain(e.value)
		case e.key == "$not":
			operand, err = c.operators(in, field, e.value)
		case e.key == "$elemMatch" && holdsOperators(e.value) && !holdsLogic(e.value):
			operand, err = c.operators(in, field, e.value)
		case e.key == "$elemMatch":
			operand, err = c.filter(scope{field, in.variables}, e.value)
		default:
			err = invalid("Operator %s is not supported like this in $match. "+
				"Lists go in [ ], and Parse's sub-queries only in a leading $match.", names.Quote(e.key))
		}
		if err != nil {
			return nil, err
		}
		compiled = with(compiled, e.key, operand)
	}
	return compiled, nil
}

func isOperator(e entry) bool { return strings.HasPrefix(e.key, "$") }

func isLogical(e entry) bool { return e.key == "$and" || e.key == "$or" || e.key == "$nor" }

func holdsOperators(value gjson.Result) bool {
	return !isDate(value) && slices.ContainsFunc(entries(value), isOperator)
}

func holdsLogic(value gjson.Result) bool { return slices.ContainsFunc(entries(value), isLogical) }

// asDates returns positive comparisons again with dates, if all their operands spell one.
func asDates(operators bson.D) (bson.D, bool) {
	var withDates bson.D
	for _, e := range operators {
		text, _ := e.Value.(string)
		date, ok := security.ParseTime(text)
		if !ok || e.Key == "$ne" || !slices.Contains(comparisons, e.Key) {
			return nil, false
		}
		withDates = with(withDates, e.Key, date)
	}
	return withDates, withDates != nil
}

// constant reads a value, or each of a list, by the type of what it is compared with.
func (c *compiler) constant(like *shape, value gjson.Result) (any, error) {
	if value.IsArray() {
		list := bson.A{}
		for _, item := range value.Array() {
			member, err := c.constant(like, item)
			if err != nil {
				return nil, err
			}
			list = append(list, member)
		}
		return list, nil
	}
	typed := like.is(scalarTypes...) || like.is(security.TypePointer)
	if !typed && !isDate(value) && typeTag(value) != "Pointer" {
		if holdsOperators(value) {
			return nil, invalid("An operator cannot be the value of another.")
		}
		return plain(value), nil
	}
	column := security.Field{Name: "The value"}
	if typed {
		column = like.column
	}
	read, err := c.access.Value(column, json.RawMessage(value.Raw))
	if err != nil {
		return nil, err
	}
	pointer, isPointer := read.(security.Pointer)
	switch {
	case !isPointer:
		return read, nil
	case typed:
		// A Pointer column holds the bare id.
		return pointer.ID, nil
	}
	return storedPointer(pointer.Class, pointer.ID), nil
}

func isDate(value gjson.Result) bool {
	if typeTag(value) == "Date" {
		return true
	}
	members := entries(value)
	return len(members) == 1 && (members[0].key == "$date" || members[0].key == "$relativeTime")
}

func typeTag(value gjson.Result) string {
	for _, e := range entries(value) {
		if e.key == "__type" || e.key == "_type" {
			return e.value.Str
		}
	}
	return ""
}
