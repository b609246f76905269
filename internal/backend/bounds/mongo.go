package bounds

import (
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// maxPeriods bounds the periods of one condition that each get ranges of their own.
const maxPeriods = 8

// Mongo is what Parse's operators can say to MongoDB. In the bounds of a string, a date or a pointer,
// each branch has a test that an index on the path serves.
type Mongo struct {
	// ThroughParse is set if the filter passes through Parse Server, which refuses unusual keys.
	ThroughParse bool
	// MaxPointers is how many pointers may be listed for the bare ids of one condition, so that
	// fewer rows are in doubt.
	MaxPointers int
	// LosesNestedObjects is set for a Parse Server that garbles the objects of a $containedBy on a dotted path.
	LosesNestedObjects bool
}

// Takes implements [Dialect].
func (m Mongo) Takes(c security.Condition) bool {
	return IsSpellable(c) && (!m.ThroughParse || HasPlainKeys(c.Path)) && !m.garbles(c)
}

func (m Mongo) garbles(c security.Condition) bool {
	return m.LosesNestedObjects && c.Op == security.ContainedBy && HasNestedObject(c)
}

// HasNestedObject reports whether a condition on a dotted path has a value that is sent as an object or a list.
func HasNestedObject(c security.Condition) bool {
	return len(c.Path.Inside) > 0 && slices.ContainsFunc(c.Values, IsSentAsObject)
}

// IsSentAsObject is false of Dates and Bytes, which Parse Server converts wherever they are.
func IsSentAsObject(value security.Value) bool {
	switch value.(type) {
	case security.Pointer, security.File, security.GeoPoint, security.List, security.Object:
		return true
	}
	return false
}

// Enclose implements [Dialect].
func (m Mongo) Enclose(c security.Condition) Bounds {
	_, takesTwoColumns := c.OtherColumn()
	switch {
	case m.ThroughParse && !HasPlainKeys(c.Path):
		return Unknown(c, plainStart(c.Path))
	case takesTwoColumns, c.Op == security.HasType, c.Op == security.Modulo:
		return Unknown(c, c.Path)
	case c.Op == security.Size:
		return lengthBounds(c)
	case c.Op == security.ElemMatch:
		return m.someMember(c)
	case c.Op == security.ContainedBy:
		return m.containedBy(c)
	case c.Op == security.Equal, c.Op == security.In:
		return m.oneOf(c.Path, Sort(c.Values))
	}
	bound, _ := c.Values[0].(security.Span)
	return timeRange(c.Path, c.Op, bound.First)
}

func (m Mongo) oneOf(path security.Path, values Values) Bounds {
	spelled := values.Plain
	if holdsAnyValue(path) {
		spelled, _ = values.Spelled(m.MaxPointers)
	}
	return or(Exactly(equalsAny(path, spelled)), m.otherForms(path, values))
}

// otherForms bounds the stored values that a list of values does not find.
func (m Mongo) otherForms(path security.Path, values Values) Bounds {
	branches := []Bounds{
		Exactly(spelledInstants(path, values.Instants)),
		Partly(Nothing, m.reorderedPointers(path, values)),
		Partly(Nothing, m.pointersByID(path, values)),
		periods(path, values.Periods),
	}
	for _, whole := range values.Wholes {
		branches = append(branches, m.whole(path, whole, 0))
	}
	return or(branches...)
}

// holdsAnyValue reports whether Parse passes on a list, an object or a pointer that the path is
// compared with.
func holdsAnyValue(path security.Path) bool {
	return path.Field.Type == security.TypeArray || len(path.Inside) > 0
}

// holdsObject matches an object at the path. Values of other types are outside the range.
func holdsObject(path security.Path) security.Filter {
	if !holdsAnyValue(path) {
		return nil
	}
	return compare(path, security.GreaterOrEqual, security.Object{})
}

// Objects sort by their keys in order, so the pointers that Parse Server wrote lie between these two.
var firstPointer, lastPointer = security.Pointer{Class: "0", ID: "0"}, security.Pointer{Class: "~", ID: "0"}

// reorderedPointers matches at least the pointers that an import stored with their keys in another order.
func (m Mongo) reorderedPointers(path security.Path, values Values) security.Filter {
	var ids []security.Value
	for _, value := range values.Pointers {
		pointer, _ := value.(security.Pointer)
		ids = append(ids, pointer.ID)
	}
	hasID := m.hasID(path, ids, values)
	if !holdsAnyValue(path) {
		return hasID
	}
	return security.Or(
		security.And(compare(path, security.Less, firstPointer), hasID),
		security.And(compare(path, security.Greater, lastPointer), hasID),
	)
}

func (m Mongo) pointersByID(path security.Path, values Values) security.Filter {
	var ids []security.Value
	for _, reference := range values.IDs {
		ids = append(ids, reference.ID)
	}
	return security.And(holdsObject(path), m.hasID(path, ids, values))
}

// hasID matches at least the objects with one of the ids. Through Parse Server, the number of rows in
// doubt shows in a refusal, so there each concealed pointer is in doubt whatever its id.
func (m Mongo) hasID(path security.Path, ids []security.Value, values Values) security.Filter {
	hasID := equalsAny(path.Below("objectId"), ids)
	if !m.ThroughParse || ids == nil {
		return hasID
	}
	var concealed []security.Value
	for _, class := range values.Classes().Concealed {
		concealed = append(concealed, class)
	}
	return security.Or(hasID, equalsAny(path.Below("className"), concealed))
}

// spelledDate matches a Date that is stored in Parse's spelling, as one is inside an object that was
// added to a list, and whose iso passes a test.
func spelledDate(path security.Path, iso security.Filter) security.Filter {
	return security.And(holdsObject(path), compare(path.Below("__type"), security.Equal, "Date"), iso)
}

func spelledInstants(path security.Path, instants []security.Value) security.Filter {
	var spellings []security.Value
	for _, value := range instants {
		at, _ := value.(time.Time)
		spellings = append(spellings, at, security.FormatTime(at), at.UTC().Format(time.RFC3339Nano))
	}
	return spelledDate(path, equalsAny(path.Below("iso"), spellings))
}

func dateRange(path security.Path, op security.Operator, bound time.Time) security.Filter {
	iso := path.Below("iso")
	inRange := security.Or(compare(iso, op, bound), compare(iso, op, security.FormatTime(bound)))
	return security.Or(compare(path, op, bound), spelledDate(path, inRange))
}

var opposites = map[security.Operator]security.Operator{
	security.Less: security.GreaterOrEqual, security.LessOrEqual: security.Greater,
	security.Greater: security.LessOrEqual, security.GreaterOrEqual: security.Less,
}

// timeRange bounds a range on Dates and on text that prints as one. One member of a list could pass the
// range while another has the form, so a list with text on both sides of the bound is in doubt.
func timeRange(path security.Path, op security.Operator, bound time.Time) Bounds {
	inRange := printedRange(path, op, bound)
	outside := compare(path, opposites[op], security.FormatTime(bound))
	return or(Exactly(dateRange(path, op, bound)), Bounds{
		Certain:  security.And(inRange, security.Not(outside)),
		Possible: inRange,
		Doubtful: security.And(inRange, outside),
	})
}

// printedRange matches at least the text in the range that prints as a Date.
func printedRange(path security.Path, op security.Operator, bound time.Time) security.Filter {
	isPrinted := compare(path, security.Matches, security.Regex{Pattern: calendar.PrintedPattern})
	return security.And(compare(path, op, security.FormatTime(bound)), isPrinted)
}

// periods bounds a test for a Date in one of the spans. Two members of a list could each pass one end,
// so a row is sure only if none of its dates lies outside.
func periods(path security.Path, spans []security.Span) Bounds {
	if len(spans) > maxPeriods {
		hull := spans[0]
		for _, span := range spans {
			hull.First = slices.MinFunc([]time.Time{hull.First, span.First}, time.Time.Compare)
			hull.Last = slices.MaxFunc([]time.Time{hull.Last, span.Last}, time.Time.Compare)
		}
		return Partly(Nothing, reaches(path, hull))
	}
	var branches []Bounds
	for _, span := range spans {
		inside := reaches(path, span)
		outside := security.Or(
			timeRange(path, security.Less, span.First).Possible,
			timeRange(path, security.Greater, span.Last).Possible,
		)
		branches = append(branches, Bounds{
			Certain:  security.And(inside, security.Not(outside)),
			Possible: inside,
			Doubtful: security.And(inside, outside),
		})
	}
	return or(branches...)
}

func reaches(path security.Path, span security.Span) security.Filter {
	return security.And(
		timeRange(path, security.GreaterOrEqual, span.First).Possible,
		timeRange(path, security.LessOrEqual, span.Last).Possible,
	)
}

// containedBy is sure of a list whose members are all stored as listed. Any other that matches has a
// member that only some other form finds.
func (m Mongo) containedBy(c security.Condition) Bounds {
	values := Sort(c.Values)
	if values.Wholes != nil || !findsMembers(c.Path) {
		return Unknown(c, c.Path)
	}
	spelled, _ := values.Spelled(m.MaxPointers)
	listed := security.Condition{Path: c.Path, Op: security.ContainedBy, Values: spelled}
	if m.garbles(listed) {
		return Unknown(c, c.Path)
	}
	return Partly(listed, m.otherForms(c.Path, values).Possible)
}
