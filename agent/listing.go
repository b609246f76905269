package agent

import (
	"encoding/json"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Listing is a tool as one caller's host is told of it. Equal Listings say the same, so one can key a cache.
type Listing struct {
	Tool *Tool
	// Effect is the most that the tool can do for this caller.
	Effect Effect

	objectsAsText bool
}

// Listing returns how one of [Agent.Tools] is declared to this caller.
func (a *Agent) Listing(tool *Tool) Listing {
	listing := Listing{Tool: tool, Effect: tool.Effect, objectsAsText: a.factory.briefing.objectsAsText}
	if tool.OnlyInvokes && !a.app.anyClass(a.mayChangeThrough) {
		listing.Effect = Reads
	}
	return listing
}

// mayChangeThrough reports whether the caller has the tier and the switch of a method that changes data.
func (a *Agent) mayChangeThrough(class security.ClassPolicy) bool {
	return slices.ContainsFunc(class.Methods, func(method security.Method) bool {
		tier := Tier(method.Permission)
		return tier != Readonly && a.tier().Includes(tier) && a.app.allOpen(switchesFor(tier))
	})
}

// InputSchema is [Tool.InputSchema] in the form that the [Briefing] chooses.
func (l Listing) InputSchema() json.RawMessage {
	tool := *l.Tool
	if l.Effect == Reads && tool.Effect != Reads {
		// A caller who can change nothing with it has no use for a key.
		tool.Args = slices.DeleteFunc(slices.Clone(tool.Args), isKeyArg)
	}
	return tool.inputSchema(l.objectsAsText)
}
