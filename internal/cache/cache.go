// Package cache lets callers share look-ups. It remembers their answers for a short, strict time,
// gathers many into one, and queues the rest. It never remembers a failure and never serves a stale
// answer in place of one.
package cache

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

// A LookUp finds the value of one key.
type LookUp[V any] func(context.Context) (V, error)

// Cache holds up to a fixed number of values. Concurrent misses of one key share one look-up.
type Cache[V any] struct {
	ttl           time.Duration
	lookUpTimeout time.Duration

	mu      sync.Mutex
	entries *simplelru.LRU[string, *entry[V]]
	pending map[string]*pending[V]
	renews  bool
	// sweep is set while any entry is to be renewed.
	sweep *time.Timer
}

type entry[V any] struct {
	key   string
	value V
	// expires counts from when the look-up began, so that the ttl bounds the age of the facts themselves.
	expires time.Time
	// renew is set if the entry is in use.
	renew LookUp[V]
}

// pending is a look-up under way. Its outcome may be read once done is closed.
type pending[V any] struct {
	began time.Time
	done  chan struct{}
	value V
	err   error
}

// New returns a Cache of a positive size. With a ttl of zero or less it only shares look-ups.
func New[V any](size int, ttl, lookUpTimeout time.Duration) *Cache[V] {
	entries, err := simplelru.NewLRU[string, *entry[V]](size, nil)
	if err != nil {
		panic(err)
	}
	return &Cache[V]{ttl: ttl, lookUpTimeout: lookUpTimeout, entries: entries, pending: map[string]*pending[V]{}}
}

// Get returns the key's value, looking it up if need be. A look-up outlives a caller who gives up,
// since others may be waiting for it.
func (c *Cache[V]) Get(ctx context.Context, key string, lookUp LookUp[V]) (V, error) {
	called := time.Now()
	for {
		value, awaited := c.find(ctx, key, lookUp, called)
		if awaited == nil {
			return value, nil
		}
		select {
		case <-awaited.done:
		case <-ctx.Done():
			return value, ctx.Err()
		}
		// One that began more than the ttl before this call may have missed a change.
		if awaited.err != nil || c.ttl <= 0 || called.Sub(awaited.began) < c.ttl {
			return awaited.value, awaited.err
		}
	}
}

// find returns a value that still holds, or else the look-up to wait for.
func (c *Cache[V]) find(ctx context.Context, key string, lookUp LookUp[V], now time.Time) (value V, _ *pending[V]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known, isKnown := c.entries.Get(key)
	if isKnown && now.Before(known.expires) {
		c.markInUse(known, lookUp)
		return known.value, nil
	}
	if underWay := c.pending[key]; underWay != nil {
		return value, underWay
	}
	// Whoever comes back just too late, as a stream does, would otherwise wait every time.
	isInUse := isKnown && now.Sub(known.expires) < c.ttl
	return value, c.start(load.Detach(context.WithoutCancel(ctx)), key, lookUp, isInUse)
}

// start needs the lock.
func (c *Cache[V]) start(ctx context.Context, key string, lookUp LookUp[V], isInUse bool) *pending[V] {
	p := &pending[V]{began: time.Now(), done: make(chan struct{})}
	c.pending[key] = p
	fresh := &entry[V]{key: key, expires: p.began.Add(c.lifetime())}
	go func() {
		defer close(p.done)
		ctx, cancel := context.WithTimeout(ctx, c.lookUpTimeout)
		defer cancel()
		p.value, p.err = withoutPanic(ctx, lookUp)

		c.mu.Lock()
		defer c.mu.Unlock()
		if c.pending[key] != p {
			return // It was forgotten meanwhile.
		}
		delete(c.pending, key)
		if p.err != nil {
			return
		}
		fresh.value = p.value
		c.entries.Add(key, fresh)
		if isInUse {
			c.markInUse(fresh, lookUp)
		}
	}()
	return p
}

// withoutPanic is for a goroutine of our own, where a panic would end the process.
func withoutPanic[V any](ctx context.Context, lookUp LookUp[V]) (value V, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic in a look-up: %v", cause)
		}
	}()
	return lookUp(ctx)
}

// lifetime is up to a fifth less than the ttl, so that callers who came together are not all looked up
// together again each time. Renewals are meant to come together.
func (c *Cache[V]) lifetime() time.Duration {
	spread := c.ttl / 5
	if spread <= 0 || c.renews {
		return c.ttl
	}
	return c.ttl - rand.N(spread) //nolint:gosec // it guards no secret
}

// Forget makes the next Get of the key look it up afresh.
func (c *Cache[V]) Forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.pending, key)
	c.entries.Remove(key)
}
