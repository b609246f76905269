package tools

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const maxGroupTests = 100

var comparisonsByName = map[string]security.Operator{
	"eq": security.Equal, "=": security.Equal, "==": security.Equal,
	"ne": security.NotEqual, "!=": security.NotEqual, "<>": security.NotEqual,
	"lt": security.Less, "<": security.Less, "lte": security.LessOrEqual, "<=": security.LessOrEqual,
	"gt": security.Greater, ">": security.Greater, "gte": security.GreaterOrEqual, ">=": security.GreaterOrEqual,
	"in": security.In, "nin": security.NotIn,
}

var (
	// comparisonText finds the parts of "count > 5".
	comparisonText  = regexp.MustCompile(`^\s*(.*?)\s*(>=|<=|<>|!=|==|=|>|<)\s*(.+?)\s*$`)
	conjunctionText = regexp.MustCompile(`(?i)\s+and\s+`)
)

// groupTest is a filter on groups: a comparison of one measure, or else all or any of its members.
type groupTest struct {
	members []*groupTest
	isAny   bool

	measure *measure
	op      security.Operator
	operand gjson.Result
	// number is the operand, if that is one. It is read once, since an exact one is slow to read.
	number quantity
	// span is set if the operand spells a date.
	span *calendar.Span
}

// havingReader reads the having argument.
type havingReader struct {
	*grouping
	tests int
}

func (g *grouping) readHaving(raw json.RawMessage) error {
	if raw == nil {
		return nil
	}
	var err error
	g.having, err = (&havingReader{grouping: g}).filter(gjson.ParseBytes(raw))
	return err
}

func (r *havingReader) mistake(cause string) error {
	return invalidArgument(`%s Write having like {%q: {"$gt": 5}}, with $gt $gte $lt $lte $eq $ne $in $nin $and $or.`,
		cause, r.measures[0].name)
}

// filter reads an object, text such as "count > 5", or a list of those that must all hold.
func (r *havingReader) filter(written gjson.Result) (*groupTest, error) {
	if written.Type == gjson.String {
		return r.text(written.Str)
	}
	if written.Type != gjson.JSON {
		return nil, r.mistake(names.Quote(written.Raw) + " is not a filter.")
	}
	all, err := r.newTest()
	if err != nil {
		return nil, err
	}
	for key, value := range written.ForEach {
		member, err := r.member(written, key.Str, value)
		if err != nil {
			return nil, err
		}
		all.members = append(all.members, member)
	}
	return all, nil
}

func (r *havingReader) newTest() (*groupTest, error) {
	r.tests++
	if r.tests > maxGroupTests {
		return nil, invalidArgument("Argument having takes at most %d conditions.", maxGroupTests)
	}
	return &groupTest{}, nil
}

func (r *havingReader) member(parent gjson.Result, key string, value gjson.Result) (*groupTest, error) {
	switch {
	case parent.IsArray():
		return r.filter(value)
	case key == "$and" || key == "$or":
		if len(value.Array()) == 0 || !value.IsArray() {
			return nil, r.mistake(key + " takes a list of filters.")
		}
		test, err := r.filter(value)
		if err == nil {
			test.isAny = key == "$or"
		}
		return test, err
	case comparisonsByName[strings.TrimPrefix(key, "$")] != "":
		return r.comparison(r.measures[0], key, value)
	}
	m, err := r.measureIn(key)
	if err != nil {
		return nil, err
	}
	if !value.IsObject() || extjson.DateText(value) != "" {
		return r.comparison(m, "eq", value)
	}
	all := &groupTest{}
	for op, operand := range value.ForEach {
		test, err := r.comparison(m, op.Str, operand)
		if err != nil {
			return nil, err
		}
		all.members = append(all.members, test)
	}
	if all.members == nil {
		return nil, r.mistake(names.Quote(key) + " is compared with nothing.")
	}
	return all, nil
}

func (r *havingReader) text(written string) (*groupTest, error) {
	all := &groupTest{}
	for _, clause := range conjunctionText.Split(written, -1) {
		parts := comparisonText.FindStringSubmatch(clause)
		if parts == nil || strings.ContainsAny(parts[3], "<>=") {
			return nil, r.mistake(names.Quote(clause) + " is not one comparison.")
		}
		m, err := r.measureIn(parts[1])
		if err != nil {
			return nil, err
		}
		operand := gjson.Parse(compactjson.String(strings.Trim(parts[3], `'"`)))
		test, err := r.comparison(m, parts[2], operand)
		if err != nil {
			return nil, err
		}
		all.members = append(all.members, test)
	}
	return all, nil
}

