package cache

import (
	"context"
	"time"
)

const (
	// sweepsPerTTL and sweepsAhead leave a renewal between one and two fifths of the ttl to end in.
	sweepsPerTTL = 5
	sweepsAhead  = 2
	// maxPending is how many look-ups may be under way before renewals are put off.
	maxPending = 2000
)

// NewRenewing returns a Cache that looks a value up again before it expires, if it has been used since
// the last time. So a steady caller never waits, and one who has left costs one more look-up. Those that
// are due start together, with a context that has no values. One that fails leaves the value to expire.
func NewRenewing[V any](size int, ttl, lookUpTimeout time.Duration) *Cache[V] {
	c := New[V](size, ttl, lookUpTimeout)
	c.renews = ttl > 0
	return c
}

// StopRenewing starts no further renewal. The Cache still serves.
func (c *Cache[V]) StopRenewing() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.renews = false
}

// markInUse needs the lock.
func (c *Cache[V]) markInUse(e *entry[V], lookUp LookUp[V]) {
	if c.renews && e.renew == nil {
		e.renew = lookUp
		c.scheduleSweep()
	}
}

// scheduleSweep needs the lock.
func (c *Cache[V]) scheduleSweep() {
	if c.sweep == nil {
		c.sweep = time.AfterFunc(c.ttl/sweepsPerTTL, c.renewDue)
	}
}

func (c *Cache[V]) renewDue() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sweep = nil
	if !c.renews {
		return
	}
	due := time.Now().Add(c.ttl / sweepsPerTTL * sweepsAhead)
	for _, e := range c.entries.Values() {
		if e.renew == nil || c.pending[e.key] != nil {
			continue
		}
		if e.expires.After(due) || len(c.pending) >= maxPending {
			c.scheduleSweep()
			continue
		}
		c.start(context.Background(), e.key, e.renew, false)
		e.renew = nil
	}
}
