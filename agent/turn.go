package agent

import (
	"context"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// loadOf says what a query asks of the app's database by one of the two routes.
func loadOf(q security.Query, direct bool) load.Query {
	return load.Query{ByID: q.View.Operation() == security.Get, Stoppable: direct}
}

// inTurn runs a read of the app's data when the caller's turn comes, and holds its rows back for as long
// as it has to wait again.
func inTurn[Row any](
	ctx context.Context, query load.Query, yield func(Row) bool, read func(context.Context, func(Row) bool) error,
) error {
	return load.From(ctx).Run(ctx, query, func(ctx context.Context, turn *load.Turn) error {
		var refusal error
		err := read(ctx, func(row Row) bool {
			refusal = turn.Pace(ctx)
			return refusal == nil && yield(row)
		})
		if refusal != nil {
			return refusal
		}
		return err
	})
}
