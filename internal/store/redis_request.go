package store

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
)

// maxRedirects allows for a slot that has moved, and is moving again.
const maxRedirects = 2

// A request is one command, on at most one key.
type request struct {
	args []any
	// source is that of the script which args name by its hash.
	source string
	// mustLast marks a write that a failover must not undo. A reply of 0 says that it wrote nothing.
	mustLast bool
}

func command(args ...any) request { return request{args: args} }

type script struct{ source, hash string }

func newScript(source string) script {
	return script{source: source, hash: redis.NewScript(source).Hash()}
}

func (s script) on(key string, args ...any) request {
	return request{args: append([]any{"evalsha", s.hash, 1, key}, args...), source: s.source}
}

// A sender is a pool of connections, or one connection.
type sender interface {
	Process(ctx context.Context, cmd redis.Cmder) error
}

// send follows a cluster's redirections, which say that the request has not run. go-redis's own cluster
// client also repeats a request whose connection broke, and cannot wait for replicas on that connection.
func (r *Redis) send(ctx context.Context, q request) (any, error) {
	reply, err := r.sendTo(ctx, r.client.Load(), q, false)
	if r.deployment.topology != cluster {
		return reply, err
	}
	for range maxRedirects {
		address, isMigrating := redis.IsAskError(err)
		if !isMigrating {
			address, _ = redis.IsMovedError(err)
		}
		if address == "" {
			break
		}
		r.finder.hurry()
		reply, err = r.sendElsewhere(ctx, withHostOf(r.finder.describe(), address), q, isMigrating)
	}
	return reply, err
}

func (r *Redis) sendElsewhere(ctx context.Context, address string, q request, isMigrating bool) (any, error) {
	client, err := r.deployment.connect(ctx, address, r.deployment.options)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return r.sendTo(ctx, client.Client, q, isMigrating)
}

func (r *Redis) sendTo(ctx context.Context, client *redis.Client, q request, isMigrating bool) (any, error) {
	if q.mustLast && !isExpendable(ctx) {
		return r.deployment.writeDurably(ctx, client, q, isMigrating)
	}
	return q.run(ctx, client, isMigrating)
}

// run gives a nil reply for a missing value. A request for a slot that is migrating needs one connection.
func (q request) run(ctx context.Context, to sender, isMigrating bool) (any, error) {
	if isMigrating {
		if _, err := command("asking").run(ctx, to, false); err != nil {
			return nil, err
		}
	}
	cmd := redis.NewCmd(ctx, q.args...)
	err := to.Process(ctx, cmd)
	switch {
	case errors.Is(err, redis.Nil):
		return nil, nil
	case q.source != "" && redis.HasErrorPrefix(err, "NOSCRIPT"):
		whole := append([]any{"eval", q.source}, q.args[2:]...)
		return command(whole...).run(ctx, to, isMigrating)
	}
	return cmd.Val(), err
}
