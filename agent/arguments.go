package agent

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// valueReader returns a value as JSON of one type, from any of the forms in which models send it.
type valueReader func(value gjson.Result) (encoded string, ok bool)

// argSpec is how one [ArgType] is listed, named in messages, and read.
type argSpec struct {
	schema property
	noun   string
	read   valueReader
}

var (
	stringList = property{Type: "array", Items: &property{Type: "string"}}
	objectList = property{Type: "array", Items: &property{Type: "object"}}
)

var argTypes = map[ArgType]argSpec{
	String:  {schema: property{Type: "string"}, noun: "a string", read: readString},
	Integer: {schema: property{Type: "integer"}, noun: "a whole number", read: readInteger},
	Number:  {schema: property{Type: "number"}, noun: "a number", read: readNumber},
	Boolean: {schema: property{Type: "boolean"}, noun: "true or false", read: readBoolean},
	Object:  {schema: property{Type: "object"}, noun: "a JSON object", read: readObject},
	Names:   {schema: stringList, noun: "a list of strings", read: listOf(readString)},
	Objects: {schema: objectList, noun: "a list of objects", read: listOf(readObject)},
	Entries: {schema: stringList, noun: "a list of strings or objects", read: listOf(readEntry)},

	SortKeys: {schema: property{Type: "string"}, noun: `like "-createdAt,name"`, read: readSortKeys},
	Paths:    {schema: stringList, noun: `a list of strings, like ["name"]`, read: readPaths},

	exactInteger: {schema: property{Type: "integer"}, noun: "a whole number", read: readNumber},
	anyList:      {schema: property{Type: "array", Items: &property{}}, noun: "a list", read: readList},
}

// synonyms maps what models call an argument elsewhere to what it may be called here.
var synonyms = map[string][]string{
	"filter":      {"where"},
	"filters":     {"where"},
	"query":       {"where"},
	"constraints": {"where"},
	"match":       {"where"},
	"where":       {"filter"},
	"sort":        {"order"},
	"order_by":    {"order"},
	"order":       {"sort"},
	"offset":      {"skip"},
	"fields":      {"keys"},
	"select":      {"keys"},
	"projection":  {"keys"},
	"columns":     {"keys"},
	"class":       {"class_name"},
	"table":       {"class_name"},
	"collection":  {"class_name"},
	"id":          {"object_id", "ids"},
	"object_ids":  {"ids"},
}

// readArguments checks arguments against the declaration, and returns them in the declared
// names and types. An unknown one is refused: ignoring a filter gives a confidently wrong answer.
func (t *Tool) readArguments(raw json.RawMessage, isName nameCheck) (json.RawMessage, error) {
	values, err := t.matchArguments(raw)
	if err != nil {
		return nil, err
	}
	var checked compactjson.Object
	class := t.classIn(values)
	for i, arg := range t.Args {
		value, err := arg.readSent(values[i], class, isName)
		if err != nil {
			return nil, err
		}
		if value != "" {
			checked.Add(arg.Name, value)
		}
	}
	return checked.Finish(), nil
}

// classIn returns the class that the values name, if any.
func (t *Tool) classIn(values []gjson.Result) string {
	i := slices.IndexFunc(t.Args, func(arg Arg) bool { return arg.Name == "class_name" })
	if i < 0 {
		return ""
	}
	return values[i].Str
}

// matchArguments returns what was sent for each declared argument, in their order.
func (t *Tool) matchArguments(raw json.RawMessage) ([]gjson.Result, error) {
	values := make([]gjson.Result, len(t.Args))
	if len(raw) == 0 {
		return values, nil
	}
	given := fromText(gjson.ParseBytes(raw))
	valid := json.Valid(raw)
	if valid && isOmitted(given) {
		return values, nil
	}
	if !valid || !given.IsObject() {
		return nil, security.Errorf(security.InvalidArgument, "The arguments of %s must be a JSON object.", t.Name)
	}
	for key, value := range given.ForEach {
		i := slices.IndexFunc(t.Args, func(arg Arg) bool { return arg.isNamed(key.Str) })
		if i < 0 && slices.Contains(hostArguments, key.Str) {
			continue
		}
		if i < 0 {
			return nil, t.unknownArgument(key.Str)
		}
		if values[i].Exists() {
			return nil, security.Errorf(security.InvalidArgument, "Argument %s is given twice.", t.Args[i].Name)
		}
		values[i] = value
	}
	return values, nil
}

func (arg Arg) isNamed(name string) bool {
	return arg.Name == name || slices.Contains(arg.Aliases, name)
}

func (t *Tool) unknownArgument(name string) error {
	if len(t.Args) == 0 {
		return security.Errorf(security.InvalidArgument, "Unknown argument %s: %s takes none.",
			names.Quote(name), t.Name)
	}
	known := make([]string, len(t.Args))
	for i, arg := range t.Args {
		known[i] = arg.Name
	}
	suggestion := names.DidYouMean(name, known)
	for _, synonym := range synonyms[name] {
		if slices.Contains(known, synonym) {
			suggestion = " Did you mean: " + synonym + "?"
		}
	}
	return security.Errorf(security.InvalidArgument, "Unknown argument %s.%s %s takes: %s.",
		names.Quote(name), suggestion, t.Name, strings.Join(known, ", "))
}

