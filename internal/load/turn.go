package load

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	// patience is how often a waiting query looks for one that should give way.
	patience = time.Second
	// maxWait is the longest that a query waits for a seat.
	maxWait = 20 * time.Second
	// maxOwnWaiting is how many of one owner's queries go on waiting for a heavy seat.
	maxOwnWaiting = 4
	// heavyRetryAfter is what a refused query advises.
	heavyRetryAfter = 5 * time.Second
)

// Query is what is known of a read before it runs.
type Query struct {
	// ByID means that it reads rows by their ids, which takes no search.
	ByID bool
	// Stoppable means that the database stops working on it when its context ends. Parse Server does not.
	Stoppable bool
	// Unbroken means that one row can take minutes, during which nothing stops the work.
	Unbroken bool
	// Includes means that Parse Server fills in pointers, which can make a huge reply of one small row.
	Includes bool
}

// isSmall reports whether the read is sure to be little work.
func (q Query) isSmall() bool { return q.ByID && !q.Includes }

// A Turn is one query's time in the app's database. The nil Turn is never held up.
type Turn struct {
	scheduler *scheduler
	ticket    *Ticket
	query     Query
	seated    chan struct{}
	// isDownload gives the turn more time to wait for a seat.
	isDownload bool
	// overdue means that the query has run for too long for a quick seat.
	overdue atomic.Bool
	// rows counts what it has yielded.
	rows atomic.Int64

	// The scheduler's lock guards these.
	record     *record
	seat       seat
	heavySince time.Time
	hasEnded   bool
	// worked is how long a read that steps aside had a seat before it last resumed.
	worked  time.Duration
	resumed time.Time
	// isIdle means that the read has been held back, and has nothing under way in the database.
	isIdle     bool
	timer      *time.Timer
	rowsBefore int64 // when the timer last ran
	stop       context.CancelFunc
	refusal    *fault.Error // why stop was called
}

// Run runs a read of the app's data when its owner's turn comes. The read must call [Turn.Pace]
// before it yields a row. One that has yielded none may be stopped, and run again later. A read within
// another read of the same request shares its turn.
func (t *Ticket) Run(ctx context.Context, query Query, read func(context.Context, *Turn) error) error {
	if !t.NeedsTurn() {
		return read(ctx, nil)
	}
	turn := &Turn{scheduler: &t.controller.queries, ticket: t, query: query, isDownload: t.isDownload.Load()}
	turn.begin()
	defer turn.release(ctx)
	isOutermost := t.turn.CompareAndSwap(nil, turn)
	if !isOutermost {
		return read(ctx, nil)
	}
	defer t.endTurn(turn)

	wasStopped, err := turn.attempt(ctx, read)
	if wasStopped && turn.rows.Load() == 0 && turn.leaveQuickSeat() {
		_, err = turn.attempt(ctx, read)
	}
	return err
}

// InTurn is [Ticket.Run] for a read that yields rows, which are held back while it has to wait again.
func InTurn[Row any](
	ctx context.Context, query Query, yield func(Row) bool, read func(context.Context, func(Row) bool) error,
) error {
	return From(ctx).Run(ctx, query, func(ctx context.Context, turn *Turn) error {
		var refusal error
		err := read(ctx, func(row Row) bool {
			refusal = turn.Pace(ctx)
			return refusal == nil && yield(row)
		})
		if refusal != nil {
			return refusal
		}
		return err
	})
}

// NeedsTurn reports whether a read would have to take a turn of its own.
func (t *Ticket) NeedsTurn() bool { return t != nil && t.turn.Load() == nil }

// HadHeavyQuery reports whether a read of the request has taken so long that extra ones are unwise.
func (t *Ticket) HadHeavyQuery() bool { return t != nil && t.hadHeavyQuery.Load() }

// Pace is [Turn.Pace] between two commands of the read under way, if there is one.
func (t *Ticket) Pace(ctx context.Context) error {
	turn := t.currentTurn()
	if turn == nil {
		return nil
	}
	return turn.holdBack(ctx)
}

func (t *Ticket) currentTurn() *Turn {
	if t == nil {
		return nil
	}
	return t.turn.Load()
}

func (t *Ticket) endTurn(turn *Turn) {
	if turn.overdue.Load() {
		t.hadHeavyQuery.Store(true)
	}
	t.turn.Store(nil)
}

func (t *Turn) begin() {
	s := t.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	t.record = s.recordOf(t.ticket, time.Now())
	t.record.turns++
}

