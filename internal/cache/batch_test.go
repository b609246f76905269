package cache

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestKeysThatWaitAreLookedUpTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 1000
		var lookUps atomic.Int64
		b := NewBatcher(time.Minute, func(_ context.Context, keys []string) (map[string]string, error) {
			lookUps.Add(1)
			time.Sleep(time.Second)
			found := map[string]string{}
			for _, key := range keys {
				found[key] = "value of " + key
			}
			delete(found, "7")
			return found, nil
		})
		var all sync.WaitGroup
		for n := range keys {
			all.Go(func() {
				key := strconv.Itoa(n)
				value, found, err := b.Get(t.Context(), key)
				if err != nil || found != (n != 7) || found && value != "value of "+key {
					t.Errorf("%s: got %q, %t, %v", key, value, found, err)
				}
			})
		}
		all.Wait()
		if got := lookUps.Load(); got < keys/maxBatch || got > keys/maxBatch+batchWorkers {
			t.Errorf("%d look-ups", got)
		}
	})
}

func TestTheTimeoutOfAQueuedLookUpCountsFromItsStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewQueue(2, 2*time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), 10500*time.Millisecond)
		defer cancel()
		var served, crowdedOut atomic.Int64
		var all sync.WaitGroup
		for range 30 {
			all.Go(func() {
				_, err := InTurn(ctx, q, func(ctx context.Context) (struct{}, error) {
					time.Sleep(time.Second)
					return struct{}{}, ctx.Err()
				})
				if err == nil {
					served.Add(1)
				}
				if errors.Is(err, ErrQueued) {
					crowdedOut.Add(1)
				}
			})
		}
		all.Wait()
		if served.Load() != 20 || crowdedOut.Load() != 8 {
			t.Errorf("%d were served and %d crowded out", served.Load(), crowdedOut.Load())
		}
	})
}
