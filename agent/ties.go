package agent

import (
	"context"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/keyset"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Every order ends in objectId, which breaks ties. An app's indexes do not, so MongoDB would sort every
// match. A page is therefore read in the order of its other keys, which an index serves, and only the
// rows that tie are then put in order: here if they are all at hand, and otherwise by a narrower read.

// maxGuessedRows is the longest page that is read in the hope of an index.
const maxGuessedRows = 250

// indexSupport says what a class's indexes do for an order.
type indexSupport int

const (
	servesNothing indexSupport = iota
	// mayServeKeys means that no listed index does, and the list may lack some.
	mayServeKeys
	// servesKeys means that an index serves the order without its objectId.
	servesKeys
	servesAll
)

// findInOrder is find, for an order that an index may serve.
func (c *Call) findInOrder(ctx context.Context, q security.Query, yield func(security.Row) bool) error {
	// The bound is on the ids that a page remembers.
	isPage := q.Limit > 0 && q.Limit <= c.MaxScanRows() && q.View.Operation() != security.Get
	if !isPage || !hasTieBreak(q.Order) || isNear(q.Where) || !keysOf(q).ShowsInRows() {
		return c.find(ctx, q, yield)
	}
	direct, err := c.readsDirectly(ctx, q)
	if err != nil {
		return err
	}
	// A trigger could drop one row of a tie, or put the rows in an order of its own.
	if !direct && c.hasTrigger(ctx, q.View) {
		return c.find(ctx, q, yield)
	}
	support := c.indexSupport(ctx, q, direct)
	if support == servesNothing || support == servesAll || support == mayServeKeys && q.Limit > maxGuessedRows {
		return c.find(ctx, q, yield)
	}
	postgres, err := c.onPostgres(ctx, q.View)
	if err != nil && !refusesFilter(err) {
		return err
	}
	// PostgreSQL itself sorts only the rows that tie.
	if postgres || err != nil {
		return c.find(ctx, q, yield)
	}
	q.Select = q.Select.WithSortKeys(q.Order)
	read := &orderedRead{query: q, page: newOrderedPage(q, yield), isIndexed: support == servesKeys}
	read.hasWindow = c.fitsWindow(ctx, q, direct)
	read.find = func(q security.Query, yield func(security.Row) bool) error { return c.find(ctx, q, yield) }
	read.memory = load.NewHold(ctx, load.Rows)
	defer read.memory.Release()
	return read.run()
}

// hasTieBreak reports whether an order is some keys and then objectId.
func hasTieBreak(order []security.Sort) bool {
	return len(order) > 1 && order[len(order)-1].Path.String() == "objectId"
}

// keysOf returns a query's order without its tie-break.
func keysOf(q security.Query) keyset.Order { return keyset.Order{Keys: q.Order[:len(q.Order)-1]} }

func endsInTimestamp(order keyset.Order) bool {
	last := order.Keys[len(order.Keys)-1].Path.String()
	return last == "createdAt" || last == "updatedAt"
}

// indexSupport decides only how a page is read, and never what it holds.
func (c *Call) indexSupport(ctx context.Context, q security.Query, direct bool) indexSupport {
	// Parse Server lists an index that was made without it only after it restarts.
	indexes := q.View.Schema().Indexes
	isListWhole := false
	if direct {
		stored, err := c.agent.app.mongo.Indexes(ctx, q.View.Class())
		indexes = slices.Concat(indexes, stored)
		// The database's user may lack the right to list them.
		isListWhole = err == nil
	}
	where := security.And(q.Where, q.View.Rows())
	switch {
	case keyset.Order{Keys: q.Order}.IsServedBy(indexes, where):
		return servesAll
	case keysOf(q).IsServedBy(indexes, where):
		return servesKeys
	case endsInTimestamp(keysOf(q)):
		// Timestamps seldom tie, so there is little to lose.
		return servesKeys
	case isListWhole:
		return servesNothing
	}
	return mayServeKeys
}

// orderedRead reads one page on MongoDB, by either route, without a sort of every match.
type orderedRead struct {
	query security.Query
	page  *orderedPage
	find  func(q security.Query, yield func(security.Row) bool) error
	// hasWindow is set if a [tieWindow] can hold the page.
	hasWindow bool
	isIndexed bool
	memory    *load.Hold
}

func (r *orderedRead) run() error {
	narrower, err := r.narrow()
	r.memory.Release()
	if err != nil || r.page.done {
		return err
	}
	if narrower != nil {
		err := r.find(*narrower, r.page.sendNew)
		if r.page.done || err != nil && !refusesFilter(err) {
			return err
		}
	}
	// Rows have gone meanwhile, or are not stored as they print, or no filter can name them.
	return r.find(r.query, r.page.sendNew)
}

// narrow sends what it can of the page. It returns a query that should give the rest, if it knows of one.
func (r *orderedRead) narrow() (*security.Query, error) {
	if !r.hasWindow {
		return r.throughLastRow()
	}
	w := &tieWindow{read: r}
	if err := w.fill(); err != nil {
		return nil, err
	}
	if tied := w.settle(); tied != nil {
		return r.tiedAt(tied), nil
	}
	switch {
	case r.page.done, w.hasListOnPage():
		return nil, nil
	case len(w.rows) >= r.page.wanted():
		return r.through(w.rows[r.page.wanted()-1].key), nil
	case w.isCut:
		return r.throughLastRow()
	}
	return nil, nil
}

// tiedAt returns the query for a page whose remaining rows all tie. It leaves MongoDB two ways: to sort
// them if they are few, and to walk the index of ids if they are many.
func (r *orderedRead) tiedAt(values keyset.Position) *security.Query {
	q := r.query
	q.Where = security.And(q.Where, keysOf(q).At(values))
	q.Order = q.Order[len(q.Order)-1:]
	q.Skip = r.page.toSkip
	q.Limit = r.page.toSend
	return &q
}

// through returns the query for a page that ends at a key.
func (r *orderedRead) through(last keyset.Key) *security.Query {
	if last.Values == nil {
		return nil
	}
	q := r.query
	q.Where = security.And(q.Where, keysOf(q).Through(last.Values))
	return &q
}

// throughLastRow asks for the key at which the page ends, which no tie can change.
func (r *orderedRead) throughLastRow() (*security.Query, error) {
	if !r.isIndexed {
		// That would cost a second scan.
		return nil, nil
	}
	keys := keysOf(r.query)
	if keys.MayHoldLists() {
		// One of the rows before the last could hold a list, which the filter would miss.
		return nil, nil
	}
	ids, err := r.query.View.Select([]string{"objectId"}, nil)
	if err != nil {
		return nil, err
	}
	q := r.query
	q.Select = ids.WithSortKeys(keys.Keys)
	q.Order = keys.Keys
	q.Skip += q.Limit - 1
	q.Limit = 1
	var last keyset.Key
	err = r.find(q, func(row security.Row) bool {
		last = keys.KeyOf(q.View.Access(), row)
		return false
	})
	return r.through(last), err
}

// orderedPage sends rows to the caller, and remembers which it has sent.
type orderedPage struct {
	toSkip, toSend int
	yield          func(security.Row) bool
	sent           map[string]bool
	// done means that no row is left to send, or that the caller has stopped reading.
	done bool
}

func newOrderedPage(q security.Query, yield func(security.Row) bool) *orderedPage {
	return &orderedPage{toSkip: q.Skip, toSend: q.Limit, yield: yield}
}

// wanted returns how many more rows take the page to its end.
func (p *orderedPage) wanted() int { return p.toSkip + p.toSend }

// take skips or sends the next row of the order.
func (p *orderedPage) take(row security.Row) {
	if p.toSkip > 0 {
		p.toSkip--
		return
	}
	p.sendNew(row)
}

// sendNew sends a row unless an earlier read has, and reports whether more are wanted.
func (p *orderedPage) sendNew(row security.Row) bool {
	id := row.ID()
	if p.done || p.sent[id] {
		return !p.done
	}
	if p.sent == nil {
		p.sent = make(map[string]bool, min(p.toSend, maxGuessedRows))
	}
	// The clone lets the rest of the row be freed.
	p.sent[strings.Clone(id)] = true
	p.toSend--
	wantsMore := p.yield(row)
	p.done = !wantsMore || p.toSend == 0
	return !p.done
}
