package security

import (
	"cmp"
	"encoding/base64"
	"iter"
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
		return e.holdsAt(c, valuesAt(column, c.Path.Inside))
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

// storedValues are some of a row's values. They can be gone through more than once.
type storedValues = iter.Seq[gjson.Result]

func some(values storedValues, test func(gjson.Result) bool) bool {
	for value := range values {
		if test(value) {
			return true
		}
	}
	return false
}

// itemsOf is [gjson.Result.Array], one at a time.
func itemsOf(value gjson.Result) storedValues {
	return func(yield func(gjson.Result) bool) {
		if value.IsArray() {
			value.ForEach(func(_, item gjson.Result) bool { return yield(item) })
		} else if value.Type != gjson.Null {
			yield(value)
		}
	}
}

// valuesAt follows a path as MongoDB does, through every member of an array on the way.
func valuesAt(value gjson.Result, path []string) storedValues {
	return func(yield func(gjson.Result) bool) { yieldValuesAt(value, path, yield) }
}

func yieldValuesAt(value gjson.Result, path []string, yield func(gjson.Result) bool) (wantsMore bool) {
	if len(path) == 0 {
		return yield(value)
	}
	if !value.IsArray() {
		return yieldValuesAt(member(value, path[0]), path[1:], yield)
	}
	wanted := positionOf(path[0])
	wantsMore = true
	value.ForEach(func(position, item gjson.Result) bool {
		if int(position.Num) == wanted {
			wantsMore = yieldValuesAt(item, path[1:], yield)
		} else if kindOfStored(item) == KindObject {
			wantsMore = yieldValuesAt(item, path, yield)
		}
		return wantsMore
	})
	return wantsMore
}

// positionOf returns a negative number for a key that is no position in a list.
func positionOf(key string) int {
	position, err := strconv.Atoi(key)
	if err != nil || strconv.Itoa(position) != key {
		return -1
	}
	return position
}

// holdsAt evaluates a condition on the values found at its path.
func (e evaluation) holdsAt(c Condition, found storedValues) bool {
	members := func(yield func(gjson.Result) bool) {
		stops := func(value gjson.Result) bool { return !yield(value) }
		some(found, func(value gjson.Result) bool {
			if value.IsArray() && some(itemsOf(value), stops) {
				return true
			}
			return c.Op != ContainedBy && stops(value)
		})
	}
	return e.holds(c, found, members)
}

// holds evaluates a condition, given the values at its path and those that it compares: the same,
// and the members of each that is a list.
func (e evaluation) holds(c Condition, found, members storedValues) bool {
	if e.isStopped() {
		return false
	}
	listed := func(stored gjson.Result) bool {
		return slices.ContainsFunc(c.Values, func(value Value) bool { return e.isStopped() || c.equals(stored, value) })
	}
	held := func(value Value) bool {
		return !e.isStopped() && some(members, func(stored gjson.Result) bool { return c.equals(stored, value) })
	}
	switch c.Op {
	case Exists:
		return some(found, gjson.Result.Exists) == c.Values[0]
	case Size, ElemMatch:
		return some(found, func(stored gjson.Result) bool { return e.acceptsList(c, stored) })
	case HasType:
		return some(members, c.hasType)
	case Modulo:
		return some(members, c.leavesRemainder)
	case Equal, In:
		return some(members, listed)
	case NotEqual, NotIn:
		return !some(members, listed)
	case ContainedBy:
		return !some(members, func(stored gjson.Result) bool { return !listed(stored) })
	case ContainsAll:
		return every(c.Values, held)
	}
	return some(members, c.accepts)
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
