package agent

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
)

// This file reads orders and projections as models know them from MongoDB.

// maxProjectionDepth bounds the walk of a nested projection.
const maxProjectionDepth = 8

// signs are what goes before a sort key, by its direction.
var signs = map[string]string{
	"1": "", "asc": "", "ascending": "",
	"-1": "-", "desc": "-", "descending": "-",
}

// readSortKeys reads "-a,b", {"a": -1, "b": "asc"}, or a list of those and of pairs like ["a", -1].
func readSortKeys(value gjson.Result) (string, bool) {
	members := []gjson.Result{value}
	if value.IsArray() && !isSortPair(value) {
		members = value.Array()
	}
	var keys []string
	for _, member := range members {
		read, ok := sortKeysOf(member)
		if !ok {
			return "", false
		}
		keys = append(keys, read...)
	}
	return compactjson.String(strings.Join(keys, ",")), true
}

func isSortPair(value gjson.Result) bool {
	pair := value.Array()
	if !value.IsArray() || len(pair) != 2 {
		return false
	}
	_, ok := sortKey(pair[0].Str, pair[1])
	return ok
}

func sortKeysOf(member gjson.Result) ([]string, bool) {
	if isSortPair(member) {
		key, _ := sortKey(member.Get("0").Str, member.Get("1"))
		return []string{key}, true
	}
	if !member.IsObject() {
		return []string{member.Str}, member.Type == gjson.String
	}
	var keys []string
	for name, direction := range member.ForEach {
		key, ok := sortKey(name.Str, direction)
		if !ok {
			return nil, false
		}
		keys = append(keys, key)
	}
	return keys, true
}

// sortKey refuses a name that would be read as a direction or as two names, once they are joined.
func sortKey(name string, direction gjson.Result) (string, bool) {
	sign, known := signs[strings.ToLower(direction.String())]
	isPlain := name != "" && name[0] != '-' && !strings.Contains(name, ",")
	return sign + name, known && isPlain
}

// readPaths reads what [Names] does, or a projection like {"a": 1}. What that leaves out is "-a".
func readPaths(value gjson.Result) (string, bool) {
	members := []gjson.Result{value}
	if !value.IsObject() {
		members = membersOf(value)
	}
	var encoded []string
	for _, member := range members {
		paths, ok := pathsOf(member)
		if !ok {
			return "", false
		}
		for _, path := range paths {
			encoded = append(encoded, compactjson.String(withObjectID(path)))
		}
	}
	return compactjson.Array(encoded), true
}

func pathsOf(member gjson.Result) ([]string, bool) {
	if member.IsObject() {
		return projected(member, "", 0)
	}
	return []string{member.String()}, member.Type == gjson.String || member.Type == gjson.Number
}

func projected(projection gjson.Result, prefix string, depth int) ([]string, bool) {
	var paths []string
	for key, value := range projection.ForEach {
		if key.Str == "" || strings.ContainsAny(key.Str[:1], "$-") {
			return nil, false
		}
		path := prefix + key.Str
		switch value.String() {
		case "1", "true":
			paths = append(paths, path)
			continue
		case "0", "false":
			paths = append(paths, "-"+path)
			continue
		}
		if !value.IsObject() || depth == maxProjectionDepth {
			return nil, false
		}
		inner, ok := projected(value, path+".", depth+1)
		if !ok || inner == nil {
			return nil, false
		}
		paths = append(paths, inner...)
	}
	return paths, true
}

// withObjectID spells a final _id as Parse does.
func withObjectID(path string) string {
	if path == "_id" || path == "-_id" || strings.HasSuffix(path, "._id") {
		return strings.TrimSuffix(path, "_id") + "objectId"
	}
	return path
}
