package security

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// This file reads a caller's values as results print them, where the schema gives no type.

// These keep the tests for whole lists and objects within MongoDB's limits on a command.
const (
	maxWholeDepth = 16
	maxWholeParts = 2000
)

// isLoose reports whether the path is known to lead inside an Object or Array.
func (p Path) isLoose() bool { return p.Nested() || len(p.Inside) > 0 }

// withReadings makes each value of a condition find whatever would print as it.
func (p whereParser) withReadings(c Condition) Filter {
	if !c.Path.isLoose() {
		return c
	}
	takesOthers := c.Op == Equal || c.Op == NotEqual || c.Op.TakesList()
	values := make([]Value, 0, len(c.Values))
	for _, value := range c.Values {
		readings := p.readingsOf(value)
		if !takesOthers {
			readings = readings[:1]
		}
		values = append(values, readings...)
	}
	c.Values = values
	switch {
	case c.Op == Equal && len(values) > 1:
		c.Op = In
	case c.Op == NotEqual && len(values) > 1:
		c.Op = NotIn
	}
	return c
}

// withSpans returns a test of equality with some values and periods. Two ranges would not do for a
// period, since two members of a list could each pass one.
func withSpans(c Condition, values []Value, spans []calendar.Span) Condition {
	c.Values = values
	for _, span := range spans {
		c.Values = append(c.Values, Span{span.First, span.Last})
	}
	return c
}

// readingsOf returns the value in the form that finds it inside an Object or Array, and then the
// pointers or the text that it may stand for.
func (p whereParser) readingsOf(value Value) []Value {
	switch v := value.(type) {
	case time.Time:
		return []Value{Span{v, v}, FormatTime(v)}
	case calendar.Span:
		return []Value{Span{v.First, v.Last}}
	case Pointer:
		return []Value{p.reference(v, false)}
	case string:
		return append([]Value{v}, p.references(v, false)...)
	}
	return []Value{value}
}

// references returns the pointers that text may stand for.
func (p whereParser) references(text string, plain bool) []Value {
	var values []Value
	if names.IsObjectID(text) {
		values = append(values, p.reference(Pointer{ID: text}, plain))
	}
	if named := p.view.access.pointerNamedBy(text); named != (Pointer{}) {
		values = append(values, p.reference(named, false))
	}
	return values
}

func (p whereParser) reference(to Pointer, plain bool) Reference {
	if p.spent.references == nil {
		access := p.view.access
		p.spent.references = &referenceScope{access: access, classes: sync.OnceValue(access.pointerClasses)}
	}
	return Reference{ID: to.ID, Class: to.Class, Plain: plain, scope: p.spent.references}
}

// isWhole reports whether an operand is compared part by part, as a list or an object is.
func isWhole(path Path, operand gjson.Result) bool {
	tag := FieldType(extjson.TypeTag(operand))
	isColumn := len(path.Inside) == 0
	switch {
	case operand.Type != gjson.JSON || holdsOperators(operand):
		return false
	case isColumn && path.Field.Type == TypeObject:
		return operand.IsObject() && tag != TypePointer
	case isColumn && path.Field.Type == TypePolygon:
		return member(operand, "coordinates").IsArray()
	case !path.isLoose() && tag == TypeBytes:
		isBytes := path.Field.Type == TypeBytes || path.Field.Type == ""
		return isBytes && strings.HasSuffix(member(operand, "base64").Str, "...")
	case !path.isLoose():
		return path.Field.Type == "" && operand.IsArray()
	}
	isDate := statesDate(operand) || member(operand, "$date").Exists()
	return !isDate && tag != TypePointer && tag != TypeObject
}

// wholeValues returns the values that an operand stands for, which may be a list or an object.
func (p whereParser) wholeValues(path Path, operand gjson.Result, depth int) ([]Value, error) {
	p.spent.wholeParts++
	switch {
	case p.spent.wholeParts > maxWholeParts || depth > maxWholeDepth:
		return nil, Errorf(InvalidQuery, `The list or object compared with %s has more than %d parts or %d levels. `+
			`Compare some of them, like "%[1]s.key".`, path.Field.Name, maxWholeParts, maxWholeDepth)
	case !isWhole(path, operand):
		return p.scalarValues(path, operand)
	case operand.IsArray():
		return p.wholeList(path, operand, depth)
	case member(operand, "__redacted").Exists():
		return p.blankedPointer(path, operand)
	case FieldType(extjson.TypeTag(operand)) == TypeBytes:
		return bytesValues(path, operand)
	}
	return p.wholeObject(path, operand, depth)
}

// partOf returns a path that stands for any place inside the value at another.
func partOf(path Path) Path { return Path{Field: Field{Name: path.String(), Type: TypeArray}} }

// scalarValues returns the values that one member of a list stands for.
func (p whereParser) scalarValues(path Path, operand gjson.Result) ([]Value, error) {
	value, err := p.comparand(path, operand)
	if err != nil {
		return nil, err
	}
	if extjson.IsExact(operand) {
		return p.exactValues(path, value), nil
	}
	values := p.readingsOf(value)
	if other, ok := p.otherReading(path, value); ok {
		values = append(values, p.readingsOf(other)...)
	}
	if built, ok := extjson.Constructed(operand.Str); ok {
		// Text that only looks like a constructor is still text.
		others, _ := p.scalarValues(path, built)
		values = append(values, others...)
	}
	return values, nil
}

