package agent

import (
	"context"
	"encoding/json"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

const (
	// argumentCopies is how many times their length arguments take beside the body: checked, decoded, and
	// sent on.
	argumentCopies = 3
	// resultCopies is the same for a result: its rows, its encoding, and that with its markers defused.
	resultCopies = 3
)

// keepArguments counts what the arguments will take once parsed towards the call's memory.
func keepArguments(ctx context.Context, arguments json.RawMessage) error {
	return load.Keep(ctx, load.Arguments, argumentCopies*len(arguments)+load.ParsedSize(string(arguments)))
}

// keepResult refuses only a tool that reads, since any other may have changed data by itself.
func (c *Call) keepResult(ctx context.Context, result json.RawMessage) error {
	if c.tool.Effect != Reads {
		load.Insist(ctx)
	}
	return load.Keep(ctx, load.Rows, resultCopies*len(result))
}
