package security

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// Value reads a caller's JSON as a value of a column's type, as a filter would. For a Field with
// no type, the JSON must state its own.
func (a *Access) Value(column Field, written json.RawMessage) (Value, error) {
	parser := whereParser{view: &View{access: a}}
	return parser.value(Path{Field: column}, gjson.ParseBytes(written))
}

// value reads an operand by the type of its column. What could never match is an error.
func (p whereParser) value(path Path, operand gjson.Result) (Value, error) {
	field := path.Field
	switch {
	case operand.Type == gjson.Null:
		return nil, nil
	case holdsOperators(operand):
		return nil, Errorf(InvalidQuery, "An operator cannot be the value of another, as it is on %s.", path)
	case field.Type == TypeObject && len(path.Inside) == 0 && extjson.TypeTag(operand) != "Pointer":
		return nil, Errorf(InvalidQuery, `%s is an Object and cannot be compared whole. Name a key, like "%[1]s.key".`,
			path)
	case path.Nested() || field.Type == "":
		return p.looseValue(path, operand)
	case field.Type == TypePointer || field.Type == TypeRelation:
		return p.pointerValue(field, operand)
	case field.Type == TypeDate:
		return p.date(path, operand)
	}
	if value, ok := readAs(field.Type, operand); ok {
		return value, nil
	}
	return nil, Errorf(InvalidQuery, "%s is a %s, so %s can never match. %s",
		path, field.Type, names.Quote(operand.String()), valueAdvice[field.Type])
}

var valueAdvice = map[FieldType]string{
	TypeString:   "Give a string in quotes, or use $in for several.",
	TypeNumber:   "Give a number, or use $in for several.",
	TypeBoolean:  "Give true or false.",
	TypeGeoPoint: `Give {"latitude": …, "longitude": …}.`,
	TypeFile:     "Give the file's name.",
	TypeBytes:    `Give {"__type": "Bytes", "base64": …}.`,
	TypePolygon:  "Use $geoIntersects or $exists.",
}

func readAs(fieldType FieldType, operand gjson.Result) (Value, bool) {
	switch fieldType {
	case TypeString:
		return operand.Str, operand.Type == gjson.String
	case TypeNumber:
		// A number may come in quotes.
		text := cmp.Or(operand.Str, operand.Raw)
		number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
		return number, err == nil && !math.IsInf(number, 0) && !math.IsNaN(number)
	case TypeBoolean:
		text := operand.String()
		return text == "true", text == "true" || text == "false"
	case TypeGeoPoint:
		return readGeoPoint(operand)
	case TypeFile:
		name := extjson.TextOrMember(operand, "name")
		return File{name}, name != ""
	case TypeBytes:
		encoded := member(operand, "base64")
		data, err := base64.StdEncoding.DecodeString(encoded.Str)
		return data, err == nil && encoded.Type == gjson.String
	}
	return nil, false
}

// looseValue reads an operand where no type is known, so the operand must state its own.
func (p whereParser) looseValue(path Path, operand gjson.Result) (Value, error) {
	tag := FieldType(extjson.TypeTag(operand))
	switch {
	case operand.Type == gjson.String:
		if class, concealed := p.view.access.concealsReference(operand.Str); concealed && !p.byOperator {
			return nil, p.view.access.refusePointer(class, path)
		}
		return operand.Str, nil
	case operand.Type == gjson.Number:
		if number, ok := readAs(TypeNumber, operand); ok {
			return number, nil
		}
	case operand.IsBool():
		return operand.Bool(), nil
	case tag == TypeDate || member(operand, "$date").Exists() || member(operand, "$relativeTime").Exists():
		return p.date(path, operand)
	case tag == TypePointer || tag == TypeObject:
		return p.pointerValue(Field{Name: path.String()}, operand)
	case p.untyped && operand.IsObject():
		return operand.Raw, nil
	case !path.Nested() && (tag == TypeGeoPoint || tag == TypeFile || tag == TypeBytes):
		if value, ok := readAs(tag, operand); ok {
			return value, nil
		}
	}
	return nil, Errorf(InvalidQuery,
		`%s cannot be compared with a whole list or object. Use $in or $all for lists, `+
			`and a dotted path like "%[1]s.key" for objects.`, path)
}

// pointerValue reads a bare id, "Class$id", or an object with an id and perhaps a class.
func (p whereParser) pointerValue(field Field, operand gjson.Result) (Value, error) {
	access := p.view.access
	isExact := extjson.IsExact(operand) || extjson.IsExact(member(operand, objectIDField))
	pointer, isStored := access.storedPointer(field, operand.Str)
	isStored = isStored && !isExact
	if !isStored {
		pointer.Class = memberText(operand, "className", "class")
		pointer.ID = extjson.TextOrMember(operand, objectIDField, "id")
	}
	pointer.Class = access.unalias(cmp.Or(pointer.Class, field.TargetClass))
	target := cmp.Or(field.TargetClass, pointer.Class)
	if !p.byOperator && !p.concealedTargets && target != "" && access.Conceals(target) {
		return nil, access.refusePointer(target, Path{Field: field})
	}
	tag := extjson.TypeTag(operand)
	isOtherType := tag != "" && tag != "Pointer" && tag != "Object"
	switch {
	case isOtherType || !names.IsObjectID(pointer.ID):
		return nil, Errorf(PointerShapeMismatch,
			`%s holds pointers, so %s can never match. Give an object id, or {"$in": [ids]} for several.`,
			field.Name, names.Quote(operand.String()))
	case field.TargetClass != "" && pointer.Class != field.TargetClass:
		return nil, Errorf(PointerShapeMismatch, "%s points to %s, not to %s.",
			field.Name, field.TargetClass, names.Quote(pointer.Class))
	case !names.IsClass(pointer.Class):
		return nil, Errorf(PointerShapeMismatch,
			`A pointer in %s needs its class: {"__type": "Pointer", "className": …, "objectId": …}.`, field.Name)
	}
	if !p.byOperator && pointer == pointerToMe && !isStored && !isExact {
		return access.me()
	}
	return pointer, nil
}

// storedPointer reads "Class$id". A custom id may hold a $ too, so where the column says what it
// points to, the text before it must be a class that the principal knows of.
func (a *Access) storedPointer(field Field, text string) (Pointer, bool) {
	class, id, found := strings.Cut(text, "$")
	if !found {
		return Pointer{}, false
	}
	class = a.unalias(class)
	isClass := class == field.TargetClass || (a.schema.has(class) && !a.Conceals(class))
	return Pointer{class, id}, isClass || field.TargetClass == ""
}

// refusePointer denies comparing with ids that the caller only sees blanked. It does not name
// the class, which the caller may not know.
func (a *Access) refusePointer(class string, path Path) error {
	kind := a.concealment(a.unalias(class))
	return Denied(kind, "%s points to a class that is not available, so it cannot be followed, compared or sorted by.",
		path)
}

func isOrdered(value Value) bool {
	switch value.(type) {
	case string, float64, Decimal, time.Time:
		return true
	}
	return false
}
