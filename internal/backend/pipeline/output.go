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

func appendTyped(out []byte, value gjson.Result, known *shape) []byte {
	switch {
	case known.is(security.TypePointer) && value.Type == gjson.String:
		return append(out, `{"__type":"Pointer","className":"`+known.column.TargetClass+`","objectId":`+value.Raw+"}"...)
	case value.Type != gjson.JSON || !known.isDocument() && !known.is(security.TypePointer):
		return append(out, value.Raw...)
	}
	brackets := "{}"
	if value.IsArray() {
		brackets = "[]"
	}
	out = append(out, brackets[0])
	start := len(out)
	for key, child := range value.ForEach {
		if len(out) > start {
			out = append(out, ',')
		}
		if value.IsArray() {
			out = appendTyped(out, child, known)
		} else {
			out = appendTyped(append(append(out, key.Raw...), ':'), child, known.member(key.Str))
		}
	}
	return append(out, brackets[1])
}
