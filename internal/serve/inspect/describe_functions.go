package inspect

import (
	"maps"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// uncovered is said of a function or method with neither returns nor result_fields.
const uncovered = "no policy covers it"

// OpenFunction is a function among the caller's tools.
type OpenFunction struct {
	Name       string           `json:"name"`
	Calls      string           `json:"calls"`
	Permission string           `json:"permission"`
	Params     []security.Param `json:"params,omitempty"`
	// Bound and Headers hold only names, since a value may be a secret.
	Bound        []string            `json:"bound,omitempty"`
	Headers      []string            `json:"headers,omitempty"`
	Returns      []security.Returned `json:"returns,omitempty"`
	ResultFields []string            `json:"result_fields,omitempty"`
	// Covered is set if Returns or ResultFields decide what a model is shown of its result.
	Covered bool `json:"result_covered"`
	// Refusal says why every call by this caller would fail, if so.
	Refusal string `json:"refused,omitempty"`
}

// OpenQuery is a named query among the caller's tools.
type OpenQuery struct {
	Name    string           `json:"name"`
	Class   string           `json:"class"`
	Params  []security.Param `json:"params,omitempty"`
	Refusal string           `json:"refused,omitempty"`
}

func (d *Description) describeOwnTools(policy *security.Policy, access *security.Access) {
	for _, function := range policy.Functions {
		if !slices.Contains(d.Tools, function.Name) {
			continue
		}
		d.Functions = append(d.Functions, OpenFunction{
			Name:         function.Name,
			Calls:        function.CloudName(),
			Permission:   function.Permission,
			Params:       function.Params,
			Bound:        slices.Sorted(maps.Keys(function.Binds)),
			Headers:      slices.Sorted(maps.Keys(function.Headers)),
			Returns:      function.Returns,
			ResultFields: function.ResultFields,
			Covered:      isCovered(function),
			Refusal:      firstClosed(access, requiredClasses(function.Params)),
		})
	}
	for _, query := range policy.Queries {
		if !slices.Contains(d.Tools, query.Name) {
			continue
		}
		open := OpenQuery{Name: query.Name, Class: query.Class, Params: query.Params}
		open.Refusal = firstClosed(access, requiredClasses(query.Params))
		if _, err := access.View(query.Class, security.Find); err != nil {
			open.Refusal = query.Class + ": " + closedReason(err)
		}
		d.Queries = append(d.Queries, open)
	}
}

// firstClosed says which of some classes the caller cannot read and why, or returns "".
func firstClosed(access *security.Access, classes []string) string {
	for _, class := range classes {
		if _, err := access.Readable(class); err != nil {
			return class + ": " + closedReason(err)
		}
	}
	return ""
}

func spellParam(param security.Param) string {
	if param.Required {
		return param.Name + " (" + param.Type + ", required)"
	}
	return param.Name + " (" + param.Type + ")"
}

func (f *OpenFunction) write(t table) {
	t.heading("function " + f.Name)
	t.row("  calls", f.Calls)
	t.row("  tier", f.Permission)
	t.row("  takes", each(f.Params, spellParam)...)
	t.row("  bound", f.Bound...)
	t.row("  headers", f.Headers...)
	t.row("  returns", each(f.Returns, func(rows security.Returned) string {
		return strings.TrimSuffix(rows.Class+" at "+rows.Path, " at ")
	})...)
	t.row("  result fields", f.ResultFields...)
	if !f.Covered {
		t.row("  result", uncovered)
	}
	t.row("  refused", f.Refusal)
}

func (q *OpenQuery) write(t table) {
	t.heading("query " + q.Name)
	t.row("  reads", q.Class)
	t.row("  takes", each(q.Params, spellParam)...)
	t.row("  refused", q.Refusal)
}
