package parse

// maxOverlap is how many rows may be deleted between two requests at no cost.
const maxOverlap = 25

// This file keeps paging by skip from passing over rows, when earlier ones are deleted meanwhile.
// Each request starts a few rows early, and must begin with a row that has come before.

// overlapAfter returns how many rows of a page the next request asks for again.
func (p *pager) overlapAfter(stride int) int {
	if p.paging != bySkip || p.triggers.Any() {
		return 0
	}
	return min(stride-1, 1+stride/4, maxOverlap)
}

// slipped reports whether a page that starts with this id, or with none, may have passed over rows.
func (p *pager) slipped(firstID string) bool {
	return p.overlap > 0 && p.skip > p.start && !p.seen[firstID]
}

// stepBack starts the request earlier, by more each time.
func (p *pager) stepBack() {
	p.skip = max(p.start, p.skip-p.overlap)
	p.overlap = min(2*p.overlap, maxPageRows)
}
