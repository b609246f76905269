package mongolayout

import (
	"encoding/base64"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// SchemaCollection holds a document for each class.
const SchemaCollection = "_SCHEMA"

// maxDepth is under the 100 levels that MongoDB takes, with room for a pipeline around the row.
const maxDepth = 64

// Row returns the given columns of a row in Parse's JSON as Parse Server would store them. A trigger
// can put any value in any column, so one that is not of its column's type is kept as it came.
func Row(row security.Row, columns []security.Field) bson.Raw {
	values := gjson.Parse(string(row)).Map()
	start, out := bsoncore.AppendDocumentStart(nil)
	for _, column := range columns {
		if value, ok := values[column.Name]; ok {
			out = appendColumn(out, column, value)
		}
	}
	out, _ = bsoncore.AppendDocumentEnd(out, start)
	return out
}

func appendColumn(out []byte, column security.Field, value gjson.Result) []byte {
	key := Column(security.Path{Field: column})
	tag := security.FieldType(value.Get("__type").Str)
	switch {
	case column.Type == security.TypePointer && value.Get("objectId").Type == gjson.String:
		// An included row stands for its pointer.
		return bsoncore.AppendStringElement(out, key, value.Get("className").Str+"$"+value.Get("objectId").Str)
	case column.Type == security.TypeDate && value.Type == gjson.String:
		if at, err := time.Parse(time.RFC3339, value.Str); err == nil {
			return bsoncore.AppendDateTimeElement(out, key, at.UnixMilli())
		}
	case column.Type != tag:
	case tag == security.TypeFile:
		return bsoncore.AppendStringElement(out, key, value.Get("name").Str)
	case tag == security.TypeGeoPoint:
		return bsoncore.AppendArrayElement(out, key, position(value.Get("longitude"), value.Get("latitude")))
	case tag == security.TypePolygon:
		return bsoncore.AppendDocumentElement(out, key, polygon(value.Get("coordinates")))
	}
	return appendValue(out, key, value, 0)
}

func position(longitude, latitude gjson.Result) bsoncore.Array {
	return bsoncore.NewArrayBuilder().AppendDouble(longitude.Num).AppendDouble(latitude.Num).Build()
}

// polygon returns GeoJSON, which has the longitude first.
func polygon(points gjson.Result) bsoncore.Document {
	ring := bsoncore.NewArrayBuilder()
	for _, point := range points.Array() {
		ring.AppendArray(position(point.Get("1"), point.Get("0")))
	}
	rings := bsoncore.NewArrayBuilder().AppendArray(ring.Build()).Build()
	return bsoncore.NewDocumentBuilder().AppendString("type", "Polygon").AppendArray("coordinates", rings).Build()
}

func appendValue(out []byte, key string, value gjson.Result, depth int) []byte {
	switch {
	case value.Type == gjson.String:
		return bsoncore.AppendStringElement(out, key, value.Str)
	case value.Type == gjson.Number:
		return appendNumber(out, key, value.Raw)
	case value.IsBool():
		return bsoncore.AppendBooleanElement(out, key, value.Bool())
	case value.Type == gjson.Null, depth == maxDepth:
		return bsoncore.AppendNullElement(out, key)
	case value.IsArray():
		start, out := bsoncore.AppendArrayElementStart(out, key)
		for position, item := range value.ForEach {
			out = appendValue(out, strconv.Itoa(int(position.Num)), item, depth+1)
		}
		out, _ = bsoncore.AppendArrayEnd(out, start)
		return out
	}
	return appendObject(out, key, value, depth)
}

func appendNumber(out []byte, key, literal string) []byte {
	switch number := Number(literal).(type) {
	case int32:
		return bsoncore.AppendInt32Element(out, key, number)
	case int64:
		return bsoncore.AppendInt64Element(out, key, number)
	case float64:
		return bsoncore.AppendDoubleElement(out, key, number)
	case bson.Decimal128:
		high, low := number.GetBytes()
		return bsoncore.AppendDecimal128Element(out, key, high, low)
	}
	return bsoncore.AppendNullElement(out, key)
}

func appendObject(out []byte, key string, object gjson.Result, depth int) []byte {
	if number, ok := numbers.InRow(object); ok {
		return bsoncore.AppendDoubleElement(out, key, number)
	}
	switch security.FieldType(object.Get("__type").Str) {
	case security.TypeDate:
		if at, err := time.Parse(time.RFC3339, object.Get("iso").Str); err == nil {
			return bsoncore.AppendDateTimeElement(out, key, at.UnixMilli())
		}
	case security.TypeBytes:
		if data, err := base64.StdEncoding.DecodeString(object.Get("base64").Str); err == nil {
			return bsoncore.AppendBinaryElement(out, key, bson.TypeBinaryGeneric, data)
		}
	}
	start, out := bsoncore.AppendDocumentElementStart(out, key)
	for name, member := range object.ForEach {
		// A NUL would end the key early, and make the rest of it BSON.
		if !strings.Contains(name.Str, "\x00") {
			out = appendValue(out, name.Str, member, depth+1)
		}
	}
	out, _ = bsoncore.AppendDocumentEnd(out, start)
	return out
}
