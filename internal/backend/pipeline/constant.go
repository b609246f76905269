package pipeline

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file reads constants. MongoDB compares a date with text, or a pointer with an id, without
// complaint, so a constant stands for every value that a result would print that way.

// meaning is all that one constant stands for.
type meaning struct {
	// values are those that equal it. The first, unless onlyDate is set, is the constant as it was written.
	values []any
	// number is set if it is one. A double and a decimal that print alike differ to MongoDB.
	number security.Decimal
	// span is set if it names a time. onlyDate says that it can be nothing else.
	span     *calendar.Span
	onlyDate bool
	// id, unless empty, makes it a pointer with that id to any class.
	id string
	// bareID is the one among values that a pointer or "Class$id" is, beside the bare ids of its class.
	bareID string
	// items are the members of a whole list, if one of them can stand for more than itself.
	items []meaning
}

// isFixed reports whether the constant equals just one value, which is then [meaning.first].
func (m meaning) isFixed() bool {
	return len(m.values) == 1 && m.id == "" && m.items == nil && (m.span == nil || m.span.IsInstant())
}

// first returns the one value that stands for the constant where nothing equals it.
func (m meaning) first() any {
	if m.onlyDate {
		return m.span.First
	}
	return m.values[0]
}

// bound returns what $lt, $lte, $gt or $gte compares a value of the constant's own type with.
func (m meaning) bound(operator string) any {
	if m.onlyDate {
		return m.span.Bound(operator)
	}
	if m.number != "" {
		return mongolayout.Bound(security.Operator(operator), m.number)
	}
	return m.values[0]
}

// typedBound is what an order compares the values of some BSON types with.
type typedBound struct {
	types []any
	value any
}

// otherBound returns what text is also compared with, if it spells a date or a number such as Infinity.
func (m meaning) otherBound(operator string) *typedBound {
	if _, isText := m.first().(string); !isText {
		return nil
	}
	if m.span != nil {
		return &typedBound{[]any{"date"}, m.span.Bound(operator)}
	}
	for _, value := range m.values {
		if _, isNumber := value.(float64); isNumber {
			return &typedBound{[]any{"int", "long", "double", "decimal"}, value}
		}
	}
	return nil
}

func (m *meaning) addSpan(span calendar.Span) {
	m.span = &span
	if span.IsInstant() {
		m.values = append(m.values, span.First)
	}
}

// meaningOf reads a constant by the shape of what it is compared with.
func (c *compiler) meaningOf(like *shape, written gjson.Result) (meaning, error) {
	m, err := c.readMeaning(like, written)
	if err != nil {
		return meaning{}, err
	}
	return m, c.growByMeaning(m)
}

func (c *compiler) readMeaning(like *shape, written gjson.Result) (meaning, error) {
	value := unwrap(written)
	if isDate(value) && !like.is(security.TypeString) || like.is(security.TypeDate) {
		if span, ok := calendar.Read(textBesideDate(value), c.access.Now()); ok {
			m := meaning{onlyDate: true}
			m.addSpan(span)
			return m, nil
		}
	}
	if value.Type == gjson.JSON && !isConstantScalar(value) {
		return c.meaningOfWhole(like, value)
	}
	if digits, ok := numberIn(like, value); ok && !isWhole(gjson.Parse(digits)) {
		number := security.Decimal(digits)
		return meaning{values: mongolayout.Equals(number), number: number}, nil
	}
	first, err := c.constant(like, written)
	if err != nil {
		return meaning{}, err
	}
	m := meaning{values: []any{first}}
	switch constant := first.(type) {
	case string:
		if !extjson.IsExact(written) {
			c.addReadings(&m, like, constant)
		} else if like.isUntyped() {
			m.id = constant
		}
	case bson.D:
		m.addBareID(like, pointerIn(constant))
	}
	if written.Type == gjson.String && written.Raw != value.Raw && like.classOfID() == "" {
		// Text may be stored with the very wrapper around it.
		m.values = append(m.values, written.Str)
	}
	return m, nil
}

// numberIn returns the digits of a number, which beside a Number column may come in quotes.
func numberIn(like *shape, value gjson.Result) (string, bool) {
	if value.Type == gjson.Number {
		return value.Raw, !like.is(security.TypeString, security.TypeBoolean, security.TypeDate, security.TypePointer)
	}
	digits := strings.TrimSpace(value.Str)
	return digits, like.is(security.TypeNumber) && gjson.Valid(digits) && gjson.Parse(digits).Type == gjson.Number
}

