// Package agent runs tools for an authenticated caller, through one chain of gates.
//
// An [App] is a Parse app with its policy and tools. [App.Define] makes a [Factory] for one kind
// of caller, [Factory.Admit] makes an [Agent] for one request, and [Agent.Execute] is the only
// way to run a tool.
//
// The package knows nothing of Caddy or MCP, and has no tools of its own: it is handed them.
//
// # For plugins
//
// A plugin needs only these names:
//
//   - To declare a tool: [Tool], [Arg], [ArgType], [Handler], [Handle], [Tier], [Effect], [Needs]
//     and [Switch], with their constants.
//   - To read: [Call] and its methods, [Pipeline], [ScanRefusal] and [MaxResultBytes].
//     [Call.Agent] and [Agent.Identity] say who is calling.
//   - To change data: [Change] and [Quote].
//   - To declare a prompt: [Prompt], [PromptArg] and [PromptArgKind].
//
// # For programs that run tools themselves
//
// [NewApp], [Config], [Definition], [Caller], [Scope], [Request], [Approver] and [Event] run tools
// from Go, with no Caddy. The remaining names, such as [Reach] and [Watch], are there for this
// module's own server and commands.
package agent
