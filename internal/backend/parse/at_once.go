package parse

import (
	"context"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// FindsAtOnce reports whether one request gives so many rows of a filter, on MongoDB and for a class
// with no trigger. Only then may an order have ties: between requests, rows that tie can change places.
func (c *Client) FindsAtOnce(ctx context.Context, where security.Filter, rows int) bool {
	if !takesAll(c.mongoDialect(ctx, where), where) {
		return false
	}
	return int64(rows) <= c.largestPage.Load() || rows <= c.PageLimit(ctx)
}
