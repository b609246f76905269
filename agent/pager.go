package agent

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/keyset"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Pager reads one page of a query, and gives the cursor of the next. Rows that come or go between
// two pages cause no other row to be skipped or repeated.
//
// A cursor holds the sort keys of the last row shown, and the next page is a filter on those. Where
// no filter can say the same as the order, it recognises the rows around the page's end instead.
type Pager struct {
	call  *Call
	query security.Query
	where json.RawMessage
	// from is where the page starts. On a first page it holds only the skip.
	from      keyset.Cursor
	isResumed bool

	// offset counts the rows between from.Floor and the page.
	offset int
	// rows are those of the page, and then a few after it.
	rows []keyset.Row
	// isTail is set if no row follows them.
	isTail bool
	note   string
}

var (
	// errMoved stops a read that does not start at the row that it expects.
	errMoved = errors.New("the rows have moved")
	// errRepeats stops a read whose filter on the sort keys gives rows that it should have ruled out.
	errRepeats = errors.New("the rows repeat")
)

// Pager starts a query at its Skip, or else at a cursor that [Pager.Finish] gave for the same class,
// order and where. A Skip beside the cursor counts only if it is not the one that came with it.
func (c *Call) Pager(q security.Query, where json.RawMessage, cursor string) (*Pager, error) {
	q.Select = q.Select.WithSortKeys(q.Order)
	p := &Pager{call: c, query: q, where: where, from: keyset.Cursor{Skip: q.Skip}, offset: q.Skip}
	if cursor == "" {
		return p, nil
	}
	from, err := keyset.Decode(cursor, q, keyset.Digest(q, where))
	if errors.Is(err, keyset.ErrDamaged) {
		return nil, security.Errorf(security.InvalidArgument,
			"The cursor is damaged. Copy it exactly from next_call, or leave it out to start at the first row.")
	}
	if err != nil || q.View.Operation() == security.Get {
		return nil, security.Errorf(security.InvalidArgument,
			"The cursor continues another query. Keep class_name, where, order and apply_canonical_filter "+
				"as next_call has them, or leave out cursor and skip to start this query at its first row.")
	}
	if q.Skip != 0 && q.Skip != from.Skip {
		return p, nil
	}
	if err := c.checkCursorAge(from); err != nil {
		return nil, err
	}
	p.from = from
	p.isResumed = true
	p.offset = 0
	if !from.AsOf.IsZero() {
		p.query.Where, err = q.View.AsOf(from.AsOf).Where(where)
	}
	return p, err
}

// Skip returns the number of rows that earlier pages have shown or skipped.
func (p *Pager) Skip() int { return p.from.Skip }

// Rows returns up to limit rows, as [Call.Find] does. Range over it once.
func (p *Pager) Rows(ctx context.Context, limit int) iter.Seq2[json.RawMessage, error] {
	return func(yield func(json.RawMessage, error) bool) {
		stopped := false
		out := pageOutput{limit: limit, yield: func(row json.RawMessage) bool {
			stopped = !yield(row, nil)
			return !stopped
		}}
		if err := p.read(ctx, out); err != nil && !stopped {
			yield(nil, err)
		}
	}
}

// pageOutput is where the rows of a page go.
type pageOutput struct {
	limit int
	yield func(json.RawMessage) bool
}

func (p *Pager) read(ctx context.Context, out pageOutput) error {
	if err := p.call.checkPaths(ctx, p.query); err != nil {
		return err
	}
	if p.from.Offset > 0 {
		return p.readAtMarks(ctx, out)
	}
	start := pageStart{skip: p.offset}
	if p.isResumed {
		altered, err := p.mayBeAltered(ctx)
		if err != nil {
			return err
		}
		start.checksOrder = !altered
	}
	err := p.readFrom(ctx, start, out)
	if !errors.Is(err, errRepeats) {
		return err
	}
	if len(p.rows) > 0 {
		return security.Errorf(security.InvalidQuery,
			"The sort keys are stored in mixed forms, so the cursor cannot go on. Send next_call again without cursor.")
	}
	p.from.Floor = nil
	p.note = "This page was found by skip, so it is shifted if rows came or went since the last one."
	return p.readFrom(ctx, pageStart{skip: p.from.Skip}, out)
}

// pageStart is where the read of a page begins.
type pageStart struct {
	skip int
	// first, if set, is the row that must come first.
	first *keyset.Mark
	// firstIsShown leaves that row out of the page.
	firstIsShown bool
	// checksOrder looks out for dates that are stored as text, which print alike and compare apart.
	checksOrder bool
}

