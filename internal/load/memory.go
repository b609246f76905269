package load

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	// chargeStep is what a call is charged at a time, so that small rows seldom take the controller's lock.
	chargeStep = 32 << 10
	// unticketedLimit bounds a call that no server has admitted.
	unticketedLimit = 256 << 20

	// A call of more than largeCall bytes waits up to maxDrainWait for the requests that gave way to end.
	largeCall    = 1 << 20
	maxDrainWait = 5 * time.Second
	drainPoll    = 5 * time.Millisecond

	// parsedValueBytes is what a member of a list or an object takes once parsed: 80 bytes, in a list
	// that is copied as it grows, and then the value that is made of it.
	parsedValueBytes = 200
	// IDBytes is what an id takes in a list and a set, beside its text.
	IDBytes = 96
)

// RowSize returns the memory that a row in hand takes, given its length as JSON: the row, its shaped
// copy, and the strings that are unescaped for a moment.
func RowSize(length int) int { return length * 5 / 2 }

// ParsedSize returns the most memory that the lists and objects of some JSON take once parsed. It
// counts inside strings too, since an argument may be JSON text or a list of names.
func ParsedSize(text string) int {
	values := 0
	for _, mark := range []string{",", "[", ":", `\u002`} {
		values += strings.Count(text, mark)
	}
	return values * parsedValueBytes
}

// A Use is what memory is wanted for. It decides what a caller who wants too much is told.
type Use struct {
	code   fault.Code
	advice string
}

// The uses.
var (
	Rows      = Use{fault.InvalidArgument, "Ask for fewer rows, or for fewer fields with keys."}
	Arguments = Use{fault.InvalidArgument, "Its arguments hold too many values. Split it into several calls."}
	File      = Use{fault.InvalidArgument, "The file is too large to read here."}
	Chunks    = Use{fault.InvalidArgument, "Lower chunk_overlap, max_chunks_per_document or k."}
	Columns   = Use{fault.InvalidArgument, "A list or Object that it edits already holds too many values. " +
		"Leave that field out, or edit it in the app."}
	Filter   = Use{fault.InvalidQuery, "Its filter or order has to read too much. Narrow where and its sub-queries."}
	Pipeline = Use{fault.InvalidQuery, "Use fewer and shorter paths inside Objects, and fewer lists of constants."}
	Groups   = Use{fault.InvalidQuery, "The different values are too many or too large to group. " +
		"Narrow where, for instance to a range of createdAt."}
)

func (u Use) errTooMuch(limit int64) error {
	return fault.LimitMemory.Errorf(u.code, "This call needs more than max_call_memory, which is %d MiB. %s",
		limit>>20, u.advice)
}

func (u Use) errChangeTooMuch(most int64) error {
	advice := "Change less in one call."
	if u == Columns {
		advice = u.advice
	}
	return fault.LimitMemory.Errorf(u.code, "A change may take %d MiB of max_call_memory, and this one needs more. %s",
		most>>20, advice)
}

// A pool is the memory of one call. Its ticket is charged the most that the call has held at once,
// until the call ends. So what one read lets go of serves the next, and a row that outlives its read
// still counts.
type pool struct {
	ticket *Ticket

	mu            sync.Mutex
	held, charged int
	// filters is the part of held that [KeepFilter] has added.
	filters int
	// insists means that nothing is refused any more.
	insists bool
	ended   bool
}

type poolKey struct{}

// poolOf returns nil outside a call, and for work that is detached from one.
func poolOf(ctx context.Context) *pool {
	p, _ := ctx.Value(poolKey{}).(*pool)
	return p
}

// CountMemory returns the context of one call, whose [Hold]s count together until end refunds them.
func CountMemory(ctx context.Context) (_ context.Context, end func()) {
	p := &pool{ticket: From(ctx)}
	return context.WithValue(ctx, poolKey{}, p), p.end
}

// CountApart is [CountMemory] for one of a stream's reads, which is otherwise detached from its ticket.
func CountApart(ctx context.Context) (_ context.Context, end func()) {
	p := &pool{ticket: From(ctx)}
	return context.WithValue(Detach(ctx), poolKey{}, p), p.end
}

// Uncounted returns a context whose [Hold]s count for nothing, for work that its caller counts itself.
func Uncounted(ctx context.Context) context.Context {
	return context.WithValue(ctx, poolKey{}, &pool{ended: true})
}

// Insist keeps the rest of a call from being refused for memory, as it must be once a change is sent.
func Insist(ctx context.Context) {
	p := poolOf(ctx)
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.insists = true
}

// Keep counts n bytes until the call ends. Outside a call it does nothing.
func Keep(ctx context.Context, use Use, n int) error {
	p := poolOf(ctx)
	if p == nil {
		return nil
	}
	return p.add(use, n)
}

// Reuse lets n bytes that [Keep] has counted serve what the call builds next.
func Reuse(ctx context.Context, n int) {
	if p := poolOf(ctx); p != nil {
		// To shrink never fails.
		_ = p.add(Rows, -n)
	}
}

