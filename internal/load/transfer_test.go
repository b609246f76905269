package load

import (
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// bodiesAdmitted starts bodies of one owner, up to 1,000, and returns how many were not refused.
func bodiesAdmitted(t *testing.T, c *Controller, owner string, length int64) int {
	t.Helper()
	const most = 1000
	for n := range most {
		_, ticket := c.Open(t.Context(), owner, nil)
		t.Cleanup(ticket.Close)
		if owner == "token" {
			ticket.Trust()
		}
		if _, err := ticket.StartBody(length); err != nil {
			if fault.LimitOf(err) != fault.LimitMemory {
				t.Errorf("the refusal is %v", err)
			}
			return n
		}
	}
	return most
}

func TestAnOwnerHasFewTransfersAtOnce(t *testing.T) {
	c := NewController()
	c.SetLimits(Limits{Calls: 1000, Streams: 1, Memory: 64 << 20, HeavyQueries: 1})
	steps := []struct {
		owner  string
		length int64
		want   int
	}{
		{"ann", 1 << 20, 16},
		{"ann", 100, 250 - 16},
		{"bob", 0, 250},
		{"cat", 20 << 20, 1},
		{"token", 1 << 20, 1000},
	}
	for _, step := range steps {
		if got := bodiesAdmitted(t, c, step.owner, step.length); got != step.want {
			t.Errorf("%s has %d bodies of %d bytes, want %d", step.owner, got, step.length, step.want)
		}
	}
}

func TestUnreadRepliesCountUntilTheyEnd(t *testing.T) {
	c := newTestController()
	var end func()
	for range minTransfers {
		_, ticket := c.Open(t.Context(), "ann", nil)
		defer ticket.Close()
		end = ticket.StartReply()
	}
	if got := bodiesAdmitted(t, c, "ann", 0); got != 0 {
		t.Errorf("%d bodies were admitted beside the replies", got)
	}
	end()
	if got := bodiesAdmitted(t, c, "ann", 0); got != 1 {
		t.Errorf("%d bodies were admitted once a reply had ended", got)
	}
}

func TestOnlyAFewRefusalsOfAnOwnerAreDelayedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newTestController()
		for range 2 {
			var delayed atomic.Int64
			var refusals sync.WaitGroup
			began := time.Now()
			for range 100 {
				refusals.Go(func() {
					_, ticket := c.Open(t.Context(), "ann", nil)
					defer ticket.Close()
					ticket.DelayRefusal()
					delayed.Add(int64(time.Since(began) / refusalDelay))
				})
			}
			refusals.Wait()
			if got := delayed.Load(); got != maxDelayed {
				t.Errorf("%d refusals were delayed", got)
			}
		}
	})
}

func TestRefusalsPastTheFirstFewAreHeldLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewController()
		var mu sync.Mutex
		byWait := map[time.Duration]int{}
		var all sync.WaitGroup
		for range maxHeld + 5 {
			all.Go(func() {
				_, ticket := c.Open(t.Context(), "address", nil)
				defer ticket.Close()
				began := time.Now()
				ticket.HoldRefusal(t.Context())
				mu.Lock()
				defer mu.Unlock()
				byWait[time.Since(began)]++
			})
		}
		all.Wait()
		const few = int(refusalDelay/holdSpacing) + 1
		want := map[time.Duration]int{refusalDelay: few, 0: 5}
		for ahead := few; ahead < maxHeld; ahead++ {
			want[time.Duration(ahead)*holdSpacing] = 1
		}
		if !maps.Equal(byWait, want) {
			t.Errorf("the refusals waited %v, want %v", byWait, want)
		}
	})
}
