package parse

import (
	"context"
	"errors"
	"net/url"
	"strings"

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
func (s search) onPostgres(ctx context.Context, op security.Operation) (bool, error) {
	s.params = url.Values{"keys": {"objectId"}}
	found, err := s.and(clause{"objectId": clause{"$gt": ""}}).findsAny(ctx, op)
	if refused, ok := errors.AsType[*Refusal](err); ok && strings.Contains(refused.Text, "Postgres doesn't support") {
		s.client.database.Store(postgresDatabase)
		return true, nil
	}
	// An empty answer proves nothing: under pointer permissions Parse gives one without asking its database.
	if err != nil || !found {
		return false, err
	}
	if s.triggers.Any() {
		// Nor does an answer to some other query.
		stray, err := s.and(nothing()).findsAny(ctx, op)
		if err != nil || stray {
			return false, err
		}
	}
	s.client.database.CompareAndSwap(unknownDatabase, mongoDatabase)
	return false, nil
}

// findsAny reports whether a row matches, asking under the permission of an operation.
func (s search) findsAny(ctx context.Context, op security.Operation) (bool, error) {
	if op != security.Count {
		id, err := s.firstID(ctx, 1)
		return id != "", err
	}
	count, err := s.count(ctx)
	if isNoCount(err) {
		return false, nil
	}
	return count > 0, err
}
