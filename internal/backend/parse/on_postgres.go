package parse

import (
	"context"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// HasSeenPostgres reports whether Parse Server is known to run on PostgreSQL. It makes no request.
func (c *Client) HasSeenPostgres() bool { return c.database.Load() == postgresDatabase }

// OnPostgres reports whether Parse Server runs on PostgreSQL. Until that is known it asks, by a query
// of the View. A trigger that replaces the query makes the answer false.
func (r Reader) OnPostgres(ctx context.Context, view *security.View) (bool, error) {
	if r.client.database.Load() != unknownDatabase {
		return r.client.HasSeenPostgres(), nil
	}
	s, err := r.search(ctx, security.Query{View: view}, nil)
	if err != nil {
		return false, err
	}
	return s.onPostgres(ctx, view.Operation())
}
