package store

import (
	"context"
	"errors"
	"sync"
	"time"
)

// releaseTimeout bounds [ReleaseAll], which outlasts its caller's context.
const releaseTimeout = 2 * time.Second

// Share returns how many of a pool's slots one owner may hold. A tenth is kept for others, and at
// least one slot, unless the pool has only one.
func Share(limit int) int {
	keptForOthers := max(1, limit/10)
	return max(1, limit-keptForOthers)
}

// A Pool is a limited number of slots in a [Store].
type Pool struct {
	Name  string
	Limit int
}

// HoldAll gives member a slot in each of the pools for ttl, or renews those that it has. If one
// pool refuses or fails, the slots in the pools before it are released.
func HoldAll(ctx context.Context, s Store, member string, ttl time.Duration, pools ...Pool) (bool, error) {
	for i, pool := range pools {
		held, err := s.Hold(ctx, pool.Name, member, pool.Limit, ttl)
		if err != nil || !held {
			// If this fails too, the slots expire by themselves.
			_ = ReleaseAll(ctx, s, member, PoolNames(pools[:i])...)
			return false, err
		}
		// A caller that hung up here during a renewal would free its earlier slots and keep the later ones.
		ctx = context.WithoutCancel(ctx)
	}
	return true, nil
}

// ReleaseAll frees member's slot in each of the named pools. It goes ahead even if ctx has ended,
// since a caller that hangs up must not leave slots taken.
func ReleaseAll(ctx context.Context, s Store, member string, pools ...string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	var failures []error
	for _, pool := range pools {
		failures = append(failures, s.Release(ctx, pool, member))
	}
	return errors.Join(failures...)
}

// PoolNames returns the names of the pools, as [ReleaseAll] takes them.
func PoolNames(pools []Pool) []string {
	names := make([]string, len(pools))
	for i, pool := range pools {
		names[i] = pool.Name
	}
	return names
}

// A Quota is one owner's part of a pool that all nodes share, and that no owner can fill alone.
type Quota struct {
	// Pool names the whole, which has Limit slots.
	Pool  string
	Limit int
	// Owner may hold OwnerLimit of them. Zero means the [Share] of Limit.
	Owner      string
	OwnerLimit int
}

// OwnerPool names the pool that counts the owner's slots.
func (q Quota) OwnerPool() string { return q.Pool + ":" + q.Owner }

// Pools returns the two pools that count a slot. The owner's is first, so that an owner at its
// limit never takes a slot of the whole, even for a moment.
func (q Quota) Pools() []Pool {
	ownerLimit := q.OwnerLimit
	if ownerLimit == 0 {
		ownerLimit = Share(q.Limit)
	}
	return []Pool{{Name: q.OwnerPool(), Limit: ownerLimit}, {Name: q.Pool, Limit: q.Limit}}
}

// Hold gives member one of the owner's slots for ttl, or renews the one that it has.
func (q Quota) Hold(ctx context.Context, s Store, member string, ttl time.Duration) (bool, error) {
	return HoldAll(ctx, s, member, ttl, q.Pools()...)
}

// Release frees member's slot, if it has one.
func (q Quota) Release(ctx context.Context, s Store, member string) error {
	return ReleaseAll(ctx, s, member, q.OwnerPool(), q.Pool)
}

// A LocalQuota is a pool within one process, of which each owner may hold the [Share]. Its slots
// do not expire. The zero value is ready, and safe for concurrent use.
type LocalQuota struct {
	mu      sync.Mutex
	total   int
	byOwner map[string]int
}

// Acquire takes a slot if there is room. If so, the caller must release it.
func (q *LocalQuota) Acquire(owner string, limit int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.total >= limit || q.byOwner[owner] >= Share(limit) {
		return false
	}
	if q.byOwner == nil {
		q.byOwner = map[string]int{}
	}
	q.total++
	q.byOwner[owner]++
	return true
}

// Release frees a slot that owner acquired.
func (q *LocalQuota) Release(owner string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.total--
	q.byOwner[owner]--
	if q.byOwner[owner] == 0 {
		delete(q.byOwner, owner)
	}
}

// Len returns how many slots are taken.
func (q *LocalQuota) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.total
}
