package cache

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// maxBatch is the most keys that one look-up of a [Batcher] is given.
	maxBatch = 200
	// batchWorkers is more than one, so that a slow batch does not hold up the next.
	batchWorkers = 2
)

// A Batcher gathers the keys that are asked for while earlier look-ups run, and looks them up together.
// A lone key waits for nothing, and no answer is older than its question.
type Batcher[V any] struct {
	timeout time.Duration
	lookUp  func(ctx context.Context, keys []string) (map[string]V, error)

	mu      sync.Mutex
	waiting []*batch[V] // oldest first
	workers int
}

type batch[V any] struct {
	pending[map[string]V]
	keys map[string]struct{}
}

// NewBatcher returns a Batcher whose look-up may leave out any key. The timeout includes a batch's wait.
func NewBatcher[V any](
	timeout time.Duration, lookUp func(ctx context.Context, keys []string) (map[string]V, error),
) *Batcher[V] {
	return &Batcher[V]{timeout: timeout, lookUp: lookUp}
}

// Get returns the key's value, and whether the look-up gave one.
func (b *Batcher[V]) Get(ctx context.Context, key string) (value V, found bool, err error) {
	joined := b.join(key)
	select {
	case <-joined.done:
		value, found = joined.value[key]
		return value, found, joined.err
	case <-ctx.Done():
		return value, false, ctx.Err()
	}
}

func (b *Batcher[V]) join(key string) *batch[V] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 || len(b.waiting[len(b.waiting)-1].keys) == maxBatch {
		next := &batch[V]{keys: map[string]struct{}{}}
		next.began = time.Now()
		next.done = make(chan struct{})
		b.waiting = append(b.waiting, next)
	}
	last := b.waiting[len(b.waiting)-1]
	last.keys[key] = struct{}{}
	if b.workers < batchWorkers {
		b.workers++
		go b.work()
	}
	return last
}

func (b *Batcher[V]) work() {
	for next := b.take(); next != nil; next = b.take() {
		b.run(next)
	}
}

// take returns the oldest batch, or nil if the worker is to end.
func (b *Batcher[V]) take() *batch[V] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 {
		b.workers--
		return nil
	}
	oldest := b.waiting[0]
	b.waiting = slices.Delete(b.waiting, 0, 1)
	return oldest
}

func (b *Batcher[V]) run(next *batch[V]) {
	defer close(next.done)
	ctx, cancel := context.WithDeadline(context.Background(), next.began.Add(b.timeout))
	defer cancel()
	next.value, next.err = withoutPanic(ctx, func(ctx context.Context) (map[string]V, error) {
		return b.lookUp(ctx, slices.Sorted(maps.Keys(next.keys)))
	})
}
