package parse

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/bounds"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// sortedPageRows is how many whole rows are held while they are put in order.
const sortedPageRows = 50

var byObjectID = []security.Sort{{Path: security.Path{Field: security.Field{Name: "objectId"}}}}

// sortsInMemory reports whether the order names a key that Parse Server must not get. Its PostgreSQL
// adapter has put keys into SQL unescaped, and any adapter splits the order at commas and trims it.
func (r Reader) sortsInMemory(ctx context.Context, q security.Query) (bool, error) {
	isUnusual := false
	for _, key := range q.Order {
		dotted := key.Path.String()
		if strings.Contains(dotted, ",") || strings.TrimSpace(dotted) != dotted {
			return true, nil
		}
		isUnusual = isUnusual || !bounds.HasPlainKeys(key.Path)
	}
	if !isUnusual {
		return false, nil
	}
	database, err := r.findDatabase(ctx, q)
	return database != mongoDatabase, err
}

// findThenSort reads what every matching row sorts by, and then the rows of the page.
func (r Reader) findThenSort(ctx context.Context, q security.Query, params url.Values, yield rowFunc) error {
	ids, err := r.sortedIDs(ctx, q)
	if err != nil {
		return err
	}
	ids = ids[min(q.Skip, len(ids)):]
	held := load.NewHold(ctx, load.Rows)
	defer held.Release()
	for page := range slices.Chunk(ids[:min(q.Limit, len(ids))], sortedPageRows) {
		held.Release()
		rows := map[string]security.Row{}
		named := security.Query{View: q.View, Where: security.IDs(page...), Order: byObjectID, Limit: len(page)}
		err := r.find(ctx, named, params, func(row security.Row) (bool, error) {
			rows[row.ID()] = row
			return true, held.KeepRow(len(row))
		})
		if err != nil {
			return err
		}
		for _, id := range page {
			row, stillThere := rows[id]
			if !stillThere {
				continue
			}
			wanted, err := yield(row)
			if err != nil || !wanted {
				return err
			}
		}
	}
	return nil
}

func (r Reader) sortedIDs(ctx context.Context, q security.Query) ([]string, error) {
	var columns []string
	for _, key := range q.Order {
		columns = append(columns, key.Path.Field.Name)
	}
	params := url.Values{}
	setKeys(params, columns)
	var rows []security.Row
	held := load.NewHold(ctx, load.Filter)
	defer held.Release()
	lists := load.NewHold(ctx, load.Filter)
	defer lists.Release()
	all := security.Query{View: q.View, Where: q.Where, Order: byObjectID, Limit: everyRow}
	err := r.find(ctx, all, params, func(row security.Row) (bool, error) {
		rows = append(rows, row)
		if len(rows) > r.maxScanRows {
			return false, fault.LimitScanRows.Errorf(fault.InvalidQuery,
				"Parse Server cannot sort by %s, and more than %d rows of %s would have to be read for it. "+
					"Narrow where, for instance to a range of createdAt.",
				orderParam(q.Order), r.maxScanRows, q.View.Class())
		}
		if err := lists.Cover(parsedSize(row, columns)); err != nil {
			return false, err
		}
		// The keys are parsed, and unescaped, beside the rows.
		return true, held.KeepRow(2*len(row) + load.IDBytes*len(columns))
	})
	if err != nil {
		return nil, err
	}
	security.SortRows(rows, q.Order)
	ids := make([]string, len(rows))
	for i, row := range rows {
		ids[i] = strings.Clone(row.ID())
	}
	return ids, nil
}
