package follow

import (
	"context"
)

// Bounded is a Sink that may have no room for a row, and asks for it again once it has.
type Bounded interface {
	Sink
	// Balance is called whenever the copy has caught up, which is every second or so.
	Balance(ctx context.Context, class Class) error
}

// Class reads the class that is followed into the Sink. It is valid during [Bounded.Balance].
type Class interface {
	// Sweep finds the deleted rows, which polling would otherwise leave for minutes.
	Sweep(ctx context.Context) error
	// Reread puts or deletes each of these rows.
	Reread(ctx context.Context, ids []string) error
	// Reload puts every row.
	Reload(ctx context.Context) error
}

type followed struct {
	follower *Follower
	// seesDeletes is true of a change stream.
	seesDeletes bool
}

func (c followed) Sweep(ctx context.Context) error {
	if c.seesDeletes {
		return nil
	}
	return c.follower.sweep(ctx)
}

func (c followed) Reread(ctx context.Context, ids []string) error { return c.follower.reread(ctx, ids) }

func (c followed) Reload(ctx context.Context) error { return c.follower.update(ctx, true, nil) }

func (c followed) balance(ctx context.Context) error {
	if sink, isBounded := c.follower.config.Sink.(Bounded); isBounded {
		return sink.Balance(ctx, c)
	}
	return nil
}
