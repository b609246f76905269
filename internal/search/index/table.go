// Package index holds the embedded search indexes: copies of a class in memory, which follow its
// changes. An index may be stale, so it only suggests rows. Whoever asks must then read them under
// the caller's View, which is the barrier.
package index

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/follow"
	"github.com/parse-mcp/caddy-parse-mcp/internal/tuning"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// firstLoadWait is how long a search waits for the first load.
	firstLoadWait  = 5 * time.Second
	loadRetryAfter = 5 * time.Second
)

// Source names the rows of an index.
type Source struct {
	Class string
	// Tenant is the stored tenant column, or empty.
	Tenant  string
	MaxRows int
	// IsSized is whether the operator chose MaxRows, and so how much memory the index may take.
	IsSized bool
}

// SourceOf returns the Source of a View's class, which is the same for every caller. It takes
// max_rows as the operator wrote it, or 0.
func SourceOf(view *security.View, maxRows int) Source {
	tenant, _ := view.TenantScope()
	return Source{
		Class:   view.Class(),
		Tenant:  mongolayout.Column(security.Path{Field: tenant}),
		MaxRows: cmp.Or(maxRows, tuning.DefaultMaxRows),
		IsSized: maxRows > 0,
	}
}

// contents is what one kind of index keeps of each row, by slot. Slots are small and are reused.
type contents interface {
	// read takes a row in hand, and reports whether it has anything to index, and of which columns it
	// took only the start. Searches go on meanwhile.
	read(row bson.Raw) (isUsable bool, cut []string)
	// holds reports whether a slot is known to have the row in hand already.
	holds(slot int) bool
	// price returns what storing the row in hand would cost.
	price() cost
	// store puts the row in hand in an empty slot.
	store(slot int)
	// clear empties a slot whose row took so many bytes.
	clear(slot, bytes int)
	// tidy frees what emptied slots left behind, if that is worth the time.
	tidy() (hasFreed bool)
	// measure returns what the row in each slot costs as things stand.
	measure() func(slot int) cost
}

// table is what every kind of index has: its rows, who can read them, and their freshness.
type table struct {
	source   Source
	limits   limits
	contents contents
	follower *follow.Follower
	logger   func() *slog.Logger

	// Only the follower writes, so it reads without the lock.
	mu        sync.RWMutex
	rows      []row
	slots     map[string]int32
	free      []int32
	audiences audiences
	// leftOut lists the rows that there is no room for, and cut the columns of those that are too long.
	leftOut  map[string]account
	unlisted unlisted
	cut      map[string][]string
	// isFull is set once the rows that are left out are known not to be for want of a sweep.
	isFull bool

	// The rest is the follower's alone.
	accounts     []account // by slot
	ledger       ledger
	leftOutBytes int
	arrivals     int64
	// unmeasured counts the rows that have been priced since all were measured.
	unmeasured int
	// changed is whether rows have come or gone since they were last chosen.
	changed   bool
	restUntil time.Time
}

type row struct {
	id       string
	audience int32
}

// An account is what decides whether a row has room.
type account struct {
	charge
	// age orders rows by when they were first seen.
	age int64
	// listedBytes is what a row takes while it is left out.
	listedBytes int
}

// follow starts filling the table from the columns that its contents read.
func (t *table) follow(e *entry, columns, stamps []string) {
	t.slots = map[string]int32{}
	t.logger = e.logger
	columns = append(columns, "_rperm")
	if t.source.Tenant != "" {
		columns = append(columns, t.source.Tenant)
	}
	t.follower = follow.Start(follow.Config{
		CurrentClient: e.currentClient,
		Class:         t.source.Class,
		Columns:       columns,
		Stamps:        stamps,
		Sink:          t,
		Logger:        e.logger,
	})
}

func (t *table) stop() { t.follower.Stop() }

// Ready waits a little for the first load, and says why the index cannot be searched, if so.
func (t *table) Ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, firstLoadWait)
	defer cancel()
	err := t.follower.Ready(ctx)
	if !errors.Is(err, follow.ErrLoading) {
		return err
	}
	refusal := fault.Errorf(fault.Unavailable,
		"The search index of class %s is still loading. Try again shortly.", t.source.Class)
	refusal.RetryAfter = loadRetryAfter
	return refusal
}

