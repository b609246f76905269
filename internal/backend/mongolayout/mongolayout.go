// Package mongolayout knows how Parse Server names things in MongoDB, which also shows through its
// schema API. It does no I/O.
package mongolayout

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const pointerPrefix = "_p_"

// APIName returns the API name of a stored column.
func APIName(stored string) string {
	if name := DefaultField(stored); name != "" {
		return name
	}
	return strings.TrimPrefix(stored, pointerPrefix)
}

// DefaultField returns the field of every class that a stored column holds, or "". It does not allocate.
func DefaultField[Text string | []byte](stored Text) string {
	switch string(stored) {
	case "_id":
		return "objectId"
	case "_created_at":
		return "createdAt"
	case "_updated_at":
		return "updatedAt"
	}
	return ""
}

// Column returns the stored name of a path: "_id", "_created_at", "_p_author" or "meta.key".
func Column(path security.Path) string {
	switch path.Field.Name {
	case "objectId":
		return "_id"
	case "createdAt":
		return "_created_at"
	case "updatedAt":
		return "_updated_at"
	}
	if path.Field.Type == security.TypePointer {
		return pointerPrefix + path.Field.Name
	}
	return path.String()
}

// JSONPath returns the path at which gjson finds a value in a row of Parse's JSON.
func JSONPath(path security.Path) string {
	escaped := path.Field.Name
	for _, key := range path.Inside {
		escaped += "." + gjson.Escape(key)
	}
	return escaped
}

// Indexes reads the indexes of a class's schema: {"name": {"column": kind}}.
func Indexes(object json.RawMessage) []security.Index {
	var indexes []security.Index
	for name, keys := range gjson.ParseBytes(object).ForEach {
		index := security.Index{Name: name.Str}
		for column, kind := range keys.ForEach {
			index.Keys = append(index.Keys, security.IndexKey{Field: APIName(column.Str), Kind: kind.String()})
		}
		if len(index.Keys) > 0 {
			indexes = append(indexes, index)
		}
	}
	return indexes
}
