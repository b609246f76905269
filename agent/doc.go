// Package agent runs tools for an authenticated caller, through one chain of gates.
//
// An [App] is a Parse app with its policy and tools. [App.Define] makes a [Factory] for one kind
// of caller, [Factory.Admit] makes an [Agent] for one request, and [Agent.Execute] is the only
// way to run a tool.
//
// The package knows nothing of Caddy or MCP, and has no tools of its own: it is handed them.
package agent
