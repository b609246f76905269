package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

// A node's link to the records can be cut, before or after a write takes effect.
type node struct {
	*Journal
	shared *records

	mu                   sync.Mutex
	isCut, losesOneReply bool
}

// records is one store that the nodes share, and all that was ever written to it.
type records struct {
	mu      sync.Mutex
	memory  *store.Memory
	written []byte
	names   []string
}

func newRecords() *records { return &records{memory: store.NewMemory()} }

func (r *records) current() *store.Memory {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.memory
}

func (r *records) loseAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.memory = store.NewMemory()
}

func (r *records) newNode() *node {
	n := &node{Journal: New(time.Hour), shared: r}
	secret := func() []byte { return []byte("secret") }
	n.Attach(Storage{Durable: n, Shared: store.NewMemory(), Secret: secret, Witness: NewWitness()})
	return n
}

var errCut = errors.New("the link is cut")

func (n *node) set(isCut, losesOneReply bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.isCut, n.losesOneReply = isCut, losesOneReply
}

func (n *node) Get(ctx context.Context, key string) ([]byte, bool, error) {
	return n.shared.current().Get(ctx, key)
}

func (n *node) Swap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.isCut {
		return false, errCut
	}
	swapped, err := n.shared.current().Swap(ctx, key, old, next, ttl)
	n.shared.mu.Lock()
	defer n.shared.mu.Unlock()
	n.shared.written = append(append(n.shared.written, key...), next...)
	n.shared.names = append(n.shared.names, key)
	if n.losesOneReply {
		n.losesOneReply = false
		return false, errCut
	}
	return swapped, err
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var annsKey = Key{Owner: "ann", Name: "her-key"}

func (n *node) begin(t *testing.T) *Work {
	t.Helper()
	change := Change{ID: "c1", Kind: Update, Started: time.Now(), UndoUntil: time.Now().Add(time.Hour), Matched: 2}
	work, err := n.Begin(t.Context(), "ann", change, &Plan{Targets: []Target{{ID: "a"}, {ID: "b"}}}, 0)
	check(t, err)
	return work
}

func TestAKeyWhoseHolderDiesIsFreeOnlyIfNothingWasSent(t *testing.T) {
	for _, wasSent := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			shared := newRecords()
			first, second := shared.newNode(), shared.newNode()
			claim, _, err := first.Claim(t.Context(), annsKey, "d")
			check(t, err)
			if wasSent {
				check(t, claim.Send(t.Context()))
			}
			first.set(true, false)
			again, use, err := second.Claim(t.Context(), annsKey, "d")
			check(t, err)
			if (again == nil) != wasSent || use.Sent != wasSent || use.Outcome != nil {
				t.Errorf("sent %t: the repeat got %v and %+v", wasSent, again, use)
			}
			first.set(false, false)
			if !wasSent {
				if err := claim.Send(t.Context()); !errors.Is(err, ErrTakenOver) {
					t.Errorf("a holder who woke up may send: %v", err)
				}
				again.Abandon()
			}
			claim.Abandon()
		})
	}
}

func TestAKeyLastsADayAndOutlastsAStoreThatLosesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newRecords()
		n := shared.newNode()
		claim, _, err := n.Claim(t.Context(), annsKey, "d")
		check(t, err)
		check(t, claim.Send(t.Context()))
		claim.Finish(t.Context(), Outcome{Result: []byte(`{"a":1}`)})

		time.Sleep(keyLifetime - time.Hour)
		_, use, err := n.Claim(t.Context(), annsKey, "d")
		if err != nil || string(use.Outcome.Result) != `{"a":1}` {
			t.Errorf("the repeat got %+v, %v", use, err)
		}
		shared.loseAll()
		again, use, err := n.Claim(t.Context(), annsKey, "d")
		if err != nil || again != nil || !use.Sent {
			t.Errorf("a lost key gave %v, %+v, %v", again, use, err)
		}
		time.Sleep(time.Hour)
		again, _, err = n.Claim(t.Context(), annsKey, "other")
		check(t, err)
		again.Abandon()
	})
}

