package security

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const dryRunKey = "dry_run"

func isDryRunKey(key string) bool {
	return strings.EqualFold(strings.ReplaceAll(key, "_", ""), "dryrun")
}

// Arguments are a caller's arguments to a [Method] or a [NamedQuery], checked. They may be used once
// the rows in Targets and Rows are found within the caller's view.
type Arguments struct {
	// Values are in Parse's JSON form, by the caller's names. They hold defaults, and leave dry_run out.
	Values map[string]json.RawMessage
	DryRun bool
	// Targets are the rows that the values point to.
	Targets []Pointer
	// Rows holds the row that each argument of type id or pointer names.
	Rows map[string]Pointer
	// RelativeDates is as [Write.RelativeDates].
	RelativeDates []time.Time
}

// Arguments checks a JSON object of arguments, whose values are read as those of a [Write] are.
func (a *Access) Arguments(m Method, written json.RawMessage) (*Arguments, error) {
	r := argumentReader{valueWriter: valueWriter{access: a}, method: m}
	return r.read(written)
}

// QueryArguments is [Access.Arguments] for a query. A date stays as it was written, since a filter
// takes a period too, and is given as {"$date": text}.
func (a *Access) QueryArguments(q NamedQuery, written json.RawMessage) (*Arguments, error) {
	r := argumentReader{
		valueWriter: valueWriter{access: a},
		method:      Method{Name: q.Name, Params: q.Params},
		forQuery:    true,
	}
	return r.read(written)
}

type argumentReader struct {
	valueWriter
	method   Method
	forQuery bool
	args     Arguments
}

func (r *argumentReader) read(written json.RawMessage) (*Arguments, error) {
	r.args = Arguments{Values: map[string]json.RawMessage{}, Rows: map[string]Pointer{}}
	var seen []string
	for key, value := range gjson.ParseBytes(written).ForEach {
		if len(seen) == maxEdits || slices.Contains(seen, key.Str) {
			return nil, Errorf(InvalidArgument, "arguments takes at most %d keys, each once.", maxEdits)
		}
		seen = append(seen, key.Str)
		if err := r.add(key.Str, value); err != nil {
			return nil, err
		}
	}
	for _, param := range r.method.Params {
		if err := r.complete(param); err != nil {
			return nil, err
		}
	}
	r.args.Targets = r.targets
	r.args.RelativeDates = r.relativeDates
	return &r.args, nil
}

func (r *argumentReader) add(name string, value gjson.Result) error {
	m := r.method
	if isDryRunKey(name) {
		// A dry run that is misread would be a real one.
		asked, ok := readAs(TypeBoolean, value)
		if !ok || name != dryRunKey {
			return Errorf(InvalidArgument, `Write "dry_run": true or false.`)
		}
		r.args.DryRun, _ = asked.(bool)
		return nil
	}
	if i := slices.IndexFunc(m.Params, func(param Param) bool { return param.Name == name }); i >= 0 {
		return r.addDeclared(m.Params[i], value)
	}
	if err := checkUndeclared(m, name); err != nil {
		return err
	}
	read, err := r.column(Field{Name: name}, value)
	r.args.Values[name] = encode(read)
	return err
}

// checkUndeclared lets through only a plain name, and only to a method that declares no params.
func checkUndeclared(m Method, name string) error {
	if err := checkWrittenKey(name); err != nil {
		return err
	}
	if !names.IsField(name) {
		return Errorf(InvalidArgument,
			"%s cannot name an argument: start with a letter, then use letters, digits and underscores.",
			names.Quote(name))
	}
	for bound := range m.Binds {
		if strings.EqualFold(bound, name) {
			return Errorf(InvalidArgument, "This server sets the argument %s of %s. Leave it out.", name, m.Name)
		}
	}
	if len(m.Params) == 0 {
		return nil
	}
	declared := make([]string, len(m.Params))
	for i, param := range m.Params {
		declared[i] = param.Name
	}
	return Errorf(InvalidArgument, "Method %s has no argument %s.%s It takes: %s.",
		m.Name, name, names.DidYouMean(name, declared), strings.Join(declared, ", "))
}

