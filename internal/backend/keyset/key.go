package keyset

import (
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// maxExactDigits is the longest number that a double is sure to tell from all others.
const maxExactDigits = 15

// Key is what a row sorts by, as far as its JSON shows.
type Key struct {
	// Values is nil if one of them is not a single value of its column's type.
	Values Position
	// IsExact is set if MongoDB takes all that prints like the values for equal.
	IsExact bool
	// HasList is set if a value is a list. That sorts by one member, or before null if it has none.
	HasList bool
}

// MayTie reports whether the database may have no order for two rows.
func (k Key) MayTie(other Key) bool {
	return k.Values == nil || other.Values == nil || slices.Equal(k.Values, other.Values)
}

// ShowsInRows reports whether rows print the values that they are sorted by.
func (o Order) ShowsInRows() bool {
	// Parse Server sorts these two by another column than it may print.
	isStoredTwice := func(key security.Sort) bool {
		return key.Path.Field.Name == "lastUsed" || key.Path.Field.Name == "timesUsed"
	}
	return o.IsComparable() && !slices.ContainsFunc(o.Keys, isStoredTwice)
}

// MayHoldLists reports whether the schema lets a row have a list for one of the keys.
func (o Order) MayHoldLists() bool {
	return slices.ContainsFunc(o.Keys, func(key security.Sort) bool { return isUntyped(key.Path) })
}

func isUntyped(path security.Path) bool { return path.Nested() || path.Field.Type == "" }

// KeyOf takes a row's Key from Parse's JSON.
func (o Order) KeyOf(access *security.Access, stored security.Row) Key {
	parsed := gjson.Parse(string(stored))
	key := Key{Values: make(Position, len(o.Keys)), IsExact: true}
	for i, sort := range o.Keys {
		printed, value, ok := sortValue(access, parsed, sort.Path)
		if !ok {
			return Key{HasList: o.hasList(parsed)}
		}
		key.Values[i] = value
		key.IsExact = key.IsExact && isExact(sort.Path, printed)
	}
	return key
}

func (o Order) hasList(row gjson.Result) bool {
	return slices.ContainsFunc(o.Keys, func(key security.Sort) bool {
		value, _ := valueAt(row, key.Path)
		return value.IsArray()
	})
}

func isExact(path security.Path, printed gjson.Result) bool {
	switch {
	case isUntyped(path):
		return false
	case printed.Type == gjson.Null:
		// An include removes a pointer to a row that is not readable.
		return path.Field.Type != security.TypePointer
	case printed.Type == gjson.Number:
		isShort := len(printed.Raw) <= maxExactDigits && math.Abs(printed.Num) < maxExactInteger
		return isShort && len(mongolayout.Equals(printed.Num)) == 1
	}
	return !strings.ContainsRune(printed.Str, utf8.RuneError)
}

// At matches the rows that tie at a position.
func (o Order) At(at Position) security.Filter {
	var ties security.Filter
	for i, value := range at {
		ties = security.And(ties, compare(o.Keys[i], security.Equal, value))
	}
	return ties
}

// Through matches on MongoDB every row at or before a position, and of the others at most those that
// hold another type. Each of its branches is a range of an index. It can miss a row that holds a list.
func (o Order) Through(at Position) security.Filter {
	return o.ranges(at, func(key security.Sort, value security.Value, orEqual bool) []security.Filter {
		// Dates sort after all other types. A date that is stored as text must not let in the others.
		if _, isTime := value.(time.Time); isTime && key.Descending {
			return o.before(key, value, orEqual)
		}
		return o.notAfter(key, value, orEqual)
	})
}

// From returns a condition that After implies. After bounds only the first key of an index, and
// this bounds those that the position has. It is nil for a single key.
func (o Order) From(at Position) security.Filter {
	// MongoDB fetches a row to test for null, once for each branch, which costs more than it saves.
	if len(at) < 2 || at[0] == nil {
		return nil
	}
	return o.ranges(at, func(key security.Sort, value security.Value, orEqual bool) []security.Filter {
		return o.notAfter(reversed(key), value, orEqual)
	})
}

// keyTests returns the tests on one key, of which a row must pass one.
type keyTests func(key security.Sort, value security.Value, orEqual bool) []security.Filter

// ranges matches the rows that tie with a position up to some key, and pass a test on that key.
func (o Order) ranges(at Position, tests keyTests) security.Filter {
	var ways []security.Filter
	for i, value := range at {
		for _, test := range tests(o.Keys[i], value, i == len(at)-1) {
			way := security.And(o.At(at[:i]), test)
			if way == nil {
				return nil
			}
			ways = append(ways, way)
		}
	}
	return anyOf(ways)
}

// notAfter is like before, but also lets through the values of other types, which no range holds.
func (o Order) notAfter(key security.Sort, value security.Value, orEqual bool) []security.Filter {
	if value == nil {
		return o.before(key, value, orEqual)
	}
	var notLater security.Filter
	for _, later := range o.before(reversed(key), value, !orEqual) {
		notLater = security.And(notLater, not(later))
	}
	if key.Path.Nested() {
		// A list sorts by one member, and the negation fails on any other.
		return append(o.before(key, value, orEqual), notLater)
	}
	return []security.Filter{notLater}
}

func reversed(key security.Sort) security.Sort {
	key.Descending = !key.Descending
	return key
}
