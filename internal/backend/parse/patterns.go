package parse

import (
	"context"
	"net/url"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/demand"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// refuseLongText fails if the caller has a row that a guarded pattern would pass over.
func (r Reader) refuseLongText(ctx context.Context, view *security.View, tamed demand.Tamed) error {
	if tamed.Unjudged == nil || r.onlyPlans {
		return nil
	}
	found, err := r.hasRow(ctx, view, tamed.Unjudged)
	if err != nil || !found {
		return err
	}
	return tamed.Refusal()
}

// hasRow reports whether a row matches, asking under the permission of the View's operation.
func (r Reader) hasRow(ctx context.Context, view *security.View, where security.Filter) (bool, error) {
	if view.Operation() == security.Count {
		count, err := r.Count(ctx, view, where)
		return count > 0, err
	}
	params := url.Values{"order": {"objectId"}}
	setKeys(params, append(view.NarrowingColumns(), "objectId"))
	found := false
	err := r.find(ctx, security.Query{View: view, Where: where, Limit: 1}, params, func(security.Row) (bool, error) {
		found = true
		return false, nil
	})
	return found, err
}
