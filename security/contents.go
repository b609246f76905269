package security

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const (
	maxContentsDepth = 32
	maxContentsKeys  = 500
	// maxColumnBytes is for each column, so that one with many keys leaves the others to be learnt.
	maxColumnBytes = 1 << 20
	// What a place, with its map, and a kind take beside their text.
	placeBytes = 400
	kindBytes  = 32
)

// Contents is what the lists and Objects of a class were seen to hold. It is a tree of places, whose
// root stands for the rows. It knows no more than the View that it learnt through shows, so it must
// not be kept for another caller. The zero value is ready to learn, and a nil one holds nothing.
type Contents struct {
	// kinds has each kind of value seen at this place. Null is not a kind.
	kinds []valueKind
	// count is how many values were seen here.
	count int
	// items is the one place of all the members of the lists seen here.
	items *Contents
	// members has the place under each key of the objects seen here.
	members map[string]*Contents
	// partial means that a bound kept something below this place from being learnt.
	partial bool
	// size is the bytes of all that is below a column. Other places have none.
	size int
}

// valueKind is the type of a value inside a list or an Object.
type valueKind struct {
	Type FieldType
	// Class is that of a pointer. It is empty if the class is concealed.
	Class string
}

// Learn adds the lists and Objects of one row, as far as the View shows them.
func (c *Contents) Learn(view *View, row Row) {
	parsed := gjson.Parse(string(row))
	if !matches(view.narrowing, parsed) {
		return
	}
	protected := view.protection.onRead(parsed, nil)
	for key, value := range parsed.ForEach {
		field, _ := view.anyColumn(key.Str)
		mayNest := Path{Field: field}.Nested() || field.Type == ""
		if mayNest && returnsColumn(view, nil, protected, key.Str) {
			c.learnColumn(view.access, key.Str, value)
		}
	}
}

// Size returns about how many bytes of memory the Contents takes.
func (c *Contents) Size() int {
	if c == nil {
		return 0
	}
	size := 0
	for _, column := range c.members {
		size += placeBytes + column.size
	}
	return size
}

func (c *Contents) learnColumn(access *Access, name string, value gjson.Result) {
	if c.members[name] == nil {
		c.addMember(name)
	}
	column := c.members[name]
	learner{access: access, column: column}.learn(column, value, 1)
}

func (c *Contents) addMember(key string) {
	if c.members == nil {
		c.members = map[string]*Contents{}
	}
	// The clone lets the row be freed.
	c.members[strings.Clone(key)] = &Contents{}
}

// A learner fills the places of one column, within that column's own bound.
type learner struct {
	access *Access
	column *Contents
}

// take reports whether the column has room for n more bytes, and if so counts them.
func (l learner) take(n int) bool {
	if l.column.size+n > maxColumnBytes {
		return false
	}
	l.column.size += n
	return true
}

// learn adds one value in Parse's JSON to a place.
func (l learner) learn(place *Contents, value gjson.Result, depth int) {
	kind, ok := l.access.kindOfValue(value)
	if !ok {
		return
	}
	place.count++
	l.learnKind(place, kind)
	if kind.Type != TypeArray && kind.Type != TypeObject {
		return
	}
	if depth == maxContentsDepth {
		place.partial = true
		return
	}
	for key, child := range value.ForEach {
		if kind.Type == TypeArray {
			l.learnItem(place, child, depth)
		} else if key.Str != aclField && !names.IsInternal(key.Str) {
			l.learnMember(place, key.Str, child, depth)
		}
	}
}

func (l learner) learnKind(place *Contents, kind valueKind) {
	if slices.Contains(place.kinds, kind) {
		return
	}
	// Types are few, but a stored pointer can name any class.
	if kind.Class != "" && (len(place.kinds) >= maxContentsKeys || !l.take(kindBytes+len(kind.Class))) {
		place.partial = true
		return
	}
	kind.Type = FieldType(strings.Clone(string(kind.Type)))
	kind.Class = strings.Clone(kind.Class)
	place.kinds = append(place.kinds, kind)
}

func (l learner) learnItem(place *Contents, value gjson.Result, depth int) {
	if place.items == nil {
		if !l.take(placeBytes) {
			place.partial = true
			return
		}
		place.items = &Contents{}
	}
	l.learn(place.items, value, depth+1)
}

func (l learner) learnMember(place *Contents, key string, value gjson.Result, depth int) {
	if place.members[key] == nil {
		if len(place.members) == maxContentsKeys || !l.take(placeBytes+len(key)) {
			place.partial = true
			return
		}
		place.addMember(key)
	}
	l.learn(place.members[key], value, depth+1)
}

// kindOfValue returns the kind of a value in Parse's JSON, or false for null. Whatever a row shows
// blanked is a pointer with no class.
func (a *Access) kindOfValue(value gjson.Result) (valueKind, bool) {
	switch {
	case value.Type == gjson.Null:
		return valueKind{}, false
	case value.Type == gjson.Number:
		return valueKind{Type: TypeNumber}, true
	case value.IsBool():
		return valueKind{Type: TypeBoolean}, true
	case value.IsArray():
		return valueKind{Type: TypeArray}, true
	case value.IsObject():
		return a.kindOfObject(value), true
	}
	if _, concealed := a.concealsReference(value.Str); concealed {
		return valueKind{Type: TypePointer}, true
	}
	return valueKind{Type: TypeString}, true
}

func (a *Access) kindOfObject(value gjson.Result) valueKind {
	tag := member(value, "__type")
	class := member(value, "className")
	namesClass := class.Type == gjson.String && (tag.Exists() || member(value, objectIDField).Exists())
	if namesClass && a.Conceals(class.Str) {
		return valueKind{Type: TypePointer}
	}
	switch tagged := FieldType(tag.Str); tagged {
	case TypePointer, TypeObject:
		// A whole row is read under its own View, so nothing is learnt from inside it.
		if namesClass {
			return valueKind{Type: TypePointer, Class: class.Str}
		}
	case TypeDate, TypeBytes, TypeFile, TypeGeoPoint, TypePolygon, TypeRelation:
		return valueKind{Type: tagged}
	}
	return valueKind{Type: TypeObject}
}

// member returns the place under a key, or at the root under a column. It is nil if none was seen.
func (c *Contents) member(key string) *Contents {
	if c == nil {
		return nil
	}
	return c.members[key]
}

// item returns the place of a list's members, or nil if none was seen.
func (c *Contents) item() *Contents {
	if c == nil {
		return nil
	}
	return c.items
}

// seen returns the kinds of value at the place, in the order in which they were first seen.
func (c *Contents) seen() []valueKind {
	if c == nil {
		return nil
	}
	return c.kinds
}

func (c *Contents) keys() []string { return slices.Sorted(maps.Keys(c.members)) }

// Knows reports whether a column was seen to hold anything more than an empty list or Object.
func (c *Contents) Knows(column string) bool {
	place := c.member(column)
	return place != nil && (place.items != nil || place.members != nil)
}
