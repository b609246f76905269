package security

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// This file reads the paths that a caller may write beyond stored keys: the parts of a pointer as
// results print it, the length of a list, and a field of the row that a Pointer column names.

// mongoIDKey is MongoDB's name for objectId.
const mongoIDKey = "_id"

func isIDKey(key string) bool { return key == objectIDField || key == "id" || key == mongoIDKey }

// callerEntry parses what a caller's filter says about one dotted key.
func (p whereParser) callerEntry(key string, value gjson.Result) (Filter, error) {
	filter, err := p.keyEntry(key, value)
	if err != nil || !hasPosition(key) {
		return filter, err
	}
	return ReplaceConditions(filter, withMembersAtPosition), nil
}

func (p whereParser) keyEntry(key string, value gjson.Result) (Filter, error) {
	if column, rest, isDotted := strings.Cut(key, "."); isDotted && p.within == nil {
		start, err := p.path(column)
		if err != nil {
			return nil, err
		}
		if start.Field.TargetClass != "" && isIDKey(rest) {
			return p.constraints(start, value)
		}
		if start.Field.Type == TypePointer {
			return p.throughPointer(start, rest, value)
		}
	}
	if parent, last, ok := p.parentOf(key); ok {
		switch {
		case last == "length" && mayHoldList(parent) && strings.Contains(key, "."):
			return p.byLength(parent, value)
		case !parent.isLoose():
			// With no schema it may be a Pointer column, which has no keys.
		case last == objectIDField:
			return p.byObjectID(parent, value)
		case isIDKey(last) && mayHoldList(parent), last == "class" && mayHoldList(parent):
			return p.byPrintedKey(parent, last, value)
		}
	}
	path, err := p.path(key)
	if err != nil {
		return nil, err
	}
	return p.constraints(path, value)
}

// parentOf splits off the last key of a path that leads inside an Object or Array.
func (p whereParser) parentOf(key string) (parent Path, last string, ok bool) {
	dot := strings.LastIndexByte(key, '.')
	if dot < 0 && p.within != nil {
		return Path{Field: *p.within}, key, true
	}
	if dot < 0 {
		return Path{}, "", false
	}
	parent, err := p.path(key[:dot])
	return parent, key[dot+1:], err == nil && (parent.Nested() || parent.Field.Type == "")
}

// byObjectID compares the id of what sits at a path. That may be a pointer which the caller only ever
// sees blanked, so the id is only tested for equality, and only as part of the whole pointer.
func (p whereParser) byObjectID(parent Path, value gjson.Result) (Filter, error) {
	path := parent.Below(objectIDField)
	filter, err := p.constraints(path, value)
	if err != nil {
		return nil, err
	}
	for _, leaf := range leaves(filter) {
		if condition, ok := leaf.(Condition); !ok || !listsIDs(condition) {
			return nil, errIntoPointer(path.String())
		}
	}
	return replaceEqualities(filter, func(c Condition) Filter {
		return p.pointsTo(parent, c.Values, true)
	}), nil
}

func listsIDs(c Condition) bool {
	c, _ = c.Positive()
	isText := func(value Value) bool {
		_, ok := value.(string)
		return ok
	}
	hasIDs := len(c.Values) == 0 || slices.ContainsFunc(c.Values, isText)
	return (c.Op == Equal || c.Op == In) && hasIDs && !slices.Contains(c.Values, nil)
}

func errIntoPointer(dotted string) error {
	return Errorf(InvalidQuery, `%s reaches into a pointer, whose id can only be tested for equality. `+
		`Compare the pointer with an id, or use $in for several.`, dotted)
}

func errFilterOnACL() error {
	return Errorf(SecurityBlocked, "ACL cannot be read, filtered on or sorted by.")
}

// pointsTo matches a pointer whose id is among the strings in values.
func (p whereParser) pointsTo(path Path, values []Value, plain bool) Filter {
	var references []Value
	for _, value := range values {
		if id, ok := value.(string); ok {
			references = append(references, p.references(id, plain)...)
		}
	}
	if references == nil {
		return Any{}
	}
	return Condition{path, In, references}
}

