package parse

import (
	"context"
	"math"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	maxPageRows = 1000
	// maxPages bounds the requests of one read, whatever triggers do.
	maxPages = 2000
	// everyRow is the limit of a read that wants all rows.
	everyRow = math.MaxInt32
)

// paging is a way to ask for the rows after those already read.
type paging int

const (
	// bySkip needs an order that is the same in each request.
	bySkip paging = iota
	// byCursor starts after the last id, and needs an order by id. It is faster than skipping, and
	// does not slip when rows are deleted meanwhile.
	byCursor
	// byExclusion lists the ids read so far, and works in any order.
	byExclusion
)

// pager reads the rows of a search, each once, in as many requests as that takes. Parse Server's
// maxLimit cuts pages without a word. A beforeFind may cut them too, or replace the order or the
// where, and an afterFind may drop rows. So neither a short page nor an empty one is the end.
type pager struct {
	search
	yield func(security.Row) (bool, error)
	// start is the number of stored rows to skip, and want the number that yield is likely to take.
	start, want int

	paging paging
	cursor string
	skip   int
	// overlap is how many rows before its place the next request starts.
	overlap int
	// skipped is set once a page was asked for by its position.
	skipped bool
	// foundBySkip is set once such a page gave a fresh row.
	foundBySkip bool
	// stuck is set if skipping gave the same page again.
	stuck bool

	ids      []string
	seen     map[string]bool
	requests int
	last     page
	window   window
	// idMemory counts ids and seen, and listMemory what it takes to compare one row.
	idMemory, listMemory *load.Hold
}

// page is what one request gave.
type page struct {
	asked int
	// rows counts all that came, and fresh those that had not come before.
	rows, fresh     int
	firstID, lastID string
	// repeats is set if the page held a row that the request had ruled out.
	repeats bool
	// overshot is set if rows before the page may have been missed.
	overshot bool
	// slipped is set if that is so because earlier rows have gone.
	slipped bool
	stopped bool
}

// each yields the rows after the first skip stored ones, until yield returns false or an error.
func (s search) each(ctx context.Context, skip, want int, yield func(security.Row) (bool, error)) error {
	p := &pager{search: s, yield: yield, start: skip, want: want, skip: skip, seen: map[string]bool{}}
	p.idMemory = load.NewHold(ctx, load.Filter)
	defer p.idMemory.Release()
	p.listMemory = load.NewHold(ctx, load.Filter)
	defer p.listMemory.Release()
	byID := s.params.Get("order") == "objectId"
	switch {
	case byID && !s.triggers.Before, byID && skip == 0 && want >= everyRow:
		p.paging = byCursor
	case s.triggers.Any():
		p.paging = byExclusion
	}
	return p.run(ctx)
}

func (p *pager) run(ctx context.Context) error {
	for ; p.requests < maxPages; p.requests++ {
		got, err := p.read(ctx)
		if err != nil || got.stopped {
			return err
		}
		if got.repeats {
			p.fallBack()
			continue
		}
		if got.overshot {
			p.skip = p.start
			continue
		}
		if got.slipped || got.rows == 0 && p.slipped("") {
			p.stepBack()
			continue
		}
		more, err := p.advance(ctx, got)
		if err != nil {
			return err
		}
		p.last = got
		if more {
			continue
		}
		more, err = p.finish(ctx)
		if err != nil || !more {
			return err
		}
	}
	return errUnsure(p.class)
}

// rest is the search less the rows that the paging rules out.
func (p *pager) rest() search {
	switch {
	case p.paging == byCursor && p.cursor != "":
		return p.and(idAfter(p.cursor))
	case p.paging == byExclusion && len(p.ids) > 0:
		return p.and(idNotIn(p.ids))
	}
	return p.search
}

func (p *pager) pageSize() int {
	if p.window.stride > 0 {
		// More would be work for Parse Server that shows nothing new.
		return min(max(2*p.window.stride, p.window.proven, assumedStride), maxPageRows)
	}
	missing := p.want - len(p.ids)
	if missing <= 0 || p.triggers.After && p.requests > 0 {
		return maxPageRows
	}
	return min(missing+p.overlap, maxPageRows)
}

// read makes the next request, and yields its fresh rows.
func (p *pager) read(ctx context.Context) (page, error) {
	got := page{asked: p.pageSize()}
	var yieldErr error
	err := p.rest().page(ctx, p.skip, got.asked, func(row security.Row) bool {
		yieldErr = p.take(ctx, row, &got)
		return yieldErr == nil && !got.stopped && !got.repeats && !got.overshot && !got.slipped
	})
	if yieldErr != nil {
		return got, yieldErr
	}
	return got, err
}

