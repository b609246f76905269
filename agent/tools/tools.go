// Package tools holds the built-in tools. A tool checks its own arguments and shapes its result;
// it decides no policy, and reaches data only through the Views of its [agent.Call].
//
// No name here is for plugins, which declare their tools with package agent. [Builtin] is for
// programs that make an [agent.App] themselves.
package tools

import (
	"context"
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Builtin returns the built-in tools, in the order in which they are listed.
func Builtin() []*agent.Tool {
	return []*agent.Tool{
		listTools, whoami, getAllSchemas, getSchema,
		queryClass, countObjects, getObject, getObjects, getSampleObjects, explainQuery, readFile,
		aggregate, groupBy, groupByDate, distinct, exportData, showChart,
		semanticSearch, textSearch, autocomplete, facetedSearch,
		callMethod, createObject, updateObject, deleteObject,
		createObjects, updateObjects, deleteObjects, listChanges, undoChange, createClass, deleteClass,
	}
}

const (
	categoryDiscovery = "discovery"
	categorySchema    = "schema"
	categoryQuery     = "query"
	categoryAggregate = "aggregate"
	categoryMutation  = "mutation"
	categoryExport    = "export"
	categoryCustom    = "custom"
)

// Arguments that several tools share. query_class explains them once for all.
var (
	classArg     = agent.Arg{Name: "class_name", Required: true}
	whereArg     = agent.Arg{Name: "where", Type: agent.Object}
	keysArg      = agent.Arg{Name: "keys", Type: agent.Paths}
	includeArg   = agent.Arg{Name: "include", Type: agent.Paths}
	orderArg     = agent.Arg{Name: "order", Type: agent.SortKeys}
	limitArg     = agent.Arg{Name: "limit", Type: agent.Integer}
	skipArg      = agent.Arg{Name: "skip", Type: agent.Integer}
	cursorArg    = agent.Arg{Name: "cursor"}
	canonicalArg = agent.Arg{Name: "apply_canonical_filter", Type: agent.Boolean}
)

func described(arg agent.Arg, description string) agent.Arg {
	arg.Description = description
	return arg
}

// target is the arguments that choose a View.
type target struct {
	ClassName            string `json:"class_name"`
	ApplyCanonicalFilter *bool  `json:"apply_canonical_filter,omitempty"`
	// wholeBytes is for rows that go to a file, where they cost no tokens.
	wholeBytes bool
}

func (t target) view(ctx context.Context, call *agent.Call, op security.Operation) (*security.View, error) {
	access, err := call.Access(ctx)
	if err != nil {
		return nil, err
	}
	if t.ApplyCanonicalFilter != nil && !*t.ApplyCanonicalFilter {
		access = access.WithoutCanonicalFilters()
	}
	if t.wholeBytes {
		access = access.WithWholeBytes()
	}
	return access.View(t.ClassName, op)
}

// orEmpty makes an absent filter print as {}.
func orEmpty(where json.RawMessage) json.RawMessage {
	if len(where) == 0 {
		return json.RawMessage("{}")
	}
	return where
}

// clamp returns a count argument: fallback if it was omitted or 0, and at most ceiling.
func clamp(name string, given, fallback, ceiling int) (int, error) {
	if given < 0 {
		return 0, invalidArgument("Argument %s cannot be negative.", name)
	}
	if given == 0 {
		return fallback, nil
	}
	return min(given, ceiling), nil
}

func valueOr(given *int, fallback int) int {
	if given == nil {
		return fallback
	}
	return *given
}

func invalidArgument(format string, args ...any) error {
	return security.Errorf(security.InvalidArgument, format, args...)
}

// isPointer reports whether a value of a shaped row is a pointer.
func isPointer(value gjson.Result) bool {
	return value.IsObject() && value.Get("_type").Str == "Pointer"
}
