package pipeline

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// maxTerms bounds the tests that a pipeline's constants grow into, one for each reading and each list
// that a path may cross.
const maxTerms = 100_000

// subject is what a filter tests. The query language has one syntax for a field, and another for the
// member that $elemMatch is looking at.
type subject interface {
	has(operators bson.D) bson.D
	all(tests ...bson.D) bson.D
	some(tests ...bson.D) bson.D
	not(test bson.D) bson.D
	// during tests for a date in one of the spans.
	during(spans []calendar.Span) bson.D
	// pointsTo tests for a pointer with one of the ids.
	pointsTo(ids []string) bson.D
	// isList tests for a list of just these items. It returns nil where the language cannot.
	isList(items []meaning) bson.D
}

// equals returns the test for any of the alternatives.
func equals(on subject, wanted alternatives) bson.D {
	tests := []bson.D{on.has(op("$in", wanted.values))}
	if wanted.spans != nil {
		tests = append(tests, on.during(wanted.spans))
	}
	if wanted.ids != nil {
		tests = append(tests, on.pointsTo(wanted.ids))
	}
	for _, items := range wanted.lists {
		if test := on.isList(items); test != nil {
			tests = append(tests, test)
		}
	}
	return on.some(tests...)
}

// spend counts terms, and reports whether they may still be written. [compiler.checkTerms] has the error.
func (c *compiler) spend(terms int) bool {
	c.terms += terms
	return c.terms <= maxTerms && c.grow(terms*termBytes) == nil
}

func (c *compiler) checkTerms() error {
	if c.terms > maxTerms {
		return blocked("The pipeline compares lists and Objects with too many values. " +
			"Use fewer, or $unwind first and test a shorter path.")
	}
	return c.overgrown
}

// field is the subject at a path.
type field struct {
	*compiler
	segments []string
}

func (f field) path() string { return strings.Join(f.segments, ".") }

func (f field) below(key string) field {
	return field{f.compiler, append(slices.Clone(f.segments), key)}
}

func (f field) has(operators bson.D) bson.D { return op(f.path(), operators) }

func (field) all(tests ...bson.D) bson.D { return joinedBy("$and", tests) }

func (field) some(tests ...bson.D) bson.D { return joinedBy("$or", tests) }

func (field) not(test bson.D) bson.D { return op("$nor", bson.A{test}) }

// either returns one test for the documents that pass a condition, and another for the rest.
func (f field) either(condition, then, otherwise bson.D) bson.D {
	return f.some(f.all(condition, then), f.all(f.not(condition), otherwise))
}

func joinedBy(operator string, tests []bson.D) bson.D {
	if len(tests) == 1 {
		return tests[0]
	}
	return op(operator, tests)
}

func (f field) isNoList() bson.D { return f.has(op("$not", op("$type", "array"))) }

// onOne holds a test of several parts to one value, where MongoDB would let each part pick another
// member of a list that the path crosses. It tries each list as the last one, and gives the test the
// path from that list's member. The size is how many terms the test has.
func (f field) onOne(size int, test func(rest field) bson.D) bson.D {
	if !f.spend(size * len(f.segments)) {
		return nil
	}
	var ways []bson.D
	for start, segment := range f.segments {
		if start > 0 && names.IsPosition(segment) {
			continue
		}
		rest := field{f.compiler, f.segments[start:]}
		parts := []bson.D{test(rest)}
		for end := 1; end < len(rest.segments); end++ {
			if !names.IsPosition(rest.segments[end]) {
				parts = append(parts, field{f.compiler, rest.segments[:end]}.isNoList())
			}
		}
		way := f.all(parts...)
		if start > 0 {
			way = field{f.compiler, f.segments[:start]}.has(op("$elemMatch", way))
		}
		ways = append(ways, way)
	}
	return f.some(ways...)
}

func (f field) during(spans []calendar.Span) bson.D {
	if f.grow(len(spans)*len(f.segments)*testBytes) != nil {
		return nil
	}
	return f.onOne(2*len(spans), func(rest field) bson.D {
		var tests []bson.D
		for _, span := range spans {
			for _, between := range rangesOf(span) {
				tests = append(tests, rest.has(op("$elemMatch", between)), f.all(rest.has(between), rest.isNoList()))
			}
		}
		return f.some(tests...)
	})
}

// rangesOf returns the operators for a Date in the span, and those for text that prints as one.
func rangesOf(span calendar.Span) []bson.D {
	first, last := calendar.Print(span.First), calendar.Print(span.Last)
	return []bson.D{
		document("$gte", span.First, "$lte", span.Last),
		document("$gte", first, "$lte", last, "$regex", calendar.PrintedPattern),
	}
}

