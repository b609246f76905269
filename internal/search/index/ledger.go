package index

import (
	"math"
)

// An index has room for max_rows ordinary rows. What a row takes beyond an ordinary one is its excess.
// Unless the operator has sized the index, all excess must fit in defaultSpare, so that neither large
// rows nor any number of accounts that write them can take much memory.
const (
	defaultSpare = 16 << 20
	// ordinaryPrivateBytes is what the rows that one user alone can read take before they are excess.
	ordinaryPrivateBytes = 4 << 20
	// ordinaryAudienceBytes holds an ACL of some 250 readers.
	ordinaryAudienceBytes = 2 << 10

	// These are measured on the heap, with the usual slack of maps and lists.
	rowBytes      = 104
	audienceBytes = 104
)

// A cost is what one row takes of the heap, with its share of what it has in common with others.
type cost struct {
	bytes int
	// excess is some of the bytes.
	excess int
}

type limits struct {
	rows, bytes, excess int
}

// limits takes the bytes that one kind of index may have for the Source's rows, or [math.MaxInt].
func (s Source) limits(bytes int) limits {
	if s.IsSized {
		return limits{rows: s.MaxRows, bytes: bytes, excess: bytes}
	}
	return limits{rows: s.MaxRows, bytes: bytes, excess: defaultSpare}
}

// A ledger adds up the costs of the rows in an index.
type ledger struct {
	rows, bytes, excess int
	// private holds the ordinary bytes of each audience that is one user.
	private map[int32]int
}

// A charge is a row's cost, and whom it is charged to.
type charge struct {
	cost
	audience  int32
	isPrivate bool
}

// excessOf returns how much the ledger's excess changes if a charge is added (sign 1) or taken off (-1).
func (l *ledger) excessOf(c charge, sign int) int {
	if !c.isPrivate {
		return sign * c.excess
	}
	before := l.private[c.audience]
	after := before + sign*(c.bytes-c.excess)
	return sign*c.excess + max(0, after-ordinaryPrivateBytes) - max(0, before-ordinaryPrivateBytes)
}

func (l *ledger) fits(c charge, within limits) bool {
	excess := l.excessOf(c, 1)
	return l.rows < within.rows && c.bytes <= within.bytes-l.bytes && (excess == 0 || excess <= within.excess-l.excess)
}

func (l *ledger) exceeds(within limits) bool {
	return l.bytes > within.bytes || l.excess > within.excess
}

func (l *ledger) add(c charge)      { l.enter(c, 1) }
func (l *ledger) subtract(c charge) { l.enter(c, -1) }

func (l *ledger) enter(c charge, sign int) {
	l.rows += sign
	l.bytes += sign * c.bytes
	l.excess += l.excessOf(c, sign)
	if !c.isPrivate {
		return
	}
	if l.private == nil {
		l.private = map[int32]int{}
	}
	l.private[c.audience] += sign * (c.bytes - c.excess)
	if l.private[c.audience] == 0 {
		delete(l.private, c.audience)
	}
}

// shareOf returns how much of the scarcest of the limits a row takes.
func (l limits) shareOf(c charge) float64 {
	spare := c.excess
	if c.isPrivate {
		spare = c.bytes
	}
	return max(1/float64(l.rows), float64(c.bytes)/float64(l.bytes), float64(spare)/float64(l.excess))
}

// allocated returns about what the heap gives to a string of some length.
func allocated(length int) int {
	const step = 8
	return int(math.Ceil(float64(length)/step)) * step
}
