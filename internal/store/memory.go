package store

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"
)

// Values, budgets and slots each have these bounds, so that a flood of one cannot crowd out the other.
const (
	maxEntries = 500_000
	maxBytes   = 128 << 20

	maxSubscribers = 100_000
)

// Memory is the [Store] of a single process. When full it refuses new keys with [ErrFull]
// rather than forget live ones. It starts no goroutine.
type Memory struct {
	mu          sync.RWMutex
	closed      bool
	values      *table[[]byte]
	budgets     *table[budget]
	slots       *table[string] // each slot's pool
	poolSizes   map[string]int
	topics      map[string][]*subscriber // a published slice is never changed in place
	subscribers int
}

type subscriber struct{ deliver func([]byte) }

// without returns a copy, because a message may be going out to the original.
func without(subscribers []*subscriber, s *subscriber) []*subscriber {
	return slices.DeleteFunc(slices.Clone(subscribers), func(other *subscriber) bool { return other == s })
}

var _ Store = (*Memory)(nil)

// NewMemory returns an empty Memory.
func NewMemory() *Memory { return newMemory(maxEntries, maxBytes) }

func newMemory(entries, size int) *Memory {
	m := &Memory{
		values:    newTable[[]byte](entries, size),
		budgets:   newTable[budget](entries, size),
		slots:     newTable[string](entries, size),
		poolSizes: map[string]int{},
		topics:    map[string][]*subscriber{},
	}
	m.slots.dropped = m.shrinkPool
	return m
}

// usable must be called with the lock held.
func (m *Memory) usable(ctx context.Context) error {
	if m.closed {
		return ErrClosed
	}
	return ctx.Err()
}

// Get implements [Store].
func (m *Memory) Get(ctx context.Context, key string) ([]byte, bool, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if err := m.usable(ctx); err != nil {
		return nil, false, err
	}
	value, found := m.values.get(key, time.Now())
	return bytes.Clone(value), found, nil
}

// Set implements [Store].
func (m *Memory) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	_, err := m.put(ctx, key, value, ttl, true)
	return err
}

// Add implements [Store].
func (m *Memory) Add(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, error) {
	return m.put(ctx, key, value, ttl, false)
}

func (m *Memory) put(ctx context.Context, key string, value []byte, ttl time.Duration, replace bool) (bool, error) {
	if ttl <= 0 {
		return false, errLifetime
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.usable(ctx); err != nil {
		return false, err
	}
	now := time.Now()
	if _, found := m.values.get(key, now); found && !replace {
		return false, nil
	}
	err := m.values.put(key, bytes.Clone(value), len(value), now, now.Add(ttl))
	return err == nil, err
}

// Swap implements [Store].
func (m *Memory) Swap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error) {
	if ttl <= 0 && next != nil {
		return false, errLifetime
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.usable(ctx); err != nil {
		return false, err
	}
	now := time.Now()
	value, found := m.values.get(key, now)
	expected := old != nil
	if found != expected || !bytes.Equal(value, old) {
		return false, nil
	}
	if next == nil {
		m.values.delete(key)
		return true, nil
	}
	err := m.values.put(key, bytes.Clone(next), len(next), now, now.Add(ttl))
	return err == nil, err
}

// Spend implements [Store].
func (m *Memory) Spend(ctx context.Context, key string, cost, limit int, window time.Duration) (time.Duration, error) {
	if window <= 0 {
		return 0, errLifetime
	}
	if cost < 0 {
		return 0, errCost
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.usable(ctx); err != nil {
		return 0, err
	}
	now := time.Now()
	spent, _ := m.budgets.get(key, now)
	spent = spent.since(now.Add(-window))
	if wait := spent.wait(cost, limit, window, now); wait > 0 || cost == 0 {
		return wait, nil
	}
	spent = spent.add(cost, window, now)
	return 0, m.budgets.put(key, spent, cap(spent)*bucketSize, now, now.Add(window))
}

// Publish implements [Store]. It delivers on the caller's goroutine.
func (m *Memory) Publish(ctx context.Context, topic string, message []byte) (bool, error) {
	m.mu.RLock()
	subscribers := m.topics[topic]
	err := m.usable(ctx)
	m.mu.RUnlock()
	if err != nil {
		return false, err
	}
	for _, s := range subscribers {
		s.deliver(message)
	}
	return len(subscribers) > 0, nil
}

// Subscribe implements [Store].
func (m *Memory) Subscribe(ctx context.Context, topic string, deliver func([]byte)) (func(), error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.usable(ctx); err != nil {
		return nil, err
	}
	if m.subscribers >= maxSubscribers {
		return nil, ErrFull
	}
	s := &subscriber{deliver}
	m.topics[topic] = append(m.topics[topic], s)
	m.subscribers++
	return sync.OnceFunc(func() { m.unsubscribe(topic, s) }), nil
}

func (m *Memory) unsubscribe(topic string, s *subscriber) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.subscribers--
	rest := without(m.topics[topic], s)
	if len(rest) == 0 {
		delete(m.topics, topic)
		return
	}
	m.topics[topic] = rest
}

// Epoch implements [Store]. Memory never goes back.
func (*Memory) Epoch(context.Context) (string, error) { return "", nil }

// Close implements [Store].
func (m *Memory) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	m.values, m.budgets, m.slots, m.poolSizes, m.topics = nil, nil, nil, nil, nil
	return nil
}
