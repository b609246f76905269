package security

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const (
	maxWrittenDepth = 16
	// maxTargets bounds the look-ups of one write.
	maxTargets = 100
)

// valueWriter builds values in Parse's JSON form from a caller's, and notes the rows that they
// point to. Nothing is passed on that it did not read.
type valueWriter struct {
	access  *Access
	targets []Pointer
}

// encode is for values that this package built, which always marshal.
func encode(value any) json.RawMessage {
	text, _ := compactjson.Marshal(value)
	return text
}

type typedValue struct {
	Type        FieldType    `json:"__type"`
	ClassName   string       `json:"className,omitempty"`
	ObjectID    string       `json:"objectId,omitempty"`
	ISO         string       `json:"iso,omitempty"`
	Name        string       `json:"name,omitempty"`
	URL         string       `json:"url,omitempty"`
	Base64      *string      `json:"base64,omitempty"`
	Latitude    *float64     `json:"latitude,omitempty"`
	Longitude   *float64     `json:"longitude,omitempty"`
	Coordinates [][2]float64 `json:"coordinates,omitempty"`
}

func inParseForm(value Value) any {
	switch v := value.(type) {
	case time.Time:
		return typedValue{Type: TypeDate, ISO: FormatTime(v)}
	case Pointer:
		return typedValue{Type: TypePointer, ClassName: v.Class, ObjectID: v.ID}
	case GeoPoint:
		return typedValue{Type: TypeGeoPoint, Latitude: &v.Latitude, Longitude: &v.Longitude}
	case File:
		return typedValue{Type: TypeFile, Name: v.Name}
	case []byte:
		return typedValue{Type: TypeBytes, Base64: new(base64.StdEncoding.EncodeToString(v))}
	}
	return value
}

var writtenForms = map[FieldType]string{
	TypeString:   "a string",
	TypeNumber:   "a number",
	TypeBoolean:  "true or false",
	TypeDate:     `a date that can be read just one way, like "2025-08-01", "2025-08-01T09:30:00Z" or "in 3 days"`,
	TypeObject:   "a plain JSON object",
	TypeArray:    "a list",
	TypeGeoPoint: `{"latitude": …, "longitude": …}`,
	TypeFile:     "the name of an uploaded file",
	TypeBytes:    `{"base64": …}, whole`,
	TypePolygon:  `{"coordinates": [[latitude, longitude], …]}, with three different points or more`,
	TypeRelation: `{"__op": "AddRelation" or "RemoveRelation", "objects": [ids]}`,
}

// column reads a value by a column's type. With no type, the value must state its own.
func (w *valueWriter) column(field Field, value gjson.Result) (any, error) {
	switch {
	case field.Type == TypeRelation:
		// Only an __op changes a Relation.
		return nil, errWrongForm(field, value)
	case value.Type == gjson.Null:
		return nil, nil
	case holdsLooseValue(field.Type, value):
		return w.loose(field.Name, value, 0)
	case field.Type == TypePointer:
		return w.pointer(field, value)
	}
	read, ok := w.typed(field, value)
	if !ok {
		return nil, errWrongForm(field, value)
	}
	return inParseForm(read), nil
}

// holdsLooseValue reports whether the value fits a column whose type says nothing of its parts.
func holdsLooseValue(column FieldType, value gjson.Result) bool {
	switch column {
	case TypeArray:
		return value.IsArray()
	case TypeObject:
		return value.IsObject() && statedType(value) == ""
	}
	return column == ""
}

// typed reads a value that names no row, or reports false if it is not of the column's type.
func (w *valueWriter) typed(field Field, value gjson.Result) (any, bool) {
	switch field.Type {
	case TypeDate:
		date, err := parseDate(Path{Field: field}, value, w.access.now)
		return date, err == nil
	case TypeFile:
		read, ok := readAs(TypeFile, value)
		file, _ := read.(File)
		return file, ok && !slices.Contains(strings.Split(file.Name, "/"), "..")
	case TypePolygon:
		return readPolygon(value)
	}
	return readAs(field.Type, value)
}

func errWrongForm(field Field, value gjson.Result) error {
	return Errorf(InvalidArgument,
		"%s takes %s, and %s is not that.", field.Name, writtenForms[field.Type], names.Quote(value.String()))
}

func readPolygon(value gjson.Result) (typedValue, bool) {
	polygon := typedValue{Type: TypePolygon}
	corners := map[GeoPoint]bool{}
	for _, pair := range member(value, "coordinates").Array() {
		point, ok := geoPointOf(pair.Get("0"), pair.Get("1"))
		if !ok || len(pair.Array()) != 2 {
			return polygon, false
		}
		polygon.Coordinates = append(polygon.Coordinates, [2]float64{point.Latitude, point.Longitude})
		corners[point] = true
	}
	return polygon, len(corners) >= 3
}

