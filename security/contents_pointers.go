package security

import (
	"fmt"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// A stored pointer has none of its row's fields, so a path that goes on past one matches nothing. The
// schema shows that of a Pointer column. Inside a list or an Object, only the rows do.

// storedPointerKeys are the keys that a pointer does have.
var storedPointerKeys = []string{"__type", "className", objectIDField}

// Crossing is a place at which a path would pass through a pointer, if one were there.
type Crossing struct{ Path, Place Path }

// Key returns the path as far as the key that follows the place.
func (x Crossing) Key() Path { return x.Place.Below(x.rest()[0]) }

func (x Crossing) rest() []string { return x.Path.Inside[len(x.Place.Inside):] }

// Crossings returns the crossings of the path.
func (p Path) Crossings() []Crossing {
	var crossings []Crossing
	for i, key := range p.Inside[:min(len(p.Inside), maxContentsDepth)] {
		if !names.IsPosition(key) && !slices.Contains(storedPointerKeys, key) {
			crossings = append(crossings, Crossing{Path: p, Place: Path{p.Field, slices.Clip(p.Inside[:i])}})
		}
	}
	return crossings
}

// pointerClassesAt returns the classes of the pointers seen at a place. A concealed one is empty.
func (c *Contents) pointerClassesAt(place Path) []string {
	var classes []string
	for _, found := range c.member(place.Field.Name).at(place.Inside) {
		for _, kind := range found.kinds {
			if kind.Type == TypePointer {
				classes = append(classes, kind.Class)
			}
		}
	}
	return classes
}

// Holds reports whether a plain object was seen to have a value at the path.
func (c *Contents) Holds(path Path) bool { return len(c.member(path.Field.Name).at(path.Inside)) > 0 }

// CheckCrossing refuses a crossing of the View's class whose place was seen to hold a pointer.
func (c *Contents) CheckCrossing(view *View, x Crossing) error {
	classes := c.pointerClassesAt(x.Place)
	if classes == nil {
		return nil
	}
	return view.access.errThroughPointer(x, c.withoutPositions(x.Path), classes[0])
}

// CheckSharedCrossing is for a crossing whose key plain objects have. It refuses one that could also
// mean a field of a pointer seen there, and says how to ask for each.
func (c *Contents) CheckSharedCrossing(view *View, x Crossing) error {
	rest := x.rest()
	isPrintedKey := len(rest) == 1 && (rest[0] == "id" || rest[0] == "class")
	for _, class := range c.pointerClassesAt(x.Place) {
		if class == "" || !isPrintedKey && !view.access.showsField(class, rest[0]) {
			continue
		}
		refusal := view.access.errThroughPointer(x, c.withoutPositions(x.Path), class)
		refusal.Message += fmt.Sprintf(" For the objects there that have no className, add %q: null to the filter.",
			x.Place.Below("className"))
		return refusal
	}
	return nil
}

// PointersWithField matches the rows with a pointer at the crossing's place whose class has a visible
// field by the name of its key.
func (v *View) PointersWithField(x Crossing) Filter {
	access := v.access
	if access.schema == nil {
		return Any{}
	}
	var classes []Value
	for _, class := range access.schema.names {
		if !access.Conceals(class) && access.showsField(class, x.rest()[0]) {
			classes = append(classes, class)
		}
	}
	if classes == nil {
		return Any{}
	}
	return Condition{x.Place.Below("className"), In, classes}
}

// showsField reports whether the principal can read a field of a class. With no schema it may.
func (a *Access) showsField(class, name string) bool {
	for _, op := range []Operation{Find, Get} {
		if view, err := a.View(class, op); err == nil {
			_, err := view.Column(name)
			return err == nil
		}
	}
	return false
}

// at returns the places that keys lead to as MongoDB follows them, into each list on the way.
func (c *Contents) at(keys []string) []*Contents {
	if c == nil {
		return nil
	}
	if len(keys) == 0 {
		return append([]*Contents{c}, c.items.at(nil)...)
	}
	found := c.member(keys[0]).at(keys[1:])
	if names.IsPosition(keys[0]) {
		found = append(found, c.items.at(keys[1:])...)
	}
	return append(found, c.items.at(keys)...)
}

// withoutPositions returns the path as keys takes it. A number stays where it is an Object's key.
func (c *Contents) withoutPositions(path Path) Path {
	key := Path{Field: path.Field}
	for i, name := range path.Inside {
		hasKey := func(place *Contents) bool { return place.member(name) != nil }
		if !names.IsPosition(name) || slices.ContainsFunc(c.member(path.Field.Name).at(path.Inside[:i]), hasKey) {
			key.Inside = append(key.Inside, name)
		}
	}
	return key
}

func (a *Access) errThroughPointer(x Crossing, key Path, class string) *Error {
	place := x.Place
	if class == "" {
		return Denied(HiddenClass, "%s points to a class that is not available, so it cannot be followed.", place)
	}
	field := strings.Join(x.rest(), ".")
	if _, err := a.View(class, Find); err != nil || field == "id" {
		return Errorf(InvalidQuery,
			`%s holds pointers, which a filter or an order cannot follow with a dot. `+
				`Compare it with an object id: {%[1]q: "<objectId>"}.`, place)
	}
	return Errorf(InvalidQuery,
		`%s holds pointers to %s, which a filter or an order cannot follow with a dot. `+
			`Filter with {%[1]q: {"$inQuery": {"className": %[2]q, "where": {%[3]q: …}}}}, `+
			`or with $notInQuery for the other rows. To read the values, give keys [%[4]q].`,
		place, class, field, key)
}
