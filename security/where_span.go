package security

import (
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
)

// A caller's day or month is a calendar.Span while a condition is being parsed. It leaves the parser
// as ranges of instants or, inside an Object or Array, as a [Span].

// maxSpans bounds the separate periods in one filter, each of which is a range to test.
const maxSpans = 1000

// comparand reads what a path is compared with. It is [whereParser.value], but for a caller it keeps
// the whole of a period and every digit of a number.
func (p whereParser) comparand(path Path, operand gjson.Result) (Value, error) {
	isUntyped := path.Nested() || path.Field.Type == ""
	isWholeObject := path.Field.Type == TypeObject && len(path.Inside) == 0
	switch {
	case p.byOperator, isWholeObject:
	case path.Field.Type == TypeDate, isUntyped && statesDate(operand):
		if span, ok := calendar.Read(extjson.DateText(operand), p.view.access.now); ok && !holdsOperators(operand) {
			return spanValue(span), nil
		}
	case path.Field.Type == TypeNumber, isUntyped && operand.Type == gjson.Number:
		if number, ok, err := readNumber(path, operand); ok {
			return number, err
		}
	}
	return p.value(path, operand)
}

func statesDate(operand gjson.Result) bool {
	return FieldType(extjson.TypeTag(operand)) == TypeDate || memberText(operand, "$date", "$relativeTime") != ""
}

func spanValue(span calendar.Span) Value {
	if span.IsInstant() {
		return span.First
	}
	return span
}

// otherReading returns the date, period or number that a caller's string inside an Object or Array may
// stand for, beside its text.
func (p whereParser) otherReading(path Path, value Value) (Value, bool) {
	text, isText := value.(string)
	if !isText || !path.Nested() {
		return nil, false
	}
	if number, ok := numbers.NonFinite(text); ok {
		return number, true
	}
	span, ok := calendar.ReadUntyped(text, p.view.access.now)
	return spanValue(span), ok
}

// withOtherReadings adds what the strings among some values may stand for in a test of equality. In the
// operator's filters that is only a date that prints as the string.
func (p whereParser) withOtherReadings(path Path, values []Value) []Value {
	values = p.withUnguardedCells(path, values)
	for _, value := range values {
		reading, ok := p.otherReading(path, value)
		if at, isInstant := reading.(time.Time); p.byOperator {
			ok = ok && isInstant && FormatTime(at) == value
		}
		if ok {
			values = append(values, reading)
		}
	}
	return values
}

// inRange parses $lt, $lte, $gt or $gte. Inside an Object or Array the schema cannot tell a date from
// its text, and both print alike.
func (p whereParser) inRange(path Path, op Operator, operand gjson.Result, value Value) Filter {
	condition := Condition{path, op, []Value{boundOf(op, value)}}
	reading, ok := p.otherReading(path, value)
	if p.byOperator {
		reading, ok = calendar.ParseFixed(operand.Str, p.view.access.now)
		ok = ok && path.Nested()
	}
	if !ok {
		return condition
	}
	bound := boundOf(op, reading)
	byReading := Condition{path, op, []Value{bound}}
	at, isTime := bound.(time.Time)
	text, _ := value.(string)
	if p.byOperator || !isTime || !calendar.TextOverreaches(string(op), text, at) {
		return Any{condition, byReading}
	}
	// Text that prints as a Date is held to the time, and only other text to the caller's spelling.
	isPrinted := Condition{path, Matches, []Value{Regex{Pattern: calendar.PrintedPattern, compiled: printedTime}}}
	return Any{All{condition, None{isPrinted}}, Condition{path, op, []Value{FormatTime(at)}}, byReading}
}

func boundOf(op Operator, value Value) Value {
	if span, isSpan := value.(calendar.Span); isSpan {
		return span.Bound(string(op))
	}
	return value
}

// hasSeveralReadings reports whether a member of a caller's $all needs a condition of its own.
func (p whereParser) hasSeveralReadings(path Path, item gjson.Result) bool {
	if p.byOperator {
		return false
	}
	_, hasOther := p.otherReading(path, item.Value())
	return hasOther || statesDate(item)
}

// withoutSpans returns a test of equality in which each period has become a range.
func (p whereParser) withoutSpans(c Condition) (Filter, error) {
	var spans []calendar.Span
	var others []Value
	for _, value := range c.Values {
		if span, isSpan := value.(calendar.Span); isSpan {
			spans = append(spans, span)
		} else {
			others = append(others, value)
		}
	}
	if spans == nil {
		return c, nil
	}
	spans = calendar.Merge(spans)
	p.spent.spans += len(spans)
	if p.spent.spans > maxSpans {
		return nil, Errorf(InvalidQuery,
			"The filter lists more than %d separate days or periods. Use $gte and $lte on %s, or split the call.",
			maxSpans, c.Path)
	}
	if c.Path.isLoose() {
		return withSpans(c, others, spans), nil
	}
	var branches []Filter
	if others != nil {
		branches = append(branches, Condition{c.Path, In, others})
	}
	for _, span := range spans {
		branches = append(branches, during(c.Path, span))
	}
	if c.Op == NotEqual || c.Op == NotIn {
		return nor(branches), nil
	}
	return or(branches), nil
}

// during matches the rows with a date in the span at the path.
func during(path Path, span calendar.Span) Filter {
	return All{
		Condition{path, GreaterOrEqual, []Value{span.First}},
		Condition{path, LessOrEqual, []Value{span.Last}},
	}
}
