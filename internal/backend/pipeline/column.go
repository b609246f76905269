package pipeline

import (
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file turns stored columns into what a caller may see. None of its expressions can fail.

const (
	absent = "$$REMOVE"
	// blankingDepth is how many levels of an Object or Array are searched for what must be
	// hidden. MongoDB cannot recurse, so deeper levels are withheld whole.
	blankingDepth = 6
)

// storedName returns the name under which MongoDB holds a column.
func storedName(column security.Field) string {
	return mongolayout.Column(security.Path{Field: column})
}

// stored returns a reference to a column of the stored row.
func (s *source) stored(column security.Field) string { return s.prefix + storedName(column) }

// visibleValue returns a column's value on the rows where Parse Server would show it.
func (s *source) visibleValue(column security.Field) any {
	reveal, protected := s.view.RevealedOn(column.Name)
	if !protected {
		return s.apiValue(column)
	}
	user := op("$literal", reveal.UserID)
	shown := bson.A{}
	if reveal.OwnRow {
		shown = append(shown, op("$eq", s.prefix+"_id", user))
	}
	for _, owner := range reveal.Owners {
		stored := s.stored(owner)
		switch owner.Type {
		case security.TypePointer:
			shown = append(shown, op("$eq", stored, op("$literal", owner.TargetClass+"$"+reveal.UserID)))
		case security.TypeArray, security.TypeObject:
			shown = append(shown, op("$in", user, asList(stored+"."+objectID)))
		}
	}
	return op("$cond", op("$or", shown), s.apiValue(column), absent)
}

func asList(value any) bson.D {
	return op("$cond", op("$isArray", bson.A{value}), value, bson.A{value})
}

func (s *source) apiValue(column security.Field) any {
	stored := s.stored(column)
	switch column.Type {
	case security.TypePointer:
		if s.access.Conceals(column.TargetClass) {
			return op("$cond", hasType(stored, "string"), redacted(column.TargetClass), absent)
		}
		// The range holds just the strings that start with "Class$".
		prefix := column.TargetClass + "$"
		pointsThere := op("$and", op("$gt", stored, prefix), op("$lt", stored, column.TargetClass+"%"))
		return op("$cond", pointsThere, op("$substrBytes", stored, len(prefix), -1), absent)
	case security.TypeArray, security.TypeObject:
		return blank(stored, s.access.Concealed(), blankingDepth)
	case security.TypeFile:
		return op("$cond", hasType(stored, "string"), document("__type", "File", "name", stored), stored)
	case security.TypeGeoPoint:
		point := document("__type", "GeoPoint", "latitude", op("$last", stored), "longitude", op("$first", stored))
		return op("$cond", hasType(stored, "array"), point, stored)
	case security.TypePolygon:
		ring := eachOf(asList(op("$first", stored+".coordinates")), op("$reverseArray", asList("$$this")))
		polygon := document("__type", "Polygon", "coordinates", ring)
		return op("$cond", hasType(stored+".coordinates", "array"), polygon, stored)
	}
	return stored
}

func redacted(class any) bson.D {
	return document("className", class, "__redacted", op("$literal", true))
}

// blank returns a value without internal keys, with pointers to concealed classes redacted, and
// with embedded rows cut down to pointers. Arrays and objects share one recursion, as lists of
// {k, v}, so that the expression grows with the depth and not with its power.
func blank(value any, concealed []string, depth int) bson.D {
	const v = "$$v"
	rest := document("__redacted", op("$literal", true))
	if depth > 0 {
		members := op("$cond", hasType(v, "array"),
			eachOf(v, document("k", "", "v", "$$this")),
			op("$filter", document("input", op("$objectToArray", v), "cond", isPublicKey("$$this.k"))))
		blanked := eachOf(members, document("k", "$$this.k", "v", blank("$$this.v", concealed, depth-1)))
		rebuilt := op("$cond", hasType(v, "array"), eachOf("$$members", "$$this.v"), op("$arrayToObject", "$$members"))
		rest = let("members", blanked, rebuilt)
	}
	isScalar := op("$not", hasType(v, "array", "object"))
	namesRow := op("$or", hasType(v+".__type", "string"), hasType(v+"."+objectID, "string"))
	namesConcealedRow := op("$and", op("$in", v+".className", concealed), namesRow)
	isPointerOrRow := op("$in", v+".__type", bson.A{"Pointer", "Object"})
	branches := bson.A{
		document("case", isScalar, "then", v),
		document("case", namesConcealedRow, "then", redacted(v+".className")),
		document("case", isPointerOrRow, "then", storedPointer(v+".className", v+"."+objectID)),
	}
	return let("v", value, op("$switch", document("branches", branches, "default", rest)))
}

func isPublicKey(key string) bson.D {
	const prefix = names.AuthDataPrefix
	return op("$not", op("$or",
		op("$in", key, append(names.Internal(), "ACL")),
		op("$eq", op("$substrCP", key, 0, len(prefix)), prefix)))
}

// storedPointer is a pointer as it sits inside an Array or an Object.
func storedPointer(class, id any) bson.D {
	return document("__type", "Pointer", "className", class, objectID, id)
}
