package tools

import (
	"context"
	"math"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// scan pages through the rows as the caller.
func (g *grouping) scan(ctx context.Context, call *agent.Call) (*tally, error) {
	q, err := scanQuery(g.view, g.where, g.row.partNames())
	if err != nil {
		return nil, err
	}
	w := newWalker(ctx, call, summaryPlan{grouping: g})
	defer w.release()
	scanned := 0
	for row, err := range call.Find(ctx, q) {
		if err != nil {
			return nil, err
		}
		scanned++
		if scanned > call.MaxScanRows() {
			return nil, errTooManyRows(g.view, call.MaxScanRows())
		}
		if err := w.add(ctx, rowSet{columns: gjson.ParseBytes(row), count: 1}); err != nil {
			return nil, err
		}
		if scanned%rowsEachProgress == 0 {
			call.Progress(scanned, 0)
		}
	}
	return w.tally, w.flush(ctx)
}

// scanQuery asks for some columns of every matching row.
func scanQuery(view *security.View, where security.Filter, columns []string) (security.Query, error) {
	order, err := view.Order("objectId", where)
	if err != nil {
		return security.Query{}, err
	}
	if columns == nil {
		columns = []string{"objectId"}
	}
	selection, err := view.Select(columns, nil)
	if err != nil {
		return security.Query{}, err
	}
	// No limit: the reader's would count rows that the View then drops, and end the scan unnoticed.
	return security.Query{View: view, Where: where, Order: order, Select: selection, Limit: math.MaxInt32}, nil
}

func errTooManyRows(view *security.View, limit int) error {
	return fault.LimitScanRows.Errorf(security.InvalidQuery,
		"More than %d rows of %s match, which is more than one call can group here. "+
			"Narrow where, for instance to a range of createdAt, and combine the answers.",
		limit, view.Class())
}
