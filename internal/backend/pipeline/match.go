package pipeline

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// constantOperators take an operand that is no value of the field.
var constantOperators = strings.Fields("$exists $size $type $mod " +
	"$bitsAllSet $bitsAllClear $bitsAnySet $bitsAnyClear")

// matcher compiles MongoDB's query language over projected documents.
type matcher struct {
	*flow
	// in is what the filter's paths start from. Inside $elemMatch, that is a member of the list at outer.
	in    scope
	outer route
}

func (f *flow) match(spec gjson.Result) error {
	filter, err := matcher{flow: f, in: f.scope}.filter(spec)
	if err != nil {
		return err
	}
	f.emit("$match", filter)
	return nil
}

func (m matcher) filter(spec gjson.Result) (bson.D, error) {
	if !spec.IsObject() {
		return nil, invalid(`$match takes a filter, like {"status": "open"}.`)
	}
	parts := bson.A{}
	for _, e := range entries(spec) {
		part, err := m.condition(e)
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
func (m matcher) condition(e entry) (bson.D, error) {
	switch {
	case isLogical(e):
		return m.logical(e)
	case e.key == "$expr":
		expression, _, err := m.expression(m.in, e.value)
		return op("$expr", expression), err
	case e.key == "$sampleRate" && e.value.Type == gjson.Number:
		return op(e.key, e.value.Num), nil
	case isOperator(e):
		return nil, invalid("Operator %s is not supported at the top of $match. Use $and, $or, $nor or $expr.",
			names.Quote(e.key))
	}
	r, err := m.in.doc.follow(e.key, true)
	if err != nil {
		return nil, err
	}
	if r.value.isDocument() && r.value.member(objectID).classOfID() != "" && namesRows(e.value) {
		// A $lookup has put rows where their pointers were.
		return m.condition(entry{e.key + "." + objectID, e.value})
	}
	r.value.need()
	byKey, err := m.at(r, e.value)
	if err != nil {
		return nil, err
	}
	if r.endsInHabit() {
		return m.orByHabit(r, e.value, byKey)
	}
	m.guard(m.fromDocument(r))
	return byKey, nil
}

// namesRows reports whether a condition asks only for ids or pointers, or for their absence.
func namesRows(spec gjson.Result) bool {
	if !holdsOperators(spec) {
		value := unwrap(spec)
		return value.Type == gjson.String || extjson.TypeTag(value) == "Pointer"
	}
	for _, e := range entries(spec) {
		isEquality := slices.Contains([]string{"$eq", "$ne", "$in", "$nin", "$all"}, e.key)
		isOther := func(item gjson.Result) bool { return holdsOperators(item) || !namesRows(item) }
		if !isEquality || len(e.value.Array()) == 0 || slices.ContainsFunc(e.value.Array(), isOther) {
			return false
		}
	}
	return true
}

// fromDocument returns a route as seen from the document, outside any $elemMatch.
func (m matcher) fromDocument(r route) route {
	whole := route{segments: slices.Concat(m.outer.segments, r.segments), value: r.value}
	if m.outer.known < len(m.outer.segments) {
		whole.known, whole.holder = m.outer.known, m.outer.holder
	} else {
		whole.known, whole.holder = m.outer.known+r.known, r.holder
	}
	return whole
}

// logical compiles $and, $or or $nor.
func (m matcher) logical(e entry) (bson.D, error) {
	if !isListOfObjects(e.value) {
		return nil, invalid("%s takes a list of one or more filters.", e.key)
	}
	branches := bson.A{}
	for _, item := range e.value.Array() {
		branch, err := m.filter(item)
		if err != nil {
			return nil, err
		}
		branches = append(branches, branch)
	}
	return op(e.key, branches), nil
}

// at compiles what a filter says about the field at a route.
func (m matcher) at(r route, spec gjson.Result) (bson.D, error) {
	return m.operators(field{m.compiler, r.segments}, r, spec)
}

// operators compiles what a filter says about one subject: a bare value, or an object of operators.
func (m matcher) operators(on subject, r route, spec gjson.Result) (bson.D, error) {
	if !holdsOperators(spec) {
		return m.equalsAny(on, r.value, spec)
	}
	var parts []bson.D
	for _, e := range entries(spec) {
		if e.key == "$options" && spec.Map()["$regex"].Exists() {
			continue
		}
		part, err := m.operatorOn(on, r, e, spec)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return on.all(parts...), nil
}

func (m matcher) operatorOn(on subject, r route, e entry, siblings gjson.Result) (bson.D, error) {
	isList := e.value.IsArray()
	slashed, isSlashed := extjson.Slashed(e.value.Str)
	switch {
	case e.key == "$eq":
		return m.equalsAny(on, r.value, e.value)
	case e.key == "$ne":
		equal, err := m.equalsAny(on, r.value, e.value)
		return on.not(equal), err
	case slices.Contains(comparisons, e.key):
		return m.ordered(on, r.value, e)
	case isList && (e.key == "$in" || e.key == "$containedIn"):
		return m.equalsAny(on, r.value, e.value.Array()...)
	case isList && e.key == "$nin":
		equal, err := m.equalsAny(on, r.value, e.value.Array()...)
		return on.not(equal), err
	case isList && (e.key == "$all" || e.key == "$containsAll"):
		return m.holdsAll(on, r, e.value.Array())
	case e.key == "$regex" && e.value.Type == gjson.String:
		return m.matches(on, e.value, siblings.Map()["$options"]), nil
	case slices.Contains(constantOperators, e.key):
		return on.has(op(e.key, plain(e.value))), nil
	case e.key == "$not" && isSlashed && len(e.value.Str) <= maxRegexBytes:
		m.spendPattern(slashed.Source, slashed.Options)
		return on.not(on.has(document("$regex", slashed.Source, "$options", slashed.Options))), nil
	case e.key == "$not":
		negated, err := m.operators(on, r, e.value)
		return on.not(negated), err
	case e.key == "$elemMatch":
		test, err := m.memberTest(r, e.value)
		return on.has(op(e.key, test)), err
	}
	return nil, invalid("Operator %s is not supported like this in $match. "+
		"Lists go in [ ], and Parse's sub-queries only in a leading $match.", names.Quote(e.key))
}

// memberTest compiles the operand of $elemMatch, which tests a member itself or its keys.
func (m matcher) memberTest(list route, spec gjson.Result) (bson.D, error) {
	if isConstantScalar(spec) || holdsOperators(spec) && !holdsLogic(spec) {
		return m.operators(member{m.compiler}, list, spec)
	}
	inner := matcher{flow: m.flow, in: scope{list.value, m.in.variables}, outer: m.fromDocument(list)}
	return inner.filter(spec)
}

// holdsAll compiles $all as a test for each item, so that each can have several readings.
func (m matcher) holdsAll(on subject, r route, items []gjson.Result) (bson.D, error) {
	if len(items) == 0 {
		return on.has(op("$all", bson.A{})), nil
	}
	parts := make([]bson.D, len(items))
	for i, item := range items {
		var err error
		parts[i], err = m.operators(on, r, item)
		if err != nil {
			return nil, err
		}
	}
	return on.all(parts...), nil
}

func (m matcher) equalsAny(on subject, like *shape, constants ...gjson.Result) (bson.D, error) {
	var values []gjson.Result
	var tests []bson.D
	for _, constant := range constants {
		given := constant.Map()
		if pattern := given["$regex"]; pattern.Type == gjson.String {
			tests = append(tests, m.matches(on, pattern, given["$options"]))
			continue
		}
		if extjson.IsExact(constant) {
			values = append(values, constant)
			continue
		}
		// Text that looks like a pattern is still text too.
		if slashed, _ := extjson.Slashed(constant.Str); slashed.Sure && len(constant.Str) <= maxRegexBytes {
			tests = append(tests, m.matches(on, constant, gjson.Result{}))
		}
		if security.SpellsNull(constant.Str) {
			values = append(values, gjson.Parse("null"))
			if like.is(security.TypeNumber, security.TypeBoolean, security.TypeDate) {
				continue
			}
		}
		values = append(values, constant)
	}
	meanings, err := m.meaningsOf(like, values)
	if err != nil {
		return nil, err
	}
	tests = append(tests, equals(on, anyOf(meanings...)))
	return on.some(tests...), m.checkTerms()
}

func (m matcher) matches(on subject, pattern, options gjson.Result) bson.D {
	source, flags := readRegex(pattern.Str, options.Str)
	m.spendPattern(source, flags)
	return on.has(document("$regex", source, "$options", flags))
}

// ordered compiles $lt, $lte, $gt or $gte. Each compares only values of its operand's type.
func (m matcher) ordered(on subject, like *shape, e entry) (bson.D, error) {
	constant, err := m.meaningOf(like, e.value)
	if err != nil {
		return nil, err
	}
	tests := []bson.D{on.has(op(e.key, constant.bound(e.key)))}
	if other := constant.otherBound(e.key); other != nil {
		tests = append(tests, on.has(op(e.key, other.value)))
	}
	if constant.span == nil || !like.isUntyped() {
		return on.some(tests...), nil
	}
	// Text that prints as a Date is held to the time, and only other text to the caller's spelling.
	bound := constant.span.Bound(e.key)
	isPrinted := on.has(op("$regex", calendar.PrintedPattern))
	if text, isText := constant.first().(string); isText && calendar.TextOverreaches(e.key, text, bound) {
		tests[0] = on.some(on.all(tests[0], on.not(isPrinted)), on.has(op(e.key, calendar.Print(bound))))
	}
	tests = append(tests, on.all(isPrinted, on.during([]calendar.Span{calendar.Passing(e.key, bound)})))
	return on.some(tests...), m.checkTerms()
}

// orByHabit widens the test of a key such as "length" or "id". Where no such key is there, a list's
// size or a pointer's stored key is tested in its place.
func (m matcher) orByHabit(r route, spec gjson.Result, byKey bson.D) (bson.D, error) {
	parent, key := r.last()
	if len(parent.segments) == 0 && key == lengthKey {
		return byKey, nil
	}
	on := field{m.compiler, r.segments}
	lacksKey := on.has(op("$exists", false))
	if key == lengthKey {
		list := field{m.compiler, parent.segments}
		bySize, ok := list.hasLength(spec)
		if !ok {
			return byKey, nil
		}
		return on.either(on.all(lacksKey, list.has(op("$type", "array"))), bySize, byKey), m.checkTerms()
	}
	// The condition is compiled a second time, and so is each one like it inside.
	if err := m.grow(load.ParsedSize(spec.Raw) + constantCopies*len(spec.Raw)); err != nil {
		return nil, err
	}
	stored := r
	stored.segments = append(slices.Clone(parent.segments), printedPointerKeys[key])
	stored.value = textShape
	byStoredKey, err := m.at(stored, spec)
	if err != nil {
		return nil, err
	}
	holdsPointer := op(strings.Join(append(slices.Clone(parent.segments), "__type"), "."), "Pointer")
	return on.either(on.all(lacksKey, holdsPointer), byStoredKey, byKey), nil
}

func isOperator(e entry) bool { return strings.HasPrefix(e.key, "$") }

func isLogical(e entry) bool { return extjson.IsLogical(e.key) }

func holdsOperators(value gjson.Result) bool { return !isDate(value) && extjson.HasDollarKey(value) }

func holdsLogic(value gjson.Result) bool { return slices.ContainsFunc(entries(value), isLogical) }
