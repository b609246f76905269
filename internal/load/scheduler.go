package load

import (
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Nothing tells what a query will cost, so the scheduler goes by what it does cost. A query starts
// in one of many quick seats. If it is still running after heavyAfter it needs one of few heavy
// seats. An owner earns credit with quick queries, which lets more of theirs run at once, and
// loses it with heavy ones, until theirs wait for a heavy seat from the start.
const (
	heavyAfter = time.Second
	// quickSeatsPerHeavy lets one option size both kinds.
	quickSeatsPerHeavy = 32

	// An owner with no credit runs firstAllowance queries at once, and one more for each creditPerQuery.
	firstAllowance = 2
	creditPerQuery = 8
	trustedCredit  = 128
	maxCredit      = 4096
	// At debtorCredit an owner's queries count as heavy before they run.
	debtorCredit = -2
	minCredit    = -4

	// unfairLead is how much longer than a waiting owner another may have held heavy seats.
	unfairLead = 15 * time.Second
	// forgetAfter is how long a record outlasts its owner's last query.
	forgetAfter = time.Minute
)

// A seat is what lets a query run.
type seat int

const (
	noSeat seat = iota
	quickSeat
	heavySeat
	seatKinds
)

// A scheduler decides whose query runs next.
type scheduler struct {
	mu      sync.Mutex
	limit   int // of heavy seats
	seated  [seatKinds]int
	heavy   []*Turn // those in a heavy seat
	waiting []*Turn // oldest first
	records map[string]*record
	swept   time.Time
	// unbroken counts such queries, seated or lingering.
	unbroken int
	// latest is the record that was used last, and lastUsedByAnother when any other was.
	latest            *record
	lastUsedByAnother time.Time
}

// A record is what the scheduler knows of one owner.
type record struct {
	seated  [seatKinds]int
	waiting int
	turns   int // those not yet ended
	credit  int
	// unbroken includes those that are lingering.
	unbroken, lingering, abandoned int
	// spent is the time that its queries have had in heavy seats, those under way apart. It fades.
	spent    time.Duration
	lastUsed time.Time
	// sessions is nil until the owner starts one beside other owners.
	sessions   *rate.Limiter
	restsUntil [restCauses]time.Time
}

func (s *scheduler) setLimit(heavySeats int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limit = heavySeats
	s.dispatch()
}

func (s *scheduler) usage() (heavy, waiting int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.heavy), len(s.waiting)
}

// The methods below need the lock.

func (s *scheduler) recordOf(t *Ticket, now time.Time) *record {
	if now.Sub(s.swept) > forgetAfter {
		s.swept = now
		maps.DeleteFunc(s.records, func(_ string, r *record) bool {
			return r.turns == 0 && r.lingering == 0 && now.Sub(r.lastUsed) > forgetAfter
		})
		// Otherwise an owner who is never idle would give way to everyone for ever.
		for _, r := range s.records {
			r.spent /= 2
		}
	}
	r := s.records[t.owner]
	if r == nil {
		r = &record{}
		if t.isTrusted {
			r.credit = trustedCredit
		}
		s.records[t.owner] = r
	}
	if s.latest != nil && s.latest != r {
		s.lastUsedByAnother = s.latest.lastUsed
	}
	s.latest = r
	r.lastUsed = now
	return r
}

// needs returns the kind of seat that a turn has to wait for.
func (t *Turn) needs() seat {
	isSuspect := t.record.credit <= debtorCredit && !t.query.ByID
	if t.overdue.Load() || isSuspect {
		return heavySeat
	}
	return quickSeat
}

// allowance returns how many queries the owner may run at once.
func (r *record) allowance() int { return firstAllowance + max(r.credit, 0)/creditPerQuery }

// mayStart reports whether earlier work that may still be running lets a turn have any seat.
func (s *scheduler) mayStart(t *Turn) bool {
	if t.seat != noSeat || t.query.isSmall() {
		return true
	}
	if t.query.Unbroken && !s.hasRoomForUnbroken(t.record) {
		return false
	}
	return t.record.owed() < t.record.allowance()
}

// hasRoomFor reports whether a turn could be seated at once.
func (s *scheduler) hasRoomFor(t *Turn) bool {
	if !s.mayStart(t) {
		return false
	}
	if t.needs() == heavySeat {
		return s.seated[heavySeat] < s.limit
	}
	quickSeats := s.limit * quickSeatsPerHeavy
	own := t.record.seated
	if s.seated[quickSeat] >= quickSeats || own[quickSeat] >= Share(quickSeats) {
		return false
	}
	allowance := t.record.allowance()
	if t.query.ByID {
		return own[quickSeat] < allowance
	}
	return own[quickSeat]+own[heavySeat]+t.record.owed() < allowance
}

// dispatch seats the waiting turns for which there is room.
func (s *scheduler) dispatch() {
	for {
		next := s.next()
		if next == nil {
			return
		}
		s.stopWaiting(next)
		s.move(next, next.needs())
		next.seated <- struct{}{}
	}
}

// next returns the turn whose owner has the least, among those for which there is room, or nil.
func (s *scheduler) next() *Turn {
	var next *Turn
	for _, t := range s.waiting {
		if !s.hasRoomFor(t) {
			continue
		}
		if next == nil || t.record.hasLessThan(next.record) {
			next = t
		}
		if next.record.running() == 0 && next.record.spent == 0 {
			break
		}
	}
	return next
}

func (r *record) running() int { return r.seated[quickSeat] + r.seated[heavySeat] }

func (r *record) hasLessThan(other *record) bool {
	if r.running() != other.running() {
		return r.running() < other.running()
	}
	return r.spent < other.spent
}

func (s *scheduler) startWaiting(t *Turn) {
	t.record.waiting++
	s.waiting = append(s.waiting, t)
}

// stopWaiting does nothing if the turn has been seated meanwhile.
func (s *scheduler) stopWaiting(t *Turn) {
	i := slices.Index(s.waiting, t)
	if i < 0 {
		return
	}
	t.record.waiting--
	s.waiting = slices.Delete(s.waiting, i, i+1)
}

// move takes a turn from the seat that it has, if any, and gives it another, or none.
func (s *scheduler) move(t *Turn, to seat) {
	if t.seat != noSeat {
		s.seated[t.seat]--
		t.record.seated[t.seat]--
	}
	if t.query.Unbroken && t.seat != noSeat {
		s.countUnbroken(t.record, -1)
	}
	if t.query.Unbroken && to != noSeat {
		s.countUnbroken(t.record, 1)
	}
	if t.seat == heavySeat {
		t.record.spent += time.Since(t.heavySince)
		s.heavy = slices.DeleteFunc(s.heavy, func(other *Turn) bool { return other == t })
	}
	t.seat = to
	if to != noSeat {
		s.seated[to]++
		t.record.seated[to]++
	}
	if to == heavySeat {
		t.heavySince = time.Now()
		s.heavy = append(s.heavy, t)
	}
}

// rival returns the heavy turn that should give way to an owner who waits, or nil. Its owner has
// several more heavy seats, or has had them for far longer.
func (s *scheduler) rival(waiting *record) *Turn {
	for _, t := range slices.Backward(s.heavy) {
		if t.record == waiting || t.refusal != nil {
			continue
		}
		seatsAhead := t.record.seated[heavySeat] - waiting.seated[heavySeat]
		timeAhead := t.record.spent + time.Since(t.heavySince) - waiting.spent
		if seatsAhead > 1 || (seatsAhead == 1 && timeAhead > unfairLead) {
			return t
		}
	}
	return nil
}
