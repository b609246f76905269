package security

import (
	"math"
	"slices"

	"github.com/tidwall/gjson"
)

// This file holds the operators that need an index. Parse Server would build a missing one in
// answer to a read, so they are refused without it.

// distanceUnits gives the length of one radian in each spelling of a $nearSphere's reach.
var distanceUnits = map[string]float64{
	"$maxDistance": 1, "$maxDistanceInRadians": 1, "$maxDistanceInMiles": 3959, "$maxDistanceInKilometers": 6371,
}

var geoForms = map[string]string{
	"$nearSphere":    `{"$nearSphere": point, "$maxDistanceInKilometers": 5}`,
	"$within":        `{"$within": {"$box": [southwest, northeast]}}`,
	"$geoIntersects": `{"$geoIntersects": {"$point": point}}`,
	"$geoWithin": `{"$geoWithin": {"$polygon": [three or more points]}} or ` +
		`{"$geoWithin": {"$centerSphere": [point, radians]}}`,
}

func (p whereParser) geo(path Path, operator string, operand, siblings gjson.Result) (Filter, error) {
	geo, ok := readGeo(operator, operand, siblings)
	geo.Field = path.Field
	applies := TypeGeoPoint
	if operator == "$geoIntersects" {
		applies = TypePolygon
	}
	switch {
	case path.Field.Type != applies && path.Field.Type != "":
		return nil, Errorf(InvalidQuery, "%s applies to a %s, and %s is not one.", operator, applies, path)
	case !ok:
		return nil, Errorf(InvalidQuery, `Write %s, where a point is {"latitude": …, "longitude": …}.`,
			geoForms[operator])
	case !hasIndex(p.view.class.Indexes, path.Field.Name, "2d", "2dsphere"):
		return nil, Errorf(InvalidQuery,
			"%s needs a geo index on %s, and Parse's schema shows none. The operator can add one.", operator, path)
	}
	return geo, nil
}

func readGeo(operator string, operand, siblings gjson.Result) (Geo, bool) {
	if operator == "$nearSphere" {
		return readNear(operand, siblings)
	}
	if len(operand.Map()) != 1 {
		return Geo{}, false
	}
	if operator == "$geoIntersects" {
		return readShape(Intersects, []gjson.Result{member(operand, "$point")})
	}
	if operator == "$within" {
		corners := member(operand, "$box").Array()
		geo, ok := readShape(WithinBox, corners)
		return geo, ok && len(corners) == 2
	}
	if sphere := member(operand, "$centerSphere").Array(); len(sphere) == 2 {
		geo, ok := readShape(WithinSphere, sphere[:1])
		geo.Radians = min(sphere[1].Num, math.Pi)
		return geo, ok && sphere[1].Type == gjson.Number && geo.Radians >= 0
	}
	polygon := member(operand, "$polygon")
	if polygon.IsObject() {
		polygon = member(polygon, "coordinates")
	}
	geo, ok := readShape(WithinPolygon, polygon.Array())
	return geo, ok && len(geo.Points) >= 3
}

func readNear(center, siblings gjson.Result) (Geo, bool) {
	geo, ok := readShape(Near, []gjson.Result{center})
	if !ok {
		return Geo{}, false
	}
	geo.Radians = math.Pi
	for key, radian := range distanceUnits {
		reach := member(siblings, key)
		if !reach.Exists() {
			continue
		}
		if reach.Type != gjson.Number || reach.Num < 0 {
			return Geo{}, false
		}
		geo.Radians = min(geo.Radians, reach.Num/radian)
	}
	return geo, true
}

func readShape(shape GeoShape, points []gjson.Result) (Geo, bool) {
	geo := Geo{Shape: shape}
	for _, written := range points {
		point, ok := readGeoPoint(written)
		// In these two places Parse Server also takes [longitude, latitude].
		if pair := written.Array(); len(pair) == 2 && (shape == WithinSphere || shape == WithinPolygon) {
			point, ok = geoPointOf(pair[1], pair[0])
		}
		if !ok {
			return geo, false
		}
		geo.Points = append(geo.Points, point)
	}
	return geo, true
}

func readGeoPoint(value gjson.Result) (GeoPoint, bool) {
	return geoPointOf(member(value, "latitude"), member(value, "longitude"))
}

func geoPointOf(latitude, longitude gjson.Result) (GeoPoint, bool) {
	point := GeoPoint{Latitude: latitude.Num, Longitude: longitude.Num}
	return point, isDegrees(latitude, 90) && isDegrees(longitude, 180)
}

func isDegrees(value gjson.Result, limit float64) bool {
	return value.Type == gjson.Number && math.Abs(value.Num) <= limit
}

func (p whereParser) text(path Path, operand gjson.Result) (Filter, error) {
	search := member(operand, "$search")
	text := Text{
		Field:              path.Field,
		Term:               member(search, "$term").Str,
		Language:           member(search, "$language").Str,
		CaseSensitive:      member(search, "$caseSensitive").Bool(),
		DiacriticSensitive: member(search, "$diacriticSensitive").Bool(),
	}
	wellFormed := hasOnlyKeys(operand, "$search") &&
		hasOnlyKeys(search, "$term", "$language", "$caseSensitive", "$diacriticSensitive")
	switch {
	case !wellFormed || text.Term == "" || len(path.Inside) > 0:
		return nil, Errorf(InvalidQuery, `Write {"%s": {"$text": {"$search": {"$term": "words"}}}}.`, path.Field.Name)
	case !hasIndex(p.view.class.Indexes, path.Field.Name, "text"):
		return nil, Errorf(InvalidQuery, "$text needs a text index on %s, and Parse's schema shows none. Use $regex.",
			path)
	case !hasIndex(p.view.Indexes(), path.Field.Name, "text"):
		// MongoDB searches every column of the index, whichever one the filter names.
		return nil, Denied(FieldDenied, "The text index of class %s covers a field that is not available. Use $regex.",
			p.view.Class())
	}
	return text, nil
}

// hasIndex reports whether some index has a key of one of these kinds on the field.
func hasIndex(indexes []Index, field string, kinds ...string) bool {
	for _, index := range indexes {
		for _, key := range index.Keys {
			if key.Field == field && slices.Contains(kinds, key.Kind) {
				return true
			}
		}
	}
	return false
}
