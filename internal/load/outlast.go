package load

import (
	"sync"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// Work can outlast its call in two ways. Parse Server never stops a query, and does not say when one that
// was hung up on has ended, so that counts against its owner for a fixed time. MongoDB stops anything
// but a pattern, so those that can run for long are few, and count until they are seen to end.
const (
	abandonedFor = 15 * time.Second
	// freeAbandoned is how many abandoned queries cost their owner nothing.
	freeAbandoned = 2
	// unbrokenPerHeavy sizes the unbroken queries of all owners. Each owner has one.
	unbrokenPerHeavy = 2
)

// MayOutlast reports whether the read under way must be followed to its end, as one that is unbroken or
// has includes must. If it is given up, whoever sent it must call [Ticket.Linger].
func (t *Ticket) MayOutlast() bool {
	turn := t.currentTurn()
	return turn != nil && (turn.query.Unbroken || turn.query.Includes)
}

// Linger goes on counting the unbroken read under way until done is called, which is for when the
// database has ended it. It holds no seat meanwhile.
func (t *Ticket) Linger() (done func()) {
	turn := t.currentTurn()
	if turn == nil || !turn.query.Unbroken {
		return func() {}
	}
	s := turn.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	r := turn.record
	r.lingering++
	s.countUnbroken(r, 1)
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		r.lingering--
		s.countUnbroken(r, -1)
		s.dispatch()
	})
}

// The methods below need the scheduler's lock.

func (s *scheduler) countUnbroken(r *record, change int) {
	s.unbroken += change
	r.unbroken += change
}

func (s *scheduler) hasRoomForUnbroken(r *record) bool {
	return r.unbroken == 0 && s.unbroken < s.limit*unbrokenPerHeavy
}

// abandon counts a query that Parse Server may still be working on.
func (s *scheduler) abandon(r *record) {
	r.abandoned++
	if r.owed() > 0 {
		r.credit = min(r.credit, r.credit/2)
	}
	time.AfterFunc(abandonedFor, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		r.abandoned--
		s.dispatch()
	})
}

// owed returns how many of the owner's abandoned queries count as running.
func (r *record) owed() int { return max(r.abandoned-freeAbandoned, 0) }

func errUnbrokenUnderWay() *fault.Error {
	return fault.LimitHeavyQueries.Refusal(heavyRetryAfter,
		"The database cannot interrupt a pattern like a.*b or a very long list, so max_heavy_queries lets few run "+
			"at once, and one of yours. Use a plain word, a pattern like ^abc or a shorter list, "+
			"or try again in 5 seconds.")
}
