package search

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/demand"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/pipeline"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Where Parse Server chooses a class's rows, an index suggests them and Parse Server gives them. An
// index knows stored values, so a field counts for a row only if Parse Server gives it as it is stored.

const (
	// maxGivenRows is how many suggestions a search puts to Parse Server. Where there are more, it also
	// reads up to as many of the caller's own rows, since those may be far fewer.
	maxGivenRows = 5000
	// givenBatch is how many rows are asked for, or compared, at once.
	givenBatch = 500
	// maxBatchBytes ends a batch of large rows early.
	maxBatchBytes = 1 << 20
	// maxKeptBytes bounds the rows that one search keeps. Any other that it returns is read again.
	maxKeptBytes = 8 << 20
)

// Caller reads rows through Parse Server as the one who searches.
type Caller struct {
	pipeline.Rows
	// MaxScanRows is the most that one of its reads can give.
	MaxScanRows int
}

type callerKey struct{}

// WithCaller returns a context whose searches honour Parse Server's triggers. Without it they read
// MongoDB alone, and refuse a class that has reads rest.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// callerIn returns the zero Caller, whose Rows is nil, if the context has none.
func callerIn(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}

// given is what Parse Server has given to one search.
type given struct {
	mongo     *mongodb.Client
	caller    Caller
	view      *security.View
	selection *security.Selection
	order     []security.Sort
	// compared are the columns that rank or filter.
	compared []security.Field
	// limit is maxGivenRows, unless the caller may read fewer.
	limit int

	// rows holds nil for an id that was asked for, and did not come.
	rows      map[string]*givenRow
	keptBytes int
	// scanned is the most rows that a scan has read, and isWhole is set once one has reached the end.
	scanned int
	isWhole bool
}

type givenRow struct {
	// shaped is the row as the caller may see it. It is nil if there was no room to keep it.
	shaped json.RawMessage
	// changed names the compared columns that did not come as they are stored.
	changed []string
}

// openGiven returns nil if a View's rows are read from MongoDB, and an error if the caller can have
// them by neither route.
func (e *Engine) openGiven(ctx context.Context, view *security.View, compared []string) (*given, error) {
	caller := callerIn(ctx)
	if caller.Rows == nil {
		return nil, view.CheckDirect()
	}
	origin, err := caller.Origin(ctx, view)
	if err != nil || origin == pipeline.Stored {
		return nil, err
	}
	g := &given{
		mongo:  e.mongo,
		caller: caller,
		view:   view,
		limit:  min(maxGivenRows, caller.MaxScanRows),
		rows:   map[string]*givenRow{},
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(compared))) {
		if field, exists := view.Schema().Field(name); exists {
			g.compared = append(g.compared, field)
		}
	}
	g.selection, err = view.Select(nil, nil)
	if err != nil {
		return nil, err
	}
	g.order, err = view.Order("", nil)
	return g, err
}

// has reports whether Parse Server gave a row, with these columns as they are stored.
func (g *given) has(id string, columns ...string) bool {
	row := g.rows[id]
	isChanged := func(column string) bool { return slices.Contains(row.changed, column) }
	return row != nil && !slices.ContainsFunc(columns, isChanged)
}

// ids returns those of the rows that have come so far with these columns as they are stored.
func (g *given) ids(columns ...string) []string {
	var ids []string
	for id := range g.rows {
		if g.has(id, columns...) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// ask puts to Parse Server those of some rows that it has yet to answer for.
func (g *given) ask(ctx context.Context, ids []string) error {
	if g.isWhole {
		return nil
	}
	unasked := slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		_, asked := g.rows[id]
		return asked
	})
	return g.readEach(ctx, unasked, false)
}