// readFrom reads the page, and enough beyond it to make a cursor.
func (p *Pager) readFrom(ctx context.Context, start pageStart, out pageOutput) error {
	q := p.rest()
	q.Skip = start.skip
	q.Limit = out.limit + 1
	p.offset = start.skip
	if start.first != nil {
		q.Limit += keyset.MarksAhead
	}
	if start.firstIsShown {
		p.offset++
	}
	expected := min(max(q.Limit, 0), maxGuessedRows)
	p.rows = slices.Grow(p.rows, expected)
	reader := &pageReader{pager: p, start: start, out: out, seen: make(map[string]bool, expected)}
	if err := p.call.findInOrder(ctx, q, reader.add); err != nil {
		return err
	}
	return reader.finish(q.Limit)
}

// pageReader takes the rows of one read.
type pageReader struct {
	pager *Pager
	start pageStart
	out   pageOutput

	count       int
	seen        map[string]bool
	metRowTwice bool
	stopped     bool
	err         error
}

// finish ends a read that asked for so many rows.
func (r *pageReader) finish(asked int) error {
	p := r.pager
	if r.count == 0 && r.start.first != nil {
		return errMoved
	}
	p.isTail = r.count < asked && !r.stopped
	if r.err != nil || r.stopped || p.isTail {
		return r.err
	}
	// Without the row after it, the page would pass for the last one.
	if r.metRowTwice && len(p.rows) <= r.out.limit {
		return security.Errorf(security.Unavailable,
			"A row's sort key was edited while this page was read. Try again, or order by createdAt.")
	}
	return nil
}

// add reports whether to read on.
func (r *pageReader) add(stored security.Row) bool {
	p := r.pager
	r.count++
	shaped, admitted := p.query.Select.Shape(stored)
	row := p.order().Read(p.query.View.Access(), stored)
	isFirst := r.count == 1
	switch {
	case isFirst && r.start.first != nil && row.Mark() != *r.start.first:
		r.err = errMoved
		return false
	case r.start.checksOrder && p.order().Precedes(row.Position, p.from.Floor):
		r.err = errRepeats
		return false
	case !admitted, isFirst && r.start.firstIsShown:
		return true
	case r.seen[row.ID]:
		// A scan of an index meets a row twice if its key is edited meanwhile.
		r.metRowTwice = true
		return true
	}
	r.seen[row.ID] = true
	p.rows = append(p.rows, row)
	if len(p.rows) <= r.out.limit {
		r.stopped = !r.out.yield(shaped)
	}
	return !r.stopped
}

func (p *Pager) order() keyset.Order {
	return keyset.Order{Keys: p.query.Order, NullsLast: p.from.NullsLast}
}

// rest returns the query, less the rows that the cursor's filters rule out.
func (p *Pager) rest() security.Query {
	q := p.query
	q.Skip = 0
	if !p.from.Latest.IsZero() {
		q.Where = security.And(q.Where, security.None{changedAfter(p.from.Latest)})
	}
	if p.from.Floor == nil {
		return q
	}
	q.Where = security.And(q.Where, p.order().After(p.from.Floor))
	if p.call.agent.app.parse.HasSeenPostgres() {
		q.Where = security.And(q.Where, p.order().Bound(p.from.Floor))
	} else {
		q.Where = security.And(q.Where, p.order().From(p.from.Floor))
	}
	return q
}

// mayBeAltered reports whether a trigger may change the order, or the values that rows show.
func (p *Pager) mayBeAltered(ctx context.Context) (bool, error) {
	direct, err := p.call.readsDirectly(ctx, p.query)
	if err != nil || direct {
		return false, err
	}
	return p.call.hasTrigger(ctx, p.query.View), nil
}

// scan yields the ids and timestamps of a query's rows until yield returns false.
func (p *Pager) scan(ctx context.Context, q security.Query, yield func(keyset.Row) bool) error {
	var err error
	q.Select, err = q.View.Select([]string{"objectId"}, nil)
	if err != nil {
		return err
	}
	// Another route could give other rows: an include or a File can be why the page's is REST.
	direct, err := p.call.readsDirectly(ctx, p.query)
	if err != nil {
		return err
	}
	take := func(stored security.Row) bool { return yield(keyset.Order{}.Read(q.View.Access(), stored)) }
	if direct {
		return p.call.find(ctx, q, take)
	}
	rest, err := p.call.rest()
	if err != nil {
		return err
	}
	return findInTurn(ctx, rest, q, take)
}
