package mongodb

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/demand"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Tame returns a caller's filter with patterns that no stored text can keep running. It refuses the
// filter if that could change the answer for a row of the View.
func (c *Client) Tame(ctx context.Context, view *security.View, where security.Filter) (security.Filter, error) {
	tamed := demand.Tame(where)
	if tamed.Unjudged == nil {
		return tamed.Where, nil
	}
	ctx = forFilter(ctx, tamed.Unjudged)
	filter, err := renderer{client: c, view: view}.render(ctx, security.And(tamed.Unjudged, view.Rows()))
	if err != nil {
		return nil, err
	}
	command := append(c.findCommand(view.Class(), filter, "_id"), bson.E{Key: "limit", Value: 1})
	found := false
	err = c.each(ctx, view.Class(), command, func(bson.Raw) bool {
		found = true
		return true
	})
	if err != nil {
		return nil, failure(ctx, err)
	}
	if found {
		return nil, tamed.Refusal()
	}
	return tamed.Where, nil
}

// tameMatching does not look for long text among unconfirmed rows, since a refusal would tell of a row
// that Parse Server may hide. Whoever confirms the rows asks Parse Server for it.
func (c *Client) tameMatching(ctx context.Context, m Matching) (security.Filter, error) {
	if !m.Unconfirmed {
		return c.Tame(ctx, m.View, m.Where)
	}
	return demand.Tame(m.Where).Where, nil
}
