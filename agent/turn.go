package agent

import (
	"context"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/demand"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// lookUpByID is the load of what looks at a few known rows, as a change does before it is made.
var lookUpByID = load.Query{ByID: true}

// loadOf says what a query asks of the app's database by one of the two routes.
func loadOf(q security.Query, direct bool) load.Query {
	query := demand.Of(q.Where, direct)
	if !direct && q.Select != nil && len(q.Select.Includes()) > 0 {
		query.Includes = true
	}
	return query
}

// answerInTurn runs a read that has one answer when the caller's turn comes.
func answerInTurn[T any](ctx context.Context, query load.Query, read func(context.Context) (T, error)) (T, error) {
	var answer T
	err := load.From(ctx).Run(ctx, query, func(ctx context.Context, _ *load.Turn) (err error) {
		answer, err = read(ctx)
		return err
	})
	return answer, err
}

// findInTurn reads through Parse Server when the caller's turn comes.
func findInTurn(ctx context.Context, rest parse.Reader, q security.Query, yield func(security.Row) bool) error {
	return load.InTurn(ctx, loadOf(q, false), yield, func(ctx context.Context, yield func(security.Row) bool) error {
		return rest.Find(ctx, q, yield)
	})
}