// complete gives a param that has no value its default, or refuses the call if it needs one.
func (r *argumentReader) complete(param Param) error {
	value := r.args.Values[param.Name]
	switch {
	case value != nil && string(value) != "null":
		return nil
	case param.Required:
		return Errorf(InvalidArgument, "Argument %s of %s is required.", param.Name, r.method.Name)
	case param.Default != nil:
		return r.addDeclared(param, gjson.ParseBytes(encode(param.Default)))
	}
	return nil
}

func (r *argumentReader) addDeclared(param Param, value gjson.Result) error {
	if param.Type == unavailableType {
		return Denied(HiddenClass, "%s would point to a class that is not available.", param.Name)
	}
	if value.Type == gjson.Null {
		// A function may take null for "any", which is none of the values, and no row that was checked.
		if param.Values == nil && !strings.HasPrefix(param.Type, idType) && !r.forQuery {
			r.args.Values[param.Name] = json.RawMessage("null")
		}
		return nil
	}
	read, err := r.typed(param, value)
	if err != nil {
		return err
	}
	encoded := encode(read)
	r.args.Values[param.Name] = encoded
	return checkChoice(param, gjson.ParseBytes(encoded))
}

func (r *argumentReader) typed(param Param, value gjson.Result) (any, error) {
	field := param.field()
	field.TargetClass = r.access.unalias(field.TargetClass)
	if field.Type == TypePointer {
		return r.row(param, field, value)
	}
	if field.Type == TypeDate && r.forQuery {
		return r.period(field, value)
	}
	read, err := r.column(field, value)
	if err != nil {
		return nil, err
	}
	if number, ok := read.(float64); ok && param.Type == "integer" && number != math.Trunc(number) {
		return nil, Errorf(InvalidArgument, "%s takes a whole number, and %s is not that.",
			param.Name, names.Quote(value.String()))
	}
	if r.forQuery && value.Type == gjson.JSON && (field.Type == TypeArray || field.Type == TypeObject) {
		// A write would read some of the text inside as more than text.
		return json.RawMessage(value.Raw), checkNoOperator(value)
	}
	return read, nil
}

// checkNoOperator also covers the keys that a write ignores in a typed value.
func checkNoOperator(value gjson.Result) error {
	if value.Type != gjson.JSON {
		return nil
	}
	for key, child := range value.ForEach {
		if strings.HasPrefix(key.Str, "$") {
			return checkWrittenKey(key.Str)
		}
		if err := checkNoOperator(child); err != nil {
			return err
		}
	}
	return nil
}

func (r *argumentReader) row(param Param, field Field, value gjson.Result) (any, error) {
	target, err := r.readPointer(field, value)
	if err != nil {
		return nil, err
	}
	r.args.Rows[param.Name] = target
	if strings.HasPrefix(param.Type, idType) {
		return target.ID, nil
	}
	return inParseForm(target), r.noteTarget(target)
}

func (r *argumentReader) period(field Field, value gjson.Result) (any, error) {
	text := extjson.DateText(value)
	if _, ok := calendar.Read(text, r.access.now); !ok {
		return nil, Errorf(InvalidArgument, `%s takes a date, and %s is not one that can be read just one way. `+
			`Write it like "2025-08-01", "2025-08-01T09:30:00Z", "3 days ago" or "last month".`,
			field.Name, names.Quote(value.String()))
	}
	return map[string]string{"$date": text}, nil
}

// checkChoice holds a value, or each member of a list, to the param's values.
func checkChoice(param Param, value gjson.Result) error {
	choices := param.Choices()
	if choices == nil {
		return nil
	}
	for _, item := range value.Array() {
		isItem := func(choice string) bool {
			if item.Type == gjson.Number {
				return gjson.Valid(choice) && gjson.Parse(choice).Value() == item.Num
			}
			return item.Type == gjson.String && item.Str == choice
		}
		if !slices.ContainsFunc(choices, isItem) {
			return Errorf(InvalidArgument, "%s takes only %s, and %s is not among them.",
				param.Name, strings.Join(choices, ", "), names.Quote(item.String()))
		}
	}
	return nil
}