func (p *pager) take(ctx context.Context, row security.Row, got *page) error {
	id := strings.Clone(row.ID())
	if got.rows == 0 {
		got.firstID = id
		// From Parse Server 8.3 this shows an afterFind, even one deployed a moment ago.
		p.triggers.After = p.triggers.After || gjson.Get(string(row), "className").Exists()
	}
	if got.rows == 0 && p.slipped(id) {
		got.slipped = true
		return nil
	}
	got.rows++
	got.lastID = id
	if p.seen[id] {
		got.repeats = p.paging != bySkip
		return nil
	}
	tooFar, err := p.strodeTooFar(ctx, id)
	if err != nil || tooFar {
		got.overshot = tooFar
		return err
	}
	if err := p.budget.spend(p.class, len(p.ids)); err != nil {
		return err
	}
	if err := p.idMemory.Add(load.IDBytes + len(id)); err != nil {
		return err
	}
	if err := p.listMemory.Cover(parsedSize(row, p.compared)); err != nil {
		return err
	}
	p.seen[id] = true
	p.ids = append(p.ids, id)
	got.fresh++
	p.foundBySkip = p.foundBySkip || p.skipped
	wanted, err := p.yield(p.client.blankUnclassed(ctx, p.access, p.class, p.params, row))
	got.stopped = !wanted
	return err
}

// fallBack starts over in a way of paging that assumes less. A cursor fails under another order,
// and any condition on ids fails under another where, or on ids that are stored as ObjectIds.
func (p *pager) fallBack() {
	if p.paging == byCursor && p.triggers.Before {
		p.paging = byExclusion
	} else {
		p.paging = bySkip
	}
	p.skip = p.start
	p.overlap = 0
	p.last = page{}
	p.window.stride = 0
}

// advance moves past a page, and reports whether more rows may follow.
func (p *pager) advance(ctx context.Context, got page) (bool, error) {
	if got.rows > 0 && got.fresh == 0 && got.firstID == p.last.firstID && !p.triggers.After {
		// The trigger sets the skip, or returns objects of its own.
		p.stuck = true
		return false, nil
	}
	stride, more, err := p.measure(ctx, got)
	if err != nil || !more {
		return false, err
	}
	switch {
	case p.paging == bySkip || got.rows == 0:
		p.overlap = p.overlapAfter(stride)
		p.skip += stride - p.overlap
		p.skipped = true
	case p.paging == byCursor:
		p.cursor = got.lastID
		p.skip = 0
	}
	return true, nil
}

// finish checks what the paging took on trust. It reports whether another pass is to follow.
func (p *pager) finish(ctx context.Context) (bool, error) {
	if p.paging == byCursor && p.cursor != "" && p.triggers.Before {
		return p.finishCursor(ctx)
	}
	if p.triggers.Before && p.skipped {
		return false, p.proveSkips(ctx)
	}
	return false, nil
}

// finishCursor follows a cursor with a search for the rows that another order would have made it
// miss. Under an afterFind that would read every dropped row again, so the order is tested first.
func (p *pager) finishCursor(ctx context.Context) (bool, error) {
	if p.triggers.After {
		holds, err := p.orderHolds(ctx)
		if err != nil || holds {
			return false, err
		}
	}
	p.skipped = false
	p.fallBack()
	return true, nil
}

// proveSkips fails if skipping may have missed rows, as it does under an order with ties.
func (p *pager) proveSkips(ctx context.Context) error {
	stored, known, err := p.countIfAble(ctx)
	if err != nil {
		return err
	}
	if known && p.start+len(p.ids) >= stored || len(p.ids) < 2 {
		return nil
	}
	if !known && !p.foundBySkip {
		// With no count, every read ends by looking past its last row.
		return nil
	}
	if p.stuck && known {
		return errUnsure(p.class)
	}
	if p.stuck {
		// Parse Server gives no count for objects that a beforeFind returns. They all came at once.
		return nil
	}
	holds, err := p.orderHolds(ctx)
	if err == nil && !holds {
		return errUnsure(p.class)
	}
	return err
}

// orderHolds reports whether the order that we ask for is the one applied: two rows that are known
// to come must change places when it is reversed.
func (p *pager) orderHolds(ctx context.Context) (bool, error) {
	pair := p.and(idIn([]string{p.ids[0], p.ids[len(p.ids)-1]}))
	lowest, err := pair.with("order", "objectId").firstID(ctx, maxPageRows)
	if err != nil {
		return false, err
	}
	highest, err := pair.with("order", "-objectId").firstID(ctx, maxPageRows)
	return lowest != highest, err
}