func (r *havingReader) measureIn(name string) (*measure, error) {
	if name == "" {
		return r.measures[0], nil
	}
	m, err := r.measureNamed(name)
	if err == nil && m == nil {
		return nil, r.mistake(names.Quote(name) + " names no one measure. A condition on a field goes in where.")
	}
	return m, err
}

func (r *havingReader) comparison(m *measure, op string, operand gjson.Result) (*groupTest, error) {
	test, err := r.newTest()
	if err != nil {
		return nil, err
	}
	operator := comparisonsByName[strings.TrimPrefix(op, "$")]
	if operator == "" {
		return nil, r.mistake(names.Quote(op) + " is not a comparison.")
	}
	if operator.TakesList() {
		return r.listed(m, operator, operand)
	}
	test.measure = m
	test.op = operator
	if !r.readOperand(test, operand) {
		return nil, r.mistake(m.name + " cannot be compared with " + names.Quote(operand.Raw) + ".")
	}
	test.number, _ = readQuantity(test.operand)
	return test, nil
}

// listed reads $in and $nin.
func (r *havingReader) listed(m *measure, operator security.Operator, operands gjson.Result) (*groupTest, error) {
	test := &groupTest{isAny: operator == security.In}
	op := "ne"
	if test.isAny {
		op = "eq"
	}
	for _, operand := range operands.Array() {
		member, err := r.comparison(m, op, operand)
		if err != nil {
			return nil, err
		}
		test.members = append(test.members, member)
	}
	return test, nil
}

// readOperand reports whether the operand is of a type that the measure can have.
func (r *havingReader) readOperand(test *groupTest, operand gjson.Result) bool {
	test.operand = operand
	if operand.Type == gjson.Null {
		return test.op == security.Equal || test.op == security.NotEqual
	}
	kind := security.TypeNumber
	if test.measure.isExtreme() {
		kind = test.measure.of.place.field.Type
	}
	switch kind {
	case security.TypeString:
		return operand.Type == gjson.String
	case security.TypeNumber:
		if quoted := gjson.Parse(operand.Str); quoted.Type == gjson.Number && gjson.Valid(operand.Str) {
			test.operand = quoted
		}
		_, isNumber := readQuantity(test.operand)
		return isNumber
	}
	if span, isDate := calendar.Read(extjson.DateText(operand), r.view.Access().Now()); isDate {
		test.span = &span
	}
	if kind == security.TypeDate {
		return test.span != nil
	}
	return test.span != nil || operand.Type == gjson.String || operand.Type == gjson.Number
}

func (t *groupTest) holds(g *group) bool {
	if t.measure != nil {
		return t.accepts(g.values[t.measure.index])
	}
	if t.isAny {
		return slices.ContainsFunc(t.members, func(member *groupTest) bool { return member.holds(g) })
	}
	return !slices.ContainsFunc(t.members, func(member *groupTest) bool { return !member.holds(g) })
}

// accepts compares as a filter on rows does: a value of another type only ever differs.
func (t *groupTest) accepts(value gjson.Result) bool {
	order, sameType := t.compare(value)
	if !sameType {
		return t.op == security.NotEqual
	}
	switch t.op {
	case security.Equal:
		return order == 0
	case security.NotEqual:
		return order != 0
	case security.Less:
		return order < 0
	case security.LessOrEqual:
		return order <= 0
	case security.Greater:
		return order > 0
	}
	return order >= 0
}

func (t *groupTest) compare(value gjson.Result) (order int, sameType bool) {
	if at, isDate := instantOf(value); isDate && t.span != nil {
		isEquality := t.op == security.Equal || t.op == security.NotEqual
		if isEquality && t.span.Holds(at) {
			return 0, true
		}
		return at.Compare(t.span.Bound(string(t.op))), true
	}
	isText := t.measure.givesText()
	if !isText && (value.Str == numbers.NaN) != (t.operand.Str == numbers.NaN) {
		return 0, false
	}
	kind := rank(value, isText)
	if kind != rank(t.operand, isText) {
		return 0, false
	}
	if kind == rankNumber {
		number, _ := readQuantity(value)
		return number.compare(t.number), true
	}
	return compareValues(value, t.operand, isText), true
}

// onCount returns the test as a $match on the count of rows. It reports false if it reads anything else.
func (t *groupTest) onCount() (expression, bool) {
	if t.measure != nil {
		isPlain := t.measure.of == nil && t.operand.Type == gjson.Number
		return expression{summaryCount: expression{string(t.op): json.RawMessage(t.operand.Raw)}}, isPlain
	}
	var members []expression
	for _, member := range t.members {
		match, ok := member.onCount()
		if !ok {
			return nil, false
		}
		members = append(members, match)
	}
	if len(members) == 1 {
		return members[0], true
	}
	if t.isAny {
		return expression{"$or": members}, members != nil
	}
	return expression{"$and": members}, members != nil
}
