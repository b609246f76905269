package parse

import (
	"context"
	"errors"
	"fmt"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// lookUp returns a search of our own, with the master key.
func (c *Client) lookUp(ctx context.Context, class string, where clause) search {
	return search{client: c, as: master, class: class, triggers: c.Triggers(ctx, class), where: criteria{}.and(where)}
}

// eachExactly yields up to limit rows of a look-up. It fails if a trigger replaces the where, which
// would give one user the roles or the session of another.
func (s search) eachExactly(ctx context.Context, limit int, yield func(security.Row)) error {
	screen := &screen{search: s, tested: !s.triggers.Before}
	return s.each(ctx, 0, limit, upTo(limit, func(row security.Row) (bool, error) {
		replaced, err := screen.isReplaced(ctx)
		if err != nil {
			return false, err
		}
		if replaced {
			return false, fmt.Errorf("a beforeFind on %s replaces the queries of the master key: "+
				"have it return early if request.master is set", s.class)
		}
		yield(row)
		return true, nil
	}))
}

// CheckKeepsWhere fails if a beforeFind on the class replaces the where of a master key's query.
func (c *Client) CheckKeepsWhere(ctx context.Context, class string) error {
	none := c.lookUp(ctx, class, nothing())
	if !none.triggers.Before {
		return nil
	}
	return none.eachExactly(ctx, 1, func(security.Row) {})
}

// lookupFailed reports a look-up of our own as an outage, whatever stopped it: the caller did
// nothing wrong and can only wait.
func lookupFailed(what string, err error) error {
	if known, ok := errors.AsType[*fault.Error](err); ok && known.Code != fault.ParseError {
		return known
	}
	return fault.ParseServer.Outage(fmt.Errorf("reading %s: %w", what, err))
}
