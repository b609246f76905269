package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/keyset"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file deals with rows whose sort key is edited between pages. Any edit moves a row in an order
// by updatedAt, so those pages leave out what has changed since the first, and say so.

var updatedAtPath = security.Path{Field: security.Field{Name: "updatedAt", Type: security.TypeDate}}

// changedAfter starts a millisecond on, since PostgreSQL keeps finer times than it prints.
func changedAfter(at time.Time) security.Filter {
	bound := []security.Value{at.Add(time.Millisecond)}
	return security.Condition{Path: updatedAtPath, Op: security.GreaterOrEqual, Values: bound}
}

// latestChange returns the last updatedAt of the query's rows, if that is a sort key. Taken from
// the rows, it needs no agreement between our clock and Parse Server's.
func (p *Pager) latestChange(ctx context.Context) (time.Time, error) {
	order := p.query.Order
	at := slices.IndexFunc(order, func(key security.Sort) bool { return key.Path.Field.Name == "updatedAt" })
	if at < 0 {
		return time.Time{}, nil
	}
	latest := p.rows[0].UpdatedAt
	if at > 0 || !order[at].Descending || p.offset > 0 {
		q := p.rest()
		q.Order = []security.Sort{{Path: updatedAtPath, Descending: true}}
		q.Limit = 1
		err := p.scan(ctx, q, func(row keyset.Row) bool {
			latest = row.UpdatedAt
			return false
		})
		if err != nil {
			return time.Time{}, err
		}
	}
	altered, err := p.mayBeAltered(ctx)
	if err != nil || !altered {
		return latest, err
	}
	// Under a trigger's own order, the first row need not be the latest.
	changed, err := p.hasChangedAfter(ctx, latest)
	if changed {
		return time.Time{}, err
	}
	return latest, err
}

func (p *Pager) hasChangedAfter(ctx context.Context, at time.Time) (bool, error) {
	q := p.query
	q.Where = security.And(q.Where, changedAfter(at))
	q.Skip = 0
	q.Limit = 1
	changed := false
	err := p.scan(ctx, q, func(keyset.Row) bool {
		changed = true
		return false
	})
	return changed, err
}

// lastNote is that of the last page.
func (p *Pager) lastNote(ctx context.Context) (string, error) {
	if p.from.Latest.IsZero() {
		return p.noteOn(p.rows), nil
	}
	changed, err := p.hasChangedAfter(ctx, p.from.Latest)
	if err != nil || !changed {
		return p.note, err
	}
	return fmt.Sprintf("Rows that were added or changed after the first page, by you too, were left out of the "+
		`later ones. To read them, query {"updatedAt": {"$gt": %q}}.`, security.FormatTime(p.from.Latest)), nil
}

// noteOn warns a caller who moves each row to the back of the order, and so would page for ever.
func (p *Pager) noteOn(shown []keyset.Row) string {
	if p.from.FirstID == 0 {
		return p.note
	}
	i := slices.IndexFunc(shown, func(row keyset.Row) bool { return row.Mark().ID == p.from.FirstID })
	if i < 0 {
		return p.note
	}
	return fmt.Sprintf("Row %s was on the first page. It is here again because its sort key has changed, and so may "+
		`others be. To leave out what has changed since, start again with {"updatedAt": {"$lt": %q}} in where.`,
		names.SpellID(shown[i].ID), security.FormatTime(shown[i].UpdatedAt))
}
