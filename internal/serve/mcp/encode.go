package mcp

import (
	"bytes"
	"encoding/json"
	"sync"
)

// maxPooledBuffer fits a result at the default token limit, sent as both text and structure.
const maxPooledBuffer = 512 << 10

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func takeBuffer() *bytes.Buffer {
	b, _ := buffers.Get().(*bytes.Buffer)
	return b
}

func releaseBuffer(b *bytes.Buffer) {
	if b.Cap() <= maxPooledBuffer {
		b.Reset()
		buffers.Put(b)
	}
}

// A result is what a method returns. fields and meta are each nil, a struct or a [memberWriter].
type result struct {
	fields any
	meta   any

	// The stateless era adds these.
	serverInfo encoded
	cacheable  bool
	needsInput bool
}

// A memberWriter writes members of a JSON object, without the braces. It lets JSON that is
// already encoded into a response, where encoding/json would scan all of it again.
type memberWriter interface{ writeMembers(*bytes.Buffer) }

// encoded is members of a JSON object, ready to write.
type encoded string

func encodeMembers(value any) encoded {
	var b bytes.Buffer
	writeJSON(&b, value)
	return encoded(b.Bytes()[1 : b.Len()-1])
}

// writeJSON takes only this package's wire types, which always encode.
func writeJSON(b *bytes.Buffer, value any) {
	encoder := json.NewEncoder(b)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	b.Truncate(b.Len() - len("\n"))
}

// addMembers adds value's members to the object that is open in b.
func addMembers(b *bytes.Buffer, value any) {
	switch value := value.(type) {
	case nil:
	case memberWriter:
		separate(b)
		value.writeMembers(b)
	default:
		addEncoded(b, encodeMembers(value))
	}
}

func addEncoded(b *bytes.Buffer, members encoded) {
	if members != "" {
		separate(b)
		b.WriteString(string(members))
	}
}

// separate writes a comma, unless an object or array has only just opened.
func separate(b *bytes.Buffer) {
	if last := b.Bytes()[b.Len()-1]; last != '{' && last != '[' {
		b.WriteByte(',')
	}
}

// writeResult joins JSON by hand because it is on the path of every call, and a result is mostly
// JSON that is already encoded. The benchmarks in bench_test.go measure it.
func writeResult(b *bytes.Buffer, id string, res result) {
	b.WriteString(`{"jsonrpc":"2.0","id":`)
	b.WriteString(id)
	b.WriteString(`,"result":{`)
	addMembers(b, res.fields)
	if res.needsInput {
		addEncoded(b, `"resultType":"input_required"`)
	} else if res.serverInfo != "" {
		addEncoded(b, `"resultType":"complete"`)
	}
	if res.cacheable {
		// Every list depends on rights that can be withdrawn at any moment.
		addEncoded(b, `"ttlMs":0,"cacheScope":"private"`)
	}
	if res.meta != nil || res.serverInfo != "" {
		addEncoded(b, `"_meta":{`)
		addMembers(b, res.meta)
		addEncoded(b, res.serverInfo)
		b.WriteByte('}')
	}
	b.WriteString("}}")
}

type errorResponse struct {
	JSONRPC string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"` // nil is written as null
	Error   *rpcError       `json:"error"`
}

// writeError takes the id as JSON, or "" if the request's is not known.
func writeError(b *bytes.Buffer, id string, failure *rpcError) {
	response := errorResponse{JSONRPC: jsonRPCVersion, Error: failure}
	if id != "" {
		response.ID = json.RawMessage(id)
	}
	writeJSON(b, response)
}

// A serverMessage is a request to the client or, with no ID, a notification.
type serverMessage struct {
	JSONRPC string `json:"jsonrpc"`
	ID      string `json:"id,omitempty"`
	Method  string `json:"method"`
	Params  any    `json:"params,omitempty"`
}

func writeServerMessage(b *bytes.Buffer, id, method string, params any) {
	writeJSON(b, serverMessage{JSONRPC: jsonRPCVersion, ID: id, Method: method, Params: params})
}

// backslashes is how many of them go before each byte in a JSON string.
var backslashes = [256]uint8{'"': 1, '\\': 1}

// writeQuoted writes compact JSON as a JSON string. Such text has no control characters, so
// only quotes and backslashes need escaping. They are too frequent for the processor to predict a
// branch, so the loop always writes a backslash, and overwrites it where none is needed.
func writeQuoted(b *bytes.Buffer, compact []byte) {
	b.WriteByte('"')
	b.Grow(2 * len(compact))
	out := b.AvailableBuffer()[:2*len(compact)]
	n := 0
	for _, c := range compact {
		out[n] = '\\'
		n += int(backslashes[c])
		out[n] = c
		n++
	}
	b.Write(out[:n])
	b.WriteByte('"')
}