func (f field) pointsTo(ids []string) bson.D {
	among := op("$in", ids)
	exactly := f.onOne(len(ids), func(rest field) bson.D {
		inList := rest.has(op("$elemMatch", document("__type", "Pointer", objectID, among)))
		isPointer := rest.below("__type").has(op("$eq", "Pointer"))
		return f.some(inList, f.all(rest.below(objectID).has(among), isPointer, rest.isNoList()))
	})
	// The first test is cheap, and false for most documents.
	return f.all(f.below(objectID).has(among), exactly)
}

func (f field) isList(items []meaning) bson.D {
	return f.onOne(len(items), func(rest field) bson.D {
		tests := []bson.D{rest.has(op("$size", len(items)))}
		for i, item := range items {
			at := rest.below(strconv.Itoa(i))
			if item.items == nil {
				tests = append(tests, at.isNoList())
			}
			tests = append(tests, equals(at, anyOf(item)))
		}
		return f.all(tests...)
	})
}

// hasLength tests the size of a list. It reports false unless the condition only compares with numbers.
func (f field) hasLength(spec gjson.Result) (bson.D, bool) {
	conditions := entries(spec)
	if !holdsOperators(spec) {
		conditions = []entry{{"$eq", spec}}
	}
	size := 0
	for _, e := range conditions {
		isNoNumber := func(item gjson.Result) bool { return item.Type != gjson.Number }
		isKnown := slices.Contains(comparisons, e.key) || e.key == "$in" || e.key == "$nin"
		if !isKnown || len(e.value.Array()) == 0 || slices.ContainsFunc(e.value.Array(), isNoNumber) {
			return nil, false
		}
		size += len(e.value.Array())
	}
	return f.onOne(size, func(list field) bson.D {
		tests := []bson.D{list.has(op("$type", "array"))}
		for _, e := range conditions {
			tests = append(tests, list.comparesLength(e.key, e.value.Array()))
		}
		return f.all(tests...)
	}), true
}

func (f field) comparesLength(operator string, operands []gjson.Result) bson.D {
	n := operands[0].Num
	switch operator {
	case "$gte":
		return f.hasAtLeast(math.Ceil(n))
	case "$gt":
		return f.hasAtLeast(math.Floor(n) + 1)
	case "$lt":
		return f.not(f.comparesLength("$gte", operands))
	case "$lte":
		return f.not(f.comparesLength("$gt", operands))
	case "$ne", "$nin":
		return f.not(f.comparesLength("$in", operands))
	}
	tests := make([]bson.D, len(operands))
	for i := range operands {
		tests[i] = f.all(f.comparesLength("$gte", operands[i:]), f.comparesLength("$lte", operands[i:]))
	}
	return f.some(tests...)
}

func (f field) hasAtLeast(members float64) bson.D {
	if members <= 0 {
		return f.has(op("$exists", true))
	}
	last := int(min(members, math.MaxInt32)) - 1
	return f.below(strconv.Itoa(last)).has(op("$exists", true))
}

// member is the subject of the operators in an $elemMatch. They have no $or, but they have $not, and
// MongoDB applies each operator of an object even if its key repeats.
type member struct{ *compiler }

func (member) has(operators bson.D) bson.D { return operators }

func (member) all(tests ...bson.D) bson.D { return slices.Concat(tests...) }

func (member) not(test bson.D) bson.D { return op("$not", test) }

func (m member) some(tests ...bson.D) bson.D {
	if len(tests) == 1 {
		return tests[0]
	}
	var none bson.D
	for _, test := range tests {
		none = append(none, m.not(test)...)
	}
	return m.not(none)
}

func (m member) during(spans []calendar.Span) bson.D {
	var tests []bson.D
	for _, span := range spans {
		tests = append(tests, rangesOf(span)...)
	}
	return m.some(tests...)
}

// pointsTo lists a pointer to each class, since these operators cannot look inside a member.
func (m member) pointsTo(ids []string) bson.D {
	classes := m.access.Unconcealed()
	if !m.spend(len(ids) * len(classes)) {
		return nil
	}
	pointers := bson.A{}
	for _, class := range classes {
		for _, id := range ids {
			pointers = append(pointers, storedPointer(class, id))
		}
	}
	return op("$in", pointers)
}

func (member) isList([]meaning) bson.D { return nil }
