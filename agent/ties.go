package agent

import (
	"context"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// findInOrder is find for an order that ends in a timestamp and then objectId. An app's indexes
// end at the timestamp, so to break ties the database would sort every match. But rows that share
// no timestamp have only one order: those are read without objectId, and only a tie costs the sort.
func (c *Call) findInOrder(ctx context.Context, q security.Query, yield func(security.Row) bool) error {
	stamp := lastTimestamp(q.Order)
	direct, err := c.readsDirectly(q)
	// A trigger could drop the row before the first, which is read to see that the two differ.
	if err != nil || stamp == "" || q.Limit <= 0 || q.View.Operation() == security.Get || q.Skip > 0 && !direct {
		return c.find(ctx, q, yield)
	}
	lead := min(q.Skip, 1)
	untied := q
	untied.Order, untied.Skip, untied.Limit = q.Order[:len(q.Order)-1], q.Skip-lead, lead+q.Limit+1

	var given []string
	var held security.Row // waits for the next row to show that its place is certain
	var heldAt string
	tied, wanted := false, true
	give := func(row security.Row) bool {
		given = append(given, strings.Clone(row.ID()))
		wanted = yield(row) && len(given) < q.Limit
		return wanted
	}
	err = c.find(ctx, untied, func(row security.Row) bool {
		at := gjson.Get(string(row), stamp).Raw
		if tied = at == "" || at == heldAt; tied || held != "" && !give(held) {
			return false
		}
		if held, heldAt = row, at; lead > 0 {
			held, lead = "", 0
		}
		return true
	})
	if err != nil || !wanted {
		return err
	}
	if !tied {
		if held != "" {
			give(held)
		}
		return nil
	}
	seen := make(map[string]bool, len(given))
	for _, id := range given {
		seen[id] = true
	}
	return c.find(ctx, q, func(row security.Row) bool { return seen[row.ID()] || give(row) })
}

// lastTimestamp returns the key before a final objectId, if that is createdAt or updatedAt.
func lastTimestamp(order []security.Sort) string {
	if n := len(order); n >= 2 && order[n-1].Path.String() == "objectId" {
		if key := order[n-2].Path.String(); key == "createdAt" || key == "updatedAt" {
			return key
		}
	}
	return ""
}
