package mongodb

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"iter"
	"strconv"
	"time"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
)

// This file spells values as Parse Server does, down to JavaScript's numbers and escapes, so that
// a row costs the same tokens and is cut at the same place on either route.

// members yields the keys and values of a document or an array, without copying them.
func members(document []byte) iter.Seq2[[]byte, bson.RawValue] {
	return func(yield func([]byte, bson.RawValue) bool) {
		_, rest, ok := bsoncore.ReadLength(document)
		for ok && len(rest) > 1 {
			var element bsoncore.Element
			element, rest, ok = bsoncore.ReadElement(rest)
			if !ok {
				return
			}
			key := element.KeyBytes()
			if !yield(key, bson.RawValue{Type: bson.Type(element[0]), Value: element[len(key)+2:]}) {
				return
			}
		}
	}
}

// textOf returns the bytes of a string, which lie between its length and a NUL.
func textOf(v bson.RawValue) ([]byte, bool) {
	if v.Type != bson.TypeString || len(v.Value) < 5 {
		return nil, false
	}
	return v.Value[4 : len(v.Value)-1], true
}

// appendValue appends a value as Parse's JSON has it inside an Array or an Object. Of the types
// that Parse never stores, a decimal or a 64-bit integer is a number with all its digits, an ObjectId
// its hex digits, and the rest null.
func appendValue(out []byte, v bson.RawValue) []byte {
	switch v.Type {
	case bson.TypeString:
		text, _ := textOf(v)
		return appendString(out, text)
	case bson.TypeInt32:
		return strconv.AppendInt(out, int64(v.Int32()), 10)
	case bson.TypeInt64:
		return strconv.AppendInt(out, v.Int64(), 10)
	case bson.TypeDouble:
		return numbers.AppendToRow(out, v.Double())
	case bson.TypeDecimal128:
		return mongolayout.AppendDecimal(out, v.Decimal128())
	case bson.TypeBoolean:
		return strconv.AppendBool(out, v.Boolean())
	case bson.TypeDateTime:
		return appendDate(out, v.Time())
	case bson.TypeBinary:
		_, data := v.Binary()
		out = append(out, `{"__type":"Bytes","base64":"`...)
		out = base64.StdEncoding.AppendEncode(out, data)
		return append(out, `"}`...)
	case bson.TypeObjectID:
		return append(hex.AppendEncode(append(out, '"'), v.Value), '"')
	case bson.TypeArray:
		out = append(out, '[')
		for _, item := range members(v.Value) {
			out = appendValue(separate(out), item)
		}
		return append(out, ']')
	case bson.TypeEmbeddedDocument:
		return appendObject(out, v.Value)
	}
	return append(out, "null"...)
}

func appendObject(out []byte, object bson.Raw) []byte {
	out = append(out, '{')
	for key, value := range members(object) {
		out = appendKey(out, key)
		if value.Type == bson.TypeDateTime && string(key) == "iso" && holdsText(object, "__type", "Date") {
			out = appendISO(out, value.Time())
		} else {
			out = appendValue(out, value)
		}
	}
	return append(out, '}')
}

func holdsText(object bson.Raw, key, want string) bool {
	text, ok := textOf(object.Lookup(key))
	return ok && string(text) == want
}

// separate appends the comma that an open object or array needs before its next member.
func separate(out []byte) []byte {
	if last := out[len(out)-1]; last == '{' || last == '[' {
		return out
	}
	return append(out, ',')
}

func appendKey(out, key []byte) []byte { return append(appendString(separate(out), key), ':') }

func appendDate(out []byte, at time.Time) []byte {
	return append(appendISO(append(out, `{"__type":"Date","iso":`...), at), '}')
}

func appendISO(out []byte, at time.Time) []byte {
	// This layout has a fast path that one with milliseconds lacks.
	out = at.UTC().AppendFormat(append(out, '"'), time.RFC3339)
	ms := at.Nanosecond() / int(time.Millisecond)
	return append(out[:len(out)-1], '.', digits[ms/100], digits[ms/10%10], digits[ms%10], 'Z', '"')
}

const digits = "0123456789abcdef"

var shortEscapes = [...]byte{'\b': 'b', '\t': 't', '\n': 'n', '\f': 'f', '\r': 'r', '"': '"', '\\': '\\'}

// appendString escapes only what JSON demands, where Go's encoders also escape some of the rest.
func appendString(out, text []byte) []byte {
	if !utf8.Valid(text) {
		text = bytes.ToValidUTF8(text, []byte(string(utf8.RuneError)))
	}
	out = append(out, '"')
	copied := 0
	for i, c := range text {
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		out = append(out, text[copied:i]...)
		copied = i + 1
		if short := shortEscapes[c]; short != 0 {
			out = append(out, '\\', short)
		} else {
			out = append(out, '\\', 'u', '0', '0', digits[c>>4], digits[c&0xf])
		}
	}
	return append(append(out, text[copied:]...), '"')
}
