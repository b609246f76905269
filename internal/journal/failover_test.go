package journal

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

// snapshot returns a step that takes the store back to where it is.
func (r *records) snapshot(t *testing.T) (goBack func()) {
	earlier := store.NewMemory()
	for _, name := range r.names {
		value, found, err := r.current().Get(t.Context(), name)
		check(t, err)
		if found {
			check(t, earlier.Set(t.Context(), name, value, time.Hour))
		}
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.memory = earlier
	}
}

func TestAKeyThatGoesBackToItsClaimIsNotFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newRecords().newNode()
		claim, _, err := n.Claim(t.Context(), annsKey, "d")
		check(t, err)
		goBack := n.shared.snapshot(t)
		check(t, claim.Send(t.Context()))
		claim.Finish(t.Context(), Outcome{})
		goBack()
		again, use, err := n.Claim(t.Context(), annsKey, "d")
		if again != nil || !use.Sent || err != nil {
			t.Errorf("the repeat got %v, %+v, %v", again, use, err)
		}
	})
}

func TestAChangeThatGoesBackIsNotCarriedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newRecords().newNode()
		work := n.begin(t)
		goBack := n.shared.snapshot(t)
		work.Next = 1
		check(t, work.Save(t.Context()))
		work.Release()
		work, err := n.Take(t.Context(), "ann", "c1")
		check(t, err)
		work.Release()

		goBack()
		time.Sleep(leaseTime)
		work, err = n.Take(t.Context(), "ann", "c1")
		if work != nil || err == nil || !strings.Contains(err.Error(), "cannot be carried on") {
			t.Errorf("got %v, %v", work, err)
		}
	})
}

func TestAChangeWhoseFirstWriteGotNoAnswerCanBeBegunAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newRecords().newNode()
		n.set(false, true)
		if _, err := n.Begin(t.Context(), "ann", Change{ID: "c1", Started: time.Now()}, nil, 0); err == nil {
			t.Fatal("a write with no answer succeeded")
		}
		time.Sleep(2 * renewInterval)
		n.begin(t).Release()
	})
}

// recovering is a node whose store has failed until a given time.
type recovering struct {
	*node
	until time.Time
}

func (r recovering) LastFailure() time.Time { return r.until }

func TestAfterAnOutageAHolderHasTimeToSayWhatItSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newRecords()
		holder, other := shared.newNode(), shared.newNode()
		work := holder.begin(t)
		work.Next, work.Pending = 1, []Entry{{}}
		check(t, work.Save(t.Context()))
		holder.set(true, false)
		work.Pending, work.Changed = nil, 1
		work.Release()
		time.Sleep(3 * leaseTime)

		storage := *other.storage.Load()
		storage.Durable = recovering{node: other, until: time.Now()}
		other.Attach(storage)
		if early, err := other.Take(t.Context(), "ann", "c1"); early != nil || err != nil {
			t.Fatalf("the change was taken over at once: %v", err)
		}
		holder.set(false, false)
		time.Sleep(2 * renewInterval)
		taken, err := other.Take(t.Context(), "ann", "c1")
		check(t, err)
		defer taken.Release()
		if taken.Changed != 1 || taken.Unknown != 0 {
			t.Errorf("%d changed and %d unknown", taken.Changed, taken.Unknown)
		}
	})
}

// mute is a store whose messages do not go out.
type mute struct{ store.Store }

func (mute) Publish(context.Context, string, []byte) (bool, error) { return false, errCut }

func TestNoBatchIsSentUntilOtherNodesAreToldOfIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newRecords().newNode()
		work := n.begin(t)
		working := *n.storage.Load()
		broken := working
		broken.Shared = mute{working.Shared}
		n.Attach(broken)
		if err := work.Save(t.Context()); err == nil {
			t.Error("a save that was not announced succeeded")
		}
		work.Release()

		n.Attach(working)
		work, err := n.Take(t.Context(), "ann", "c1")
		check(t, err)
		check(t, work.Save(t.Context()))
		work.Release()
	})
}
