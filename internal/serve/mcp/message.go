package mcp

import (
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

const (
	jsonRPCVersion = "2.0"

	maxDepth     = 20
	maxBatchSize = 32
	maxIDLength  = 256 // bytes of JSON; also for a progress token
)

// A message is a JSON-RPC request, notification or reply. Its parts are slices of the body.
type message struct {
	id     string // as JSON; empty for a notification
	method string // empty for a reply
	params gjson.Result
	result gjson.Result // of a reply that is no error
	meta   requestMeta
}

// requestMeta is the members of params._meta that the server reads.
type requestMeta struct {
	progressToken, version, clientInfo, capabilities gjson.Result
}

func (m *message) isRequest() bool { return m.id != "" && m.method != "" }

// progressToken returns the token as JSON, or "" if there is none that can be used.
func (m *message) progressToken() string {
	if !isID(m.meta.progressToken) {
		return ""
	}
	return m.meta.progressToken.Raw
}

func parseMessages(body string) (messages []message, isBatch bool, err error) {
	if isTooDeep(body) {
		return nil, false, refusal(http.StatusBadRequest, "The JSON is nested more than %d deep.", maxDepth)
	}
	if !utf8.ValidString(body) || !gjson.Valid(body) {
		return nil, false, errorf(http.StatusBadRequest, codeParse, "The body is not valid JSON in UTF-8.")
	}
	root := gjson.Parse(body)
	if !root.IsArray() {
		m, err := parseMessage(root)
		return []message{m}, false, err
	}
	for _, item := range root.ForEach {
		if len(messages) == maxBatchSize {
			return nil, true, refusal(http.StatusBadRequest, "A batch can hold at most %d messages.", maxBatchSize)
		}
		m, err := parseMessage(item)
		if err != nil {
			return nil, true, err
		}
		messages = append(messages, m)
	}
	if len(messages) == 0 {
		return nil, true, refusal(http.StatusBadRequest, "The batch is empty.")
	}
	return messages, true, nil
}

func parseMessage(object gjson.Result) (message, error) {
	var m message
	var version, id, method, result, failure gjson.Result
	err := pick(object, []string{"jsonrpc", "id", "method", "params", "result", "error"},
		&version, &id, &method, &m.params, &result, &failure)
	isReply := result.Exists() || failure.Exists()
	switch {
	case err != nil:
		return m, err
	case version.Str != jsonRPCVersion:
		return m, refusal(http.StatusBadRequest, `A message must be an object with "jsonrpc": "2.0".`)
	case id.Exists() && !isID(id):
		return m, refusal(http.StatusBadRequest, `"id" must be a string or a number of at most %d bytes.`, maxIDLength)
	case isReply && (method.Exists() || !id.Exists() || result.Exists() == failure.Exists()):
		return m, refusal(http.StatusBadRequest,
			`A reply must have an "id", one of "result" and "error", and no "method".`)
	case !isReply && method.Str == "":
		return m, refusal(http.StatusBadRequest, `"method" must be the name of a method.`)
	}
	m.id = id.Raw
	m.method = method.Str
	m.result = result
	err = m.meta.parse(m.params)
	return m, err
}

func (meta *requestMeta) parse(params gjson.Result) error {
	var object gjson.Result
	if err := pick(params, []string{"_meta"}, &object); err != nil {
		return err
	}
	return pick(object, []string{"progressToken", metaVersion, metaClientInfo, metaCapabilities},
		&meta.progressToken, &meta.version, &meta.clientInfo, &meta.capabilities)
}

// pick sets each of values to the member of object that has the same index in keys. Keys
// match exactly, and a repeated one is an error: encoding/json would fold case and keep the
// last, so a proxy and this server could each read a different request from the same bytes.
// Anything but an object has no members.
func pick(object gjson.Result, keys []string, values ...*gjson.Result) error {
	if !object.IsObject() {
		return nil
	}
	for key, value := range object.ForEach {
		for i := range keys {
			if keys[i] != key.Str {
				continue
			}
			if values[i].Exists() {
				return refusal(http.StatusBadRequest, "%q appears twice in one object.", key.Str)
			}
			*values[i] = value
		}
	}
	return nil
}

func isID(value gjson.Result) bool {
	return (value.Type == gjson.String || value.Type == gjson.Number) && len(value.Raw) <= maxIDLength
}

// canonicalID gives every spelling of a string id one form, which differs from any number's.
func canonicalID(id string) string {
	if strings.Contains(id, `\`) {
		return `"` + gjson.Parse(id).Str + `"`
	}
	return id
}

// isTooDeep runs before any parser does, since those recurse.
func isTooDeep(text string) bool {
	depth, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
		case inString:
			if c == '\\' {
				i++
			}
		case c == '{' || c == '[':
			depth++
			if depth > maxDepth {
				return true
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	return false
}