// pointerIn undoes [storedPointer].
func pointerIn(stored bson.D) (pointer security.Pointer) {
	for _, e := range stored {
		switch e.Key {
		case "className":
			pointer.Class, _ = e.Value.(string)
		case objectID:
			pointer.ID, _ = e.Value.(string)
		}
	}
	return pointer
}

func (m *meaning) addBareID(like *shape, pointer security.Pointer) {
	if !like.is(security.TypePointer) && slices.Contains(like.classesOfIDs(), pointer.Class) {
		m.bareID = pointer.ID
		m.values = append(m.values, pointer.ID)
	}
}

// addReadings adds what else a string stands for, beside a value of that shape.
func (c *compiler) addReadings(m *meaning, like *shape, text string) {
	readings := c.access.Readings(text)
	pointer := readings.Pointer
	m.addBareID(like, pointer)
	if number, ok := numbers.NonFinite(text); ok && (like.isUntyped() || like.gives(security.TypeNumber)) {
		m.values = append(m.values, number)
	}
	if !like.isUntyped() {
		return
	}
	if pointer.ID != "" {
		m.values = append(m.values, storedPointer(pointer.Class, pointer.ID))
	}
	if readings.IsID {
		m.id = text
	}
	if span, ok := calendar.ReadUntyped(text, c.access.Now()); ok {
		m.addSpan(span)
		m.addPrinted()
	}
}

// addPrinted adds the text that prints as the constant's instant.
func (m *meaning) addPrinted() {
	if printed := calendar.Print(m.span.First); m.span.IsInstant() && !slices.Contains(m.values, any(printed)) {
		m.values = append(m.values, printed)
	}
}

// meaningOfWhole reads a list or an object that is compared as one value.
func (c *compiler) meaningOfWhole(like *shape, value gjson.Result) (meaning, error) {
	asText, err := c.whole(like, value, false)
	if err != nil {
		return meaning{}, err
	}
	withDates, err := c.whole(like, value, true)
	if err != nil {
		return meaning{}, err
	}
	m := meaning{values: []any{asText}}
	if !reflect.DeepEqual(asText, withDates) {
		m.values = append(m.values, withDates)
	}
	if !value.IsArray() {
		return m, nil
	}
	items, err := c.meaningsOf(like, value.Array())
	if slices.ContainsFunc(items, func(item meaning) bool { return !item.isFixed() }) {
		m.items = items
	}
	return m, err
}

func (c *compiler) meaningsOf(like *shape, written []gjson.Result) ([]meaning, error) {
	meanings := make([]meaning, len(written))
	for i, item := range written {
		var err error
		meanings[i], err = c.meaningOf(like, item)
		if err != nil {
			return nil, err
		}
	}
	return meanings, nil
}

// alternatives is what equals any of several constants.
type alternatives struct {
	values bson.A
	spans  []calendar.Span
	ids    []string
	lists  [][]meaning
}

func anyOf(meanings ...meaning) alternatives {
	all := alternatives{values: bson.A{}}
	for _, m := range meanings {
		all.values = append(all.values, m.values...)
		if m.span != nil && !m.span.IsInstant() {
			all.spans = append(all.spans, *m.span)
		}
		if m.id != "" {
			all.ids = append(all.ids, m.id)
		}
		if m.items != nil {
			all.lists = append(all.lists, m.items)
		}
	}
	all.spans = calendar.Merge(all.spans)
	return all
}

// constant reads a value where one is needed, by the type of what it goes with. A day is its start.
func (c *compiler) constant(like *shape, written gjson.Result) (any, error) {
	return c.whole(like, written, false)
}

