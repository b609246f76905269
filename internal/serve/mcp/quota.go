package mcp

import (
	"context"
	"errors"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

// A quota is one session's slot in a pool that all nodes share, and that no principal can fill alone.
type quota struct {
	store                    store.Store
	pool, principal, session string
}

func (q quota) ownPool() string { return q.pool + ":" + q.principal }

// hold takes or renews the slot. A tenth of the pool, and at least one slot of several, is kept for others.
func (q quota) hold(ctx context.Context, limit int, ttl time.Duration) (bool, error) {
	held, err := q.store.Hold(ctx, q.ownPool(), q.session, max(1, limit-max(1, limit/10)), ttl)
	if held {
		if held, err = q.store.Hold(ctx, q.pool, q.session, limit, ttl); !held && err == nil {
			err = q.store.Release(ctx, q.ownPool(), q.session)
		}
	}
	if err != nil {
		return false, storeOutage(err)
	}
	return held, nil
}

func (q quota) release(ctx context.Context) error {
	if err := errors.Join(q.store.Release(ctx, q.ownPool(), q.session), q.store.Release(ctx, q.pool, q.session)); err != nil {
		return storeOutage(err)
	}
	return nil
}
