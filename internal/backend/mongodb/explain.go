package mongodb

import (
	"context"
	"encoding/json"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/demand"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Explain returns the plan for exactly this filter on a View's class. It holds the filter's values.
func (c *Client) Explain(ctx context.Context, view *security.View, where security.Filter) (json.RawMessage, error) {
	filter, err := c.Filter(ctx, demand.Tame(where).Where)
	if err != nil {
		return nil, err
	}
	command := bson.D{
		{Key: "explain", Value: c.findCommand(view.Class(), filter)},
		{Key: "verbosity", Value: "queryPlanner"},
	}
	var plan bson.Raw
	err = c.use(ctx, func(l *link) (err error) {
		plan, err = l.db.RunCommand(ctx, command).Raw()
		return err
	})
	if err != nil {
		return nil, failure(ctx, err)
	}
	return bson.MarshalExtJSON(plan, false, false)
}