// pointer reads a pointer, and notes the row that it names.
func (w *valueWriter) pointer(field Field, value gjson.Result) (any, error) {
	parser := whereParser{view: &View{access: w.access}}
	read, err := parser.pointerValue(field, value)
	if err != nil {
		return nil, rewordForWrite(err, field, value)
	}
	target, _ := read.(Pointer)
	// The caller exists, whether or not the app lets them read their own row.
	isMe := textOrMember(value, objectIDField, "id") == pointerToMe.ID && target.Class == userClass
	if !isMe && !slices.Contains(w.targets, target) {
		if len(w.targets) == maxTargets {
			return nil, Errorf(InvalidArgument, "One call can point to at most %d rows. Split it.", maxTargets)
		}
		w.targets = append(w.targets, target)
	}
	return inParseForm(target), nil
}

// rewordForWrite keeps the code and details of a refused pointer, whose message speaks of filters.
func rewordForWrite(err error, field Field, value gjson.Result) error {
	refusal := *AsError(err)
	switch {
	case isDenial(err, NoUser):
		return err
	case refusal.Code == AccessDenied:
		refusal.Message = field.Name + " would point to a class that is not available."
	case field.TargetClass != "":
		refusal.Message = fmt.Sprintf("%s takes the object id of a row of %s, and %s is not one.",
			field.Name, field.TargetClass, names.Quote(value.String()))
	default:
		refusal.Message = fmt.Sprintf(
			`Write a pointer in %s as {"__type": "Pointer", "className": …, "objectId": …}.`, field.Name)
	}
	return &refusal
}

// statedType returns the type of a value that is not a plain object. An app's own objects may
// have a _type, so that counts only if it is one that we print.
func statedType(value gjson.Result) FieldType {
	if tag := member(value, "__type"); tag.Exists() {
		return FieldType(tag.String())
	}
	tag := FieldType(member(value, "_type").Str)
	switch tag {
	case TypePointer, TypeRelation, TypeDate, TypeFile, TypeGeoPoint, TypePolygon, TypeBytes:
		return tag
	}
	return ""
}

// loose reads a value inside an Array or an Object, where only the value can state its type.
func (w *valueWriter) loose(name string, value gjson.Result, depth int) (any, error) {
	tag := statedType(value)
	switch {
	case depth > maxWrittenDepth:
		return nil, Errorf(InvalidArgument, "%s is nested more than %d levels deep.", name, maxWrittenDepth)
	case tag == TypePointer || tag == TypeObject:
		return w.pointer(Field{Name: name}, value)
	case tag == TypeFile || tag == TypeBytes:
		// Here Parse garbles Bytes, and keeps a File's url, which could lead anywhere.
		return nil, Errorf(InvalidArgument,
			"%s cannot hold a value of type %s, which can be written only to a %[2]s column.", name, tag)
	case tag == TypeDate || tag == TypeGeoPoint || tag == TypePolygon:
		return w.column(Field{Name: name, Type: tag}, value)
	case tag != "":
		return nil, Errorf(InvalidArgument, "%s cannot hold a value of type %s.", name, names.Quote(string(tag)))
	case value.IsArray():
		return eachOf(value, func(item gjson.Result) (any, error) { return w.loose(name, item, depth+1) })
	case value.IsObject():
		return w.plain(name, value, depth)
	case value.Type == gjson.Number:
		return w.column(Field{Name: name, Type: TypeNumber}, value)
	}
	return value.Value(), nil
}

func (w *valueWriter) plain(name string, value gjson.Result, depth int) (any, error) {
	object := map[string]any{}
	for key, child := range value.ForEach {
		if isReservedInside(key.Str) {
			return nil, Errorf(SecurityBlocked, "%s cannot hold the key %s, which is reserved.",
				name, names.Quote(key.Str))
		}
		read, err := w.loose(name, child, depth+1)
		if err != nil {
			return nil, err
		}
		object[key.Str] = read
	}
	return object, nil
}

// isReservedInside covers what Parse Server or the database would act on, and what no read shows.
// It also keeps a blanked pointer, which has __redacted, from being written back over the real one.
func isReservedInside(key string) bool {
	return strings.HasPrefix(key, "__") || strings.ContainsAny(key, "$.\x00") || key == aclField ||
		names.IsInternal(key)
}

func eachOf(list gjson.Result, read func(gjson.Result) (any, error)) ([]any, error) {
	items := []any{}
	for _, item := range list.ForEach {
		value, err := read(item)
		if err != nil {
			return nil, err
		}
		items = append(items, value)
	}
	return items, nil
}
