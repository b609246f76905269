// Package load shares out what all callers of one endpoint use on one node: calls under way,
// streams, memory, and time in the app's database.
//
// Each request has a [Ticket], which counts what it holds towards its owner. An owner may take
// whatever is idle. Once something runs out, whoever holds the most of it gives way to whoever
// holds less, so a newcomer finds room however few accounts have filled it.
//
// It knows nothing of policy or of the wire, and imports only packages fault and ctxtime.
package load

import (
	"context"
	"sync"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// retryAfter is what a refusal advises where nothing says when there will be room.
const retryAfter = time.Second

// Limits are the sizes of what is shared. All must be positive.
type Limits struct {
	Calls, Streams int
	// Memory is in bytes.
	Memory int64
	// HeavyQueries is how many queries may run on once they have taken a second.
	HeavyQueries int
}

// Share returns how many of a pool's slots one owner may hold, where others cannot take them back.
// A tenth is kept for others, and at least one slot, unless the pool has only one.
func Share(limit int) int {
	keptForOthers := max(1, limit/10)
	return max(1, limit-keptForOthers)
}

// A resource is something that tickets hold, and can lose to another owner.
type resource int

const (
	calls resource = iota
	streams
	memory
	resourceCount
)

// amounts has an amount of each resource.
type amounts [resourceCount]int64

// A Controller admits the requests of one endpoint. It is safe for concurrent use.
type Controller struct {
	mu       sync.Mutex
	limits   amounts
	held     amounts
	pinned   int64               // the memory that pinned tickets hold
	accounts map[string]*account // the owners that have a ticket open
	opened   uint64
	// draining is the memory of the requests that gave way, and have not ended yet.
	draining int64

	queries scheduler
}

// An account is what one owner holds.
type account struct {
	held      amounts
	pinned    int64
	transfers transfers
	tickets   map[*Ticket]struct{}
}

// NewController returns a Controller that admits nothing until it has limits.
func NewController() *Controller {
	return &Controller{accounts: map[string]*account{}, queries: scheduler{records: map[string]*record{}}}
}

// SetLimits applies to what is asked for from here on. What is held already stays so.
func (c *Controller) SetLimits(limits Limits) {
	c.mu.Lock()
	c.limits = amounts{calls: int64(limits.Calls), streams: int64(limits.Streams), memory: limits.Memory}
	c.mu.Unlock()
	c.queries.setLimit(limits.HeavyQueries)
}

// Usage is how much is in use.
type Usage struct {
	Limits
	// WaitingQueries is how many wait for their turn.
	WaitingQueries int
}

// Usage returns what is in use at this moment.
func (c *Controller) Usage() Usage {
	var usage Usage
	usage.HeavyQueries, usage.WaitingQueries = c.queries.usage()
	c.mu.Lock()
	defer c.mu.Unlock()
	usage.Calls = int(c.held[calls])
	usage.Streams = int(c.held[streams])
	usage.Memory = c.held[memory]
	return usage
}

// Open returns the Ticket of one request, and a context that carries it. The context ends if the
// request has to give way, and interrupt is then called to end any read or write that does not heed
// it. interrupt is never called once [Ticket.Close] has returned. The caller must call Close.
func (c *Controller) Open(ctx context.Context, owner string, interrupt func()) (context.Context, *Ticket) {
	t := &Ticket{controller: c, owner: owner, interrupt: interrupt}
	ctx, t.cancel = context.WithCancel(context.WithValue(ctx, ticketKey{}, t))

	c.mu.Lock()
	defer c.mu.Unlock()
	c.opened++
	t.serial = c.opened
	t.account = c.accounts[owner]
	if t.account == nil {
		t.account = &account{tickets: map[*Ticket]struct{}{}}
		c.accounts[owner] = t.account
	}
	t.account.tickets[t] = struct{}{}
	return ctx, t
}

// makeRoom reports whether a ticket can have n more of a resource, once the tickets of owners who
// would still hold more than its own have given way. The caller holds the lock.
func (c *Controller) makeRoom(t *Ticket, r resource, n int64) bool {
	for c.held[r]+n > c.limits[r] {
		victim := c.victim(r, t.account.held[r]+n)
		if victim == nil && r == memory {
			victim = t.newerRival()
		}
		if victim == nil {
			return false
		}
		victim.evict(errDisplaced(r))
	}
	return true
}

// victim returns the ticket that gives way to an owner who wants to hold that much, or nil.
func (c *Controller) victim(r resource, wanted int64) *Ticket {
	var victim *Ticket
	most := wanted
	for _, a := range c.accounts {
		if a.held[r] <= most {
			continue
		}
		if largest := a.largest(r); largest != nil {
			victim = largest
			most = a.held[r]
		}
	}
	return victim
}

// newerRival returns a large request of the same owner that began later than this large one, or nil.
// Two that cannot both fit would otherwise each be refused half way.
func (t *Ticket) newerRival() *Ticket {
	if t.held[memory] <= largeCall {
		return nil
	}
	for other := range t.account.tickets {
		if other.serial > t.serial && !other.pinned && other.held[memory] > largeCall {
			return other
		}
	}
	return nil
}

// largest returns the unpinned ticket that holds the most of a resource, or nil. Of equal ones it
// is the newest, which has the least work to lose.
func (a *account) largest(r resource) *Ticket {
	var largest *Ticket
	for t := range a.tickets {
		if t.pinned || t.held[r] == 0 {
			continue
		}
		if largest == nil || t.outweighs(largest, r) {
			largest = t
		}
	}
	return largest
}

func (t *Ticket) outweighs(other *Ticket, r resource) bool {
	if t.held[r] != other.held[r] {
		return t.held[r] > other.held[r]
	}
	return t.serial > other.serial
}

var limitNames = [resourceCount]fault.Limit{
	calls:   fault.LimitCalls,
	streams: fault.LimitStreams,
	memory:  fault.LimitMemory,
}

// errFull is the refusal of a request for which nobody has to give way.
func errFull(r resource) *fault.Error {
	limit := limitNames[r]
	return limit.Refusal(retryAfter, "The server is at %s, and you have your share of it. "+
		"Try again in a second, with fewer at once.", limit)
}

// errDisplaced is the refusal of a request that gave way.
func errDisplaced(r resource) *fault.Error {
	limit := limitNames[r]
	return limit.Refusal(retryAfter, "The server is at %s, and you held more than your share of it, "+
		"so this request was stopped. Try again in a second, with fewer at once.", limit)
}