// Put implements [follow.Sink]. A row that there is no room for is left out until [table.Balance].
func (t *table) Put(_ context.Context, id string, stored bson.Raw) error {
	isUsable, cut := t.contents.read(stored)
	if !isUsable {
		t.Delete(id)
		return nil
	}
	price := t.contents.price()
	t.mu.Lock()
	defer t.mu.Unlock()
	audience := t.audiences.join(stored, t.source.Tenant)
	slot, isIn := t.slots[id]
	if isIn && t.rows[slot].audience == audience && t.contents.holds(int(slot)) {
		t.audiences.leave(audience)
		return nil
	}
	age := t.ageOf(id)
	t.remove(id)
	t.changed = true
	a := account{charge: t.chargeOf(id, audience, price), age: age}
	if t.hasRoomFor(a.charge) {
		t.admit(id, a, cut)
	} else {
		t.leaveOut(id, a)
	}
	t.tidy()
	return nil
}

// ageOf keeps a row's place in line through its edits.
func (t *table) ageOf(id string) int64 {
	if slot, isIn := t.slots[id]; isIn {
		return t.accounts[slot].age
	}
	if a, isLeftOut := t.leftOut[id]; isLeftOut {
		return a.age
	}
	t.arrivals++
	return t.arrivals
}

// chargeOf adds what the table keeps of a row to what its contents do.
func (t *table) chargeOf(id string, at int32, c cost) charge {
	audience := t.audiences.list[at]
	share := audience.bytes() / audience.rows
	c.bytes += rowBytes + allocated(len(id)) + share
	c.excess += max(0, share-ordinaryAudienceBytes)
	return charge{cost: c, audience: at, isPrivate: audience.isPrivate()}
}

// hasRoomFor measures the rows again before it refuses, if many were priced as the first to have their words.
func (t *table) hasRoomFor(c charge) bool {
	if !t.ledger.fits(c, t.limits) && t.unmeasured > len(t.slots)/4 {
		t.recount()
	}
	return t.ledger.fits(c, t.limits)
}

func (t *table) admit(id string, a account, cut []string) {
	slot := takeSlot(&t.rows, &t.free)
	if int(slot) == len(t.accounts) {
		t.accounts = append(t.accounts, account{})
	}
	t.slots[id] = slot
	t.rows[slot] = row{id: id, audience: a.audience}
	t.accounts[slot] = a
	t.ledger.add(a.charge)
	t.unmeasured++
	t.contents.store(int(slot))
	if cut == nil {
		return
	}
	if t.cut == nil {
		t.cut = map[string][]string{}
	}
	t.cut[id] = cut
}

// recount draws up the ledger anew, since what rows share costs each more as others go.
func (t *table) recount() {
	costOf := t.contents.measure()
	t.ledger = ledger{}
	t.unmeasured = 0
	for id, slot := range t.slots {
		t.accounts[slot].charge = t.chargeOf(id, t.rows[slot].audience, costOf(int(slot)))
		t.ledger.add(t.accounts[slot].charge)
	}
}

// tidy also counts again once every row could have been replaced, so that prices cannot drift.
func (t *table) tidy() {
	hasFreed := t.contents.tidy()
	if hasFreed || t.unmeasured > len(t.slots)+minDead {
		t.recount()
	}
}

// takeSlot returns a free place in a list, which it extends if there is none.
func takeSlot[T any](list *[]T, free *[]int32) int32 {
	if last := len(*free) - 1; last >= 0 {
		slot := (*free)[last]
		*free = (*free)[:last]
		return slot
	}
	var zero T
	*list = append(*list, zero)
	return int32(len(*list) - 1) //nolint:gosec // memory ends first
}

// Delete implements [follow.Sink].
func (t *table) Delete(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remove(id)
	t.tidy()
}

// Keep implements [follow.Sink].
func (t *table) Keep(exists func(id string) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id := range t.slots {
		if !exists(id) {
			t.remove(id)
		}
	}
	for id := range t.leftOut {
		if !exists(id) {
			t.remove(id)
		}
	}
	t.tidy()
}

// remove forgets a row, whether it is in or left out.
func (t *table) remove(id string) {
	if a, isLeftOut := t.leftOut[id]; isLeftOut {
		t.audiences.leave(a.audience)
		t.leftOutBytes -= a.listedBytes
		t.changed = true
		delete(t.leftOut, id)
		if len(t.leftOut) == 0 {
			t.leftOut = nil // A map keeps the room of what is deleted from it.
		}
		return
	}
	slot, isIn := t.slots[id]
	if !isIn {
		return
	}
	t.ledger.subtract(t.accounts[slot].charge)
	t.audiences.leave(t.rows[slot].audience)
	t.contents.clear(int(slot), t.accounts[slot].bytes)
	t.rows[slot] = row{audience: noAudience}
	t.free = append(t.free, slot)
	t.changed = true
	delete(t.slots, id)
	delete(t.cut, id)
}
