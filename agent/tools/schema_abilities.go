package tools

import (
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// changingTools names the tool behind each operation that changes a row.
var changingTools = map[security.Operation]string{
	security.Create: "create_object",
	security.Update: "update_object",
	security.Delete: "delete_object",
}

// describePermissions lists the grants behind what the caller can do. A read that they cannot make
// has none, and a change that they cannot make is left out.
func describePermissions(call *agent.Call, view *security.View) map[security.Operation][]string {
	permissions := view.Permissions()
	for op := range permissions {
		if changingTools[op] != "" {
			if viewToChange(call, view, op) == nil {
				delete(permissions, op)
			}
			continue
		}
		if _, err := view.Access().View(view.Class(), op); err != nil {
			permissions[op] = []string{}
		}
	}
	return permissions
}

// describeWritable lists the fields that the caller can set in a new row or in one that exists.
func describeWritable(call *agent.Call, view *security.View) []string {
	var writable []string
	for _, op := range []security.Operation{security.Create, security.Update} {
		if changing := viewToChange(call, view, op); changing != nil {
			writable = append(writable, changing.Writable()...)
		}
	}
	slices.Sort(writable)
	return slices.Compact(writable)
}

// viewToChange returns the View through which the caller can change the class, or nil if they cannot.
func viewToChange(call *agent.Call, view *security.View, op security.Operation) *security.View {
	if !call.Agent().CanUse(changingTools[op]) {
		return nil
	}
	changing, err := view.Access().View(view.Class(), op)
	if err != nil || security.MatchesNothing(changing.Rows()) {
		return nil
	}
	// Rows of Parse's own classes are never deleted, and only their writable fields are set.
	if isBuiltIn(view.Class()) && (op == security.Delete || len(changing.Writable()) == 0) {
		return nil
	}
	return changing
}
