package admit

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/ctxtime"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	// burstFront is how many requests of a burst go ahead, and burstSpacing the time between the others.
	burstFront   = 16
	burstSpacing = 2 * time.Millisecond
)

// A burst is the requests that arrive for one caller while that caller is being looked up. Let alone,
// a thousand would fill their address's queue, and then all run at once, ahead of everybody else.
type burst struct {
	size atomic.Int32
	// over is closed when the first of them has its answer.
	over chan struct{}
	end  sync.Once
}

// joinBurst returns when a request may have its caller looked up. Unless it fails, the request must
// call leave once that is done.
func (t *Throttle) joinBurst(ctx context.Context, from netip.Addr, scope agent.Scope) (leave func(), err error) {
	stored, _ := t.bursts.LoadOrStore(scope, &burst{over: make(chan struct{})})
	b, _ := stored.(*burst)
	place := b.size.Add(1) - burstFront
	if place > 0 {
		return func() {}, t.attemptsFrom(from).waitBehind(ctx, b, place)
	}
	return func() {
		b.end.Do(func() {
			t.bursts.Delete(scope)
			close(b.over)
		})
	}, nil
}

// waitBehind returns when it is the turn of a place behind the front of a burst.
func (a *attempts) waitBehind(ctx context.Context, b *burst, place int32) error {
	behind := a.behind.Add(1)
	defer a.behind.Add(-1)
	if behind > maxWaiting || place > maxWaiting {
		return fault.LimitNewCallers.Refusal(time.Second,
			"Too many requests at once are waiting for their caller to be checked. Try again in a second.")
	}
	select {
	case <-b.over:
	case <-ctx.Done():
		return fault.AsError(ctx.Err())
	}
	if err := ctxtime.Sleep(ctx, time.Duration(place)*burstSpacing); err != nil {
		return fault.AsError(err)
	}
	return nil
}
