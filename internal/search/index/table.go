// Package index holds the embedded search indexes: copies of a class in memory, which follow its
// changes. An index may be stale, so it only suggests rows. Whoever asks must then read them under
// the caller's View, which is the barrier.
package index

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/follow"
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
}

// SourceOf returns the Source of a View's class, which is the same for every caller.
func SourceOf(view *security.View, maxRows int) Source {
	tenant, _ := view.TenantScope()
	return Source{view.Class(), mongolayout.Column(security.Path{Field: tenant}), maxRows}
}

// contents is what one kind of index keeps of each row, by slot. Slots are small and are reused.
type contents interface {
	// read takes a row in hand, and reports whether it has anything to index. Searches go on meanwhile.
	read(row bson.Raw) bool
	// store puts the row in hand in a slot, in place of what was there.
	store(slot int)
	clear(slot int)
}

// table is what every kind of index has: its rows, who can read them, and their freshness.
type table struct {
	source   Source
	contents contents
	follower *follow.Follower

	mu        sync.RWMutex
	rows      []row
	slots     map[string]int32
	free      []int32
	audiences audiences
	// overflowed stays set, since the rows that were turned away will not come again.
	overflowed bool
}

type row struct {
	id       string
	audience int32
}

// follow starts filling the table from the columns that its contents read.
func (t *table) follow(e *entry, columns, stamps []string) {
	t.slots = map[string]int32{}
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

// Ready waits a little for the first load, and says why the index cannot be searched, if so. It
// tells a caller no count, which would include rows outside their view.
func (t *table) Ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, firstLoadWait)
	defer cancel()
	err := t.follower.Ready(ctx)
	t.mu.RLock()
	defer t.mu.RUnlock()
	switch {
	case t.overflowed:
		cause := fmt.Errorf("class %s has more than %d rows to index: raise max_rows, or use Atlas",
			t.source.Class, t.source.MaxRows)
		refusal := fault.SearchIndex.Outage(cause)
		refusal.Message = "Class " + t.source.Class + " is too large for this server's search index. " +
			"The operator can raise max_rows."
		return refusal
	case errors.Is(err, follow.ErrLoading):
		refusal := fault.Errorf(fault.Unavailable,
			"The search index of class %s is still loading. Try again shortly.", t.source.Class)
		refusal.RetryAfter = loadRetryAfter
		return refusal
	}
	return err
}

// Put implements [follow.Sink].
func (t *table) Put(_ context.Context, id string, stored bson.Raw) error {
	if !t.contents.read(stored) {
		t.Delete(id)
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	slot, known := t.slots[id]
	switch {
	case known:
		t.audiences.leave(t.rows[slot].audience)
	case len(t.slots) >= t.source.MaxRows:
		t.overflowed = true
		return nil
	default:
		slot = takeSlot(&t.rows, &t.free)
		t.slots[id] = slot
		t.rows[slot].id = id
	}
	t.rows[slot].audience = t.audiences.join(stored, t.source.Tenant)
	t.contents.store(int(slot))
	return nil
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
}

func (t *table) remove(id string) {
	slot, known := t.slots[id]
	if !known {
		return
	}
	t.audiences.leave(t.rows[slot].audience)
	t.contents.clear(int(slot))
	t.rows[slot] = row{audience: noAudience}
	t.free = append(t.free, slot)
	delete(t.slots, id)
}

// Selection picks the slots that a search looks at. It is called under the table's lock.
type Selection func(t *table) []int32

// Readable selects the rows that a View's ACL and tenant rules admit, as the index last saw them.
// The View's other rules may admit fewer.
func Readable(view *security.View) Selection {
	return func(t *table) []int32 {
		admitted := t.audiences.admittedBy(view)
		count := 0
		for i, audience := range t.audiences.list {
			if admitted[i] {
				count += audience.rows
			}
		}
		slots := make([]int32, 0, count)
		for slot, r := range t.rows {
			if r.audience != noAudience && admitted[r.audience] {
				slots = append(slots, int32(slot))
			}
		}
		return slots
	}
}

// Only selects the rows with these ids.
func Only(ids []string) Selection {
	return func(t *table) []int32 {
		var slots []int32
		for _, id := range ids {
			if slot, known := t.slots[id]; known {
				slots = append(slots, slot)
			}
		}
		slices.Sort(slots)
		return slots
	}
}
