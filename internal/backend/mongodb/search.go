package mongodb

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Matching is the rows of a View that a search may return.
type Matching struct {
	View  *security.View
	Where security.Filter
	// Stored, unless nil, is a further condition in storage form. It must be one that cannot fail.
	Stored bson.D
	// Unconfirmed marks rows that reach no caller unless Parse Server gives them too. Their class may
	// be one that is otherwise never read from MongoDB.
	Unconfirmed bool
}

// Among narrows to the rows with these ids, of which there is at least one.
func (m Matching) Among(ids []string) Matching {
	m.Where = security.And(security.IDs(ids...), m.Where)
	return m
}

func (c *Client) matching(ctx context.Context, m Matching) (bson.D, error) {
	if err := m.View.CheckDirect(); err != nil && !m.Unconfirmed {
		return nil, err
	}
	where, err := c.tameMatching(ctx, m)
	if err != nil {
		return nil, err
	}
	filter, err := c.Filter(ctx, security.And(where, m.View.Rows()))
	if m.Stored != nil {
		filter = doc("$and", bson.A{filter, m.Stored})
	}
	return filter, err
}

// Stored yields the id and some stored columns of up to limit rows, or with 0, of all. The
// columns may lie outside the View: they are for ranking, never for a caller.
func (c *Client) Stored(
	ctx context.Context, m Matching, limit int, columns []string, yield func(id string, row bson.Raw),
) error {
	defer load.NewMark(ctx).Release()
	filter, err := c.matching(ctx, m)
	if err != nil {
		return err
	}
	command := c.findCommand(m.View.Class(), filter, append([]string{"_id"}, columns...)...)
	command = append(command, bson.E{Key: "limit", Value: limit})
	return c.eachWithID(forFilter(ctx, m.Where), m.View.Class(), command, yield)
}

// IDs returns those of up to limit rows, or with 0, of all.
func (c *Client) IDs(ctx context.Context, m Matching, limit int) ([]string, error) {
	var ids []string
	err := c.Stored(ctx, m, limit, nil, func(id string, _ bson.Raw) { ids = append(ids, id) })
	return ids, err
}

func (c *Client) eachWithID(
	ctx context.Context, class string, command bson.D, yield func(id string, row bson.Raw),
) error {
	return failure(ctx, c.each(ctx, class, command, withID(yield)))
}

// withID passes over a row whose id is no string.
func withID(yield func(id string, row bson.Raw)) func(bson.Raw) bool {
	return func(row bson.Raw) bool {
		if id, ok := row.Lookup("_id").StringValueOK(); ok {
			yield(id, row)
		}
		return true
	}
}

// Documents yields rows as [Reader.Find] does, in no order and without their vectors. A row is
// valid only during its yield.
func (c *Client) Documents(ctx context.Context, m Matching, yield func(id string, row security.Row)) error {
	defer load.NewMark(ctx).Release()
	filter, err := c.matching(ctx, m)
	if err != nil {
		return err
	}
	command := c.findCommand(m.View.Class(), filter)
	var vectors bson.D
	for _, embed := range m.View.Policy().Embeds {
		vectors = append(vectors, bson.E{Key: embed.Columns(m.View.Schema()).Vector, Value: 0})
	}
	if vectors != nil {
		command = append(command, bson.E{Key: "projection", Value: vectors})
	}
	ctx = forFilter(ctx, m.Where)
	return failure(ctx, c.eachRow(ctx, m.View, command, func(raw bson.Raw, row security.Row) bool {
		if id, ok := raw.Lookup("_id").StringValueOK(); ok {
			yield(id, row)
		}
		return true
	}))
}

// Conjuncts returns the filters that must all hold for this one to.
func Conjuncts(filter security.Filter) []security.Filter {
	if all, ok := filter.(security.All); ok {
		return all
	}
	return []security.Filter{filter}
}
