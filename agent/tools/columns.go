package tools

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const (
	maxColumns      = 64
	maxHeaderLength = 256
	maxPathLength   = 256
)

// column is one column of a text format.
type column struct {
	path   string
	header string
}

// parseColumns reads entries that are "path" or {"path": "Header"}.
func parseColumns(entries []json.RawMessage) ([]column, error) {
	if len(entries) > maxColumns {
		return nil, invalidArgument("Give at most %d columns.", maxColumns)
	}
	var columns []column
	for _, raw := range entries {
		entry := gjson.ParseBytes(raw)
		c := column{path: entry.Str, header: entry.Str}
		if pairs := entry.Map(); len(pairs) == 1 {
			for path, header := range pairs {
				c = column{path: path, header: header.Str}
			}
		}
		if c.path == "" || c.header == "" || len(c.header) > maxHeaderLength {
			return nil, invalidArgument(
				`Each of columns is "path", or one pair {"path": "Header"} with a header of up to %d bytes.`,
				maxHeaderLength)
		}
		if len(c.path) > maxPathLength {
			return nil, invalidArgument("The path of a column has at most %d bytes.", maxPathLength)
		}
		columns = append(columns, c)
	}
	return columns, nil
}

// defaultColumns returns the first row's keys, and then those asked for that it happens to lack.
func defaultColumns(first gjson.Result, asked []string) []column {
	var keys []string
	for key := range first.ForEach {
		if key.Str != "__type" && key.Str != "className" {
			keys = append(keys, key.Str)
		}
	}
	for _, key := range asked {
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	columns := make([]column, len(keys))
	for i, key := range keys {
		columns[i] = column{path: key, header: key}
	}
	return columns
}

// valueAt follows a dotted path through a row, and through each member of an array on the way.
func valueAt(value gjson.Result, path string) gjson.Result {
	first := pathStep{path: path}
	return first.follow(value)
}

// A pathStep is the rest of a path. It keeps what it works out, since an array asks again for each member.
type pathStep struct {
	path string
	// camel is the first key in camel case, and next the step after it. Each is set when it is first needed.
	camel string
	next  *pathStep
}

func (s *pathStep) follow(value gjson.Result) gjson.Result {
	if value.IsArray() {
		return s.followEach(value)
	}
	if !value.IsObject() {
		return gjson.Result{}
	}
	key, rest, dotted := strings.Cut(s.path, ".")
	part := extjson.Member(value, key)
	if !part.Exists() {
		if s.camel == "" {
			s.camel = names.Camel(key)
		}
		part = extjson.Member(value, s.camel)
	}
	if !part.Exists() && key == printedID && value.Get("__type").Str == "Object" {
		part = value.Get("objectId")
	}
	if !dotted {
		return part
	}
	if s.next == nil {
		s.next = &pathStep{path: rest}
	}
	return s.next.follow(part)
}

func (s *pathStep) followEach(array gjson.Result) gjson.Result {
	var found []string
	for _, item := range array.ForEach {
		if part := s.follow(item); part.Exists() {
			found = append(found, part.Raw)
		}
	}
	if found == nil && s.path == lengthKey {
		return array.Get("#")
	}
	return gjson.Parse(compactjson.Array(found))
}

// cellText returns a value as text, and whether it is the app's own text rather than a number,
// a boolean or JSON.
func cellText(value gjson.Result) (text string, isText bool) {
	switch {
	case value.Type == gjson.Null:
		return "", false
	case value.Type == gjson.String:
		return value.Str, true
	case isPointer(value):
		return value.Get("id").Str, true
	}
	return value.Raw, false
}
