package security

import (
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const (
	maxContentsDepth = 32
	maxContentsKeys  = 500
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
			c.learnMember(view.access, key.Str, value, 0)
		}
	}
}

// learn adds one value in Parse's JSON to the place.
func (c *Contents) learn(access *Access, value gjson.Result, depth int) {
	kind, ok := access.kindOfValue(value)
	if !ok {
		return
	}
	c.count++
	if !slices.Contains(c.kinds, kind) {
		c.kinds = append(c.kinds, kind)
	}
	if kind.Type != TypeArray && kind.Type != TypeObject {
		return
	}
	if depth == maxContentsDepth {
		c.partial = true
		return
	}
	for key, child := range value.ForEach {
		if kind.Type == TypeArray {
			c.learnItem(access, child, depth)
		} else if key.Str != aclField && !names.IsInternal(key.Str) {
			c.learnMember(access, key.Str, child, depth)
		}
	}
}

func (c *Contents) learnItem(access *Access, value gjson.Result, depth int) {
	if c.items == nil {
		c.items = &Contents{}
	}
	c.items.learn(access, value, depth+1)
}

func (c *Contents) learnMember(access *Access, key string, value gjson.Result, depth int) {
	if c.members == nil {
		c.members = map[string]*Contents{}
	}
	if c.members[key] == nil {
		if len(c.members) == maxContentsKeys {
			c.partial = true
			return
		}
		c.members[key] = &Contents{}
	}
	c.members[key].learn(access, value, depth+1)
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