func (g *given) readEach(ctx context.Context, ids []string, mustKeep bool) error {
	for batch := range slices.Chunk(ids, min(givenBatch, g.limit)) {
		wanted := make(map[string]bool, len(batch))
		for _, id := range batch {
			g.rows[id] = nil
			wanted[id] = true
		}
		rows := comparison{given: g, mustKeep: mustKeep}
		err := g.caller.FromParse(ctx, g.query(security.IDs(batch...)), func(row security.Row) bool {
			// A trigger may add rows of its own.
			if wanted[row.ID()] {
				delete(wanted, row.ID())
				rows.add(ctx, row)
			}
			return rows.err == nil && len(wanted) > 0
		})
		if err != nil {
			return err
		}
		if err := rows.flush(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (g *given) query(where security.Filter) security.Query {
	return security.Query{View: g.view, Where: where, Order: g.order, Select: g.selection}
}

// refuseLongText fails if Parse Server gives a row that a guarded pattern of the filter would pass over.
func (g *given) refuseLongText(ctx context.Context, where security.Filter) error {
	tamed := demand.Tame(where)
	if tamed.Unjudged == nil {
		return nil
	}
	found := false
	err := g.caller.FromParse(ctx, g.query(tamed.Unjudged), func(security.Row) bool {
		found = true
		return false
	})
	if err != nil || !found {
		return err
	}
	return tamed.Refusal()
}

// scan reads the caller's rows from the start, and sets isWhole if they are fewer than n.
func (g *given) scan(ctx context.Context, n int) error {
	n = min(n, g.limit)
	if g.isWhole || n <= g.scanned {
		return nil
	}
	g.scanned = n
	batch := comparison{given: g}
	read := 0
	err := g.caller.FromParse(ctx, g.query(nil), func(row security.Row) bool {
		read++
		batch.add(ctx, row)
		return batch.err == nil && read < n
	})
	switch {
	case batch.err != nil:
		return batch.err
	case err != nil && fault.AsError(err).Code != fault.InvalidQuery:
		return err
	}
	// A class whose triggers keep it from being read to the end can still be asked for rows by id.
	g.isWhole = err == nil && read < n
	return batch.flush(ctx)
}

// A comparison holds rows that Parse Server gave, until they are enough to be compared together.
type comparison struct {
	given    *given
	mustKeep bool
	rows     []security.Row
	bytes    int
	err      error
}

func (c *comparison) add(ctx context.Context, row security.Row) {
	c.rows = append(c.rows, row)
	c.bytes += len(row)
	if len(c.rows) == givenBatch || c.bytes >= maxBatchBytes {
		c.err = c.flush(ctx)
	}
}

func (c *comparison) flush(ctx context.Context) error {
	if c.err != nil {
		return c.err
	}
	rows := c.rows
	c.rows = nil
	c.bytes = 0
	keptBefore := c.given.keptBytes
	if err := c.given.compare(ctx, rows, c.mustKeep); err != nil {
		return err
	}
	return load.Keep(ctx, load.Rows, c.given.keptBytes-keptBefore)
}

// compare records rows that Parse Server gave. It leaves out those that are not stored within the View.
func (g *given) compare(ctx context.Context, rows []security.Row, mustKeep bool) error {
	if len(rows) == 0 {
		return nil
	}
	byID := make(map[string]security.Row, len(rows))
	ids := make([]string, len(rows))
	for i, row := range rows {
		ids[i] = row.ID()
		byID[ids[i]] = row
	}
	stored := mongodb.Matching{View: g.view, Unconfirmed: true}.Among(ids)
	return g.mongo.Documents(ctx, stored, func(id string, storedRow security.Row) {
		shaped, admitted := g.selection.Shape(byID[id])
		if !admitted {
			return
		}
		row := &givenRow{changed: changedColumns(byID[id], storedRow, g.compared)}
		if mustKeep || g.keptBytes+cap(shaped) <= maxKeptBytes {
			row.shaped = shaped
			g.keptBytes += cap(shaped)
		}
		g.rows[strings.Clone(id)] = row
	})
}

func changedColumns(given, stored security.Row, columns []security.Field) []string {
	if bytes.Equal(mongolayout.Row(given, columns), mongolayout.Row(stored, columns)) {
		return nil
	}
	var changed []string
	for _, column := range columns {
		only := []security.Field{column}
		if !bytes.Equal(mongolayout.Row(given, only), mongolayout.Row(stored, only)) {
			changed = append(changed, column.Name)
		}
	}
	return changed
}

// shaped adds to a map those of some rows that Parse Server gives with these columns as they are stored.
func (g *given) shaped(ctx context.Context, ids, columns []string, into map[string]json.RawMessage) error {
	unkept := slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		return g.rows[id] == nil || g.rows[id].shaped != nil
	})
	if err := g.readEach(ctx, unkept, true); err != nil {
		return err
	}
	for _, id := range ids {
		if g.has(id, columns...) {
			into[id] = g.rows[id].shaped
		}
	}
	return nil
}

// columnsIn returns the columns that a search's filter reads. Such a filter has no sub-query.
func columnsIn(filters ...security.Filter) []string {
	var columns []string
	for _, filter := range filters {
		switch node := filter.(type) {
		case security.All:
			columns = append(columns, columnsIn(node...)...)
		case security.Any:
			columns = append(columns, columnsIn(node...)...)
		case security.None:
			columns = append(columns, columnsIn(node...)...)
		case security.Condition:
			columns = append(columns, node.Path.Field.Name)
		case security.Geo:
			columns = append(columns, node.Field.Name)
		}
	}
	return columns
}
