package load

import (
	"context"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/ctxtime"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// A transfer is a body that is being read, or a reply that is being written. Its client decides how long
// it takes. Push-out would keep stalled ones from harming others, but only after they had been received.
// So an owner who has many is refused further requests unread.
const (
	// transferShare is the part of the calls, and of the memory, that one owner's transfers may come to.
	transferShare = 4
	// minTransfers keeps a small max_concurrent_calls from refusing a client that reads as it should.
	minTransfers = 250

	// refusalDelay keeps a client that asks again at once from spending a core on refusals.
	refusalDelay = 100 * time.Millisecond
	// maxDelayed is how many of one owner's refusals are delayed at once, since each holds a goroutine.
	maxDelayed = 16
	// In [Ticket.HoldRefusal], up to maxHeld are delayed, each by holdSpacing for every one before it.
	maxHeld     = 2000
	holdSpacing = 5 * time.Millisecond
)

// transfers is what one owner has under way. The controller's lock guards it.
type transfers struct{ count, promised, delayed int64 }

// StartBody counts a body of the declared length, which is 0 if there is none, until end is called.
func (t *Ticket) StartBody(length int64) (end func(), err error) {
	c := t.controller
	c.mu.Lock()
	defer c.mu.Unlock()
	own := t.account.transfers
	isTooMany := own.count >= max(c.limits[calls]/transferShare, minTransfers)
	isLarge := length > chargeStep
	isTooMuch := isLarge && own.promised > 0 && own.promised+length > c.limits[memory]/transferShare
	if !t.isTrusted && (isTooMany || isTooMuch) {
		return nil, fault.LimitMemory.Refusal(retryAfter,
			"Your unfinished bodies and unread replies take your share of max_call_memory. "+
				"Try again in a second, with fewer at once.")
	}
	if !isLarge {
		length = 0
	}
	return t.startTransfer(length), nil
}

// StartReply counts a reply until end is called. The work is done by then, so it is never refused.
func (t *Ticket) StartReply() (end func()) {
	t.controller.mu.Lock()
	defer t.controller.mu.Unlock()
	return t.startTransfer(0)
}

// startTransfer needs the controller's lock.
func (t *Ticket) startTransfer(promised int64) (end func()) {
	own := &t.account.transfers
	own.count++
	own.promised += promised
	return func() {
		t.controller.mu.Lock()
		defer t.controller.mu.Unlock()
		own.count--
		own.promised -= promised
	}
}

// DelayRefusal returns when a request that was refused for load should be told so.
func (t *Ticket) DelayRefusal() {
	if _, isDelayed := t.startDelay(maxDelayed); isDelayed {
		time.Sleep(refusalDelay)
		t.endDelay()
	}
}

// HoldRefusal is DelayRefusal on a route with no rate limit. The more of an owner's refusals are held, the
// longer, so asking many times at once gets no more of them in a second.
func (t *Ticket) HoldRefusal(ctx context.Context) {
	if ahead, isDelayed := t.startDelay(maxHeld); isDelayed {
		// Whoever has hung up is past telling.
		_ = ctxtime.Sleep(ctx, max(refusalDelay, time.Duration(ahead)*holdSpacing))
		t.endDelay()
	}
}

// startDelay counts a refusal as delayed, unless so many of the owner's are already.
func (t *Ticket) startDelay(most int64) (ahead int64, isDelayed bool) {
	if t == nil || t.isTrusted {
		return 0, false
	}
	t.controller.mu.Lock()
	defer t.controller.mu.Unlock()
	own := &t.account.transfers
	if own.delayed >= most {
		return 0, false
	}
	own.delayed++
	return own.delayed - 1, true
}

func (t *Ticket) endDelay() {
	t.controller.mu.Lock()
	defer t.controller.mu.Unlock()
	t.account.transfers.delayed--
}
