package security

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// Returned says that a function's result holds rows of a class, even as plain JSON.
type Returned struct {
	Class string `json:"class"`
	// Path is the dotted keys that lead to the row or the list of rows, through any lists on the
	// way. Default: the result itself.
	Path string `json:"path,omitempty"`
}

// NamedQuery is a read-only tool that runs the operator's query under the caller's View. It has
// either a Pipeline, or any of Where, Keys, Include, Order and Limit.
type NamedQuery struct {
	// Name is the tool's name. Required.
	Name string `json:"name"`

	// Title is what a person is shown in place of the name.
	Title string `json:"title,omitempty"`

	// Description tells the model what the query finds.
	Description string `json:"description,omitempty"`

	// Class is the class that it reads. Required.
	Class string `json:"class"`

	// Params are the tool's arguments. Each must be used, as {param.<name>}.
	Params []Param `json:"params,omitempty"`

	// Where is a filter, as for query_class.
	//
	// A whole string value, here or in Pipeline, may be {param.<name>} or {parse_mcp.user_id}. A
	// condition on an argument that was left out is dropped.
	Where json.RawMessage `json:"where,omitempty"`

	// Keys are the fields to return. Default: all that the caller can read.
	Keys []string `json:"keys,omitempty"`

	// Include lists the pointers to expand.
	Include []string `json:"include,omitempty"`

	// Order lists the fields to sort by. A leading minus sorts down.
	Order string `json:"order,omitempty"`

	// Limit is the most rows on a page. Default: as for query_class.
	Limit int `json:"limit,omitempty"`

	// Pipeline is the stages, as for aggregate, in place of the five options above. It needs mongo_uri.
	Pipeline json.RawMessage `json:"pipeline,omitempty"`
}

// CloudName returns the name under which Cloud Code defines the function.
func (m Method) CloudName() string { return cmp.Or(m.Calls, m.Function, m.Name) }

// The prefixes of the types that name a row.
const (
	pointerType = "pointer:"
	idType      = "id:"
)

// Class returns the class of an id or a pointer, and "" for any other type.
func (p Param) Class() string {
	for _, prefix := range []string{pointerType, idType} {
		if class, found := strings.CutPrefix(p.Type, prefix); found && names.IsClass(class) {
			return class
		}
	}
	return ""
}

// Key returns the name under which the function gets the argument.
func (p Param) Key() string { return cmp.Or(p.SendAs, p.Name) }

// Choices returns Values, or nil if any value will do.
func (p Param) Choices() []string {
	if p.Values == nil {
		return nil
	}
	return *p.Values
}
