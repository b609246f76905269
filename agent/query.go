package agent

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/keyset"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/template"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// FillQuery checks the arguments of a named query, and returns its pipeline or else its where, with
// each of them as a literal. That is then to be run as if the caller had sent it.
func (c *Call) FillQuery(
	ctx context.Context, query security.NamedQuery, arguments json.RawMessage,
) (json.RawMessage, error) {
	access, err := c.Access(ctx)
	if err != nil {
		return nil, err
	}
	args, err := access.QueryArguments(query, arguments)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(args.Rows)) {
		if err := c.requireReadable(ctx, access, args.Rows[name]); err != nil {
			return nil, err
		}
	}
	return option.FillQuery(query, func(ref template.Ref) (json.RawMessage, error) {
		if ref.Param == "" {
			return c.userID(query.Name)
		}
		return args.Values[ref.Param], nil
	})
}

// maxCursorAge bounds how far a cursor, which anyone can write, moves a named query's relative dates.
const maxCursorAge = time.Hour

// checkCursorAge lets any cursor continue a filter that is the caller's own.
func (c *Call) checkCursorAge(cursor keyset.Cursor) error {
	if c.tool == nil || cursor.AsOf.IsZero() || time.Since(cursor.AsOf).Abs() <= maxCursorAge {
		return nil
	}
	if _, isNamed := c.agent.app.declared[c.tool.Name]; !isNamed {
		return nil
	}
	return security.Errorf(security.InvalidArgument,
		"The cursor has expired. Leave out cursor and skip to start at the first row.")
}

// requireReadable refuses a row that is missing or outside the view, with one answer for both. Unlike
// [Call.load], it takes the class's own route, and so serves a caller with no Parse session.
func (c *Call) requireReadable(ctx context.Context, access *security.Access, row security.Pointer) error {
	if row.Class == "_User" && row.ID == c.agent.principal.UserID {
		// The caller exists, whether or not the app lets them read their own row.
		return nil
	}
	view, err := access.Locating(row.Class, 1)
	if err != nil {
		return err
	}
	q, err := firstRows(view, security.IDs(row.ID), []string{"objectId"}, 1)
	if err != nil {
		return err
	}
	for _, err := range c.Find(ctx, q) {
		return err
	}
	return security.Errorf(security.ParseError, "Object %s not found in class %s.", names.SpellID(row.ID), row.Class)
}
