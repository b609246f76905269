package cache

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// maxPerOwner is how many of a Queue's places one owner's look-ups may hold or wait for.
const maxPerOwner = 2

// ErrQueued is the error of a look-up whose turn did not come in time.
var ErrQueued = errors.New("too many look-ups are waiting")

// A Queue runs a few look-ups at a time, in order of arrival. Without one, those of a crowd would all
// slow each other down until all timed out.
type Queue struct {
	running *semaphore.Weighted
	timeout time.Duration

	mu     sync.Mutex
	shares map[string]*share
}

// A share is kept for as long as its owner has look-ups.
type share struct {
	places  *semaphore.Weighted
	lookUps int
}

// NewQueue returns a Queue whose timeout counts from when a look-up starts.
func NewQueue(running int, timeout time.Duration) *Queue {
	return &Queue{running: semaphore.NewWeighted(int64(running)), timeout: timeout, shares: map[string]*share{}}
}

// InTurn runs a look-up when its turn comes. The context must bound the wait.
func InTurn[V any](ctx context.Context, q *Queue, lookUp LookUp[V]) (value V, err error) {
	if err := q.running.Acquire(ctx, 1); err != nil {
		return value, fmt.Errorf("%w: %w", ErrQueued, err)
	}
	defer q.running.Release(1)
	ctx, cancel := context.WithTimeout(ctx, q.timeout)
	defer cancel()
	return lookUp(ctx)
}

// InTurnOf is [InTurn] for an owner who may have many look-ups. Those wait for each other first, so that
// they cannot fill the queue.
func InTurnOf[V any](ctx context.Context, q *Queue, owner string, lookUp LookUp[V]) (value V, err error) {
	own := q.join(owner)
	defer q.leave(owner, own)
	if err := own.places.Acquire(ctx, 1); err != nil {
		return value, fmt.Errorf("%w: %w", ErrQueued, err)
	}
	defer own.places.Release(1)
	return InTurn(ctx, q, lookUp)
}

func (q *Queue) join(owner string) *share {
	q.mu.Lock()
	defer q.mu.Unlock()
	own := q.shares[owner]
	if own == nil {
		own = &share{places: semaphore.NewWeighted(maxPerOwner)}
		q.shares[owner] = own
	}
	own.lookUps++
	return own
}

func (q *Queue) leave(owner string, own *share) {
	q.mu.Lock()
	defer q.mu.Unlock()
	own.lookUps--
	if own.lookUps == 0 {
		delete(q.shares, owner)
	}
}
