package agent

import (
	"context"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/keyset"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// maxHeldBytes bounds the rows that a window holds back.
	maxHeldBytes = 1 << 20
	// maxWindowSkip is the most rows that are read only to be skipped.
	maxWindowSkip = 50
	// tieSlack is how many more rows are read, so that a short run of ties at the page's end is whole.
	tieSlack = 6
)

// tieWindow is a page and a few rows after it, read without the tie-break.
//
// It holds rows back until it knows that the page need not be read again. A second read could bring a
// new row that belongs before those already sent.
type tieWindow struct {
	read *orderedRead
	// rows have been neither sent nor skipped.
	rows  []windowRow
	bytes int
	// isTail is set if no row follows them, and isCut if they grew too large before the window's end.
	isTail, isCut bool
	err           error
}

type windowRow struct {
	row security.Row
	key keyset.Key
}

// windowOf returns the query for a page's window.
func windowOf(q security.Query) security.Query {
	keys := keysOf(q)
	q.Order = keys.Keys
	// A tie across the page's end decides which row is on it.
	q.Limit += q.Skip + 1
	q.Skip = 0
	if !endsInTimestamp(keys) {
		q.Limit += tieSlack
	}
	return q
}

// fitsWindow reports whether a page's window comes in one piece, and so lacks no row of a tie.
func (c *Call) fitsWindow(ctx context.Context, q security.Query, direct bool) bool {
	if q.Skip > maxWindowSkip {
		return false
	}
	// Parse Server may take over from a direct read, for a class that only the data names.
	isUntyped := func(include security.Include) bool { return include.View == nil }
	if direct {
		return !c.canUseREST() || !slices.ContainsFunc(q.Select.Includes(), isUntyped)
	}
	return c.agent.app.parse.FindsAtOnce(ctx, q.Where, windowOf(q).Limit)
}

func (w *tieWindow) fill() error {
	keys := keysOf(w.read.query)
	q := windowOf(w.read.query)
	w.rows = make([]windowRow, 0, min(q.Limit, maxGuessedRows))
	count := 0
	err := w.read.find(q, func(row security.Row) bool {
		count++
		return w.add(windowRow{row: row, key: keys.KeyOf(q.View.Access(), row)})
	})
	if err != nil {
		return err
	}
	w.isTail = count < q.Limit && !w.isCut && !w.read.page.done
	return w.err
}

// add reports whether to read on.
func (w *tieWindow) add(next windowRow) bool {
	w.rows = append(w.rows, next)
	w.bytes += len(next.row)
	if w.bytes > maxHeldBytes {
		w.send(w.sortRuns())
	}
	w.isCut = w.bytes > maxHeldBytes
	// The reader still counts the latest row.
	w.err = w.read.memory.Resize(w.bytes - len(next.row))
	return w.err == nil && !w.isCut && !w.read.page.done
}

// settle sends the page if the window has it. If the rest of the page ties, it sends the rows before
// those, and returns the values at which they tie. Otherwise it sends nothing.
func (w *tieWindow) settle() keyset.Position {
	page := w.read.page
	if page.done {
		return nil
	}
	sorted := w.sortRuns()
	if sorted >= page.wanted() || sorted == len(w.rows) {
		w.send(sorted)
		// A row that came twice can leave the page short of rows that lie beyond the window.
		page.done = page.done || w.isTail && len(w.rows) == 0
		return nil
	}
	run := w.runAt(sorted)
	if sorted+len(run) < page.wanted() || !isExactRun(run) {
		return nil
	}
	values := run[0].key.Values
	w.send(sorted)
	return values
}

// hasListOnPage reports whether a row that the page still needs sorts by a list, which no filter on the
// keys is sure to match.
func (w *tieWindow) hasListOnPage() bool {
	onPage := w.rows[:min(len(w.rows), w.read.page.wanted())]
	return slices.ContainsFunc(onPage, func(member windowRow) bool { return member.key.HasList })
}

// sortRuns puts the leading runs of ties in order, and returns how many rows are then in their places.
func (w *tieWindow) sortRuns() int {
	sorted := 0
	for sorted < len(w.rows) {
		run := w.runAt(sorted)
		end := sorted + len(run)
		if end == len(w.rows) && !w.isTail {
			break
		}
		if len(run) > 1 && (!isExactRun(run) || slices.ContainsFunc(run, hasImportedID)) {
			break
		}
		w.sortByID(run)
		sorted = end
	}
	return sorted
}

// runAt returns a row and those after it that may tie with it.
func (w *tieWindow) runAt(start int) []windowRow {
	end := start + 1
	for end < len(w.rows) && w.rows[end-1].key.MayTie(w.rows[end].key) {
		end++
	}
	return w.rows[start:end]
}

// sortByID compares bytes, as MongoDB does.
func (w *tieWindow) sortByID(run []windowRow) {
	order := w.read.query.Order
	slices.SortFunc(run, func(a, b windowRow) int { return strings.Compare(a.row.ID(), b.row.ID()) })
	if order[len(order)-1].Descending {
		slices.Reverse(run)
	}
}

func (w *tieWindow) send(count int) {
	for _, next := range w.rows[:count] {
		w.bytes -= len(next.row)
		w.read.page.take(next.row)
	}
	w.rows = slices.Delete(w.rows, 0, count)
}

func isExactRun(run []windowRow) bool {
	return !slices.ContainsFunc(run, func(member windowRow) bool { return !member.key.IsExact })
}

func hasImportedID(member windowRow) bool { return keyset.Row{ID: member.row.ID()}.HasImportedID() }
