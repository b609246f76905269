package mongodb

import (
	"context"
	"crypto/rand"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/demand"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// A command that was given up is looked for at these intervals, which double, for up to maxOutlast.
	firstLookAfter = 50 * time.Millisecond
	lookAtLeast    = 2 * time.Second
	maxOutlast     = 6 * time.Hour
	// maxFailedLooks is how often a database may fail to say what it is running.
	maxFailedLooks = 10
)

type whereKey struct{}

// forFilter says which filter the commands under a context serve, for those that come without a turn.
func forFilter(ctx context.Context, where security.Filter) context.Context {
	return context.WithValue(ctx, whereKey{}, where)
}

// inTurn runs a read when the caller's turn comes, unless it is part of a read that has one.
func inTurn(
	ctx context.Context, yield func(bson.Raw) bool, read func(context.Context, func(bson.Raw) bool) error,
) error {
	if !load.From(ctx).NeedsTurn() {
		return read(ctx, yield)
	}
	where, _ := ctx.Value(whereKey{}).(security.Filter)
	return load.InTurn(ctx, demand.Of(where, true), yield, read)
}

// streamRows runs a command on the app's rows. One that MongoDB may not interrupt counts against its
// caller until it has ended there.
func (c *Client) streamRows(ctx context.Context, command bson.D, yield func(bson.Raw) bool) error {
	ticket := load.From(ctx)
	if !ticket.MayOutlast() {
		return c.use(ctx, func(l *link) error { return l.stream(ctx, l.rowsFrom, command, yield) })
	}
	tag := rand.Text()
	command = append(command, bson.E{Key: "comment", Value: tag})
	err := c.use(ctx, func(l *link) error { return l.stream(ctx, l.rowsFrom, command, yield) })
	if err != nil && (ctx.Err() != nil || deadlineHasPassed(ctx)) {
		go c.awaitEnd(load.Detach(context.WithoutCancel(ctx)), tag, ticket.Linger())
	}
	return err
}

// awaitEnd calls done once the database runs no command with the tag.
func (c *Client) awaitEnd(ctx context.Context, tag string, done func()) {
	defer done()
	pause := firstLookAfter
	failures := 0
	for began := time.Now(); time.Since(began) < maxOutlast && failures < maxFailedLooks; {
		time.Sleep(pause)
		pause = min(2*pause, lookAtLeast)
		running, err := c.isRunning(ctx, tag)
		if err != nil {
			failures++
			continue
		}
		if !running {
			return
		}
		failures = 0
	}
}

// isRunning asks only for our own commands, which takes no privilege.
func (c *Client) isRunning(ctx context.Context, tag string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	command := bson.D{
		{Key: "currentOp", Value: 1},
		{Key: "$ownOps", Value: true},
		{Key: "$or", Value: bson.A{
			doc("command.comment", tag),
			doc("cursor.originatingCommand.comment", tag),
		}},
	}
	var reply struct {
		Running []struct{} `bson:"inprog"`
	}
	err := c.use(ctx, func(l *link) error {
		admin := l.db.Client().Database("admin")
		return admin.RunCommand(ctx, command, options.RunCmd().SetReadPreference(l.rowsFrom)).Decode(&reply)
	})
	return len(reply.Running) > 0, err
}
