package pipeline

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	objectID = "objectId"
	groupKey = "_id"
)

// shape is what is known of a value, or of each member of an array. Nil knows nothing. Shapes
// tell which values are dates and pointers, and which names are mistakes. What they tell never changes.
type shape struct {
	// column gives the type of a value that is not a known document.
	column security.Field
	// needed is set when the value is used, if it is a column that a source has to project.
	needed *bool
	// computed is the type of an operator's result, where that is sure to be no date and no pointer.
	computed security.FieldType
	// mayNameRowsOf has the classes whose bare ids an operator may have passed on, among other values.
	mayNameRowsOf []string
	// constant is what a variable was defined as, if that is one. A reference does not pass it on.
	constant gjson.Result

	// members is not nil for a document.
	members map[string]*shape
	// open marks a document that may have other members too.
	open bool
	// view is set while the document descends from a row, and explains why a name is absent.
	view *security.View
	// allNeeded is set once need has walked the document. Documents share members, so without it
	// each $$ROOT would double the walk.
	allNeeded bool
}

var (
	dateShape    = &shape{column: security.Field{Name: "The value", Type: security.TypeDate}}
	numberShape  = &shape{computed: security.TypeNumber}
	textShape    = &shape{computed: security.TypeString}
	booleanShape = &shape{computed: security.TypeBoolean}
)

func newDocument() *shape { return &shape{members: map[string]*shape{}} }

func (s *shape) is(types ...security.FieldType) bool {
	return s != nil && slices.Contains(types, s.column.Type)
}

func (s *shape) isDocument() bool { return s != nil && s.members != nil }

// gives reports whether the value is of a type, as a column or as an operator's result.
func (s *shape) gives(kind security.FieldType) bool {
	return s.is(kind) || s != nil && s.computed == kind
}

// isUntyped reports whether only the data can tell if the value is text, a date or a pointer.
func (s *shape) isUntyped() bool {
	return s == nil || !s.isDocument() && s.computed == "" && s.is("", security.TypeArray, security.TypeObject)
}

// need marks every column that the value holds.
func (s *shape) need() {
	if s == nil || s.allNeeded {
		return
	}
	if s.isDocument() {
		s.allNeeded = true
	}
	if s.needed != nil {
		*s.needed = true
	}
	for _, member := range s.members {
		member.need()
	}
}

// clone returns a copy of a document. Any other value gives a document that may hold anything.
func (s *shape) clone() *shape {
	if !s.isDocument() {
		return &shape{members: map[string]*shape{}, open: true}
	}
	return &shape{members: maps.Clone(s.members), open: s.open, view: s.view}
}

// opened returns a copy of a document that may have other members too.
func (s *shape) opened() *shape {
	copied := s.clone()
	copied.open = true
	return copied
}

func (s *shape) withConstant(constant gjson.Result) *shape {
	var changed shape
	if s != nil {
		changed = *s
	}
	changed.constant = constant
	return &changed
}

func (s *shape) has(name string) bool {
	_, found := s.members[name]
	return found
}

// mayHave reports whether the document has the member, or may have it.
func (s *shape) mayHave(name string) bool { return s.open || s.has(name) }

func (s *shape) member(name string) *shape {
	if s == nil {
		return nil
	}
	return s.members[name]
}

// set returns the document with a value at a dotted path.
func (s *shape) set(path string, value *shape) *shape {
	if !s.isDocument() {
		// Part of a column changes, and the rest of it stays.
		s.need()
	}
	changed := s.clone()
	name, rest, dotted := strings.Cut(path, ".")
	if dotted {
		value = s.member(name).set(rest, value)
	}
	changed.members[name] = value
	return changed
}

// unset returns the document without the value at a dotted path.
func (s *shape) unset(path string) *shape {
	if !s.isDocument() {
		return s
	}
	changed := s.clone()
	if name, rest, dotted := strings.Cut(path, "."); dotted {
		changed.members[name] = s.member(name).unset(rest)
	} else {
		delete(changed.members, name)
	}
	return changed
}
