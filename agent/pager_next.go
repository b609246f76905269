package agent

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/keyset"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// PageEnd says how to go on from a page.
type PageEnd struct {
	// Cursor is empty if no row follows.
	Cursor string
	// Note, unless empty, tells the caller what changes have done to the pages.
	Note string
}

// Finish ends a page, of whose rows the first so many are shown: at least one, if there are any.
func (p *Pager) Finish(ctx context.Context, shown int) (PageEnd, error) {
	if shown >= len(p.rows) {
		note, err := p.lastNote(ctx)
		return PageEnd{Note: note}, err
	}
	if shown < 1 {
		return PageEnd{}, errors.New("a page that shows no row has no next one")
	}
	end := PageEnd{Note: p.noteOn(p.rows[:shown])}
	if !p.isResumed {
		if err := p.begin(ctx); err != nil {
			return end, err
		}
	}
	next, err := p.nextCursor(ctx, shown)
	end.Cursor = next.Encode()
	return end, err
}

// begin records what the later pages need to know of the first.
func (p *Pager) begin(ctx context.Context) error {
	view := p.query.View
	p.from.Query = keyset.Digest(p.query, p.where)
	if view.DependsOnTime(p.where, p.query.Where) {
		p.from.AsOf = view.Access().Now()
	}
	var err error
	if p.order().HasAppKey() {
		p.from.FirstID = p.rows[0].Mark().ID
		p.from.NullsLast, err = p.call.onPostgres(ctx, view)
		if err != nil {
			return err
		}
	}
	p.from.Latest, err = p.latestChange(ctx)
	return err
}

func (c *Call) onPostgres(ctx context.Context, view *security.View) (bool, error) {
	if c.agent.app.mongo != nil {
		return false, nil
	}
	rest, err := c.rest()
	if err != nil {
		return false, err
	}
	return rest.OnPostgres(ctx, view)
}

func (p *Pager) nextCursor(ctx context.Context, shown int) (keyset.Cursor, error) {
	next := p.from
	next.Skip = min(next.Skip+shown, math.MaxInt32)
	next.Offset = 0
	next.Ahead = nil
	next.IsTail = false
	position := p.positionAfter(shown)
	exact, err := p.isExact(ctx, position, shown)
	if err != nil {
		return next, err
	}
	if !exact {
		return p.withMarks(ctx, next, shown)
	}
	next.Floor = position
	return next, nil
}

// positionAfter returns that of the last row shown, or nil if a filter cannot continue from it.
func (p *Pager) positionAfter(shown int) keyset.Position {
	last := p.rows[shown-1]
	position := last.Position
	if position == nil || !p.order().IsComparable() || isNear(p.query.Where) || !position.CanFollow(p.from.Floor) {
		return nil
	}
	if last.HasImportedID() && !last.TiesWith(p.rows[shown]) {
		return position[:len(position)-1]
	}
	return position
}

// isNear reports whether the filter sorts by distance, which on PostgreSQL overrules any order.
func isNear(where security.Filter) bool {
	if all, ok := where.(security.All); ok {
		return slices.ContainsFunc(all, isNear)
	}
	geo, ok := where.(security.Geo)
	return ok && geo.Shape == security.Near
}

// isExact reports whether the rows up to a position are just those that have been shown. Unless
// that is plain from the rows, it asks for them.
func (p *Pager) isExact(ctx context.Context, position keyset.Position, shown int) (bool, error) {
	if position == nil {
		return false, nil
	}
	doubtful, err := p.isDoubtful(ctx, shown)
	if err != nil || !doubtful {
		return !doubtful, err
	}
	q := p.rest()
	q.Where = security.And(q.Where, p.order().UpTo(position))
	q.Skip = p.offset
	q.Limit = shown + 1
	count := 0
	same := true
	err = p.scan(ctx, q, func(row keyset.Row) bool {
		same = same && count < shown && row.ID == p.rows[count].ID
		count++
		return same
	})
	if err != nil && ctx.Err() == nil && refusesFilter(err) {
		return false, nil
	}
	return same && count == shown, err
}

// refusesFilter reports whether Parse Server or a trigger would not take a filter on the sort keys.
func refusesFilter(err error) bool {
	refusals := []security.Code{security.InvalidQuery, security.ParseError, security.AccessDenied}
	return slices.Contains(refusals, security.AsError(err).Code)
}

func (p *Pager) isDoubtful(ctx context.Context, shown int) (bool, error) {
	// Of rows that were skipped nothing is known.
	if p.offset > 0 {
		return true, nil
	}
	for i, row := range p.rows[:shown] {
		if row.Doubtful || i > 0 && p.order().Precedes(row.Position, p.rows[i-1].Position) {
			return true, nil
		}
	}
	altered, err := p.mayBeAltered(ctx)
	if err != nil || altered || !p.rows[shown-1].SharesDateWith(p.rows[shown]) {
		return altered, err
	}
	// PostgreSQL keeps microseconds, which Parse Server does not print.
	return p.call.onPostgres(ctx, p.query.View)
}
