// Package cache remembers look-ups for a short, strict time. It never remembers a failure and
// never serves a stale answer in place of one.
package cache

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

// Cache holds up to a fixed number of values. Concurrent misses of one key share one load.
type Cache[V any] struct {
	ttl         time.Duration
	loadTimeout time.Duration
	entries     *lru.Cache[string, entry[V]]
	loads       singleflight.Group
}

type entry[V any] struct {
	value V
	// expires counts from when the load began, so that the ttl bounds the age of the facts themselves.
	expires time.Time
}

// New returns a Cache of a positive size. With a ttl of zero or less it only shares loads.
func New[V any](size int, ttl, loadTimeout time.Duration) *Cache[V] {
	entries, err := lru.New[string, entry[V]](size)
	if err != nil {
		panic(err)
	}
	return &Cache[V]{ttl: ttl, loadTimeout: loadTimeout, entries: entries}
}

// Get returns the key's value, loading it if need be. A load outlives a caller who gives up,
// since others may be waiting for it.
func (c *Cache[V]) Get(ctx context.Context, key string, lookUp func(context.Context) (V, error)) (V, error) {
	if cached, ok := c.entries.Get(key); ok && time.Now().Before(cached.expires) {
		return cached.value, nil
	}
	loaded := c.loads.DoChan(key, func() (any, error) { return c.load(ctx, key, lookUp) })
	select {
	case result := <-loaded:
		value, _ := result.Val.(V)
		return value, result.Err
	case <-ctx.Done():
		var none V
		return none, ctx.Err()
	}
}

func (c *Cache[V]) load(
	ctx context.Context, key string, lookUp func(context.Context) (V, error),
) (value V, err error) {
	// singleflight would rethrow a panic on a goroutine of its own, which ends the process.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic in a look-up: %v", cause)
		}
	}()
	ctx, cancel := context.WithTimeout(load.Detach(context.WithoutCancel(ctx)), c.loadTimeout)
	defer cancel()
	asked := time.Now()
	value, err = lookUp(ctx)
	if err == nil {
		c.entries.Add(key, entry[V]{value, asked.Add(c.lifetime())})
	}
	return value, err
}

// lifetime is up to a fifth less than the ttl, so that callers who came together are not all looked up
// together again each time.
func (c *Cache[V]) lifetime() time.Duration {
	spread := c.ttl / 5
	if spread <= 0 {
		return c.ttl
	}
	return c.ttl - rand.N(spread) //nolint:gosec // it guards no secret
}

// Forget makes the next Get of the key load afresh.
func (c *Cache[V]) Forget(key string) {
	c.loads.Forget(key)
	c.entries.Remove(key)
}