// readSent returns the argument as JSON, or "" if it is omitted.
func (arg Arg) readSent(value gjson.Result, class string, isName nameCheck) (string, error) {
	if arg.Required {
		return arg.read(value)
	}
	if !value.Exists() {
		return "", nil
	}
	leftOut, err := arg.isLeftOut(value, class, isName)
	if err != nil || leftOut {
		return "", err
	}
	encoded, err := arg.read(value)
	if encoded == `""` || encoded == "[]" {
		return "", nil
	}
	return encoded, err
}

// decoded undoes the quotes around a value that was sent as JSON text.
func (arg Arg) decoded(value gjson.Result) gjson.Result {
	inner := fromText(value)
	// The names null and true are JSON too.
	isName := arg.holdsNames() && inner.Type != gjson.JSON && inner.Type != gjson.String
	if arg.Type == String || isName {
		return value
	}
	return inner
}

func (arg Arg) read(value gjson.Result) (string, error) {
	value = arg.decoded(value)
	if isOmitted(value) && !arg.Required {
		return "", nil
	}
	// An empty list is a value, where one is required.
	if isOmitted(value) && !value.IsArray() {
		return "", security.Errorf(security.InvalidArgument, "Argument %s is required.", arg.Name)
	}
	kind := argTypes[arg.Type]
	encoded, ok := kind.read(value)
	if !ok && arg.Loose {
		return value.Raw, nil
	}
	if !ok {
		return "", security.Errorf(security.InvalidArgument, "Argument %s must be %s, and %s is not.",
			arg.Name, kind.noun, names.Quote(value.String()))
	}
	if len(arg.Enum) == 0 {
		return encoded, nil
	}
	i := slices.IndexFunc(arg.Enum, func(choice string) bool { return strings.EqualFold(choice, value.Str) })
	if i < 0 {
		return "", security.Errorf(security.InvalidArgument, "Argument %s must be one of: %s.",
			arg.Name, strings.Join(arg.Enum, ", "))
	}
	return compactjson.String(arg.Enum[i]), nil
}

// isOmitted reports whether a value is missing, null, blank or an empty list.
func isOmitted(value gjson.Result) bool {
	switch {
	case value.Type == gjson.String:
		return strings.TrimSpace(value.Str) == ""
	case value.IsArray():
		return !value.Get("0").Exists()
	}
	return value.Type == gjson.Null
}

// fromText decodes a value that was sent as JSON text.
func fromText(value gjson.Result) gjson.Result {
	if value.Type == gjson.String && json.Valid([]byte(value.Str)) {
		return gjson.Parse(strings.TrimSpace(value.Str))
	}
	return value
}

// readString takes a number too, since an id made of digits is easily sent as one.
func readString(value gjson.Result) (string, bool) {
	if value.Type == gjson.Number {
		return compactjson.String(value.Raw), true
	}
	return value.Raw, value.Type == gjson.String
}

func readNumber(value gjson.Result) (string, bool) {
	return value.Raw, value.Type == gjson.Number && !math.IsInf(value.Num, 0)
}

// readInteger saturates, which lets a limit of 1e18 be clamped like any other.
func readInteger(value gjson.Result) (string, bool) {
	whole := max(math.MinInt32, min(value.Num, math.MaxInt32))
	return strconv.Itoa(int(whole)), value.Type == gjson.Number && value.Num == math.Trunc(value.Num)
}

func readBoolean(value gjson.Result) (string, bool) {
	text := strings.ToLower(value.String())
	return text, text == "true" || text == "false"
}

func readObject(value gjson.Result) (string, bool) {
	value = fromText(value)
	return value.Raw, value.IsObject()
}

func readList(value gjson.Result) (string, bool) { return value.Raw, value.IsArray() }

func readEntry(value gjson.Result) (string, bool) {
	if object, ok := readObject(value); ok {
		return object, true
	}
	return readString(value)
}

// listOf reads a list, one member alone, or names separated by commas.
func listOf(readMember valueReader) valueReader {
	return func(value gjson.Result) (string, bool) {
		var list []string
		for _, member := range membersOf(value) {
			encoded, ok := readMember(member)
			if !ok {
				return "", false
			}
			list = append(list, encoded)
		}
		return compactjson.Array(list), true
	}
}

func membersOf(value gjson.Result) []gjson.Result {
	if value.Type != gjson.String {
		return value.Array()
	}
	var members []gjson.Result
	for part := range strings.SplitSeq(value.Str, ",") {
		if name := strings.TrimSpace(part); name != "" {
			members = append(members, gjson.Parse(compactjson.String(name)))
		}
	}
	return members
}
