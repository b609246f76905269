package mongodb

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// maxBatchRows bounds what is read in vain when a result limit ends a read early.
const maxBatchRows = 1000

// Reader reads rows as Parse Server would give them to the principal of each View.
type Reader struct {
	client *Client
	vet    func(*security.View) error
}

// Reader returns a Reader. An include inside an Array or an Object reaches classes that only the
// data names: vet is asked before each is read, and its error ends the read.
func (c *Client) Reader(vet func(*security.View) error) Reader { return Reader{c, vet} }

// Find yields the query's rows until yield returns false.
func (r Reader) Find(ctx context.Context, q security.Query, yield func(security.Row) bool) error {
	if q.View.Operation() == security.Get {
		q.Order = nil
		q.Limit = 1
	}
	// To MongoDB a limit of 0 is no limit.
	if q.Limit <= 0 {
		return nil
	}
	includes := q.Select.Includes()
	if id, acl, ok := plainGet(q); ok && len(includes) == 0 {
		return r.get(ctx, q.View, id, acl, yield)
	}
	defer load.NewMark(ctx).Release()
	command, err := r.client.command(ctx, q)
	if err != nil {
		return err
	}
	if len(includes) > 0 {
		return r.findIncluding(ctx, q.View, command, includes, yield)
	}
	return failure(ctx, r.client.eachRow(ctx, q.View, command, func(_ bson.Raw, row security.Row) bool {
		return yield(row)
	}))
}

func (c *Client) command(ctx context.Context, q security.Query) (bson.D, error) {
	filter, err := renderer{client: c, nearestFirst: true}.within(ctx, q.View, q.Where)
	if err != nil {
		return nil, err
	}
	order := make(bson.D, len(q.Order))
	for i, key := range q.Order {
		order[i] = bson.E{Key: compared(key.Path), Value: 1}
		if key.Descending {
			order[i].Value = -1
		}
	}
	return append(c.findCommand(q.View.Class(), filter, projection(q.View, q.Select.Fetch())...),
		bson.E{Key: "sort", Value: order},
		bson.E{Key: "skip", Value: q.Skip},
		bson.E{Key: "limit", Value: q.Limit},
		// With room for one more row, the first reply also says that there is none.
		bson.E{Key: "batchSize", Value: min(q.Limit, maxBatchRows+1) + 1},
	), nil
}

// Count returns the exact number of rows that match. MongoDB's own count command may estimate.
func (r Reader) Count(ctx context.Context, view *security.View, where security.Filter) (int64, error) {
	defer load.NewMark(ctx).Release()
	filter, err := renderer{client: r.client}.within(ctx, view, where)
	if err != nil {
		return 0, err
	}
	command := r.client.aggregateCommand(view.Class(), bson.A{doc("$match", filter), doc("$count", "rows")})
	var count int64
	err = r.client.each(ctx, view.Class(), command, func(result bson.Raw) bool {
		count = result.Lookup("rows").AsInt64()
		return true
	})
	return count, failure(ctx, err)
}
