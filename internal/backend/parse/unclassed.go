package parse

import (
	"context"
	"net/url"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// blankUnclassed applies [security.Access.BlankUnclassed] before a row is judged or shown. With no
// Access the row is for no caller, and stays as it is.
func (c *Client) blankUnclassed(
	ctx context.Context, access *security.Access, class string, params url.Values, row security.Row,
) security.Row {
	if access == nil {
		return row
	}
	return access.BlankUnclassed(row, class, params.Has("include"), func(holder string) bool {
		// From Parse Server 8.3 a className shows an afterFind, even one deployed a moment ago.
		isMarked := holder == class && gjson.Get(string(row), "className").Exists()
		return isMarked || !names.IsClass(holder) || c.Triggers(ctx, holder).After
	})
}
