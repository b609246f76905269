package pipeline

import (
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file reads paths inside Objects and Arrays, where MongoDB finds nothing in "team.length",
// "owner.id" or "team.email" and does not say so.

const (
	current   = "$$CURRENT"
	lengthKey = "length"
)

var (
	storedPointerKeys = []string{"__type", "className", objectID, "__redacted"}
	// printedPointerKeys has the stored key for each that a result prints, and for MongoDB's _id.
	printedPointerKeys = map[string]string{"_type": "__type", "class": "className", "id": objectID, groupKey: objectID}
)

// last returns the route's final segment, and the route to what holds it.
func (r route) last() (parent route, key string) {
	end := len(r.segments) - 1
	return route{segments: r.segments[:end], known: min(r.known, end), holder: r.holder}, r.segments[end]
}

// endsInHabit reports whether the last segment may be a list's length or a pointer's printed key.
func (r route) endsInHabit() bool {
	if r.known == len(r.segments) {
		return false
	}
	_, key := r.last()
	return key == lengthKey || printedPointerKeys[key] != ""
}

// referenceTo returns the reference to a path that starts at a variable.
func referenceTo(variable string, segments []string) string {
	switch {
	case len(segments) == 0:
		return variable
	case variable == current:
		return "$" + strings.Join(segments, ".")
	}
	return variable + "." + strings.Join(segments, ".")
}

// valueAt returns the expression for the value at a route that starts at a variable.
func (c *compiler) valueAt(variable string, r route) any {
	if r.endsInHabit() {
		if c.grow(segmentBytes) != nil {
			return nil
		}
		parent, key := r.last()
		if key == lengthKey {
			return let("parent", c.valueAt(variable, parent), c.lengthOf("$$parent", parent))
		}
		return let("parent", c.valueAt(variable, parent), printedKeyOf("$$parent", key))
	}
	value := withPositions(variable, r.segments, r.known)
	failure := c.failIntoPointer("$$holder", r)
	if failure == nil {
		return value
	}
	variables := document("found", value, "holder", referenceTo(variable, r.segments[:r.known]))
	return letAll(variables, op("$cond", op("$cond", isNothing("$$found"), failure, false), nil, "$$found"))
}

// valuesAt returns the values at a route of the document as one list, however many lists it crosses.
func (c *compiler) valuesAt(r route) bson.D {
	values := let("found", c.valueAt(current, r), asList("$$found"))
	if len(r.segments) == 1 {
		return values
	}
	return fold(op("$range", 1, len(r.segments)), values, flattened("$$value"))
}

// withPositions returns a reference in which a number, from a segment on, is a position in any list
// whose members have no such key.
func withPositions(variable string, segments []string, from int) any {
	found := slices.IndexFunc(segments[from:], names.IsPosition)
	if found < 0 {
		return referenceTo(variable, segments)
	}
	i := from + found
	position, err := strconv.ParseInt(segments[i], 10, 32)
	if err != nil {
		return referenceTo(variable, segments)
	}
	byKey := "$$list." + segments[i]
	isList := op("$and", hasType("$$list", "array"), isEmpty(byKey))
	member := op("$cond", isList, op("$arrayElemAt", "$$list", position), byKey)
	rest := withPositions("$$member", segments[i+1:], 0)
	return let("list", referenceTo(variable, segments[:i]), let("member", member, rest))
}

// lengthOf returns the size of a list of values or pointers, and otherwise the key "length". A list of
// objects that lack the key could mean either, since other rows may have it.
func (c *compiler) lengthOf(variable string, parent route) bson.D {
	byKey := variable + "." + lengthKey
	isTyped := op("$or", "$$this.__type", "$$this.__redacted")
	isContainer := op("$or", hasType("$$this", "array"), op("$and", hasType("$$this", "object"), op("$not", isTyped)))
	failure := c.failIf(isEmpty(flattened(byKey)), "", func(string) error {
		return invalid(`%s could be the size of a list or a key of its members. For the size, use $size. `+
			`For the key, $unwind the list first.`, names.Quote(strings.TrimPrefix(parent.String()+"."+lengthKey, ".")))
	})
	return choose(bson.A{
		branch(op("$not", hasType(variable, "array")), byKey),
		branch(isEmpty(keepIf(variable, isContainer)), op("$size", variable)),
		branch(failure, nil),
	}, byKey)
}

// printedKeyOf returns a key of a variable, or of its members. In pointers it takes the stored key.
func printedKeyOf(variable, key string) bson.D {
	holdsPointer := op("$in", "Pointer", flattened(asList(variable+".__type")))
	meansStored := op("$and", isNothing(variable+"."+key), holdsPointer)
	return op("$cond", meansStored, variable+"."+printedPointerKeys[key], variable+"."+key)
}

// isNothing tests whether a path has found no value. It errs towards true for a list of lists.
func isNothing(value string) bson.D {
	startsEmpty := hasType(op("$first", value), "missing", "array")
	return op("$cond", hasType(value, "array"), startsEmpty, hasType(value, "missing"))
}

// guard fails the pipeline on a document in which the route finds nothing, because it leads into a pointer.
func (f *flow) guard(r route) {
	failure := f.failIntoPointer(referenceTo(current, r.segments[:r.known]), r)
	if failure == nil {
		return
	}
	found := let("found", withPositions(current, r.segments, r.known), isNothing("$$found"))
	f.check(op("$cond", found, failure, false))
}

// failIntoPointer returns an expression that fails if the unknown part of a route asks a pointer for
// one of its row's fields. It returns nil if no part of the route could.
func (c *compiler) failIntoPointer(holder string, r route) bson.D {
	if c.grow((len(r.segments)-r.known)*segmentBytes) != nil {
		return nil
	}
	var failure bson.D
	for i := len(r.segments) - 1; i >= r.known; i-- {
		key := r.segments[i]
		if names.IsPosition(key) {
			continue
		}
		var tests bson.A
		// Of the columns that have parts, only an Array is itself made of pointers.
		isColumnItself := i == r.known && r.holder != nil && !r.holder.is("", security.TypeArray)
		if !isColumnItself && !slices.Contains(storedPointerKeys, key) {
			tests = append(tests, c.failOnPointer("$$values", r.segments[:i], key))
		}
		if failure != nil {
			tests = append(tests, let("values", flattened("$$values."+key), failure))
		}
		if tests != nil {
			failure = op("$or", tests)
		}
	}
	if failure == nil {
		return nil
	}
	return let("values", flattened(asList(holder)), failure)
}

// failOnPointer fails if a list holds a pointer.
func (c *compiler) failOnPointer(list string, path []string, key string) bson.D {
	pointers := keepIf(list, op("$or", isPointer("$$this"), op("$eq", "$$this.__redacted", true)))
	class := op("$toString", op("$first", "$$pointers.className"))
	explain := func(class string) error { return c.errIntoPointer(strings.Join(path, "."), key, class) }
	return let("pointers", pointers, c.failIf(op("$size", "$$pointers.className"), class, explain))
}

func (c *compiler) errIntoPointer(path, key, class string) error {
	switch {
	case c.access.Conceals(class):
		return fault.Denied(fault.HiddenClass, "%s is asked of a pointer to a class that is not available.",
			names.Quote(key))
	case path == "":
		return invalid("%s is asked of a pointer, which holds only an objectId here. "+
			"Join %s with $lookup first, and use the rows that it gives.", names.Quote(key), class)
	}
	return invalid(`%[1]s holds pointers, which have only an objectId here, and no %[2]s. Join their rows first: `+
		`{"$lookup": {"from": %[3]q, "localField": %[1]s, "foreignField": "objectId", "as": "joined"}}, `+
		`and then use %[4]s.`, names.Quote(path), names.Quote(key), class, names.Quote("joined."+key))
}