// exactValues returns a named query's param as itself, and as the id of a pointer where no type is known.
func (p whereParser) exactValues(path Path, value Value) []Value {
	if text, isText := value.(string); isText && path.isLoose() && names.IsObjectID(text) {
		return []Value{text, p.reference(Pointer{ID: text}, false)}
	}
	return []Value{value}
}

func (p whereParser) wholeList(path Path, operand gjson.Result, depth int) ([]Value, error) {
	list := List{}
	for _, item := range operand.Array() {
		values, err := p.wholeValues(partOf(path), item, depth+1)
		if err != nil {
			return nil, err
		}
		list = append(list, values)
	}
	return []Value{list}, nil
}

// identifyingKeys are the keys by which a value of one of Parse's types is told from another.
var identifyingKeys = map[FieldType][]string{
	TypeFile:     {"name"},
	TypeGeoPoint: {"latitude", "longitude"},
	TypePolygon:  {"coordinates"},
}

func (p whereParser) wholeObject(path Path, operand gjson.Result, depth int) ([]Value, error) {
	tag := FieldType(extjson.TypeTag(operand))
	if path.Field.Type == TypePolygon {
		tag = TypePolygon
	}
	if err := checkWholeKeys(path, operand); err != nil {
		return nil, err
	}
	object := Object{Keys: map[string][]Value{}}
	identifying, isTyped := identifyingKeys[tag]
	if isTyped {
		object = Object{Keys: map[string][]Value{"__type": {string(tag)}}, Open: true}
	}
	for key, child := range operand.ForEach {
		if isTyped && !slices.Contains(identifying, key.Str) {
			continue
		}
		values, err := p.wholeValues(partOf(path), child, depth+1)
		if err != nil {
			return nil, err
		}
		object.Keys[key.Str] = values
	}
	if isTyped && len(object.Keys) <= len(identifying) {
		return nil, Errorf(InvalidQuery, "A %s compared with %s needs %s.",
			tag, path, strings.Join(identifying, " and "))
	}
	if class, isBlanked := p.blanks(object); isBlanked {
		return nil, p.view.access.refusePointer(class, path)
	}
	values := []Value{object}
	if id := member(operand, objectIDField).Str; len(object.Keys) == 1 && names.IsObjectID(id) {
		// Parse Server gives a pointer so in a column that an afterFind has set.
		values = append(values, p.reference(Pointer{ID: id}, false))
	}
	return values, nil
}

// checkWholeKeys refuses the keys that no result prints in an object.
func checkWholeKeys(path Path, operand gjson.Result) error {
	seen := map[string]bool{}
	for key := range operand.ForEach {
		if key.Str == aclField {
			return errFilterOnACL()
		}
		if seen[key.Str] {
			return Errorf(InvalidQuery, "The object compared with %s has the key %s twice. Keep one.",
				path, names.Quote(key.Str))
		}
		seen[key.Str] = true
	}
	return nil
}

// blanks reports whether an Object could equal one that results blank. It reads the values that are
// matched, and not the caller's text, so no spelling of a class gets past it.
func (p whereParser) blanks(object Object) (class string, isBlanked bool) {
	if object.Keys[objectIDField] == nil && object.Keys["__type"] == nil {
		return "", false
	}
	for _, value := range object.Keys["className"] {
		if class, isText := value.(string); isText && p.view.access.Conceals(class) {
			return class, true
		}
	}
	return "", false
}

// blankedPointer reads what results print for a pointer to a concealed class. It equals each such
// pointer, as an object or as text, and so tells nothing of their ids.
func (p whereParser) blankedPointer(path Path, operand gjson.Result) ([]Value, error) {
	if hasOnlyKeys(operand, "__redacted") {
		// See [Access.BlankUnclassed].
		return []Value{Object{Keys: map[string][]Value{"__redacted": {true}}}}, nil
	}
	class := member(operand, "className").Str
	if class == "" {
		return nil, Errorf(InvalidQuery, `A blanked pointer in %s needs its "className", as results print it.`, path)
	}
	text := Regex{Pattern: "^" + regexp.QuoteMeta(class+"$")}
	var err error
	text.compiled, err = text.compile()
	if err != nil || strings.ContainsRune(class, 0) {
		return nil, Errorf(InvalidQuery, "The className of a blanked pointer in %s is no class name.", path)
	}
	values := []Value{Object{Keys: map[string][]Value{"className": {class}}, Open: true}}
	if !names.IsClass(class) {
		// The pattern would reach into the id.
		return values, nil
	}
	return append(values, text), nil
}

// bytesValues reads Bytes as Parse spells them or as results print them, cut and ending in dots.
func bytesValues(path Path, operand gjson.Result) ([]Value, error) {
	encoded, isPrinted := strings.CutSuffix(member(operand, "base64").Str, "...")
	if isPrinted && len(encoded) == bytesPreview {
		return []Value{BytesPrefix(encoded)}, nil
	}
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || member(operand, "base64").Type != gjson.String {
		return nil, Errorf(InvalidQuery, "%s is compared with Bytes that are not base64. %s",
			path, valueAdvice[TypeBytes])
	}
	if !path.isLoose() {
		return []Value{data}, nil
	}
	// An object that was added to a list keeps its Bytes in Parse's spelling.
	spelled := Object{Keys: map[string][]Value{"__type": {string(TypeBytes)}, "base64": {encoded}}, Open: true}
	return []Value{data, spelled}, nil
}
