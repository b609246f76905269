package agent

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// argTypes gives each type its schema, its name in messages, and a reader that returns the value
// as JSON of that type, from the forms in which models send it.
var argTypes = map[ArgType]struct {
	schema property
	noun   string
	read   func(gjson.Result) (string, bool)
}{
	String:  {property{Type: "string"}, "a string", readString},
	Integer: {property{Type: "integer"}, "a whole number", readInteger},
	Number:  {property{Type: "number"}, "a number", readNumber},
	Boolean: {property{Type: "boolean"}, "true or false", readBoolean},
	Object:  {property{Type: "object"}, "a JSON object", readObject},
	Names:   {property{Type: "array", Items: &property{Type: "string"}}, "a list of strings", listOf(readString)},
	Objects: {property{Type: "array", Items: &property{Type: "object"}}, "a list of objects", listOf(readObject)},
	Entries: {property{Type: "array", Items: &property{Type: "string"}}, "a list of strings or objects", listOf(readEntry)},
}

// synonyms maps what models call an argument elsewhere to what it may be called here.
var synonyms = map[string][]string{
	"filter": {"where"}, "filters": {"where"}, "query": {"where"}, "constraints": {"where"}, "match": {"where"}, "where": {"filter"},
	"sort": {"order"}, "order_by": {"order"}, "order": {"sort"}, "offset": {"skip"},
	"fields": {"keys"}, "select": {"keys"}, "projection": {"keys"}, "columns": {"keys"},
	"class": {"class_name"}, "table": {"class_name"}, "collection": {"class_name"},
	"id": {"object_id", "ids"}, "object_ids": {"ids"},
}

// readArguments checks arguments against the declaration, and returns them in the declared
// names and types. An unknown one is refused: ignoring a filter gives a confidently wrong answer.
func (t *Tool) readArguments(raw json.RawMessage) (json.RawMessage, error) {
	given := fromText(gjson.ParseBytes(raw))
	if len(raw) > 0 && (!json.Valid(raw) || !given.IsObject() && !isOmitted(given)) {
		return nil, security.Errorf(security.InvalidArgument, "The arguments of %s must be a JSON object.", t.Name)
	}
	values := make([]gjson.Result, len(t.Args))
	for key, value := range given.ForEach {
		if !given.IsObject() {
			break
		}
		i := slices.IndexFunc(t.Args, func(arg Arg) bool { return arg.Name == key.Str || slices.Contains(arg.Aliases, key.Str) })
		if i < 0 {
			return nil, t.unknownArgument(key.Str)
		}
		if values[i].Exists() {
			return nil, security.Errorf(security.InvalidArgument, "Argument %s is given twice.", t.Args[i].Name)
		}
		values[i] = value
	}
	checked := []byte{'{'}
	for i, arg := range t.Args {
		value, err := arg.read(values[i])
		if err != nil {
			return nil, err
		}
		if value != "" {
			checked = appendMember(checked, arg.Name, value)
		}
	}
	return append(checked, '}'), nil
}

func (t *Tool) unknownArgument(name string) error {
	if len(t.Args) == 0 {
		return security.Errorf(security.InvalidArgument, "Unknown argument %s: %s takes none.", names.Quote(name), t.Name)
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
	return security.Errorf(security.InvalidArgument, "Unknown argument %s.%s %s takes: %s.", names.Quote(name), suggestion, t.Name, strings.Join(known, ", "))
}

// read returns the argument as JSON, or "" if it is omitted.
func (arg Arg) read(value gjson.Result) (string, error) {
	if arg.Type != String {
		value = fromText(value)
	}
	if isOmitted(value) && !arg.Required {
		return "", nil
	}
	// An empty list is a value, where one is required.
	if isOmitted(value) && !value.IsArray() {
		return "", security.Errorf(security.InvalidArgument, "Argument %s is required.", arg.Name)
	}
	kind := argTypes[arg.Type]
	encoded, ok := kind.read(value)
	if !ok {
		return "", security.Errorf(security.InvalidArgument, "Argument %s must be %s, and %s is not.", arg.Name, kind.noun, names.Quote(value.String()))
	}
	if len(arg.Enum) == 0 {
		return encoded, nil
	}
	i := slices.IndexFunc(arg.Enum, func(choice string) bool { return strings.EqualFold(choice, value.Str) })
	if i < 0 {
		return "", security.Errorf(security.InvalidArgument, "Argument %s must be one of: %s.", arg.Name, strings.Join(arg.Enum, ", "))
	}
	return quote(arg.Enum[i]), nil
}

func isOmitted(value gjson.Result) bool {
	return value.Type == gjson.Null || value.Type == gjson.String && strings.TrimSpace(value.Str) == "" ||
		value.IsArray() && !value.Get("0").Exists()
}

// fromText decodes a value that was sent as JSON text.
func fromText(value gjson.Result) gjson.Result {
	if value.Type == gjson.String && json.Valid([]byte(value.Str)) {
		return gjson.Parse(strings.TrimSpace(value.Str))
	}
	return value
}

func quote(text string) string { return string(gjson.AppendJSONString(nil, text)) }

// readString takes a number too, since an id made of digits is easily sent as one.
func readString(value gjson.Result) (string, bool) {
	if value.Type == gjson.Number {
		return quote(value.Raw), true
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

func readEntry(value gjson.Result) (string, bool) {
	if object, ok := readObject(value); ok {
		return object, true
	}
	return readString(value)
}

// listOf reads a list, one member alone, or names separated by commas.
func listOf(readMember func(gjson.Result) (string, bool)) func(gjson.Result) (string, bool) {
	return func(value gjson.Result) (string, bool) {
		members := value.Array()
		if value.Type == gjson.String {
			members = nil
			for name := range strings.SplitSeq(value.Str, ",") {
				if name = strings.TrimSpace(name); name != "" {
					members = append(members, gjson.Parse(quote(name)))
				}
			}
		}
		encoded := make([]string, len(members))
		for i, member := range members {
			var ok bool
			if encoded[i], ok = readMember(member); !ok {
				return "", false
			}
		}
		return "[" + strings.Join(encoded, ",") + "]", true
	}
}
