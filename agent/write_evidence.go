package agent

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// evidence lets a write ask about the data around it. row is nil for a new one.
func (c *Call) evidence(
	ctx context.Context, view *security.View, row *loadedRow, data json.RawMessage,
) security.Evidence {
	evidence := security.Evidence{
		Contents: sync.OnceValues(func() (*security.Contents, error) {
			contents, err := c.Contents(ctx, view, writtenColumns(data)...)
			if isRefusedRead(err) {
				return nil, nil
			}
			return contents, err
		}),
		Readable: func(pointers []security.Pointer) ([]security.Pointer, error) { return c.readable(ctx, pointers) },
	}
	if row == nil {
		return evidence
	}
	exact := sync.OnceValues(func() (security.Row, error) {
		return answerInTurn(ctx, lookUpByID, func(ctx context.Context) (security.Row, error) {
			return c.exactRow(ctx, row)
		})
	})
	evidence.Row = row.stored
	evidence.Altered = row.mayBeAltered
	evidence.Exact = func() (security.Row, bool, error) {
		found, err := exact()
		return found, c.agent.app.mongo != nil, err
	}
	evidence.Database = func() (bool, bool, error) { return c.databaseOf(ctx, row) }
	evidence.HasBeforeSave = func(column string) (bool, error) {
		rest, err := c.rest()
		if err != nil {
			return false, err
		}
		return rest.HasBeforeSave(ctx, view.Class(), column)
	}
	return evidence
}

// isRefusedRead reports whether policy or a trigger keeps the caller from the rows, which are then no evidence.
func isRefusedRead(err error) bool {
	refusals := []security.Code{security.AccessDenied, security.PermissionDenied, security.ParseError}
	return err != nil && slices.Contains(refusals, security.AsError(err).Code)
}

func writtenColumns(data json.RawMessage) []string {
	columns := map[string]bool{}
	for key := range gjson.ParseBytes(data).ForEach {
		column, _, _ := strings.Cut(key.Str, ".")
		columns[column] = true
	}
	return slices.Sorted(maps.Keys(columns))
}

// readable returns those of the pointers whose rows are within the view.
func (c *Call) readable(ctx context.Context, pointers []security.Pointer) ([]security.Pointer, error) {
	var found []security.Pointer
	for class, ids := range idsByClass(pointers) {
		rows, err := c.locate(ctx, class, ids, []string{"objectId"})
		if isRefusedRead(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for id := range rows {
			found = append(found, security.Pointer{Class: class, ID: id})
		}
	}
	return found, nil
}

// exactRow reads again, with nothing converted, a row that the caller has been given.
func (c *Call) exactRow(ctx context.Context, row *loadedRow) (security.Row, error) {
	if mongo := c.agent.app.mongo; mongo != nil {
		return mongo.ExactRow(ctx, row.view, row.id)
	}
	rest, err := c.rest()
	if err != nil {
		return "", err
	}
	return rest.UnconvertedRow(ctx, row.view, row.id)
}

func (c *Call) databaseOf(ctx context.Context, row *loadedRow) (mongoDB, postgreSQL bool, err error) {
	if c.agent.app.mongo != nil {
		return true, false, nil
	}
	rest, err := c.rest()
	if err != nil {
		return false, false, err
	}
	return rest.Database(ctx, row.view, row.id)
}
