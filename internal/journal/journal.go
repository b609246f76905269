// Package journal remembers changes: what each idempotency key gave, how far a change of many rows has
// come, and what rows held before. Every record is sealed, has a version, expires, and counts towards
// its owner's quota.
//
// It keeps the books, and must not read or change a row, or decide who may.
package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

// Records is the part of a [store.Store] that Caddy's storage can stand in for.
type Records interface {
	Get(ctx context.Context, key string) (value []byte, found bool, err error)
	Swap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (swapped bool, err error)
}

// Storage is where a Journal keeps things.
type Storage struct {
	// Durable should outlast a restart.
	Durable Records
	// Shared counts quotas, and holds what is of use only beside a pending approval.
	Shared store.Store
	// Secret returns nil while the nodes have not agreed on one.
	Secret  func() []byte
	Witness *Witness
}

// A Journal is safe for concurrent use.
type Journal struct {
	storage atomic.Pointer[Storage]
	// undoWindow is zero if nothing is kept for an undo.
	undoWindow time.Duration
	indexTurns indexTurns
}

// New returns a Journal in this process's memory.
func New(undoWindow time.Duration) *Journal {
	memory := store.NewMemory()
	secret := []byte(rand.Text())
	j := &Journal{undoWindow: undoWindow}
	j.Attach(Storage{Durable: memory, Shared: memory, Secret: func() []byte { return secret }, Witness: NewWitness()})
	return j
}

// Attach moves the Journal to another Storage. Call it before the Journal is used.
func (j *Journal) Attach(storage Storage) { j.storage.Store(&storage) }

// outage is the error of a Journal that cannot be read or written.
func outage(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	failure := fault.Journal.Outage(err)
	if !errors.Is(err, store.ErrFull) {
		return failure
	}
	failure.Message = "The journal of changes is full. Try again later."
	return fault.LimitJournal.Mark(failure)
}

// A quota bounds the bytes that are written in a window, which is as long as they are kept.
type quota struct {
	name string
	// own is for one owner and all is for all of them, both in KiB.
	own, all int
	// kept is the part of all that is only for owners who have used no more than little, both in KiB.
	kept, little int
	window       time.Duration
}

const kibibyte = 1 << 10

func (j *Journal) durableQuota() quota {
	window := max(keyLifetime, j.undoWindow)
	return quota{name: "durable", own: 64 << 10, all: 1 << 20, kept: 256 << 10, little: 1 << 10, window: window}
}

// spend counts bytes towards a quota. The last part of the whole is kept for owners who have used
// little, so that it takes many of them to fill it.
func (j *Journal) spend(ctx context.Context, q quota, owner string, bytes int) error {
	shared := j.storage.Load().Shared
	prefix := "journal:v1:quota:" + q.name
	cost := bytes/kibibyte + 1
	if cost > q.own {
		return fault.LimitJournal.Errorf(fault.InvalidArgument, "This change needs %d MiB of the journal, "+
			"and one caller has %d MiB. Change fewer rows or smaller values.", cost>>10, q.own>>10)
	}
	wait, err := shared.Spend(ctx, prefix+":own:"+owner, cost, q.own, q.window)
	if err != nil {
		return outage(ctx, err)
	}
	if wait > 0 {
		return fault.LimitJournal.Refusal(wait,
			"Your recent changes fill your %d MiB of the journal. Change less, or try again later.", q.own>>10)
	}
	waitAsNew, err := shared.Spend(ctx, prefix+":new:"+owner, cost, q.little, q.window)
	if err != nil {
		return outage(ctx, err)
	}
	limit := q.all
	if waitAsNew > 0 {
		limit -= q.kept
	}
	wait, err = shared.Spend(ctx, prefix, cost, limit, q.window)
	if err != nil {
		return outage(ctx, err)
	}
	if wait > 0 {
		return fault.LimitJournal.Refusal(wait, "The journal of changes is full. Change less, or try again later.")
	}
	return nil
}
