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
func matches(filter Filter, row gjson.Result) bool {
	return evaluate(filter, func(c Condition) bool {
		column := member(row, c.Path.Field.Name)
		if other, ok := c.OtherColumn(); ok {
			return c.comparesColumns(column, member(row, other.Field.Name))
		}
		return c.matches(valuesAt(column, c.Path.Inside))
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

// valuesAt follows a path as MongoDB does, through every member of an array on the way.
func valuesAt(value gjson.Result, path []string) []gjson.Result {
	if len(path) == 0 {
		return []gjson.Result{value}
	}
	if !value.IsArray() {
		return valuesAt(member(value, path[0]), path[1:])
	}
	var found []gjson.Result
	for position, item := range value.Array() {
		if strconv.Itoa(position) == path[0] {
			found = append(found, valuesAt(item, path[1:])...)
		} else if kindOfStored(item) == KindObject {
			found = append(found, valuesAt(item, path)...)
		}
	}
	return found
}

// matches evaluates the condition on the values found at its path.
func (c Condition) matches(found []gjson.Result) bool {
	var members []gjson.Result
	for _, value := range found {
		if value.IsArray() {
			members = append(members, value.Array()...)
		}
		if c.Op != ContainedBy {
			members = append(members, value)
		}
	}
	return c.holds(found, members)
}

// holds evaluates the condition, given the values at its path and those that it compares: the same,
// and the members of each that is a list.
func (c Condition) holds(found, members []gjson.Result) bool {
	listed := func(stored gjson.Result) bool {
		return slices.ContainsFunc(c.Values, func(value Value) bool { return c.equals(stored, value) })
	}
	held := func(value Value) bool {
		return slices.ContainsFunc(members, func(stored gjson.Result) bool { return c.equals(stored, value) })
	}
	switch c.Op {
	case Exists:
		return slices.ContainsFunc(found, gjson.Result.Exists) == c.Values[0]
	case Size, ElemMatch:
		return slices.ContainsFunc(found, c.acceptsList)
	case HasType:
		return slices.ContainsFunc(members, c.hasType)
	case Modulo:
		return slices.ContainsFunc(members, c.leavesRemainder)
	case Equal, In:
		return slices.ContainsFunc(members, listed)
	case NotEqual, NotIn:
		return !slices.ContainsFunc(members, listed)
	case ContainedBy:
		return every(members, listed)
	case ContainsAll:
		return every(c.Values, held)
	}
	return slices.ContainsFunc(members, c.accepts)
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
