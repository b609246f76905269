package agent

import (
	"context"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// maxPendingBytes bounds the row that is held while the next one is read and shaped.
const maxPendingBytes = 1 << 20

// findInOrder is find, with a short cut for an order that ends in a timestamp and then objectId.
//
// An app's indexes end at the timestamp, so to break ties the database would sort every match.
// But rows that share no timestamp have only one order. So the page is first read without
// objectId, and is read again in the full order only if two rows turn out to tie.
func (c *Call) findInOrder(ctx context.Context, q security.Query, yield func(security.Row) bool) error {
	direct, err := c.readsDirectly(ctx, q)
	if err != nil {
		return err
	}
	timestamp := lastTimestamp(q.Order)
	isPage := q.Limit > 0 && q.View.Operation() != security.Get
	if timestamp == "" || !isPage {
		return c.find(ctx, q, yield)
	}
	// The short cut needs to see both rows of a tie, and a trigger could drop one.
	if !direct && (q.Skip > 0 || c.hasTrigger(ctx, q.View)) {
		return c.find(ctx, q, yield)
	}
	return findAvoidingSort(q, timestamp, yield, func(q security.Query, yield func(security.Row) bool) error {
		return c.find(ctx, q, yield)
	})
}

// lastTimestamp returns the key before a final objectId, if that is createdAt or updatedAt.
func lastTimestamp(order []security.Sort) string {
	last := len(order) - 1
	if last < 1 || order[last].Path.String() != "objectId" {
		return ""
	}
	key := order[last-1].Path.String()
	if key != "createdAt" && key != "updatedAt" {
		return ""
	}
	return key
}

// finder reads the rows of a query until yield returns false.
type finder func(q security.Query, yield func(security.Row) bool) error

// findAvoidingSort reads a page without its tie-break, and from the first tie on, with it.
func findAvoidingSort(q security.Query, timestamp string, yield func(security.Row) bool, find finder) error {
	page := &orderedPage{limit: q.Limit, yield: yield}
	detector := &tieDetector{page: page, timestamp: timestamp, nextIsBeforePage: q.Skip > 0}
	if err := find(withoutTieBreak(q), detector.add); err != nil {
		return err
	}
	if page.done {
		return nil
	}
	if detector.foundTie {
		return find(q, page.sendUnsent())
	}
	// The rows ran out, so nothing can tie with the last.
	detector.sendPending()
	return nil
}

// withoutTieBreak drops objectId from the order. It also widens the page by a row at each end,
// since a tie across an edge decides which row is on the page.
func withoutTieBreak(q security.Query) security.Query {
	q.Order = q.Order[:len(q.Order)-1]
	q.Limit++
	if q.Skip > 0 {
		q.Skip--
		q.Limit++
	}
	return q
}

// orderedPage sends rows to the caller, and remembers which it has sent.
type orderedPage struct {
	limit   int
	yield   func(security.Row) bool
	sentIDs []string
	// done means that the page is full, or that the caller has stopped reading.
	done bool
}

// send reports whether more rows are wanted.
func (p *orderedPage) send(row security.Row) bool {
	// The clone lets the rest of the row be freed.
	p.sentIDs = append(p.sentIDs, strings.Clone(row.ID()))
	wantsMore := p.yield(row)
	p.done = !wantsMore || len(p.sentIDs) >= p.limit
	return !p.done
}

// sendUnsent returns a send that passes over the rows sent so far.
func (p *orderedPage) sendUnsent() func(security.Row) bool {
	sent := make(map[string]bool, len(p.sentIDs))
	for _, id := range p.sentIDs {
		sent[id] = true
	}
	return func(row security.Row) bool {
		if sent[row.ID()] {
			return true
		}
		return p.send(row)
	}
}

// tieDetector holds each row back until the next one shows that the two do not tie.
type tieDetector struct {
	page      *orderedPage
	timestamp string
	// nextIsBeforePage marks the row that is read only for its timestamp.
	nextIsBeforePage bool

	previousTime string
	// pending is empty if no row is held back.
	pending  security.Row
	foundTie bool
}

// add takes the next row, and reports whether to read on.
func (d *tieDetector) add(row security.Row) bool {
	if len(d.pending) > maxPendingBytes {
		// The full order holds no row back.
		d.pending = ""
		d.foundTie = true
		return false
	}
	rowTime := gjson.Get(string(row), d.timestamp).Raw
	// A row with no timestamp may tie with any other.
	if rowTime == "" || rowTime == d.previousTime {
		d.foundTie = true
		return false
	}
	d.previousTime = rowTime
	if d.nextIsBeforePage {
		d.nextIsBeforePage = false
		return true
	}
	d.sendPending()
	d.pending = row
	return !d.page.done
}

func (d *tieDetector) sendPending() {
	if d.pending != "" {
		d.page.send(d.pending)
	}
}
