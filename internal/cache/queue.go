package cache

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"
)

// ErrQueued is the error of a look-up whose turn did not come in time.
var ErrQueued = errors.New("too many look-ups are waiting")

// A Queue runs a few look-ups at a time, in order of arrival. Without one, those of a crowd would all
// slow each other down until all timed out.
type Queue struct {
	running *semaphore.Weighted
	timeout time.Duration
}

// NewQueue returns a Queue whose timeout counts from when a look-up starts.
func NewQueue(running int, timeout time.Duration) *Queue {
	return &Queue{running: semaphore.NewWeighted(int64(running)), timeout: timeout}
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
