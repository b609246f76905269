// Package store holds the state that the nodes of one deployment share: expiring values, rate
// budgets, pools of slots and a message bus. A [Quota] divides a pool among its users. The package
// gives none of them a meaning, and takes the size of a share from package load.
package store

import (
	"context"
	"errors"
	"time"
)

// Store is safe for concurrent use. Any operation can fail, and a caller must then refuse
// whatever depended on it. Values, budgets, pools and topics are separate namespaces.
type Store interface {
	// Get returns the value of key, and whether it has one.
	Get(ctx context.Context, key string) (value []byte, found bool, err error)
	// Set gives key a value for ttl, which must be positive.
	Set(ctx context.Context, key string, value []byte, ttl time.Duration) error
	// Add is Set for a key with no value. Of several concurrent callers, one is told true.
	Add(ctx context.Context, key string, value []byte, ttl time.Duration) (added bool, err error)
	// Swap gives key the value next for ttl, if its value is still old. For both, nil means no
	// value, so a nil next deletes. Of several concurrent callers that change old, one is told true.
	Swap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (swapped bool, err error)
	// Hold gives member one of the pool's limit slots for ttl, or renews the one that it has.
	Hold(ctx context.Context, pool, member string, limit int, ttl time.Duration) (held bool, err error)
	// Release frees member's slot, if it has one.
	Release(ctx context.Context, pool, member string) error
	// Spend takes cost from key's budget of limit per sliding window. A positive retryAfter
	// means refused, with nothing spent. No window ever admits more than limit, though a cost
	// may count for a sixtieth of a window longer. A cost above limit is always refused.
	Spend(ctx context.Context, key string, cost, limit int, window time.Duration) (retryAfter time.Duration, err error)
	// Publish sends message to the topic's current subscribers, at most once each, and reports
	// whether there were any.
	Publish(ctx context.Context, topic string, message []byte) (heard bool, err error)
	// Subscribe passes deliver each message published after Subscribe returns, until stop is
	// first called; ctx bounds only the set-up. deliver may be called concurrently, must not block,
	// and must neither keep nor change the message.
	Subscribe(ctx context.Context, topic string, deliver func(message []byte)) (stop func(), err error)
	// Epoch names the store's present history. While it stays the same, no write has been undone by a
	// failover or a restart. It is empty where that cannot happen, or cannot be told.
	Epoch(ctx context.Context) (string, error)
	// Close releases the store. Later operations fail with [ErrClosed].
	Close() error
}

// OtherEpoch tells a caller why an approval from another [Store.Epoch] does not count.
const OtherEpoch = "the store has failed over or restarted, so an earlier call may have used this answer; " +
	"read the data, then ask again"

var (
	// ErrFull means that the store has no room until something in it expires.
	ErrFull = errors.New("store: full")
	// ErrClosed means that the store was closed.
	ErrClosed = errors.New("store: closed")

	errLifetime = errors.New("store: a ttl or window must be positive")
	errCost     = errors.New("store: a cost cannot be negative")
)
