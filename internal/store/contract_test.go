package store

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// testContract checks what every Store promises. It uses the real clock and allows for
// asynchronous delivery, so that a store on a server passes it too.
func testContract(t *testing.T, open func(*testing.T) Store) {
	t.Helper()
	for name, check := range map[string]func(*testing.T, Store){
		"values are copied and replaced":   checkValues,
		"keys expire":                      checkExpiry,
		"one concurrent Add wins":          checkAdd,
		"Swap needs the old value":         checkSwap,
		"a pool has so many slots":         checkPool,
		"a budget admits its limit":        checkLimit,
		"a refusal spends nothing":         checkRefusal,
		"messages reach their topic":       checkBus,
		"bad lifetimes and costs fail":     checkBadInput,
		"nothing works after Close":        checkClosed,
		"a cancelled context does nothing": checkCancelled,
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t)
			t.Cleanup(func() { must(t, s.Close()) })
			check(t, s)
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func get(t *testing.T, s Store, key string) (string, bool) {
	t.Helper()
	value, found, err := s.Get(t.Context(), key)
	must(t, err)
	return string(value), found
}

func spend(t *testing.T, s Store, key string, cost, limit int, window time.Duration) time.Duration {
	t.Helper()
	wait, err := s.Spend(t.Context(), key, cost, limit, window)
	must(t, err)
	return wait
}

// successes runs try 50 times at once, and counts the runs that return true.
func successes(t *testing.T, try func() (bool, error)) int64 {
	t.Helper()
	var count atomic.Int64
	var group sync.WaitGroup
	for range 50 {
		group.Go(func() {
			if ok, err := try(); err != nil {
				t.Error(err)
			} else if ok {
				count.Add(1)
			}
		})
	}
	group.Wait()
	return count.Load()
}

func checkValues(t *testing.T, s Store) {
	spend(t, s, "k", 1, 1, time.Hour)
	if _, found := get(t, s, "k"); found {
		t.Fatal("found a value that was never set")
	}
	value := []byte("one")
	must(t, s.Set(t.Context(), "k", value, time.Hour))
	value[0] = 'X'
	if got, _ := get(t, s, "k"); got != "one" {
		t.Errorf("got %q, want one", got)
	}
	must(t, s.Set(t.Context(), "k", nil, time.Hour))
	if got, found := get(t, s, "k"); got != "" || !found {
		t.Errorf("got %q, %v, want an empty value", got, found)
	}
}

func checkExpiry(t *testing.T, s Store) {
	const ttl = 20 * time.Millisecond
	must(t, s.Set(t.Context(), "k", []byte("v"), ttl))
	spend(t, s, "k", 1, 1, ttl)
	eventually(t, "the value expires", func() bool { _, found := get(t, s, "k"); return !found })
	eventually(t, "the budget recovers", func() bool { return spend(t, s, "k", 1, 1, ttl) == 0 })
	if added, err := s.Add(t.Context(), "k", nil, time.Hour); !added {
		t.Errorf("Add of an expired key: %v, %v", added, err)
	}
}

func checkAdd(t *testing.T, s Store) {
	if n := successes(t, func() (bool, error) { return s.Add(t.Context(), "k", nil, time.Hour) }); n != 1 {
		t.Errorf("%d callers added the key", n)
	}
}

func checkLimit(t *testing.T, s Store) {
	n := successes(t, func() (bool, error) {
		wait, err := s.Spend(t.Context(), "a", 1_000_000, 7_000_000, time.Hour)
		return wait == 0, err
	})
	if n != 7 {
		t.Errorf("admitted %d, want 7", n)
	}
	if spend(t, s, "b", 1, 1, time.Hour) != 0 {
		t.Error("one key spent another's budget")
	}
}

func checkRefusal(t *testing.T, s Store) {
	for _, step := range []struct {
		cost     int
		admitted bool
	}{{11, false}, {8, true}, {3, false}, {2, true}, {1, false}} {
		wait := spend(t, s, "k", step.cost, 10, time.Hour)
		if (wait == 0) != step.admitted || wait < 0 || wait > time.Hour {
			t.Errorf("cost %d: wait %v, want admitted %v", step.cost, wait, step.admitted)
		}
	}
}

func checkBus(t *testing.T, s Store) {
	subscribe := func(topic string) (chan string, func()) {
		inbox := make(chan string, 4)
		stop, err := s.Subscribe(t.Context(), topic, func(message []byte) { inbox <- string(message) })
		must(t, err)
		t.Cleanup(stop)
		return inbox, stop
	}
	publish := func(topic, message string, want bool) {
		if heard, err := s.Publish(t.Context(), topic, []byte(message)); err != nil || heard != want {
			t.Fatalf("publishing %s to %s: heard %v, %v", message, topic, heard, err)
		}
	}
	publish("a", "0", false)
	leaver, leave := subscribe("a")
	stayer, _ := subscribe("a")
	other, _ := subscribe("b")
	publish("a", "1", true)
	eventually(t, "both subscribers hear", func() bool { return len(leaver) == 1 && len(stayer) == 1 })
	leave()
	publish("a", "2", true)
	eventually(t, "the remaining subscriber hears", func() bool { return len(stayer) == 2 })
	if got := <-stayer + <-stayer; got != "12" || len(leaver) != 1 || len(other) != 0 {
		t.Errorf("heard %q; %d after leaving; %d on another topic", got, len(leaver)-1, len(other))
	}
}

func checkBadInput(t *testing.T, s Store) {
	_, window := s.Spend(t.Context(), "k", 1, 1, 0)
	_, cost := s.Spend(t.Context(), "k", -1, 1, time.Hour)
	if ttl := s.Set(t.Context(), "k", nil, 0); ttl == nil || window == nil || cost == nil {
		t.Errorf("zero ttl: %v; zero window: %v; negative cost: %v", ttl, window, cost)
	}
}

func checkClosed(t *testing.T, s Store) {
	must(t, s.Close())
	checkAllFail(t.Context(), t, s, ErrClosed)
}

func checkCancelled(t *testing.T, s Store) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	checkAllFail(ctx, t, s, context.Canceled)
}

func checkAllFail(ctx context.Context, t *testing.T, s Store, want error) {
	t.Helper()
	_, _, getErr := s.Get(ctx, "k")
	_, addErr := s.Add(ctx, "k", nil, time.Hour)
	_, spendErr := s.Spend(ctx, "k", 1, 1, time.Hour)
	_, subscribeErr := s.Subscribe(ctx, "k", func([]byte) {})
	_, publishErr := s.Publish(ctx, "k", nil)
	_, swapErr := s.Swap(ctx, "k", nil, nil, time.Hour)
	_, holdErr := s.Hold(ctx, "k", "m", 1, time.Hour)
	for name, err := range map[string]error{
		"Get": getErr, "Add": addErr, "Spend": spendErr, "Subscribe": subscribeErr,
		"Set": s.Set(ctx, "k", nil, time.Hour), "Publish": publishErr,
		"Swap": swapErr, "Hold": holdErr, "Release": s.Release(ctx, "k", "m"),
	} {
		if !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}
