package agent

import (
	"context"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	// stallTimeout is how long a server may take over its schema before it counts as silent.
	stallTimeout = 2 * time.Second
	stallTTL     = time.Second
)

// unlessStalled replaces a refusal for heavy queries with an outage, if the queries were slow because
// a server is silent. That is no fault of the caller's.
func (app *App) unlessStalled(ctx context.Context, err error) error {
	if fault.LimitOf(err) != fault.LimitHeavyQueries {
		return err
	}
	outage, gaveUp := app.stalls.Get(ctx, "", app.findStall)
	if gaveUp != nil || outage == nil {
		return err
	}
	return outage
}

// findStall returns the outage of a server that does not answer, or nil. It gives that as its value,
// so that the cache keeps it.
func (app *App) findStall(ctx context.Context) (outage *fault.Error, _ error) {
	if app.mongo != nil {
		if _, err := app.mongo.Schema(ctx); err != nil {
			return fault.MongoDB.Outage(fault.Cause(err)), nil
		}
	}
	if app.parse.HasMasterKey() {
		if _, err := app.parse.Schema(ctx); err != nil {
			return fault.ParseServer.Outage(fault.Cause(err)), nil
		}
	}
	return outage, nil
}
