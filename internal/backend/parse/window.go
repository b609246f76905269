package parse

import (
	"context"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// maxStrides bounds the requests that go to crossing one run of dropped rows.
	maxStrides = 500
	// fewStrides is a number of them that is not worth avoiding.
	fewStrides = 8
	// assumedStride is Parse Server's default limit. Until a row has come, there is no way to find
	// out whether a beforeFind cuts pages shorter.
	assumedStride = 100
	// maxBlindPages is how many empty pages in a row end a read whose caller may not count.
	maxBlindPages = 3
)

// window is what a pager knows of how many stored rows one request covers. Under an afterFind a
// reply shows only a lower bound.
type window struct {
	proven int
	// assumed is the longest stride that was taken on trust. It is put to the test by the first row.
	assumed int
	// tested is set once [pager.widen] has run.
	tested bool
	// stride is how far the last page moved on, if it was empty.
	stride int
	// stored is the number of rows that the last count found.
	stored int
	// blindPages counts the empty pages in a row that no count could explain.
	blindPages int
}

// measure returns how many stored rows a page covered, and whether more may follow.
func (p *pager) measure(ctx context.Context, got page) (stride int, more bool, err error) {
	isShort := got.rows < p.window.proven
	p.window.proven = max(p.window.proven, got.rows)
	switch {
	case p.triggers.After:
		return p.measureThinned(ctx, got)
	case got.rows == 0:
		return 0, false, nil
	case p.triggers.Before:
		return got.rows, !isShort || got.rows >= got.asked, nil
	}
	mayBeClamped := p.client.mayBeClamped(got.rows) && got.rows >= p.client.PageLimit(ctx)
	return got.rows, got.rows >= got.asked || mayBeClamped, nil
}

// measureThinned is measure for a page that an afterFind may have dropped rows of. Only a count
// tells where the stored rows end.
func (p *pager) measureThinned(ctx context.Context, got page) (stride int, more bool, err error) {
	if !p.triggers.Before {
		p.window.proven = max(p.window.proven, p.client.PageLimit(ctx))
	}
	stride = max(min(got.asked, p.window.proven), got.rows, 1)
	sameWhere := p.window.stride > 0 && got.rows == 0
	p.window.stride = 0
	// More rows likely follow a page that is mostly full, and asking for them spares the count.
	if got.rows >= got.asked || p.requests > 0 && got.fresh > stride/2 {
		p.window.blindPages = 0
		return stride, true, nil
	}
	if !sameWhere {
		stored, known, err := p.rest().countIfAble(ctx)
		if err != nil {
			return 0, false, err
		}
		if !known {
			return p.measureBlind(ctx, got, stride)
		}
		p.window.stored = stored
	}
	ahead := p.window.stored - p.skip
	if p.paging == byExclusion {
		// The count leaves out the rows of this page too.
		ahead += got.fresh
	}
	if got.fresh == 0 && ahead > stride {
		stride, err = p.longStride(ctx, got, stride, ahead)
		p.window.stride = stride
	}
	return stride, ahead > stride, err
}

// longStride returns how far to move past a page with nothing new, given the stride that is proven
// and the number of stored rows ahead.
func (p *pager) longStride(ctx context.Context, got page, stride, ahead int) (int, error) {
	switch {
	case ahead <= stride*fewStrides, p.window.proven >= maxPageRows:
		return stride, nil
	case len(p.ids) == 0 && !p.window.tested:
		stride = max(stride, min(ahead/fewStrides, assumedStride, got.asked))
		p.window.assumed = max(p.window.assumed, stride)
	case !p.window.tested:
		if err := p.widen(ctx, p.ids[0]); err != nil {
			return 0, err
		}
		stride = max(stride, min(got.asked, p.window.proven))
	}
	if ahead > max(stride, p.window.proven)*maxStrides && got.asked > stride {
		return 0, errUnsure(p.class)
	}
	return stride, nil
}

// measureBlind looks a few whole pages ahead.
func (p *pager) measureBlind(ctx context.Context, got page, stride int) (int, bool, error) {
	if got.rows > 0 {
		p.window.blindPages = 0
		return stride, true, nil
	}
	if got.asked >= maxPageRows {
		p.window.blindPages++
	}
	stride = got.asked
	if limit := p.client.PageLimit(ctx); limit > 0 {
		stride = min(stride, limit)
	}
	return stride, p.window.blindPages < maxBlindPages, nil
}

// strodeTooFar reports whether a stride that was taken on trust fails the test of a row that has come.
func (p *pager) strodeTooFar(ctx context.Context, id string) (bool, error) {
	assumed := p.window.assumed
	p.window.assumed = 0
	if assumed <= max(p.window.proven, 1) {
		return false, nil
	}
	err := p.widen(ctx, id)
	return assumed > p.window.proven, err
}

// widen finds out how many rows a request covers. Given a row that is known to come, it asks for
// pages that have this row last.
func (p *pager) widen(ctx context.Context, id string) error {
	p.window.tested = true
	fromStart, err := p.and(clause{"objectId": clause{"$lte": id}}).count(ctx)
	if err != nil {
		return err
	}
	fromEnd, err := p.and(clause{"objectId": clause{"$gte": id}}).count(ctx)
	if err != nil || fromStart == fromEnd {
		// The where may have been replaced, and then the counts say nothing of the row's place.
		return err
	}
	ordered := p.with("order", "objectId")
	if fromEnd > fromStart {
		ordered = p.with("order", "-objectId")
	}
	place := int(max(fromStart, fromEnd))
	for _, size := range []int{min(place, maxPageRows), min(place, assumedStride)} {
		if size <= p.window.proven {
			break
		}
		err := ordered.page(ctx, place-size, size, func(row security.Row) bool {
			if row.ID() == id {
				p.window.proven = size
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// mayBeClamped reports whether a short page could be the work of Parse's maxLimit. It cannot be,
// once the server has sent a longer one.
func (c *Client) mayBeClamped(rows int) bool {
	for {
		largest := c.largestPage.Load()
		if int64(rows) < largest {
			return false
		}
		if c.largestPage.CompareAndSwap(largest, int64(rows)) {
			return true
		}
	}
}

func errUnsure(class string) error {
	return fault.Errorf(fault.InvalidQuery,
		"The app's triggers cut, reorder or thin out the pages of class %s, so that this many rows cannot be read "+
			"for certain. Narrow where, for instance to a range of createdAt, and combine the answers.", class)
}
