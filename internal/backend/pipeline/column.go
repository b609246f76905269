package pipeline

import (
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file turns stored columns into what a caller may see. No value makes its expressions fail,
// but for one so deep that [Plan.Run] starts again, or both deep and very wide.

const absent = "$$REMOVE"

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
		return op("$cond", namesRowOf(stored, column.TargetClass), withoutClass(stored, column.TargetClass), absent)
	case security.TypeArray, security.TypeObject:
		return s.blanker.blank(stored, unrolledLevels)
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

// namesRowOf tests for "Class$id". The range holds just the strings that start with "Class$".
func namesRowOf(value, class string) bson.D {
	return op("$and", op("$gt", value, class+"$"), op("$lt", value, class+"%"))
}

func withoutClass(value, class string) bson.D { return op("$substrBytes", value, len(class+"$"), -1) }

func redacted(class any) bson.D {
	return document("className", class, "__redacted", op("$literal", true))
}

// storedPointer is a pointer as it sits inside an Array or an Object.
func storedPointer(class, id any) bson.D {
	return document("__type", "Pointer", "className", class, objectID, id)
}
