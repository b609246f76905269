package agent

import (
	"context"
	"encoding/json"
	"iter"
	"reflect"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// exportPageRows is one less than five of Parse Server's pages, since a Pager reads a row beyond its own.
const exportPageRows = 4999

// Export reads any number of a query's rows in bounded memory, and is not bound by [Call.MaxScanRows].
// It reads MongoDB wherever a pipeline would, and so does the rest of its call.
type Export struct {
	call   *Call
	query  security.Query
	where  json.RawMessage
	cursor string
	direct bool
}

// Export takes the same arguments as [Call.Pager]. It reads no row yet.
func (c *Call) Export(ctx context.Context, q security.Query, where json.RawMessage, cursor string) (*Export, error) {
	if mongo := c.agent.app.mongo; mongo != nil {
		// Parse Server can answer where the database is too old, or out of reach.
		usable, err := mongo.RunsPipelines(ctx)
		c.isExport = usable && err == nil
	}
	direct, err := c.readsDirectly(ctx, q)
	if err != nil {
		return nil, err
	}
	if err := c.checkPaths(ctx, q); err != nil {
		return nil, err
	}
	return &Export{call: c, query: q, where: where, cursor: cursor, direct: direct}, nil
}

// Rows returns up to limit rows, as [Call.Find] does.
func (e *Export) Rows(ctx context.Context, limit int) iter.Seq2[json.RawMessage, error] {
	return func(yield func(json.RawMessage, error) bool) {
		read := e.readInPages
		if e.direct && e.cursor == "" {
			read = e.readAtOnce
		}
		stopped := false
		err := read(ctx, limit, func(row json.RawMessage) bool {
			stopped = !yield(row, nil)
			return !stopped
		})
		if err != nil && !stopped {
			yield(nil, err)
		}
	}
}

// readAtOnce takes one cursor of MongoDB's.
func (e *Export) readAtOnce(ctx context.Context, limit int, yield func(json.RawMessage) bool) error {
	q := e.query
	q.Limit = limit
	return e.call.findInOrder(ctx, q, func(row security.Row) bool {
		shaped, admitted := q.Select.Shape(row)
		return !admitted || yield(shaped)
	})
}

// readInPages goes on by cursors, since one read through Parse Server remembers the id of every row.
func (e *Export) readInPages(ctx context.Context, limit int, yield func(json.RawMessage) bool) error {
	q, cursor := e.query, e.cursor
	for {
		pager, err := e.call.Pager(q, e.where, cursor)
		if err != nil {
			return err
		}
		given := 0
		for row, err := range pager.Rows(ctx, min(limit, exportPageRows)) {
			if err != nil {
				return err
			}
			if !yield(row) {
				return nil
			}
			given++
		}
		limit -= given
		if limit == 0 {
			return nil
		}
		end, err := pager.Finish(ctx, given)
		if err != nil {
			return err
		}
		if end.Note != "" {
			return security.Errorf(security.InvalidQuery, "The rows changed places while they were read, so some "+
				"could be missing or repeated. Leave order out, or order by createdAt.")
		}
		if end.Cursor == "" {
			return nil
		}
		q.Skip, cursor = 0, end.Cursor
	}
}

// Count returns how many rows there are. It reports false if only reading them all would tell.
func (e *Export) Count(ctx context.Context) (count int, known bool, err error) {
	q := e.query
	if e.cursor != "" || q.View.Operation() == security.Get || !e.direct && !e.countsWhatItFinds(ctx) {
		return 0, false, nil
	}
	matches, err := answerInTurn(ctx, loadOf(q, e.direct), func(ctx context.Context) (int64, error) {
		return e.call.countBy(ctx, e.direct, q.View, q.Where)
	})
	if err != nil && refusesFilter(err) {
		// Some filters, such as one by distance, can be found and not counted.
		return 0, false, nil
	}
	return max(int(matches)-q.Skip, 0), err == nil, err
}

// countsWhatItFinds reports whether Parse Server's count for the caller is of the rows that they find.
func (e *Export) countsWhatItFinds(ctx context.Context) bool {
	view := e.query.View
	counting, err := view.Access().View(view.Class(), security.Count)
	return err == nil && reflect.DeepEqual(counting.Rows(), view.Rows()) && !e.call.hasTrigger(ctx, view)
}
