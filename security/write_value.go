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
	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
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
	access   *Access
	evidence Evidence
	targets  []Pointer
	guesses  []guess
	// inferred is [Write.Inferred].
	inferred []string
	// relativeDates is [Write.RelativeDates].
	relativeDates []time.Time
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
	if !holdsLooseValue(field.Type, value) && !(Path{Field: field}).Nested() {
		value = unwrapped(field.Type, value)
	}
	switch {
	case field.Type == TypeRelation:
		// Only an __op changes a Relation.
		return nil, errWrongForm(field, value)
	case value.Type == gjson.Null:
		return nil, nil
	case holdsLooseValue(field.Type, value):
		return w.loose(field.Name, value)
	case field.Type == TypePointer:
		return w.pointer(field, value)
	case field.Type == TypeNumber:
		return readWrittenNumber(field, value)
	case field.Type == TypeDate:
		return w.date(field, value)
	}
	if err := checkNumbersIn(field, value); err != nil {
		return nil, err
	}
	read, ok := readTyped(field, value)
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
		return value.IsObject() && statedType(value) == "" && wrappedType(readPrinted(value, 0)) == ""
	}
	return column == ""
}

func (w *valueWriter) date(field Field, value gjson.Result) (any, error) {
	date, err := w.readDate(field, value)
	if err != nil {
		return nil, Errorf(InvalidArgument, "%s", AsError(err).Message)
	}
	return inParseForm(date), nil
}

// readDate is parseDate, and notes a date that depends on when it is read.
func (w *valueWriter) readDate(field Field, value gjson.Result) (Value, error) {
	date, err := parseDate(Path{Field: field}, value, w.access.now)
	if err != nil {
		return nil, err
	}
	_, isAbsolute := w.access.ParseTime(extjson.DateText(value))
	if at, isTime := date.(time.Time); isTime && !isAbsolute {
		w.relativeDates = append(w.relativeDates, at)
	}
	return date, nil
}

// readTyped reads a value that names no row, or reports false if it is not of the column's type.
func readTyped(field Field, value gjson.Result) (any, bool) {
	switch field.Type {
	case TypeString:
		if statedType(value) == TypeString {
			return readAs(TypeString, member(value, "value"))
		}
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
	target, err := w.readPointer(field, value)
	if err != nil {
		return nil, err
	}
	return inParseForm(target), w.noteTarget(target)
}

func (w *valueWriter) readPointer(field Field, value gjson.Result) (Pointer, error) {
	parser := whereParser{view: &View{access: w.access}}
	read, err := parser.pointerValue(field, unwrapped(TypePointer, value))
	if err != nil {
		return Pointer{}, rewordForWrite(err, field, value)
	}
	target, _ := read.(Pointer)
	return target, nil
}

func (w *valueWriter) noteTarget(target Pointer) error {
	// The caller exists, whether or not the app lets them read their own row.
	isMe := target == Pointer{userClass, w.access.principal.UserID}
	if isMe || slices.Contains(w.targets, target) {
		return nil
	}
	if len(w.targets) == maxTargets {
		return Errorf(InvalidArgument, "One call can point to at most %d rows. Split it.", maxTargets)
	}
	w.targets = append(w.targets, target)
	return nil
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

// loose reads a value for which no row or class is evidence.
func (w *valueWriter) loose(name string, value gjson.Result) (any, error) {
	read, err := w.nested(&place{key: name}, readPrinted(value, 0), nil, 0)
	if err != nil {
		return nil, err
	}
	return json.RawMessage(read.raw), nil
}
