package node

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyserver/certmagic"
)

func TestStoredGrantsSwapOnceAndAreSwept(t *testing.T) {
	ctx, storage := t.Context(), &certmagic.FileStorage{Path: t.TempDir()}
	// Two configs share the storage during a reload.
	configs := [2]*Records{}
	for i := range configs {
		configs[i] = NewGrants(ctx, storage, slog.Default())
		configs[i].sweeps.Do(func() {}) // the test sweeps by itself
	}
	var winners atomic.Int32
	var racers sync.WaitGroup
	for i := range 8 {
		racers.Go(func() {
			swapped, err := configs[i%2].Swap(ctx, "a:live", nil, []byte("value"), time.Hour)
			if err != nil {
				t.Error(err)
			} else if swapped {
				winners.Add(1)
			}
		})
	}
	racers.Wait()
	if winners.Load() != 1 {
		t.Errorf("%d swaps won", winners.Load())
	}

	grants := configs[0]
	if swapped, err := grants.Swap(ctx, "a:expired", nil, []byte("value"), -time.Second); !swapped || err != nil {
		t.Fatal(swapped, err)
	}
	if _, found, err := grants.Get(ctx, "a:expired"); found || err != nil {
		t.Errorf("an expired record: found %t, %v", found, err)
	}
	grants.sweep(ctx)
	left, err := storage.List(ctx, grantsFolder, false)
	if err != nil || len(left) != 1 || left[0] != grants.pathOf("a:live") {
		t.Errorf("the sweep left %v (%v)", left, err)
	}

	if err := storage.Store(ctx, grants.pathOf("a:live"), []byte("{")); err != nil {
		t.Fatal(err)
	}
	if _, _, err := grants.Get(ctx, "a:live"); err == nil {
		t.Error("a damaged record passed for a missing one")
	}
}