// KeepFilter counts n bytes that go into a query, such as what a sub-query found, until the [Mark] that
// was made before that query is released. Outside a call it does nothing.
func KeepFilter(ctx context.Context, n int) error {
	p := poolOf(ctx)
	if p == nil {
		return nil
	}
	if err := p.add(Filter, n); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.filters += n
	return nil
}

// A Mark is the point at which a call begins to build a query.
type Mark struct {
	pool    *pool
	filters int
}

// NewMark returns the Mark of this moment.
func NewMark(ctx context.Context) Mark {
	p := poolOf(ctx)
	if p == nil {
		return Mark{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return Mark{pool: p, filters: p.filters}
}

// Release lets go of what [KeepFilter] has counted since the Mark.
func (m Mark) Release() {
	p := m.pool
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	since := max(p.filters-m.filters, 0)
	p.filters -= since
	p.held -= since
}

// add counts n more bytes, or fewer if n is negative.
func (p *pool) add(use Use, n int) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if missing := p.held + n - p.charged; missing > 0 && !p.ended {
		steps := (missing + chargeStep - 1) / chargeStep
		if err := p.charge(use, steps*chargeStep); err != nil {
			return err
		}
	}
	p.held += n
	return nil
}

func (p *pool) charge(use Use, n int) error {
	if p.insists {
		p.ticket.ChargeAnyway(n)
		p.charged += n
		return nil
	}
	if p.ticket == nil && p.charged+n > unticketedLimit {
		return use.errTooMuch(unticketedLimit)
	}
	p.ticket.countSize(largeMemory, int64(p.charged+n))
	if err := p.ticket.chargeFor(use, n); err != nil {
		if p.charged+n > largeCall {
			p.ticket.forfeitCredit()
		}
		return err
	}
	p.charged += n
	if p.ticket == nil || p.charged <= largeCall {
		return nil
	}
	return p.ticket.awaitDrain()
}

func (p *pool) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.charged > 0 {
		p.ticket.Refund(p.charged)
	}
	p.charged = 0
	p.ended = true
}

// chargeFor is Charge with the advice that suits a use.
func (t *Ticket) chargeFor(use Use, n int) error {
	if t == nil {
		return nil
	}
	c := t.controller
	c.mu.Lock()
	defer c.mu.Unlock()
	if t.held[memory]+int64(n) > c.limits[memory] {
		return use.errTooMuch(c.limits[memory])
	}
	most := c.pinnedShare(0)
	if t.pinned && t.held[memory]+int64(n) > most {
		return use.errChangeTooMuch(most)
	}
	return t.takeLocked(memory, int64(n))
}

// forfeitCredit has the owner run few queries at once again. Each that is refused has had its reply
// sent and allocated in vain.
func (t *Ticket) forfeitCredit() {
	s := &t.controller.queries
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.recordOf(t, time.Now())
	r.credit = min(r.credit, 0)
}

// awaitDrain returns once the memory that was handed on is really free. A request that gave way may be
// in the middle of a large row, and several that displaced each other would otherwise all hold theirs.
func (t *Ticket) awaitDrain() error {
	began := time.Now()
	for t.controller.isDraining() {
		if err := t.Evicted(); err != nil {
			return err
		}
		if time.Since(began) > maxDrainWait {
			return errFull(memory)
		}
		time.Sleep(drainPoll)
	}
	return t.Evicted()
}

func (c *Controller) isDraining() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.draining > 0 && c.held[memory]+c.draining > c.limits[memory]
}

// A Hold is the memory of one thing that grows, such as a read or a tally. Its owner counts bytes
// before it allocates them, and does not allocate them if that fails. It is not safe for concurrent use.
type Hold struct {
	use  Use
	pool *pool // nil if nothing counts
	// ownsPool is set outside a call, as for a stream's reads. Release then refunds the ticket.
	ownsPool bool
	size     int
	// latest is the size of the row that was last given to KeepRow.
	latest int
}

// NewHold returns an empty Hold. Outside a call, the caller must call [Hold.Release].
func NewHold(ctx context.Context, use Use) *Hold {
	h := &Hold{use: use, pool: poolOf(ctx)}
	if h.pool != nil {
		return h
	}
	if ticket := From(ctx); ticket != nil {
		h.pool = &pool{ticket: ticket}
		h.ownsPool = true
	}
	return h
}

// Resize sets the bytes that count. To shrink never fails.
func (h *Hold) Resize(size int) error {
	if h.pool != nil && size != h.size {
		if err := h.pool.add(h.use, size-h.size); err != nil {
			return err
		}
	}
	h.size = size
	return nil
}

// Add counts n more bytes.
func (h *Hold) Add(n int) error { return h.Resize(h.size + n) }

// Cover counts at least size bytes, for things that replace each other.
func (h *Hold) Cover(size int) error { return h.Resize(max(h.size, size)) }

// KeepRow counts a row that is kept beyond its yield. It does so when the next one comes, since until
// then its reader counts it.
func (h *Hold) KeepRow(size int) error {
	previous := h.latest
	h.latest = size
	return h.Add(previous)
}

// Release lets go of all that counts. The Hold can be used again.
func (h *Hold) Release() {
	h.latest = 0
	// To shrink never fails.
	_ = h.Resize(0)
	if h.ownsPool {
		h.pool.end()
		h.pool.ended = false
	}
}
