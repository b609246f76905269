package load

import (
	"context"
	"math"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/ctxtime"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// Very large rows hold others up however few run at once. Parse Server encodes a reply in one go on its
// only thread, and here they keep the garbage collector busy. Their size is known only afterwards, so
// their owner then rests before the next query.

// A restCause is a kind of size that earns a rest.
type restCause int

const (
	// largeReply is a reply of Parse Server. Its rest is from Parse Server only.
	largeReply restCause = iota
	// largeMemory is the memory that one call asks for.
	largeMemory
	restCauses
)

// restRates has the bytes that cost nothing, and the rest for each MiB above them.
var restRates = [restCauses]struct {
	free   int64
	perMiB time.Duration
}{
	largeReply:  {free: 8 << 20, perMiB: 3 * time.Second},
	largeMemory: {free: 24 << 20, perMiB: 250 * time.Millisecond},
}

const (
	// maxRestWait is the longest rest that a query sits out. During a longer one it is refused.
	maxRestWait = 3 * time.Second
	// aloneAfter is how long after the last query of anyone else an owner has the server alone.
	aloneAfter = 5 * time.Second
)

// CountReply notes that Parse Server has encoded a reply of at least so many bytes for the request.
func (t *Ticket) CountReply(size int64) { t.countSize(largeReply, size) }

// countSize goes by the request's largest size, so that a scan does not pay for each of its pages.
func (t *Ticket) countSize(cause restCause, size int64) {
	rate := restRates[cause]
	// One person's large row must not stop everybody behind a shared credential.
	if t == nil || size <= rate.free || t.isTrusted {
		return
	}
	s := &t.controller.queries
	s.mu.Lock()
	defer s.mu.Unlock()
	uncounted := size - max(t.largest[cause], rate.free)
	if uncounted <= 0 {
		return
	}
	t.largest[cause] = size
	now := time.Now()
	r := s.recordOf(t, now)
	// The app's own requests cannot be seen from here, so Parse Server is never taken to be idle.
	if cause == largeMemory && now.Sub(s.lastUsedByAnother) > aloneAfter {
		return
	}
	rest := r.restLeft(cause) + time.Duration(uncounted>>10)*rate.perMiB>>10
	r.restsUntil[cause] = now.Add(min(rest, forgetAfter))
}

// restLeft needs the scheduler's lock.
func (r *record) restLeft(cause restCause) time.Duration {
	return max(time.Until(r.restsUntil[cause]), 0)
}

// longestRest returns what is left of the rests that apply to the query.
func (t *Turn) longestRest() (restCause, time.Duration) {
	t.scheduler.mu.Lock()
	defer t.scheduler.mu.Unlock()
	// The call that has earned a rest may need more reads to finish.
	if t.ticket.largest != [restCauses]int64{} {
		return largeMemory, 0
	}
	forReply, forMemory := t.record.restLeft(largeReply), t.record.restLeft(largeMemory)
	if !t.query.Stoppable && forReply > forMemory {
		return largeReply, forReply
	}
	return largeMemory, forMemory
}

// sitOutRest returns once the owner's rest is over, or else refuses the query.
func (t *Turn) sitOutRest(ctx context.Context) error {
	cause, left := t.longestRest()
	if left == 0 {
		return nil
	}
	if left > maxRestWait {
		return errResting(cause, left)
	}
	return ctxtime.Sleep(ctx, left)
}

func errResting(cause restCause, left time.Duration) *fault.Error {
	const advice = "Try again in %.0f seconds, and ask for fewer rows, or for fewer fields with keys."
	freeMiB, seconds := restRates[cause].free>>20, math.Ceil(left.Seconds())
	if cause == largeReply {
		return fault.LimitLargeReplies.Refusal(left, "Parse Server has just sent you a reply of over %d MiB, "+
			"and large_replies spaces those out. "+advice, freeMiB, seconds)
	}
	return fault.LimitMemory.Refusal(left, "A call of yours has just asked for over %d MiB of max_call_memory, "+
		"which others are using too. "+advice, freeMiB, seconds)
}
