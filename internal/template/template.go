// Package template fills the placeholders of an operator's JSON: a function's bound arguments, and a
// named query's filter or pipeline. It works on the JSON's structure, never on its text, and never
// looks for placeholders in what it has put in. It decides no policy.
package template

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
)

// The placeholders that stand for the caller.
const (
	UserID       = "{parse_mcp.user_id}"
	SessionToken = "{parse_mcp.session_token}" //nolint:gosec // it stands for one
)

const maxDepth = 64

// placeholder needs a dot or the whole text, which spares a pattern's a{2,3} and \p{L}.
var placeholder = regexp.MustCompile(`\{[A-Za-z_][\w-]*\.[^{}"]*\}|^\{[A-Za-z_]\w*\}$`)

// Find returns the placeholders in a text, known or not.
func Find(text string) []string {
	if !strings.Contains(text, "{") {
		return nil
	}
	return placeholder.FindAllString(text, -1)
}

// A Ref is one placeholder in JSON: the caller's id, a param, or a field of the row that a param names.
type Ref struct {
	// Param is empty for the caller's id.
	Param string
	Field []string
}

// String returns the placeholder as it is written.
func (r Ref) String() string {
	if r.Param == "" {
		return UserID
	}
	return "{" + strings.Join(append([]string{"param", r.Param}, r.Field...), ".") + "}"
}

// A Source gives the value of a placeholder as JSON, or nil for a param that was left out.
type Source func(Ref) (json.RawMessage, error)

func parseRef(text string) (Ref, error) {
	path, isParam := strings.CutPrefix(strings.Trim(text, "{}"), "param.")
	keys := strings.Split(path, ".")
	switch {
	case text == UserID:
		return Ref{}, nil
	case text == SessionToken:
		return Ref{}, errors.New(SessionToken + " is valid only in a header")
	case !isParam || keys[0] == "":
		return Ref{}, fmt.Errorf("unknown placeholder %s: use {param.<name>} or %s", text, UserID)
	}
	return Ref{Param: keys[0], Field: keys[1:]}, nil
}

// refIn returns the placeholder that a value is, if it has one.
func refIn(value gjson.Result) (ref Ref, found bool, err error) {
	all := Find(value.Str)
	if len(all) == 0 {
		return Ref{}, false, nil
	}
	ref, err = parseRef(all[0])
	if err == nil && all[0] != value.Str {
		err = fmt.Errorf("%s must be a whole value, with no text around it", all[0])
	}
	return ref, true, err
}

func parse(written json.RawMessage) (gjson.Result, error) {
	if !json.Valid(written) {
		return gjson.Result{}, errors.New("is not JSON")
	}
	root := gjson.ParseBytes(written)
	return root, checkKeys(root, 0)
}

func checkKeys(value gjson.Result, depth int) error {
	if value.Type != gjson.JSON {
		return nil
	}
	if depth > maxDepth {
		return fmt.Errorf("is nested more than %d deep", maxDepth)
	}
	for key, child := range value.ForEach {
		if found := Find(key.Str); len(found) > 0 {
			return fmt.Errorf("%s is in a key, and a placeholder can only be a value", found[0])
		}
		if err := checkKeys(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// A filler returns a member as JSON, or "" to leave it out. The key of a list's member is empty.
type filler func(key string, value gjson.Result) (string, error)

// A filled is a list or an object, with how many of its members were kept and dropped.
type filled struct {
	text          string
	kept, dropped int
}

// unlessEmptied returns "" if every member was dropped.
func (f filled) unlessEmptied() string {
	if f.kept == 0 && f.dropped > 0 {
		return ""
	}
	return f.text
}

// ifWhole returns "" if any member was dropped.
func (f filled) ifWhole() string {
	if f.dropped > 0 {
		return ""
	}
	return f.text
}

func fillMembers(value gjson.Result, fill filler) (filled, error) {
	var result filled
	var object compactjson.Object
	var list []string
	isList := value.IsArray()
	for key, child := range value.ForEach {
		text, err := fill(key.Str, child)
		switch {
		case err != nil:
			return filled{}, err
		case text == "":
			result.dropped++
			continue
		case isList:
			list = append(list, text)
		default:
			object.Add(key.Str, text)
		}
		result.kept++
	}
	result.text = string(object.Finish())
	if isList {
		result.text = compactjson.Array(list)
	}
	return result, nil
}

// Value fills any JSON value. It returns nil if the value holds a param that was left out.
func Value(written json.RawMessage, source Source) (json.RawMessage, error) {
	root, err := parse(written)
	if err != nil {
		return nil, err
	}
	var fill filler
	fill = func(_ string, value gjson.Result) (string, error) {
		if value.Type == gjson.JSON {
			members, err := fillMembers(value, fill)
			return members.ifWhole(), err
		}
		ref, found, err := refIn(value)
		if !found || err != nil {
			return value.Raw, err
		}
		given, err := source(ref)
		return string(given), err
	}
	text, err := fill("", root)
	if err != nil || text == "" {
		return nil, err
	}
	return json.RawMessage(text), nil
}

// MapStrings returns valid JSON with each string value replaced by what change makes of it.
func MapStrings(valid json.RawMessage, change func(string) string) json.RawMessage {
	var fill filler
	fill = func(_ string, value gjson.Result) (string, error) {
		switch value.Type {
		case gjson.JSON:
			members, err := fillMembers(value, fill)
			return members.text, err
		case gjson.String:
			return compactjson.String(change(value.Str)), nil
		}
		return value.Raw, nil
	}
	text, _ := fill("", gjson.ParseBytes(valid)) // Nothing in fill fails.
	return json.RawMessage(text)
}