// whole is constant. With asDates, it reads untyped text as the date that prints just so.
func (c *compiler) whole(like *shape, written gjson.Result, asDates bool) (any, error) {
	value := unwrap(written)
	isTyped := like.is(scalarTypes...) || like.is(security.TypePointer)
	if digits, ok := numberIn(like, value); ok {
		return plain(gjson.Parse(digits)), nil
	}
	if number, ok := numbers.NonFinite(value.Str); ok && like.is(security.TypeNumber) {
		return number, nil
	}
	switch {
	case value.IsArray():
		list := bson.A{}
		for _, item := range value.Array() {
			member, err := c.whole(like, item, asDates)
			if err != nil {
				return nil, err
			}
			list = append(list, member)
		}
		return list, nil
	case holdsOperators(value):
		return nil, invalid("An operator cannot be the value of another.")
	case like.classOfID() != "" && extjson.TypeTag(value) == "Pointer":
		column := like.column
		column.Type, column.TargetClass = security.TypePointer, like.classOfID()
		return c.typed(column, value)
	case isTyped:
		return c.typed(like.column, value)
	case isDate(value) || extjson.TypeTag(value) == "Pointer":
		return c.typed(security.Field{Name: "The value"}, value)
	case value.IsObject():
		return c.wholeObject(like, value, asDates)
	}
	if date, ok := security.ParseTime(value.Str); asDates && ok && security.FormatTime(date) == value.Str {
		return date, nil
	}
	return plain(value), nil
}

func (c *compiler) wholeObject(like *shape, value gjson.Result, asDates bool) (bson.D, error) {
	object := bson.D{}
	for _, e := range entries(value) {
		member, err := c.whole(like.member(e.key), e.value, asDates)
		if err != nil {
			return nil, err
		}
		if e.key == "_type" && slices.Contains(printedTypes, security.FieldType(e.value.Str)) {
			e.key = "__type"
		}
		object = with(object, e.key, member)
	}
	return object, nil
}

// printedTypes are those that results print with _type in place of __type, and otherwise as stored.
var printedTypes = []security.FieldType{security.TypeFile, security.TypeGeoPoint, security.TypePolygon}

// typed reads a value as a filter on that column would.
func (c *compiler) typed(column security.Field, value gjson.Result) (any, error) {
	read, err := c.access.Value(column, json.RawMessage(value.Raw))
	if err != nil {
		return nil, err
	}
	pointer, isPointer := read.(security.Pointer)
	switch {
	case !isPointer:
		return read, nil
	case column.Type == security.TypePointer:
		// A Pointer column holds the bare id.
		return pointer.ID, nil
	}
	return storedPointer(pointer.Class, pointer.ID), nil
}

// constantIn returns the constant that an expression is, if it is a scalar or a list of them.
func (s scope) constantIn(written gjson.Result) (gjson.Result, bool) {
	if name, isVariable := strings.CutPrefix(written.Str, "$$"); isVariable {
		variable := s.variables[name]
		if variable == nil {
			return gjson.Result{}, false
		}
		return variable.constant, variable.constant.Exists()
	}
	value := written
	members := entries(written)
	isLiteral := len(members) == 1 && members[0].key == "$literal"
	if isLiteral {
		value = members[0].value
	}
	isComputed := func(item gjson.Result) bool {
		return !isConstantScalar(item) || !isLiteral && isReference(item)
	}
	if value.IsArray() {
		return value, !slices.ContainsFunc(value.Array(), isComputed)
	}
	return value, !isComputed(value)
}

// isConstantScalar reports whether the value is no list and no object, other than one that spells a
// date, a number or a pointer.
func isConstantScalar(written gjson.Result) bool {
	value := unwrap(written)
	return value.Type != gjson.JSON || isDate(value) || isConstantPointer(value)
}

func isConstantText(value gjson.Result) bool {
	return value.Type == gjson.String && !isReference(value)
}

// isConstantPointer reports whether the value is a pointer with no reference or operator in it.
func isConstantPointer(value gjson.Result) bool {
	return extjson.TypeTag(value) == "Pointer" && !strings.Contains(value.Raw, `"$`)
}

func isDate(value gjson.Result) bool {
	if extjson.TypeTag(value) == "Date" {
		return true
	}
	members := entries(value)
	return len(members) == 1 && (members[0].key == "$date" || members[0].key == "$relativeTime")
}

// textBesideDate returns the text of a constant that is compared with a date. Unlike
// [extjson.DateText] it looks inside any operator, since models write {"$toDate": "2025-01-31"} there.
func textBesideDate(value gjson.Result) string {
	for _, e := range entries(value) {
		if e.key == "iso" || isOperator(e) {
			return e.value.Str
		}
	}
	return value.Str
}
