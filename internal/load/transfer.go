package load

import (
	"time"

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
	// maxHeld and longestHold take the place of those two in [Ticket.HoldRefusal].
	maxHeld     = 1000
	longestHold = time.Second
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
func (t *Ticket) DelayRefusal() { t.delay(refusalDelay, maxDelayed) }

// HoldRefusal is DelayRefusal on a route with no rate limit. Past the first few, the owner's refusals are
// held for as long as they advise waiting.
func (t *Ticket) HoldRefusal(retryAfter time.Duration) {
	if !t.delay(refusalDelay, maxDelayed) {
		t.delay(min(retryAfter, longestHold), maxHeld)
	}
}

// delay waits, unless so many of the owner's refusals do already.
func (t *Ticket) delay(wait time.Duration, most int64) (hasWaited bool) {
	if t == nil || t.isTrusted || !t.startDelay(most) {
		return false
	}
	time.Sleep(wait)
	t.controller.mu.Lock()
	defer t.controller.mu.Unlock()
	t.account.transfers.delayed--
	return true
}

func (t *Ticket) startDelay(most int64) (hasRoom bool) {
	t.controller.mu.Lock()
	defer t.controller.mu.Unlock()
	own := &t.account.transfers
	if own.delayed >= most {
		return false
	}
	own.delayed++
	return true
}