func TestWhoeverTakesAChangeOverDoubtsItsPendingRows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newRecords()
		first, second := shared.newNode(), shared.newNode()
		work := first.begin(t)
		work.Next, work.Pending = 1, []Entry{{Row: Row{ID: "a"}}}
		check(t, work.Save(t.Context()))

		time.Sleep(10 * leaseTime)
		if taken, err := second.Take(t.Context(), "ann", "c1"); taken != nil || err != nil {
			t.Fatalf("a change whose holder lives was taken: %v", err)
		}
		first.set(true, false)
		time.Sleep(leaseTime + time.Second)
		taken, err := second.Take(t.Context(), "ann", "c1")
		check(t, err)
		if taken.Next != 1 || taken.Unknown != 1 || len(taken.Pending) != 0 {
			t.Errorf("it was taken over as %+v", taken.Change)
		}
		first.set(false, false)
		if err := work.Save(t.Context()); !errors.Is(err, ErrTakenOver) {
			t.Errorf("the first holder may go on: %v", err)
		}
		work.Release()
		taken.Release()
	})
}

func TestAHolderSurvivesALostReplyAndALostStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newRecords()
		n := shared.newNode()
		work := n.begin(t)
		n.set(false, true)
		if work.Save(t.Context()) == nil {
			t.Error("a write with no reply passed for one that was made")
		}
		check(t, work.Save(t.Context()))

		shared.loseAll()
		n.set(true, false)
		work.Changed = 2
		work.Release()
		n.set(false, false)
		time.Sleep(leaseTime)
		change, err := n.Load(t.Context(), "ann", "c1")
		if err != nil || change == nil || change.Changed != 2 {
			t.Errorf("the store has %+v, %v", change, err)
		}
	})
}

func TestRecordsAreSealedAndExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newRecords()
		n := shared.newNode()
		work := n.begin(t)
		work.AddChanged(Entry{Row: Row{ID: "a"}, Fields: []Field{{Name: "salary", Before: []byte("null")}}})
		work.Release()
		if bytes.Contains(shared.written, []byte("salary")) {
			t.Error("a field is in the clear")
		}
		if other, err := n.Load(t.Context(), "bob", "c1"); other != nil || err != nil {
			t.Errorf("another owner got %+v, %v", other, err)
		}
		change, err := n.Load(t.Context(), "ann", "c1")
		check(t, err)
		entries, err := n.Entries(t.Context(), "ann", change, 0)
		check(t, err)
		if field := entries[0].Fields[0]; string(field.Before) != "null" || field.After != nil {
			t.Errorf("null and no value came back as %+v", field)
		}
		time.Sleep(time.Hour + undoGrace + time.Second)
		if _, err := n.Entries(t.Context(), "ann", change, 0); err == nil {
			t.Error("old values outlast the window")
		}

		check(t, shared.memory.Set(t.Context(), shared.names[0], []byte{formatVersion + 1}, time.Hour))
		if _, err := n.Load(t.Context(), "ann", "c1"); err == nil {
			t.Error("a newer record passed for a missing one")
		}
	})
}

func TestNoFewOwnersCanFillTheJournal(t *testing.T) {
	j := New(time.Hour)
	room := j.durableQuota()
	for greedy := range 40 {
		var err error
		for err == nil {
			err = j.spend(t.Context(), room, fmt.Sprint(greedy), 4<<20)
		}
		if fault.LimitOf(err) != fault.LimitJournal {
			t.Fatalf("got %v", err)
		}
	}
	check(t, j.spend(t.Context(), room, "ann", 512<<10))
}

func TestAFullQuotaStopsAChangeAndNoUndo(t *testing.T) {
	j := New(time.Hour)
	for _, bytes := range []int{1 << 20, 1} {
		var full error
		for full == nil {
			full = j.spend(t.Context(), j.durableQuota(), "ann", bytes)
		}
	}
	for id, wantsRoom := range map[string]bool{"c1": true, UndoID("c1"): false} {
		claim, _, err := j.Claim(t.Context(), Key{Owner: "ann", Name: id}, "d")
		check(t, err)
		if err := claim.Delegate(t.Context(), id); (err != nil) != wantsRoom {
			t.Errorf("the key of %s gave %v", id, err)
		}
		claim.Abandon()
	}
}

func TestAKeyThatCannotBeStoredSaysHowToGoWithout(t *testing.T) {
	n := newRecords().newNode()
	n.set(true, false)
	_, _, err := n.Claim(t.Context(), annsKey, "d")
	if err == nil || !strings.Contains(fault.AsError(err).Message, "without idempotency_key") {
		t.Errorf("got %v", err)
	}
}
