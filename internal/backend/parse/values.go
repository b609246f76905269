package parse

import (
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

type pointer struct {
	Type      string `json:"__type"`
	ClassName string `json:"className"`
	ObjectID  string `json:"objectId"`
}

func newPointer(class, id string) pointer { return pointer{"Pointer", class, id} }

type date struct {
	Type string `json:"__type"`
	ISO  string `json:"iso"`
}

type geoPoint struct {
	Type      string  `json:"__type"`
	Latitude  float64 `json:"latitude"`
	Longitude float64 `json:"longitude"`
}

type file struct {
	Type string `json:"__type"`
	Name string `json:"name"`
}

type binary struct {
	Type   string `json:"__type"`
	Base64 []byte `json:"base64"`
}

// typed returns a value in a form that marshals to Parse's JSON.
func typed(value security.Value) any {
	switch v := value.(type) {
	case time.Time:
		return date{"Date", security.FormatTime(v)}
	case security.Pointer:
		return newPointer(v.Class, v.ID)
	case security.GeoPoint:
		return geoPoint{"GeoPoint", v.Latitude, v.Longitude}
	case security.File:
		return file{"File", v.Name}
	case []byte:
		return binary{"Bytes", v}
	case security.List:
		// Only an empty list or object is ever sent.
		return []any{}
	case security.Object:
		return clause{}
	}
	return value
}

func typedList[T any](values []T) []any {
	list := make([]any, len(values))
	for i, value := range values {
		list[i] = typed(value)
	}
	return list
}

func constraint(c security.Condition) any {
	if c.Op.TakesList() {
		return clause{string(c.Op): typedList(c.Values)}
	}
	if regex, ok := c.Values[0].(security.Regex); ok {
		operators := clause{"$regex": regex.Pattern}
		if regex.Options != "" {
			operators["$options"] = regex.Options
		}
		return operators
	}
	if pattern, ok := c.Values[0].(jsonPattern); ok {
		return clause{"$regex": pattern}
	}
	_, isText := c.Values[0].(string)
	_, isList := c.Values[0].(security.List)
	switch {
	case c.Op != security.Equal, isList:
		return clause{string(c.Op): typed(c.Values[0])}
	case isText && (c.Path.Field.Name == "objectId" || c.Path.Field.Type == ""):
		// A bare objectId would make Parse check the get permission in place of find. And where the
		// type is unknown, only $in lets a bare id match a pointer.
		return clause{"$in": c.Values}
	}
	return typed(c.Values[0])
}

func geoConstraint(geo security.Geo) clause {
	points := typedList(geo.Points)
	switch geo.Shape {
	case security.Near:
		// Parse's count understands only this spelling of the distance, and fails without one.
		return clause{"$nearSphere": points[0], "$maxDistance": geo.Radians}
	case security.WithinSphere:
		return clause{"$geoWithin": clause{"$centerSphere": []any{points[0], geo.Radians}}}
	case security.WithinBox:
		return clause{"$within": clause{"$box": points}}
	case security.WithinPolygon:
		return clause{"$geoWithin": clause{"$polygon": points}}
	}
	return clause{"$geoIntersects": clause{"$point": points[0]}}
}

func textConstraint(text security.Text) clause {
	return clause{"$text": clause{"$search": struct {
		Term               string `json:"$term"`
		Language           string `json:"$language,omitempty"`
		CaseSensitive      bool   `json:"$caseSensitive,omitempty"`
		DiacriticSensitive bool   `json:"$diacriticSensitive,omitempty"`
	}{text.Term, text.Language, text.CaseSensitive, text.DiacriticSensitive}}}
}
