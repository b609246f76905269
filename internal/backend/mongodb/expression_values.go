package mongodb

import (
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/bounds"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file writes the expressions that test a value for equality.

// anywhereInside stands for a place inside an Object or Array, where values are stored alike.
var anywhereInside = security.Path{Field: security.Field{Type: security.TypeArray}}

// oneOf tests whether a value equals one of a condition's.
func (e *expression) oneOf(value string, values []security.Value) any {
	sorted := bounds.Sort(values)
	var tests []any
	if sorted.Plain != nil {
		var plain bson.A
		for _, written := range sorted.Plain {
			for _, equal := range mongolayout.Equals(written) {
				plain = append(plain, stored(anywhereInside, equal))
			}
		}
		tests = append(tests, call("$in", call("$ifNull", value, nil), literal(plain)))
	}
	if sorted.Instants != nil || sorted.Periods != nil {
		tests = append(tests, e.withDate(value, func(date string) any { return isAmongDates(date, sorted) }))
	}
	if sorted.Pointers != nil || sorted.IDs != nil {
		tests = append(tests, provided(isOfType(value, "object"), e.isAmongPointers(value, sorted)))
	}
	for _, whole := range sorted.Wholes {
		tests = append(tests, e.equalsWhole(value, whole))
	}
	return anyOf(tests)
}

func isAmongDates(date string, values bounds.Values) any {
	tests := []any{call("$in", date, append(bson.A{}, values.Instants...))}
	for _, span := range values.Periods {
		tests = append(tests, call("$and", call("$gte", date, span.First), call("$lte", date, span.Last)))
	}
	return anyOf(tests)
}

func (e *expression) isAmongPointers(object string, values bounds.Values) any {
	id, class := object+".objectId", object+".className"
	var pairs, ids, plainIDs bson.A
	for _, value := range values.Pointers {
		pointer, _ := value.(security.Pointer)
		pairs = append(pairs, bson.A{pointer.Class, pointer.ID})
	}
	for _, reference := range values.IDs {
		ids = append(ids, reference.ID)
		if reference.Plain {
			plainIDs = append(plainIDs, reference.ID)
		}
	}
	var tests []any
	hasClass := isOfType(class, "string")
	if pairs != nil {
		tests = append(tests, call("$in", bson.A{class, id}, literal(pairs)))
	}
	if ids != nil {
		hasID := call("$and", hasClass, call("$in", id, literal(ids)))
		tests = append(tests, provided(hasID, isVisibleClass(class, values.Classes())))
	}
	if plainIDs != nil {
		tests = append(tests, call("$and", call("$not", hasClass), call("$in", id, literal(plainIDs))))
	}
	return anyOf(tests)
}

// isVisibleClass tests a string.
func isVisibleClass(class string, classes security.PointerClasses) bson.D {
	if !classes.Others {
		return call("$in", class, literal(append([]string{}, classes.Visible...)))
	}
	system := []string{}
	for _, name := range classes.Visible {
		if names.IsSystemClass(name) {
			system = append(system, name)
		}
	}
	isConcealed := call("$in", class, literal(append([]string{}, classes.Concealed...)))
	isOther := call("$not", call("$or", isConcealed, startsWith(class, "_")))
	return call("$or", isOther, call("$in", class, system))
}

// startsWith tests a string. Unlike $substr, a comparison cannot fail inside a character.
func startsWith(text, prefix string) bson.D {
	last := len(prefix) - 1
	next := prefix[:last] + string(prefix[last]+1)
	return call("$and", call("$gte", text, prefix), call("$lt", text, next))
}

func (e *expression) equalsWhole(value string, whole security.Value) any {
	switch want := whole.(type) {
	case security.List:
		return provided(isOfType(value, "array"), e.equalsList(value, want))
	case security.Object:
		return provided(isOfType(value, "object"), e.equalsObject(value, want))
	case security.Regex:
		return matchesPattern(value, want)
	}
	return false
}

func (e *expression) equalsList(list string, want security.List) any {
	tests := []any{call("$eq", doc("$size", list), len(want))}
	for position, values := range want {
		tests = append(tests, e.equalsPart(call("$arrayElemAt", list, position), values))
	}
	return call("$and", tests...)
}

func (e *expression) equalsObject(object string, want security.Object) any {
	entries := doc("$objectToArray", object)
	tests := []any{}
	if !want.Open {
		printed := e.those(entries, func(entry string) any { return call("$not", isNeverPrinted(entry+".k")) })
		tests = append(tests, call("$eq", doc("$size", printed), len(want.Keys)))
	}
	for _, key := range slices.Sorted(maps.Keys(want.Keys)) {
		var part any = object + "." + key
		if !names.IsKey(key) {
			// No path can spell the key.
			named := e.those(entries, func(entry string) any { return call("$eq", entry+".k", literal(key)) })
			part = call("$arrayElemAt", e.each(named, func(entry string) any { return entry + ".v" }), 0)
		}
		tests = append(tests, e.equalsPart(part, want.Keys[key]))
	}
	return call("$and", tests...)
}

func isNeverPrinted(key string) bson.D {
	return call("$or", call("$in", key, append(names.Internal(), "ACL")), startsWith(key, names.AuthDataPrefix))
}

// equalsPart is oneOf for a part of a list or an object, which must be there even to equal null.
func (e *expression) equalsPart(part any, values []security.Value) bson.D {
	return e.with(part, func(value string) any {
		return call("$cond", isOfType(value, "missing"), false, e.oneOf(value, values))
	})
}
