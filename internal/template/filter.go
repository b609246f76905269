package template

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
)

// Where fills a filter. Each value stays a literal, and a condition on a param that was left out is
// dropped, with whatever that leaves empty.
func Where(written json.RawMessage, source Source) (json.RawMessage, error) {
	root, err := parse(written)
	if err != nil {
		return nil, err
	}
	if !root.IsObject() {
		return nil, errors.New(`is not a filter: write an object, like {"status": "open"}`)
	}
	text, err := query{source}.filter(root)
	return json.RawMessage(cmp.Or(text, "{}")), err
}

// query fills the parts of a filter or a pipeline. Its methods return JSON, or "" for what is dropped.
type query struct{ source Source }

// fixed refuses a placeholder where a value would be read as a name, an option or a condition.
func fixed(value gjson.Result) (string, error) {
	if found := Find(value.Str); len(found) > 0 {
		return "", fmt.Errorf("%s stands where a name, an option or a condition goes, and can only be a value",
			found[0])
	}
	if value.Type != gjson.JSON {
		return value.Raw, nil
	}
	members, err := fillMembers(value, func(_ string, child gjson.Result) (string, error) { return fixed(child) })
	return members.text, err
}

func (q query) filter(filter gjson.Result) (string, error) {
	if filter.Type != gjson.JSON {
		return fixed(filter)
	}
	members, err := fillMembers(filter, func(key string, value gjson.Result) (string, error) {
		switch {
		case filter.IsArray(), extjson.IsLogical(key):
			return q.filter(value)
		case key == "$expr":
			return q.test(value)
		case key == "$relatedTo" && !value.IsObject():
			return fixed(value)
		case key == "$relatedTo":
			return q.operand(key, value)
		case strings.HasPrefix(key, "$"):
			// Inside $elemMatch, an operator tests the member itself.
			return q.operator(key, value, filter)
		}
		return q.condition(value)
	})
	return members.unlessEmptied(), err
}

// condition fills what a filter says about one field.
func (q query) condition(value gjson.Result) (string, error) {
	if !extjson.HasDollarKey(value) {
		return q.operand("", value)
	}
	members, err := fillMembers(value, func(key string, operand gjson.Result) (string, error) {
		return q.operator(key, operand, value)
	})
	return members.unlessEmptied(), err
}

func (q query) operator(name string, operand, siblings gjson.Result) (string, error) {
	switch name {
	case "$regex":
		return q.pattern(operand)
	case "$not", "$elemMatch":
		return q.filter(operand)
	case "$inQuery", "$notInQuery", "$select", "$dontSelect":
		return q.subQuery(operand)
	case "$type":
		return fixed(operand)
	case "$options":
		text, err := fixed(operand)
		if err != nil {
			return "", err
		}
		return q.beside("$regex", siblings, text)
	case "$in", "$nin", "$all", "$containedIn", "$containsAll", "$containedBy":
		if operand.IsArray() {
			members, err := fillMembers(operand, func(_ string, item gjson.Result) (string, error) {
				return q.condition(item)
			})
			return members.unlessEmptied(), err
		}
	}
	text, err := q.operand(name, operand)
	if err == nil && strings.HasPrefix(name, "$maxDistance") {
		return q.beside("$nearSphere", siblings, text)
	}
	return text, err
}

// beside drops text if the operator that it goes with is dropped.
func (q query) beside(name string, siblings gjson.Result, text string) (string, error) {
	operand, exists := siblings.Map()[name]
	if !exists {
		return text, nil
	}
	main, err := q.operator(name, operand, siblings)
	if main == "" {
		return "", err
	}
	return text, err
}

// subQuery is dropped whole if all its conditions are.
func (q query) subQuery(spec gjson.Result) (string, error) {
	if !spec.IsObject() {
		return fixed(spec)
	}
	members, err := fillMembers(spec, func(key string, value gjson.Result) (string, error) {
		switch key {
		case "where":
			return q.filter(value)
		case "query":
			return q.subQuery(value)
		}
		return fixed(value)
	})
	return members.ifWhole(), err
}

var (
	// namingKeys say what a typed value is, or which field is meant.
	namingKeys = []string{"__type", "_type", "className", "$language"}
	// dateKeys hold the text of a date.
	dateKeys = []string{"iso", "$date", "$relativeTime"}
)

// operand fills one value that a field is compared with. It is dropped if any part of it is.
func (q query) operand(key string, value gjson.Result) (string, error) {
	if value.Type != gjson.JSON {
		return q.scalar(key, value)
	}
	members, err := fillMembers(value, func(inner string, child gjson.Result) (string, error) {
		if slices.Contains(namingKeys, inner) || key == "$relatedTo" && inner == "key" {
			return fixed(child)
		}
		return q.operand(inner, child)
	})
	return members.ifWhole(), err
}

func (q query) scalar(key string, value gjson.Result) (string, error) {
	ref, found, err := refIn(value)
	if !found || err != nil {
		return value.Raw, err
	}
	given, err := q.source(ref)
	if err != nil || given == nil {
		return "", err
	}
	parsed := gjson.ParseBytes(given)
	if date := parsed.Get("$date"); date.Exists() && slices.Contains(dateKeys, key) {
		return date.Raw, nil
	}
	if id := parsed.Get("objectId"); id.Exists() && key == "objectId" {
		parsed = id
	}
	return exact(parsed), nil
}

// exact spells the strings in a value so that none is read as anything but itself.
func exact(value gjson.Result) string {
	switch {
	case value.Type == gjson.String:
		return extjson.Exact(value.Str)
	case value.Type != gjson.JSON:
		return value.Raw
	}
	members, _ := fillMembers(value, func(_ string, child gjson.Result) (string, error) { return exact(child), nil })
	return members.text
}

// pattern is the one place where a param may be part of a text. It matches only itself there.
func (q query) pattern(value gjson.Result) (string, error) {
	found := Find(value.Str)
	if len(found) == 0 {
		return fixed(value)
	}
	var pattern strings.Builder
	isWhole := true
	rest := value.Str
	for _, text := range found {
		given, err := q.inPattern(text)
		if err != nil {
			return "", err
		}
		isWhole = isWhole && given.Exists()
		before, after, _ := strings.Cut(rest, text)
		pattern.WriteString(before + quotePattern(given.Str))
		rest = after
	}
	if !isWhole {
		return "", nil
	}
	return compactjson.String(pattern.String() + rest), nil
}

func (q query) inPattern(text string) (gjson.Result, error) {
	ref, err := parseRef(text)
	if err != nil {
		return gjson.Result{}, err
	}
	given, err := q.source(ref)
	if err != nil {
		return gjson.Result{}, err
	}
	parsed := gjson.ParseBytes(given)
	if ref.Param == "" || given != nil && parsed.Type != gjson.String {
		return gjson.Result{}, fmt.Errorf("%s is in a pattern, which takes only a param of type string", text)
	}
	return parsed, nil
}

// quotePattern also covers what the x option and JavaScript's slashes give a meaning.
func quotePattern(text string) string {
	var quoted strings.Builder
	for _, r := range text {
		if strings.ContainsRune("\\.+*?()|[]{}^$/#- \t\n\v\f\r", r) {
			quoted.WriteByte('\\')
		}
		quoted.WriteRune(r)
	}
	return quoted.String()
}