// attempt waits for a seat and runs the read. If the scheduler stops it, the error is a refusal.
func (t *Turn) attempt(ctx context.Context, read func(context.Context, *Turn) error) (wasStopped bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	if err := t.await(ctx); err != nil {
		return false, err
	}
	// The seat may have come free just because a large reply has ended.
	if err := t.sitOutRest(ctx); err != nil {
		return false, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := t.scheduler
	s.mu.Lock()
	t.stop = stop
	t.timer = time.AfterFunc(heavyAfter, t.review)
	if t.refusal != nil {
		stop()
	}
	s.mu.Unlock()

	err = read(ctx, t)

	s.mu.Lock()
	defer s.mu.Unlock()
	wasCutShort := err != nil && ctx.Err() != nil && !t.isIdle
	if wasCutShort && !t.query.Stoppable && !t.query.isSmall() {
		s.abandon(t.record)
	}
	if err != nil && t.refusal != nil {
		return true, t.refusal
	}
	return false, err
}

// leaveQuickSeat reports whether the turn had one, and can try again for a heavy one.
func (t *Turn) leaveQuickSeat() bool {
	s := t.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.seat != quickSeat {
		return false
	}
	t.refusal = nil
	s.move(t, noSeat)
	s.dispatch()
	return true
}

// review runs for a query that has taken heavyAfter, and again for as long as it has a quick seat.
func (t *Turn) review() {
	s := t.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.seat == noSeat {
		return
	}
	wasOverdue := t.overdue.Load()
	if !wasOverdue {
		t.overdue.Store(true)
		t.record.credit = max(min(t.record.credit, t.record.credit/2)-1, minCredit)
	}
	if t.seat == heavySeat {
		return
	}
	isWaiting := t.seated != nil
	rows := t.rows.Load()
	switch {
	case isWaiting:
	case s.hasRoomFor(t):
		s.move(t, heavySeat)
		s.dispatch()
		return
	case t.isDownload && rows > 0:
		// It could not be sent again.
	case wasOverdue && t.query.Stoppable && rows == t.rowsBefore:
		// Not at the first review: on a busy database many are nearly done by then, and would run twice.
		t.refuse(errNoHeavySeat())
		return
	}
	// It waits at its next row. Until then it keeps its quick seat, so that it still counts.
	t.rowsBefore = rows
	t.timer.Reset(heavyAfter)
}

// refuse stops the read. It needs the scheduler's lock.
func (t *Turn) refuse(refusal *fault.Error) {
	t.refusal = refusal
	if t.stop != nil {
		t.stop()
	}
}

// Pace holds back a query that has turned heavy until there is room for it.
func (t *Turn) Pace(ctx context.Context) error {
	if t == nil {
		return nil
	}
	t.rows.Add(1)
	return t.holdBack(ctx)
}

func (t *Turn) holdBack(ctx context.Context) error {
	if !t.overdue.Load() {
		return nil
	}
	return t.await(ctx)
}

// await returns once the turn has the seat that it needs.
func (t *Turn) await(ctx context.Context) error {
	seated := t.seatOrQueue()
	if seated == nil {
		return nil
	}
	defer t.leaveQueue()
	began := time.Now()
	ticker := time.NewTicker(patience)
	defer ticker.Stop()
	for {
		select {
		case <-seated:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
			if err := t.keepWaiting(time.Since(began)); err != nil {
				return err
			}
		}
	}
}

// seatOrQueue returns nil if the turn has its seat, and otherwise what says when it does. Whoever
// waits has no room, so a turn that finds some passes nobody.
func (t *Turn) seatOrQueue() <-chan struct{} {
	s := t.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case t.seat == heavySeat:
		return nil
	case t.hasEnded, t.seated != nil:
		// Another goroutine of the request shares the turn.
		return nil
	case s.hasRoomFor(t):
		freesSeat := t.seat != noSeat
		s.move(t, t.needs())
		if freesSeat {
			s.dispatch()
		}
		return nil
	}
	t.seated = make(chan struct{}, 1)
	s.startWaiting(t)
	return t.seated
}

func (t *Turn) leaveQueue() {
	s := t.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopWaiting(t)
	t.seated = nil
	t.isIdle = t.overdue.Load() && t.seat != heavySeat
}

// keepWaiting has another owner give way if that is fair, or returns the refusal of this turn.
func (t *Turn) keepWaiting(waited time.Duration) error {
	s := t.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(t.seated) > 0 {
		return nil
	}
	needsHeavy := t.needs() == heavySeat
	waitsLong := needsHeavy || t.record.owed() > 0 || t.query.Unbroken && t.record.lingering > 0
	isSurplus := waitsLong && !t.query.ByID && t.record.waiting > maxOwnWaiting
	givesUp := isSurplus || waited >= maxWait
	if t.isDownload {
		givesUp = waited >= maxDownloadWait
	}
	if givesUp {
		s.stopWaiting(t)
		if t.query.Unbroken && t.seat == noSeat && !s.hasRoomForUnbroken(t.record) {
			return errUnbrokenUnderWay()
		}
		return errNoHeavySeat()
	}
	// Nobody gives way to a turn that could not take the seat.
	if rival := s.rival(t.record); needsHeavy && rival != nil && s.mayStart(t) {
		rival.refuse(fault.LimitHeavyQueries.Refusal(heavyRetryAfter,
			"The database is at max_heavy_queries, and you have had more than your share of it, "+
				"so this query was stopped. Narrow it, or try again in 5 seconds."))
	}
	return nil
}

func errNoHeavySeat() *fault.Error {
	return fault.LimitHeavyQueries.Refusal(heavyRetryAfter,
		"The database is at max_heavy_queries. Run one slow query at a time, narrow it with an indexed field, "+
			"or try again in 5 seconds.")
}

// release ends the turn. Only a query that has ended by itself, and quickly, earns credit.
func (t *Turn) release(ctx context.Context) {
	s := t.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	t.hasEnded = true
	hasRun := t.timer != nil
	if hasRun {
		t.timer.Stop()
	}
	if hasRun && !t.overdue.Load() && ctx.Err() == nil {
		t.record.credit = min(t.record.credit+1, maxCredit)
	}
	t.record.turns--
	t.record.lastUsed = time.Now()
	s.stopWaiting(t)
	s.move(t, noSeat)
	s.dispatch()
}
