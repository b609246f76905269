package pipeline

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
)

// This file reads what models bring from MongoDB's shell.

// unwrap returns the value that text such as ObjectId("a") builds, and any other value as it is.
func unwrap(value gjson.Result) gjson.Result {
	if built, ok := extjson.Constructed(value.Str); ok && !extjson.IsExact(value) {
		return built
	}
	return value
}

// idleFlags are JavaScript's: MongoDB always reads a pattern as Unicode, and a test has no use for g.
var idleFlags = strings.NewReplacer("u", "", "g", "")

// readRegex returns a pattern and its options for MongoDB. It reads /late/i as JavaScript does.
func readRegex(pattern, options string) (source, flags string) {
	flags = idleFlags.Replace(options)
	if slashed, ok := extjson.Slashed(pattern); ok && slashed.IsLiteral {
		return slashed.Source, flags + slashed.Options
	}
	return pattern, flags
}
