package security

import (
	"maps"
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// This file holds the operators and values that only a caller's filter has, most of them for the
// inside of an Object or Array. Parse's query language has no spelling for them.

// More operators of a [Condition].
const (
	// Size matches a list whose length lies between two float64s, both inclusive.
	Size Operator = "$size"
	// ElemMatch matches a list of which one member passes the [Member].
	ElemMatch Operator = "$elemMatch"
	// HasType matches a value of one of the named kinds: see [Kind].
	HasType Operator = "$type"
	// Modulo matches a number whose whole part, divided by the first float64, leaves the second.
	Modulo Operator = "$mod"
)

// Kind is a Value of [HasType], by MongoDB's name.
type Kind string

// The kinds. An object is neither a Date nor Bytes.
const (
	KindNull   Kind = "null"
	KindNumber Kind = "number"
	KindString Kind = "string"
	KindObject Kind = "object"
	KindArray  Kind = "array"
	KindBytes  Kind = "binData"
	KindBool   Kind = "bool"
	KindDate   Kind = "date"
)

// Member is the Value of [ElemMatch]. The paths of Where lead from one member of the list: one with
// nothing Inside is that member itself, and does not stand for the members of a list that it may be.
type Member struct {
	Where Filter
	// Keyed admits only members that are objects or lists.
	Keyed bool
}

// Span is a Value that equals each Date from First to Last, both inclusive. As the bound of a range it
// is one instant. It finds a Date in every form that Parse Server stores inside an Object or Array,
// and text in the form in which results print one.
type Span struct{ First, Last time.Time }

// Reference is a Value that equals an object with this objectId and a className, such as a pointer
// with its keys in any order. It never equals one whose class is concealed.
type Reference struct {
	ID string
	// Class is empty for any class.
	Class string
	// Plain also admits an object with no className.
	Plain bool

	scope *referenceScope
}

// referenceScope is shared by the References of one filter.
type referenceScope struct {
	access  *Access
	classes func() PointerClasses
}

// PointerClasses says which classes a [Reference] without one can stand for.
type PointerClasses struct {
	// Visible and Concealed together are the classes that Parse, the schema or the operator names.
	Visible, Concealed []string
	// Others admits every other class whose name does not begin with an underscore.
	Others bool
}

// Classes returns the classes that the caller's pointers can name. Its slices are shared.
func (r Reference) Classes() PointerClasses { return r.scope.classes() }

func (a *Access) pointerClasses() PointerClasses {
	filter := a.principal.Classes
	known := slices.Concat(filter.Only, filter.Except, slices.Collect(maps.Keys(a.policy.Classes)))
	for _, class := range names.SystemClasses() {
		known = append(known, a.spellings(class)...)
	}
	if a.schema != nil {
		known = append(known, a.schema.names...)
	}
	slices.Sort(known)
	classes := PointerClasses{Others: len(filter.Only) == 0}
	for _, class := range slices.Compact(known) {
		if a.Conceals(class) {
			classes.Concealed = append(classes.Concealed, class)
		} else {
			classes.Visible = append(classes.Visible, class)
		}
	}
	return classes
}

// List is a Value that equals a whole list. It holds, for each position, the values that may be there.
type List [][]Value

// Object is a Value that equals a whole object, whatever the order of its keys. Keys that no result
// prints do not count.
type Object struct {
	// Keys holds, for each key, the values that may be there.
	Keys map[string][]Value
	// Open admits other keys too.
	Open bool
}

// BytesPrefix is a Value that equals the Bytes whose base64 begins with it, as a result cuts long ones.
type BytesPrefix string

// Or returns the flattened disjunction of the filters.
func Or(filters ...Filter) Filter {
	var branches []Filter
	for _, filter := range filters {
		if nested, ok := filter.(Any); ok {
			branches = append(branches, nested...)
		} else {
			branches = append(branches, filter)
		}
	}
	return or(branches)
}

// Not returns a filter that matches the other rows.
func Not(filter Filter) Filter {
	switch node := filter.(type) {
	case None:
		return Or(node...)
	case Any:
		return nor(slices.Clone(node))
	}
	return nor([]Filter{filter})
}

// Below returns the path of a key or a position inside this one.
func (p Path) Below(keys ...string) Path { return Path{p.Field, slices.Concat(p.Inside, keys)} }

// Positive returns the condition that this one denies, if it is a denial.
func (c Condition) Positive() (positive Condition, isDenial bool) {
	switch {
	case c.Op == NotEqual:
		c.Op = Equal
	case c.Op == NotIn:
		c.Op = In
	case c.Op == Exists && c.Values[0] == false:
		c.Values = []Value{true}
	default:
		return c, false
	}
	return c, true
}

// OtherColumn returns the column with which the condition compares its own, if it does.
func (c Condition) OtherColumn() (Path, bool) {
	if len(c.Values) != 1 {
		return Path{}, false
	}
	other, ok := c.Values[0].(Path)
	return other, ok
}

// ReplaceConditions returns the filter with each Condition on its own class put through replace.
func ReplaceConditions(filter Filter, replace func(Condition) Filter) Filter {
	each := func(members []Filter) []Filter {
		replaced := make([]Filter, len(members))
		for i, member := range members {
			replaced[i] = ReplaceConditions(member, replace)
		}
		return replaced
	}
	switch node := filter.(type) {
	case All:
		return And(each(node)...)
	case Any:
		return or(each(node))
	case None:
		return nor(each(node))
	case Condition:
		return replace(node)
	}
	return filter
}
