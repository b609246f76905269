package admit

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/ctxtime"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

const (
	// burstFront is how many requests of a burst go ahead, and burstSpacing the time between the others.
	burstFront   = 16
	burstSpacing = 2 * time.Millisecond
)

// A burstKey has the address too, so that those who share a scope do not wait behind each other.
type burstKey struct {
	scope agent.Scope
	from  netip.Prefix
}

// A burst is the requests that arrive for one caller while that caller is being looked up. Let alone,
// a thousand would fill their address's queue, and then all run at once, ahead of everybody else.
type burst struct {
	key burstKey
	// front has a place for each request that goes ahead.
	front chan struct{}
	// answered is closed when one of those has its answer.
	answered chan struct{}
	// released counts those that have gone on since.
	released atomic.Int32
	// members is guarded by the lock of the bursts.
	members int
}

// bursts has those that have members and no answer yet.
type bursts struct {
	mu   sync.Mutex
	open map[burstKey]*burst
}

// joinBurst returns when a request may have its caller looked up. Unless it fails, the request must
// call leave once that is done.
func (t *Throttle) joinBurst(ctx context.Context, from netip.Addr, scope agent.Scope) (leave func(), err error) {
	b := t.bursts.join(burstKey{scope: scope, from: SubnetOf(from)})
	isAhead := b.tryFront()
	if !isAhead {
		isAhead, err = t.attemptsFrom(from).waitBehind(ctx, b)
	}
	if !isAhead {
		t.bursts.leave(b, false)
		return func() {}, err
	}
	return func() {
		// One that hung up has no answer, and hands its place to the next.
		hasAnswer := ctx.Err() == nil
		t.bursts.leave(b, hasAnswer)
		if !hasAnswer {
			<-b.front
		}
	}, nil
}

func (all *bursts) join(key burstKey) *burst {
	all.mu.Lock()
	defer all.mu.Unlock()
	b := all.open[key]
	if b == nil {
		b = &burst{key: key, front: make(chan struct{}, burstFront), answered: make(chan struct{})}
		all.open[key] = b
	}
	b.members++
	return b
}

// leave ends a burst with its first answer, or with its last member.
func (all *bursts) leave(b *burst, hasAnswer bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	b.members--
	isOpen := all.open[b.key] == b
	if isOpen && (hasAnswer || b.members == 0) {
		delete(all.open, b.key)
		close(b.answered)
	}
}

func (b *burst) tryFront() bool {
	select {
	case b.front <- struct{}{}:
		return true
	default:
		return false
	}
}

// waitBehind returns when a request has a place in front, or its turn after the answer.
func (a *attempts) waitBehind(ctx context.Context, b *burst) (isAhead bool, err error) {
	ctx, leave, hasPlace := a.behind.Enter(ctx, b.key.scope)
	if !hasPlace {
		return false, errTooManyBehind()
	}
	defer leave()
	select {
	case b.front <- struct{}{}:
		return true, nil
	case <-b.answered:
	case <-ctx.Done():
		return false, whyEnded(ctx)
	}
	place := b.released.Add(1)
	if ctxtime.Sleep(ctx, time.Duration(place)*burstSpacing) != nil {
		return false, whyEnded(ctx)
	}
	return false, nil
}

func errTooManyBehind() error {
	return fault.LimitNewCallers.Refusal(time.Second,
		"Too many requests at once are waiting for their caller to be checked. Try again in a second.")
}

// whyEnded returns the error of a request whose wait has been cut short.
func whyEnded(ctx context.Context) error {
	if errors.Is(context.Cause(ctx), load.ErrGaveWay) {
		return errTooManyBehind()
	}
	return fault.AsError(ctx.Err())
}
