package parse

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// The databases that Parse Server runs on.
const (
	unknownDatabase int32 = iota
	mongoDatabase
	postgresDatabase
)

// onPostgres finds out which database is behind Parse Server, which no API says. It adds a condition
// that only the PostgreSQL adapter refuses, by name, to a query that the caller is about to make.
// So it needs no key and no permission beyond theirs, and passes any trigger that their query would.
func (r Reader) onPostgres(ctx context.Context, view *security.View, where clause) (bool, error) {
	params := url.Values{"limit": {"1"}, "keys": {"objectId"}}
	if view.Operation() == security.Count {
		params = url.Values{"limit": {"0"}, "count": {"1"}}
	}
	if err := setWhere(params, conjoin([]clause{{"objectId": clause{"$gt": ""}}, where})); err != nil {
		return false, err
	}
	var reply struct {
		Results []json.RawMessage `json:"results"`
		Count   json.RawMessage   `json:"count"`
	}
	err := r.client.read(ctx, r.as, "/classes/"+view.Class(), params, into(&reply))
	if refused, ok := errors.AsType[*fault.Error](err); ok && strings.Contains(refused.Message, "Postgres doesn't support") {
		r.client.database.Store(postgresDatabase)
		return true, nil
	}
	// An empty answer proves nothing: under pointer permissions Parse gives one without asking its database.
	if count, _ := json.Number(reply.Count).Int64(); err == nil && (count > 0 || len(reply.Results) > 0) {
		r.client.database.CompareAndSwap(unknownDatabase, mongoDatabase)
	}
	return false, err
}
