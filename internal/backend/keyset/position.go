// Package keyset names a place in an ordered query, so that the next page starts there whatever
// rows have come or gone. It does no I/O, and must keep no value that the caller cannot see.
package keyset

import (
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	objectID  = "objectId"
	createdAt = "createdAt"
	updatedAt = "updatedAt"
)

// Position is a row's value for each key of an order, or for all but the last.
type Position []security.Value

// Order is a query's order on one kind of database.
type Order struct {
	Keys []security.Sort
	// NullsLast is set for PostgreSQL. MongoDB puts a missing value before all others.
	NullsLast bool
}

// comparedTypes are the columns that a filter compares as an order does. With no schema a type is "".
var comparedTypes = []security.FieldType{
	security.TypeString, security.TypeNumber, security.TypeDate, security.TypeBoolean, security.TypePointer,
	security.TypeObject, "",
}

// IsComparable reports whether a filter can tell the rows before a position from those after it.
func (o Order) IsComparable() bool {
	for _, key := range o.Keys {
		// Parse Server on PostgreSQL sorts the inside of an Object as JSON, and compares it as text.
		if !slices.Contains(comparedTypes, key.Path.Field.Type) || o.NullsLast && len(key.Path.Inside) > 0 {
			return false
		}
	}
	return len(o.Keys) > 0
}

// HasAppKey reports whether a key is a column of the app's own, which can be missing or be edited.
func (o Order) HasAppKey() bool {
	return slices.ContainsFunc(o.Keys, func(key security.Sort) bool { return !isOnEveryRow(key) })
}

func isOnEveryRow(key security.Sort) bool {
	name := key.Path.Field.Name
	return name == objectID || name == createdAt || name == updatedAt
}

// UpTo matches the rows at or before a position.
func (o Order) UpTo(at Position) security.Filter { return anyOf(o.waysBefore(at)) }

// After matches all other rows. It negates UpTo, because MongoDB compares only values of one type:
// $gt would lose every row that holds another.
func (o Order) After(at Position) security.Filter {
	var conditions []security.Filter
	// Negated one by one, those on the first key bound a scan of its index.
	for _, way := range o.waysBefore(at) {
		conditions = append(conditions, not(way))
	}
	return security.And(conditions...)
}

// Bound returns a condition that After implies on PostgreSQL, whose indexes serve no negation.
func (o Order) Bound(at Position) security.Filter {
	key := o.Keys[0]
	_, isBool := at[0].(bool)
	switch {
	case at[0] == nil, isBool:
		return nil
	case key.Descending:
		return compare(key, security.LessOrEqual, at[0])
	case isOnEveryRow(key):
		return compare(key, security.GreaterOrEqual, at[0])
	}
	return nil
}

// waysBefore returns the filters of which a row at or before the position matches one.
func (o Order) waysBefore(at Position) []security.Filter {
	var ways []security.Filter
	var ties security.Filter
	for i, value := range at {
		key := o.Keys[i]
		for _, test := range o.before(key, value, i == len(at)-1) {
			ways = append(ways, security.And(ties, test))
		}
		ties = security.And(ties, compare(key, security.Equal, value))
	}
	return ways
}

// before returns the tests of which one holds if a row's value sorts before the given one.
func (o Order) before(key security.Sort, value security.Value, orEqual bool) []security.Filter {
	var tests []security.Filter
	flag, isBool := value.(bool)
	if orEqual && (value == nil || isBool) {
		tests = append(tests, compare(key, security.Equal, value))
	}
	nullsFirst := o.NullsLast == key.Descending
	switch {
	case value == nil && nullsFirst:
		return tests
	case value == nil:
		return append(tests, compare(key, security.NotEqual, nil))
	case !isBool:
		tests = append(tests, compare(key, rangeBefore(key, orEqual), value))
	case flag != key.Descending:
		tests = append(tests, compare(key, security.Equal, !flag))
	}
	if nullsFirst && key.Path.Field.Name != objectID {
		tests = append(tests, compare(key, security.Equal, nil))
	}
	return tests
}

func rangeBefore(key security.Sort, orEqual bool) security.Operator {
	switch {
	case key.Descending && orEqual:
		return security.GreaterOrEqual
	case key.Descending:
		return security.Greater
	case orEqual:
		return security.LessOrEqual
	}
	return security.Less
}

func compare(key security.Sort, op security.Operator, value security.Value) security.Filter {
	return security.Condition{Path: key.Path, Op: op, Values: []security.Value{value}}
}

func anyOf(filters []security.Filter) security.Filter {
	if len(filters) == 1 {
		return filters[0]
	}
	return security.Any(filters)
}

func not(filter security.Filter) security.Filter {
	test, ok := filter.(security.Condition)
	if ok && test.Op == security.Equal && test.Values[0] == nil {
		test.Op = security.NotEqual
		return test
	}
	return security.None{filter}
}

// Precedes reports whether a position is seen to be at or before another. It compares only dates,
// since the order of text is the database's to know.
func (o Order) Precedes(at, other Position) bool {
	if len(at) == 0 || len(other) == 0 {
		return false
	}
	first, isTime := at[0].(time.Time)
	second, otherIsTime := other[0].(time.Time)
	if isTime && otherIsTime && !first.Equal(second) {
		return first.Before(second) != o.Keys[0].Descending
	}
	return slices.Equal(at, other)
}

// CanFollow reports whether UpTo a later position covers UpTo this one. Across types it does not.
func (at Position) CanFollow(earlier Position) bool {
	for i := range min(len(at), len(earlier)) {
		if at[i] != nil && earlier[i] != nil && tagOf(at[i]) != tagOf(earlier[i]) {
			return false
		}
	}
	return true
}