// replaceEqualities puts each test for equality through replace, and each test for inequality through
// the negation of that.
func replaceEqualities(filter Filter, replace func(Condition) Filter) Filter {
	return ReplaceConditions(filter, func(c Condition) Filter {
		positive, isDenial := c.Positive()
		switch {
		case positive.Op != Equal && positive.Op != In:
			return c
		case isDenial:
			return Not(replace(positive))
		}
		return replace(positive)
	})
}

// byPrintedKey compares a key that an object may hold, and that results also print in a pointer.
func (p whereParser) byPrintedKey(parent Path, key string, value gjson.Result) (Filter, error) {
	path := parent.Below(key)
	filter, err := p.constraints(path, value)
	if err != nil {
		return nil, err
	}
	// No pointer stores the key. To say so lets an index on the key serve both readings.
	lacksKey := Condition{path, Equal, []Value{nil}}
	return replaceEqualities(filter, func(c Condition) Filter {
		if key != "class" {
			return Or(c, And(lacksKey, p.pointsTo(parent, c.Values, false)))
		}
		classes := slices.DeleteFunc(slices.Clone(c.Values), func(value Value) bool {
			class, _ := value.(string)
			return !names.IsClass(class)
		})
		return Or(c, And(lacksKey, Condition{parent.Below("className"), In, classes}))
	}), nil
}

// byLength compares the key length in the rows that have one there, and a list's length in the others.
func (p whereParser) byLength(parent Path, value gjson.Result) (Filter, error) {
	path := parent.Below("length")
	byKey, err := p.constraints(path, value)
	if err != nil {
		return nil, err
	}
	bySize, isCount := lengthTests(parent, value)
	if negated := member(value, "$not"); hasOnlyKeys(value, "$not") && negated.IsObject() {
		bySize, isCount = lengthTests(parent, negated)
		bySize = Not(bySize)
	}
	if !isCount {
		return byKey, nil
	}
	hasKey := Condition{path, Exists, []Value{true}}
	lacksKey := Condition{path, Exists, []Value{false}}
	return Or(And(hasKey, byKey), And(lacksKey, bySize)), nil
}

// throughPointer compares a field of the row that a Pointer column names, under that class's own View.
// Where the pointer is unset or its row is out of reach, the field is missing.
func (p whereParser) throughPointer(pointer Path, rest string, value gjson.Result) (Filter, error) {
	target := pointer.Field.TargetClass
	if p.view.access.Conceals(target) {
		return nil, p.view.access.refusePointer(target, pointer)
	}
	view, err := p.secondView(target, Find)
	if err != nil {
		return nil, err
	}
	p.view = view
	where, err := p.callerEntry(rest, value)
	if err != nil {
		return nil, err
	}
	if holdsOfNoRow(where) {
		where, err = denial(where, nil)
		return SubQuery{Path: pointer, Negated: true, View: view, Where: where}, err
	}
	return SubQuery{Path: pointer, View: view, Where: where}, nil
}

// holdsOfNoRow reports whether a filter matches a row in which every column is missing.
func holdsOfNoRow(filter Filter) bool {
	switch node := filter.(type) {
	case All:
		return every(node, holdsOfNoRow)
	case Any:
		return slices.ContainsFunc(node, holdsOfNoRow)
	case None:
		return !slices.ContainsFunc(node, holdsOfNoRow)
	case SubQuery:
		return node.Negated
	}
	return matches(filter, gjson.Parse("{}"))
}

// pathInMember resolves a key inside $elemMatch.
func (p whereParser) pathInMember(dotted string) (Path, error) {
	if err := checkPathKeys(dotted); err != nil {
		return Path{}, err
	}
	return callerPathInto(*p.within, strings.Split(dotted, "."))
}

// callerPathInto is pathInto for a caller, who may name any key but must not reach what results hide.
func callerPathInto(field Field, inside []string) (Path, error) {
	path, err := pathInto(field, inside, func(key string) bool { return names.IsKey(key) || key == mongoIDKey })
	switch {
	case err != nil:
		return Path{}, err
	case slices.Contains(inside, objectIDField):
		// The pointer that sits there may be one that the caller only ever sees blanked.
		return Path{}, errIntoPointer(path.String())
	case slices.Contains(inside, aclField):
		return Path{}, errFilterOnACL()
	}
	return path, nil
}
