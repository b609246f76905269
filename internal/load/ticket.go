package load

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// A Ticket is what one request holds. It is safe for concurrent use. The nil Ticket, which a context
// outside any request gives, admits everything.
type Ticket struct {
	controller *Controller
	owner      string
	cancel     context.CancelFunc
	isTrusted  bool
	// largest has the sizes that have earned a rest. The scheduler's lock guards it.
	largest [restCauses]int64
	// turn is the query under way, if any.
	turn          atomic.Pointer[Turn]
	hadHeavyQuery atomic.Bool
	isDownload    atomic.Bool
	// evicted is why the request had to give way, if it had to.
	evicted atomic.Pointer[fault.Error]

	// The controller's lock guards these.
	account *account // nil once closed
	serial  uint64
	held    amounts
	pinned  bool
	// draining is the memory that it held when it gave way.
	draining int64

	interrupting sync.Mutex
	interrupt    func() // nil once closed
}

type ticketKey struct{}

// From returns the Ticket of the request that ctx belongs to, or nil.
func From(ctx context.Context) *Ticket {
	t, _ := ctx.Value(ticketKey{}).(*Ticket)
	return t
}

// Detach returns a context with no Ticket, for work that several callers share or that outlives a request.
func Detach(ctx context.Context) context.Context {
	ctx = context.WithValue(ctx, poolKey{}, (*pool)(nil))
	return context.WithValue(ctx, ticketKey{}, (*Ticket)(nil))
}

// Trust starts the owner off with credit for queries, as suits a credential that many people share.
// Call it before the ticket is used.
func (t *Ticket) Trust() { t.isTrusted = true }

// StartCall counts the request as a call under way, until [Ticket.EndCall].
func (t *Ticket) StartCall() error { return t.take(calls, 1) }

// EndCall undoes StartCall.
func (t *Ticket) EndCall() { t.give(calls, 1) }

// ResumeCall is StartCall for a call that was admitted before, and so is not refused for want of room.
func (t *Ticket) ResumeCall() { t.force(calls, 1) }

// StartStream counts the request as a stream, of which its owner may hold at most ownerLimit.
func (t *Ticket) StartStream(ownerLimit int) error {
	c := t.controller
	c.mu.Lock()
	defer c.mu.Unlock()
	if t.account.held[streams] >= int64(ownerLimit) {
		return fault.LimitStreams.Refusal(retryAfter,
			"You have %d streams open, which is one caller's share of max_streams. Close one first.", ownerLimit)
	}
	return t.takeLocked(streams, 1)
}

// Charge counts n more bytes towards the request, before they are allocated. They count until they
// are refunded or the request ends. If it fails, the caller must not allocate them.
func (t *Ticket) Charge(n int) error { return t.take(memory, int64(n)) }

// ChargeAnyway is Charge for what cannot be refused, such as the answer to a change that was made.
func (t *Ticket) ChargeAnyway(n int) { t.force(memory, int64(n)) }

// Refund undoes a Charge.
func (t *Ticket) Refund(n int) { t.give(memory, int64(n)) }

// Charged returns the bytes that count towards the request.
func (t *Ticket) Charged() int {
	if t == nil {
		return 0
	}
	t.controller.mu.Lock()
	defer t.controller.mu.Unlock()
	return int(t.held[memory])
}

func (t *Ticket) take(r resource, n int64) error {
	if t == nil {
		return nil
	}
	t.controller.mu.Lock()
	defer t.controller.mu.Unlock()
	return t.takeLocked(r, n)
}

func (t *Ticket) takeLocked(r resource, n int64) error {
	c := t.controller
	if err := t.Evicted(); err != nil {
		return err
	}
	if t.account == nil {
		return context.Canceled
	}
	if r == memory && t.held[r]+n > c.limits[r] {
		return Rows.errTooMuch(c.limits[r])
	}
	if r == memory && t.pinned && t.account.pinned+n > c.pinnedShare(c.pinned-t.account.pinned) {
		return errFull(r)
	}
	if !c.makeRoom(t, r, n) {
		return errFull(r)
	}
	t.add(r, n)
	return nil
}

func (t *Ticket) force(r resource, n int64) {
	if t == nil {
		return
	}
	t.controller.mu.Lock()
	defer t.controller.mu.Unlock()
	if t.account != nil {
		t.controller.makeRoom(t, r, n)
		t.add(r, n)
	}
}

func (t *Ticket) give(r resource, n int64) {
	if t == nil {
		return
	}
	t.controller.mu.Lock()
	defer t.controller.mu.Unlock()
	if t.account != nil && n > 0 {
		// An evicted ticket has lost what it held.
		t.add(r, -min(n, t.held[r]))
	}
}

// add needs the controller's lock.
func (t *Ticket) add(r resource, n int64) {
	t.held[r] += n
	t.account.held[r] += n
	t.controller.held[r] += n
	if r == memory && t.pinned {
		t.addPinned(n)
	}
}

func (t *Ticket) addPinned(n int64) {
	t.account.pinned += n
	t.controller.pinned += n
}

// pinnedShare returns the most memory that an owner's pinned tickets may hold. Nobody can take it back, so a
// quarter of all memory is never pinned, and an owner has half of what the others leave of the rest.
func (c *Controller) pinnedShare(others int64) int64 {
	return (c.limits[memory]*3/4 - others) / 2
}

func (t *Ticket) giveAll() {
	for r, n := range t.held {
		t.add(resource(r), -n)
	}
}

// Pin keeps the request from having to give way, as a change must be kept. It fails if it already has.
func (t *Ticket) Pin() error {
	t.setPinned(true)
	return t.Evicted()
}

// Unpin undoes Pin.
func (t *Ticket) Unpin() { t.setPinned(false) }

func (t *Ticket) setPinned(pinned bool) {
	if t == nil {
		return
	}
	t.controller.mu.Lock()
	defer t.controller.mu.Unlock()
	if t.pinned == pinned || t.account == nil {
		return
	}
	t.pinned = pinned
	if pinned {
		t.addPinned(t.held[memory])
	} else {
		t.addPinned(-t.held[memory])
	}
}

// Pinned reports whether Pin is in force.
func (t *Ticket) Pinned() bool {
	t.controller.mu.Lock()
	defer t.controller.mu.Unlock()
	return t.pinned
}

// Evicted returns the refusal of a request that had to give way, and otherwise nil.
func (t *Ticket) Evicted() error {
	if t == nil {
		return nil
	}
	if refusal := t.evicted.Load(); refusal != nil {
		return refusal
	}
	return nil
}

// evict hands on what the ticket holds at once, since its request ends within moments. It needs the
// controller's lock.
func (t *Ticket) evict(refusal *fault.Error) {
	t.evicted.Store(refusal)
	t.draining += t.held[memory]
	t.controller.draining += t.held[memory]
	t.giveAll()
	// Either step may wait for a connection, which must not happen under the lock.
	go func() {
		t.cancel()
		t.interrupting.Lock()
		defer t.interrupting.Unlock()
		if t.interrupt != nil {
			t.interrupt()
		}
	}()
}

// Close gives back all that the request holds, and ends its context.
func (t *Ticket) Close() {
	t.cancel()
	t.interrupting.Lock()
	t.interrupt = nil
	t.interrupting.Unlock()

	c := t.controller
	c.mu.Lock()
	defer c.mu.Unlock()
	t.giveAll()
	c.draining -= t.draining
	delete(t.account.tickets, t)
	if len(t.account.tickets) == 0 {
		delete(c.accounts, t.owner)
	}
	t.account = nil
}
