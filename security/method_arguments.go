package security

import (
	"encoding/json"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const dryRunKey = "dry_run"

func isDryRunKey(key string) bool {
	return strings.EqualFold(strings.ReplaceAll(key, "_", ""), "dryrun")
}

// Arguments are a caller's arguments to a [Method], checked. They may be sent once the rows in
// Targets are found within the caller's view.
type Arguments struct {
	// Values are in Parse's JSON form, and leave dry_run out.
	Values  map[string]json.RawMessage
	DryRun  bool
	Targets []Pointer
}

// Arguments checks a JSON object of arguments, whose values are read as those of a [Write] are.
func (a *Access) Arguments(m Method, written json.RawMessage) (*Arguments, error) {
	args := &Arguments{Values: map[string]json.RawMessage{}}
	values := valueWriter{access: a}
	var seen []string
	for key, value := range gjson.ParseBytes(written).ForEach {
		if len(seen) == maxEdits || slices.Contains(seen, key.Str) {
			return nil, Errorf(InvalidArgument, "arguments takes at most %d keys, each once.", maxEdits)
		}
		seen = append(seen, key.Str)
		if isDryRunKey(key.Str) {
			// A dry run that is misread would be a real one.
			asked, ok := readAs(TypeBoolean, value)
			if !ok || key.Str != dryRunKey {
				return nil, Errorf(InvalidArgument, `Write "dry_run": true or false.`)
			}
			args.DryRun, _ = asked.(bool)
			continue
		}
		read, err := values.argument(m, key.Str, value)
		if err != nil {
			return nil, err
		}
		args.Values[key.Str] = encode(read)
	}
	args.Targets = values.targets
	return args, nil
}

func (w *valueWriter) argument(m Method, name string, value gjson.Result) (any, error) {
	if err := checkWrittenKey(name); err != nil {
		return nil, err
	}
	if !names.IsField(name) {
		return nil, Errorf(InvalidArgument,
			"%s cannot name an argument: start with a letter, then use letters, digits and underscores.",
			names.Quote(name))
	}
	if len(m.Params) == 0 {
		return w.column(Field{Name: name}, value)
	}
	declared := make([]string, len(m.Params))
	for i, param := range m.Params {
		declared[i] = param.Name
	}
	i := slices.Index(declared, name)
	if i < 0 {
		return nil, Errorf(InvalidArgument, "Method %s has no argument %s.%s It takes: %s.",
			m.Name, name, names.DidYouMean(name, declared), strings.Join(declared, ", "))
	}
	param := m.Params[i]
	if param.Type == unavailableType {
		return nil, Denied(HiddenClass, "%s would point to a class that is not available.", name)
	}
	field := param.field()
	field.TargetClass = w.access.unalias(field.TargetClass)
	read, err := w.column(field, value)
	if err != nil {
		return nil, err
	}
	if number, ok := read.(float64); ok && param.Type == "integer" && number != math.Trunc(number) {
		return nil, Errorf(InvalidArgument, "%s takes a whole number, and %s is not that.",
			name, names.Quote(value.String()))
	}
	return read, nil
}
