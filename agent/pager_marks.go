package agent

import (
	"context"
	"errors"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/keyset"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file pages where the sort keys cannot: by distance, by a list, in a trigger's order, or by
// values that are too long or not as stored. A row that has not changed has kept its place, so the
// page starts beside one that the cursor recognises.

// maxSearches bounds how often a page's start is sought while the rows keep moving.
const maxSearches = 3

func (p *Pager) readAtMarks(ctx context.Context, out pageOutput) error {
	err := p.readFrom(ctx, pageStart{skip: p.from.Offset - 1, first: &p.from.Last, firstIsShown: true}, out)
	for range maxSearches {
		if !errors.Is(err, errMoved) {
			return err
		}
		search := &markSearch{cursor: p.from}
		q := p.rest()
		q.Limit = p.call.MaxScanRows()
		if err := p.scan(ctx, q, search.add); err != nil {
			return err
		}
		if !search.finish(q.Limit) {
			return errPlaceLost()
		}
		if search.start.first == nil {
			return nil
		}
		err = p.readFrom(ctx, search.start, out)
	}
	if errors.Is(err, errMoved) {
		return errPlaceLost()
	}
	return err
}

func errPlaceLost() error {
	return security.Errorf(security.InvalidQuery,
		"The rows around the cursor have changed, and this order gives no other way to find its place. "+
			"Start again without cursor and skip, and leave out the rows that you have with "+
			`{"objectId": {"$nin": [ids]}}.`)
}

// markSearch looks for the start of a page among the rows of its query.
type markSearch struct {
	cursor keyset.Cursor
	count  int
	// start is the page's so far: the first of a run of rows that were ahead and have been edited.
	start pageStart
	found bool
	// isUnsure is set if such a run ended before a row that is sure. It may have moved, or may not.
	isUnsure bool
}

// add reports whether to read on.
func (s *markSearch) add(row keyset.Row) bool {
	mark := row.Mark()
	here := pageStart{skip: s.count, first: &mark}
	s.count++
	wasAhead := slices.ContainsFunc(s.cursor.Ahead, func(ahead keyset.Mark) bool { return ahead.ID == mark.ID })
	switch {
	case mark == s.cursor.Last:
		here.firstIsShown = true
		s.start = here
		s.found = true
		s.isUnsure = false
	case !wasAhead:
		s.isUnsure = s.isUnsure || s.start.first != nil
		s.start = pageStart{}
	default:
		if s.start.first == nil {
			s.start = here
		}
		s.found = slices.Contains(s.cursor.Ahead, mark)
	}
	return !s.found
}

// finish reports whether start is certain. With no first row, it is the end.
func (s *markSearch) finish(limit int) bool {
	reachedEnd := s.count < limit && (s.cursor.IsTail || s.count == 0)
	return (s.found || reachedEnd) && !s.isUnsure
}

// withMarks makes a cursor recognise the last row shown, and the next few.
func (p *Pager) withMarks(ctx context.Context, next keyset.Cursor, shown int) (keyset.Cursor, error) {
	ahead := p.rows[shown:]
	next.IsTail = p.isTail
	if len(ahead) < keyset.MarksAhead && !p.isTail {
		q := p.rest()
		q.Skip = p.offset + shown
		q.Limit = keyset.MarksAhead + 1
		var more []keyset.Row
		err := p.scan(ctx, q, func(row keyset.Row) bool {
			more = append(more, row)
			return true
		})
		if err != nil {
			return next, err
		}
		if len(more) > 0 && more[0].Mark() == ahead[0].Mark() {
			ahead = more
			next.IsTail = len(more) < q.Limit
		}
	}
	next.IsTail = next.IsTail && len(ahead) <= keyset.MarksAhead
	next.Offset = p.offset + shown
	next.Last = p.rows[shown-1].Mark()
	for _, row := range ahead[:min(len(ahead), keyset.MarksAhead)] {
		next.Ahead = append(next.Ahead, row.Mark())
	}
	return next, nil
}
