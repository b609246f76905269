package security

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
)

// Row is a row in Parse's REST JSON, as Parse Server would give it to the principal. It still
// holds what policy hides: only [Selection.Shape] makes it fit for a caller.
type Row string

// ID returns the row's objectId.
func (r Row) ID() string { return member(gjson.Parse(string(r)), objectIDField).Str }

// Admits reports whether a row passes the View's narrowing.
func (v *View) Admits(row Row) bool { return matches(v.narrowing, gjson.Parse(string(row))) }

// matches evaluates a filter in memory. A node that takes more than the row never matches;
// the operator's filters, which are all that is evaluated here, cannot hold one.
func matches(filter Filter, row gjson.Result) bool { return evaluation{}.matches(filter, row) }

// An evaluation copies no list, since a row may hold millions of values. Once done is closed, it ends soon
// and its answer means nothing.
type evaluation struct{ done <-chan struct{} }

func (e evaluation) isStopped() bool {
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}

func (e evaluation) matches(filter Filter, row gjson.Result) bool {
	return evaluate(filter, func(c Condition) bool {
		column := member(row, c.Path.Field.Name)
		if other, ok := c.OtherColumn(); ok {
			return c.comparesColumns(column, member(row, other.Field.Name))
		}
		return e.holds(c, subject{value: column, path: c.Path.Inside})
	})
}

// evaluate combines what a test says of each of a filter's conditions.
func evaluate(filter Filter, test func(Condition) bool) bool {
	holds := func(member Filter) bool { return evaluate(member, test) }
	switch node := filter.(type) {
	case nil:
		return true
	case All:
		return every(node, holds)
	case Any:
		return slices.ContainsFunc(node, holds)
	case None:
		return !slices.ContainsFunc(node, holds)
	case Condition:
		return test(node)
	}
	return false
}

// every reports whether all the items pass the test, as they do when there are none.
func every[T any](items []T, test func(T) bool) bool {
	for _, item := range items {
		if !test(item) {
			return false
		}
	}
	return true
}

// someItem reports whether a member of a list passes the test.
func someItem(list gjson.Result, test func(gjson.Result) bool) bool {
	for _, item := range list.ForEach {
		if test(item) {
			return true
		}
	}
	return false
}

// someAt reports whether a value at a path passes the test. It follows the path as MongoDB does,
// through every member of an array on the way.
func someAt(value gjson.Result, path []string, test func(gjson.Result) bool) bool {
	if len(path) == 0 {
		return test(value)
	}
	if !value.IsArray() {
		return someAt(member(value, path[0]), path[1:], test)
	}
	wanted := positionOf(path[0])
	for position, item := range value.ForEach {
		var passes bool
		if int(position.Num) == wanted {
			passes = someAt(item, path[1:], test)
		} else if kindOfStored(item) == KindObject {
			passes = someAt(item, path, test)
		}
		if passes {
			return true
		}
	}
	return false
}

// positionOf returns a negative number for a key that is no position in a list.
func positionOf(key string) int {
	position, err := strconv.Atoi(key)
	if err != nil || strconv.Itoa(position) != key {
		return -1
	}
	return position
}

// A subject is what a condition is about: the values at a path in a stored value.
type subject struct {
	value gjson.Result
	path  []string
	// isWhole keeps a list from being compared by its members.
	isWhole bool
}

func (s subject) someValue(test func(gjson.Result) bool) bool { return someAt(s.value, s.path, test) }

// someCompared tests what an operator compares: the values, and the members of each that is a list.
func (s subject) someCompared(op Operator, test func(gjson.Result) bool) bool {
	return s.someValue(func(value gjson.Result) bool {
		if !s.isWhole && value.IsArray() && someItem(value, test) {
			return true
		}
		return op != ContainedBy && test(value)
	})
}

func (e evaluation) holds(c Condition, s subject) bool {
	if e.isStopped() {
		return false
	}
	listed := func(stored gjson.Result) bool {
		return slices.ContainsFunc(c.Values, func(value Value) bool { return e.isStopped() || c.equals(stored, value) })
	}
	held := func(value Value) bool {
		equals := func(stored gjson.Result) bool { return c.equals(stored, value) }
		return !e.isStopped() && s.someCompared(c.Op, equals)
	}
	switch c.Op {
	case Exists:
		return s.someValue(gjson.Result.Exists) == c.Values[0]
	case Size, ElemMatch:
		return s.someValue(func(stored gjson.Result) bool { return e.acceptsList(c, stored) })
	case HasType:
		return s.someCompared(c.Op, c.hasType)
	case Modulo:
		return s.someCompared(c.Op, c.leavesRemainder)
	case Equal, In:
		return s.someCompared(c.Op, listed)
	case NotEqual, NotIn:
		return !s.someCompared(c.Op, listed)
	case ContainedBy:
		return !s.someCompared(c.Op, func(stored gjson.Result) bool { return !listed(stored) })
	case ContainsAll:
		return every(c.Values, held)
	}
	return s.someCompared(c.Op, func(stored gjson.Result) bool { return e.isStopped() || c.accepts(stored) })
}

// accepts evaluates a range or a pattern.
func (c Condition) accepts(stored gjson.Result) bool {
	if regex, ok := c.Values[0].(Regex); ok {
		return regex.compiled != nil && stored.Type == gjson.String && regex.compiled.MatchString(stored.Str)
	}
	order, sameType := c.compare(stored, c.Values[0])
	return sameType && c.Op.admits(order)
}

// admits reports whether a range holds of a value that compares so with its bound.
func (op Operator) admits(order int) bool {
	switch op {
	case Less:
		return order < 0
	case LessOrEqual:
		return order <= 0
	case Greater:
		return order > 0
	}
	return order >= 0
}

func (c Condition) equals(stored gjson.Result, value Value) bool {
	if equal, isNested := c.equalsNested(stored, value); isNested {
		return equal
	}
	switch want := value.(type) {
	case nil:
		return stored.Type == gjson.Null
	case bool:
		return stored.IsBool() && stored.Bool() == want
	case Pointer:
		return member(stored, objectIDField).Str == want.ID && member(stored, "className").Str == want.Class
	case GeoPoint:
		point, ok := readGeoPoint(stored)
		return ok && point == want
	case File:
		return member(stored, "name").Str == want.Name
	case []byte:
		return stored.IsObject() && member(stored, "base64").Str == base64.StdEncoding.EncodeToString(want)
	case string:
		// With no schema a column may be a Pointer, which Parse matches by a bare id.
		if c.Path.Field.Type == "" && len(c.Path.Inside) == 0 && member(stored, "className").Exists() {
			return member(stored, objectIDField).Str == want
		}
	}
	order, sameType := c.compare(stored, value)
	return sameType && order == 0
}

func (c Condition) compare(stored gjson.Result, value Value) (order int, sameType bool) {
	switch want := value.(type) {
	case string:
		return cmp.Compare(stored.Str, want), stored.Type == gjson.String
	case float64, Decimal:
		return compareNumber(stored, want)
	case Span:
		return compareTime(stored, want.First)
	case time.Time:
		iso := member(stored, "iso").Str
		// Parse gives createdAt and updatedAt as bare text.
		if iso == "" && c.Path.Field.Type == TypeDate {
			iso = stored.Str
		}
		at, err := time.Parse(time.RFC3339, iso)
		return at.Compare(want), err == nil
	}
	return 0, false
}
