package security

import (
	"regexp"
	"slices"
	"strings"
)

// Filter is a parsed where. Parse REST, MongoDB and the check in memory are renderings of it.
// A nil Filter matches every row. The nodes are [All], [Any], [None], [Condition], [Geo], [Text],
// [SubQuery], [RelatedTo] and [ACL]; a renderer must fail on one that it does not know.
type Filter interface{ isFilter() }

// All matches rows that match every member.
type All []Filter

// Any matches rows that match some member. An empty Any matches nothing.
type Any []Filter

// None matches rows that match no member.
type None []Filter

// Path is a column, or a place inside an Object or Array column.
type Path struct {
	Field  Field
	Inside []string
}

// String returns the dotted form.
func (p Path) String() string {
	if len(p.Inside) == 0 {
		return p.Field.Name
	}
	return p.Field.Name + "." + strings.Join(p.Inside, ".")
}

// Nested reports whether values at the path are stored as inside an Object or Array.
func (p Path) Nested() bool { return p.Field.Type == TypeArray || p.Field.Type == TypeObject }

// Operator is a comparison, spelled as in Parse's REST API.
type Operator string

// The operators of a [Condition].
const (
	Equal          Operator = "$eq"
	NotEqual       Operator = "$ne"
	Less           Operator = "$lt"
	LessOrEqual    Operator = "$lte"
	Greater        Operator = "$gt"
	GreaterOrEqual Operator = "$gte"
	In             Operator = "$in"
	NotIn          Operator = "$nin"
	ContainsAll    Operator = "$all"
	ContainedBy    Operator = "$containedBy"
	Exists         Operator = "$exists"
	Matches        Operator = "$regex"
)

// TakesList reports whether a Condition with this operator holds any number of values, not one.
func (op Operator) TakesList() bool {
	return op == In || op == NotIn || op == ContainsAll || op == ContainedBy
}

// Condition compares a path with values, as MongoDB does: an array matches if a member does,
// and null matches a missing value. On a Relation it tests membership.
type Condition struct {
	Path   Path
	Op     Operator
	Values []Value
}

// Value is nil, a string, a float64, a [Decimal], a bool, a [time.Time], a [Pointer], a [GeoPoint],
// a [File], a []byte or a [Regex]. A caller's filter may also hold a [Span], a [Reference], a [List],
// an [Object], a [BytesPrefix], a [Member], a [Kind], or the [Path] of another column.
type Value = any

// Pointer names a row.
type Pointer struct {
	Class string
	ID    string
}

// GeoPoint is a place, in degrees.
type GeoPoint struct {
	Latitude  float64
	Longitude float64
}

// File names a stored file.
type File struct{ Name string }

// Regex is a pattern with options from "imsx".
type Regex struct {
	Pattern string
	Options string

	// compiled is set in the operator's filters, which are evaluated in memory too.
	compiled *regexp.Regexp
}

// GeoShape says how a [Geo] reads its points.
type GeoShape int

// The shapes.
const (
	// Near matches within Radians of the one point, nearest first.
	Near GeoShape = iota
	// WithinSphere matches within Radians of the one point.
	WithinSphere
	// WithinBox matches between the south-west and north-east points.
	WithinBox
	// WithinPolygon matches inside three or more points.
	WithinPolygon
	// Intersects matches a Polygon column that holds the one point.
	Intersects
)

// Geo is a condition on a GeoPoint or Polygon column.
type Geo struct {
	Field   Field
	Shape   GeoShape
	Points  []GeoPoint
	Radians float64
}

// Text is a search of the class's text index, all of whose columns are visible.
type Text struct {
	Field              Field
	Term               string
	Language           string
	CaseSensitive      bool
	DiacriticSensitive bool
}

// SubQuery matches rows whose Path holds something that another query finds.
type SubQuery struct {
	Path Path
	// Negated matches the other rows.
	Negated bool
	View    *View
	Where   Filter
	// Key is the value taken from each row found. With none, it is a pointer to the row.
	Key *Path
}

// RelatedTo matches the members of one row's Relation, if Owner shows that row.
type RelatedTo struct {
	Owner   *View
	OwnerID string
	Field   Field
}

// ACL matches rows whose ACL is absent or grants one of the subjects.
type ACL struct {
	Subjects []string
	Write    bool
}

func (All) isFilter()       {}
func (Any) isFilter()       {}
func (None) isFilter()      {}
func (Condition) isFilter() {}
func (Geo) isFilter()       {}
func (Text) isFilter()      {}
func (SubQuery) isFilter()  {}
func (RelatedTo) isFilter() {}
func (ACL) isFilter()       {}

// And returns the flattened conjunction of the filters.
func And(filters ...Filter) Filter {
	var all All
	for _, filter := range filters {
		if MatchesNothing(filter) {
			return filter
		}
		if nested, ok := filter.(All); ok {
			all = append(all, nested...)
		} else if filter != nil {
			all = append(all, filter)
		}
	}
	switch len(all) {
	case 0:
		return nil
	case 1:
		return all[0]
	}
	return all
}

// or and nor fold constants away, so that no renderer meets an empty branch.
func or(filters []Filter) Filter {
	if slices.ContainsFunc(filters, matchesEverything) {
		return nil
	}
	filters = slices.DeleteFunc(filters, MatchesNothing)
	if len(filters) == 1 {
		return filters[0]
	}
	return Any(filters)
}

func nor(filters []Filter) Filter {
	if slices.ContainsFunc(filters, matchesEverything) {
		return Any{}
	}
	filters = slices.DeleteFunc(filters, MatchesNothing)
	if len(filters) == 0 {
		return nil
	}
	return None(filters)
}

func matchesEverything(filter Filter) bool { return filter == nil }

// MatchesNothing reports whether the filter is the empty [Any].
func MatchesNothing(filter Filter) bool {
	branches, ok := filter.(Any)
	return ok && len(branches) == 0
}

// IDs matches the rows with these object ids.
func IDs(ids ...string) Filter {
	values := make([]Value, len(ids))
	for i, id := range ids {
		values[i] = id
	}
	op := In
	if len(ids) == 1 {
		op = Equal
	}
	return Condition{objectIDPath, op, values}
}

var objectIDPath = Path{Field: Field{Name: objectIDField, Type: TypeString}}

// leaves returns the nodes of a filter that hold no other node of the same class.
func leaves(filter Filter) []Filter {
	var members []Filter
	switch node := filter.(type) {
	case nil:
		return nil
	case All:
		members = node
	case Any:
		members = node
	case None:
		members = node
	default:
		return []Filter{filter}
	}
	var found []Filter
	for _, member := range members {
		found = append(found, leaves(member)...)
	}
	return found
}

// gainsByAbsence reports whether a row could come to match by losing values of a column, as it
// does when an include removes the pointers to unreadable rows.
func gainsByAbsence(filter Filter, column string) bool {
	gains := func(member Filter) bool { return gainsByAbsence(member, column) }
	switch node := filter.(type) {
	case All:
		return slices.ContainsFunc(node, gains)
	case Any:
		return slices.ContainsFunc(node, gains)
	case Condition:
		needsValue := (node.Op == Equal || node.Op == In) && !slices.Contains(node.Values, nil)
		return node.Path.Field.Name == column && !needsValue
	}
	return slices.Contains(columnsOf(filter), column)
}

// columnsOf returns the columns that a filter's conditions read.
func columnsOf(filter Filter) []string {
	var columns []string
	for _, leaf := range leaves(filter) {
		if condition, ok := leaf.(Condition); ok {
			columns = append(columns, condition.Path.Field.Name)
		}
	}
	return columns
}
