package pipeline

import (
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// CheckPath refuses a dotted path that the results cannot hold.
func (p *Plan) CheckPath(path string) error {
	_, _, err := p.output.resolve(path)
	return err
}

// WithPointers returns a result of the plan, in Parse's JSON, with the bare ids that stand for
// pointers spelled out again.
func (p *Plan) WithPointers(result json.RawMessage) json.RawMessage {
	return appendTyped(make([]byte, 0, len(result)), gjson.ParseBytes(result), p.output)
}

// appendTyped runs on every value of every result. It copies JSON text, which keeps the order of
// members and leaves numbers exactly as they came.
func appendTyped(out []byte, value gjson.Result, known *shape) []byte {
	isPointer := known.is(security.TypePointer)
	switch {
	case isPointer && value.Type == gjson.String:
		return appendPointer(out, known.column.TargetClass, value.Raw)
	case !isPointer && !known.isDocument():
		return append(out, value.Raw...)
	case value.IsArray():
		return appendTypedArray(out, value, known)
	case value.IsObject():
		return appendTypedObject(out, value, known)
	}
	return append(out, value.Raw...)
}

func appendPointer(out []byte, class, quotedID string) []byte {
	out = append(out, `{"__type":"Pointer","className":"`...)
	out = append(out, class...)
	out = append(out, `","objectId":`...)
	out = append(out, quotedID...)
	return append(out, '}')
}

func appendTypedArray(out []byte, array gjson.Result, known *shape) []byte {
	out = append(out, '[')
	start := len(out)
	for _, item := range array.ForEach {
		if len(out) > start {
			out = append(out, ',')
		}
		out = appendTyped(out, item, known)
	}
	return append(out, ']')
}

func appendTypedObject(out []byte, object gjson.Result, known *shape) []byte {
	out = append(out, '{')
	start := len(out)
	for key, value := range object.ForEach {
		if len(out) > start {
			out = append(out, ',')
		}
		out = append(out, key.Raw...)
		out = append(out, ':')
		out = appendTyped(out, value, known.member(key.Str))
	}
	return append(out, '}')
}
