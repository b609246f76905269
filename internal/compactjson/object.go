package compactjson

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Object builds a JSON object whose names are not known in advance, so that no struct fits, and
// whose order matters, so that no map does. Values must be valid JSON, and are copied as they are.
// The zero Object is empty.
type Object struct{ text []byte }

// Grow makes room for that many more bytes.
func (o *Object) Grow(bytes int) { o.text = slices.Grow(o.text, bytes) }

// Add appends a member whose value is JSON text.
func (o *Object) Add(name, value string) {
	o.startMember()
	o.text = gjson.AppendJSONString(o.text, name)
	o.endMember(value)
}

// Copy appends a member that was read from another object, keeping the spelling of its name.
func (o *Object) Copy(key, value gjson.Result) {
	o.startMember()
	o.text = append(o.text, key.Raw...)
	o.endMember(value.Raw)
}

func (o *Object) startMember() {
	if len(o.text) == 0 {
		o.text = append(o.text, '{')
	} else {
		o.text = append(o.text, ',')
	}
}

func (o *Object) endMember(value string) {
	o.text = append(o.text, ':')
	o.text = append(o.text, value...)
}

// Finish returns the object, and leaves the Object empty.
func (o *Object) Finish() json.RawMessage {
	if len(o.text) == 0 {
		return json.RawMessage("{}")
	}
	text := o.text
	o.text = nil
	return append(text, '}')
}

// Array returns the JSON array of values that are JSON text already.
func Array(values []string) string { return "[" + strings.Join(values, ",") + "]" }

// String returns text as a JSON string. Unlike [Marshal], it escapes for HTML.
func String(text string) string { return string(gjson.AppendJSONString(nil, text)) }

// Without returns an object less the members that have these names.
func Without(object gjson.Result, names ...string) json.RawMessage {
	var kept Object
	for key, value := range object.ForEach {
		if !slices.Contains(names, key.Str) {
			kept.Copy(key, value)
		}
	}
	return kept.Finish()
}
