package agent

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

const (
	// argumentCopies is how many times their length arguments take beside the body: checked, decoded, and
	// sent on.
	argumentCopies = 3
	// resultCopies is the same for a result: its rows, its encoding, and that with its markers defused.
	resultCopies = 3
)

// keepArguments counts what the arguments will take once parsed towards the call's memory, once however
// often the call is planned.
func (c *Call) keepArguments(ctx context.Context) error {
	current := attemptOf(ctx)
	if current.argumentsAreCounted {
		return nil
	}
	current.argumentsAreCounted = true
	arguments := c.request.Arguments
	parsed := load.ParsedSize(string(arguments))
	if slices.Contains(c.tool.Switches, Bulk) {
		// New rows are parsed a few at a time, and are counted then.
		parsed -= load.ParsedSize(gjson.GetBytes(arguments, "rows").Raw)
	}
	return load.Keep(ctx, load.Arguments, argumentCopies*len(arguments)+parsed)
}

// keepResult refuses only a tool that reads, since any other may have changed data by itself.
func (c *Call) keepResult(ctx context.Context, result json.RawMessage) error {
	if c.tool.Effect != Reads {
		load.Insist(ctx)
	}
	return load.Keep(ctx, load.Rows, resultCopies*len(result))
}

// countAsRead frees an invocation that changes nothing from a change's smaller share of memory. A plugin's
// tool keeps its place, since it may change data by itself.
func (c *Call) countAsRead(ctx context.Context) {
	_, isFunction := c.agent.app.declared[c.tool.Name]
	if c.tool.OnlyInvokes || isFunction {
		load.From(ctx).Unpin()
	}
}
