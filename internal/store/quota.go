package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

// releaseTimeout bounds [ReleaseAll], which outlasts its caller's context.
const releaseTimeout = 2 * time.Second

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

// newcomers is how many owners it takes to fill the part of a pool that is kept for them.
const newcomers = 100

// A Quota is one owner's part of a pool that all nodes share. A slot on one node cannot be taken back
// from another, so the last tenth of the pool is kept for owners who hold few.
type Quota struct {
	// Pool names the whole, which has Limit slots.
	Pool  string
	Limit int
	// Owner may hold OwnerLimit of them. Zero means the [load.Share] of Limit.
	Owner      string
	OwnerLimit int
}

// OwnerPool names the pool that counts the owner's slots.
func (q Quota) OwnerPool() string { return q.Pool + ":" + q.Owner }

// PoolNames returns the names of the two pools that count a slot.
func (q Quota) PoolNames() []string { return []string{q.OwnerPool(), q.Pool} }

func (q Quota) ownerLimit() int { return cmp.Or(q.OwnerLimit, load.Share(q.Limit)) }

// few returns how many slots an owner may hold and still draw on the part that is kept.
func (q Quota) few() int { return min(max(1, q.kept()/newcomers), q.ownerLimit()) }

func (q Quota) kept() int { return q.Limit / 10 }

// Hold gives member one of the owner's slots for ttl, or renews the one that it has. The owner's pool is
// asked first, so that an owner at its limit never takes a slot of the whole, even for a moment.
func (q Quota) Hold(ctx context.Context, s Store, member string, ttl time.Duration) (bool, error) {
	holdsFew, err := s.Hold(ctx, q.OwnerPool(), member, q.few(), ttl)
	if err != nil {
		return false, err
	}
	whole := Pool{Name: q.Pool, Limit: q.Limit - q.kept()}
	if holdsFew {
		whole.Limit = q.Limit
	}
	// A caller that hung up here would keep one slot and not the other.
	ctx = context.WithoutCancel(ctx)
	return HoldAll(ctx, s, member, ttl, Pool{Name: q.OwnerPool(), Limit: q.ownerLimit()}, whole)
}

// Release frees member's slot, if it has one.
func (q Quota) Release(ctx context.Context, s Store, member string) error {
	return ReleaseAll(ctx, s, member, q.PoolNames()...)
}

// Spend is Hold for a slot that is never renewed or released, and that the store need only count.
// A positive retryAfter means refused.
func (q Quota) Spend(ctx context.Context, s Store, ttl time.Duration) (retryAfter time.Duration, err error) {
	retryAfter, err = s.Spend(ctx, q.OwnerPool(), 1, q.few(), ttl)
	if err != nil {
		return 0, err
	}
	if retryAfter == 0 {
		return s.Spend(ctx, q.Pool, 1, q.Limit, ttl)
	}
	retryAfter, err = s.Spend(ctx, q.OwnerPool(), 1, q.ownerLimit(), ttl)
	if err != nil || retryAfter > 0 {
		return retryAfter, err
	}
	return s.Spend(ctx, q.Pool, 1, q.Limit-q.kept(), ttl)
}
