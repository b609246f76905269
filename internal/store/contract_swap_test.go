package store

import (
	"crypto/rand"
	"testing"
	"time"
)

func checkSwap(t *testing.T, s Store) {
	one, two, empty := []byte("one"), []byte("two"), []byte{}
	for i, step := range []struct {
		old, next []byte
		swaps     bool
	}{
		{one, two, false}, {empty, two, false}, {nil, one, true}, {nil, two, false}, {two, nil, false},
		{one, empty, true}, {nil, one, false}, {empty, nil, true}, {nil, nil, true}, {nil, two, true},
	} {
		swapped, err := s.Swap(t.Context(), "k", step.old, step.next, time.Hour)
		if err != nil || swapped != step.swaps {
			t.Fatalf("step %d: got %v, %v", i, swapped, err)
		}
	}
	if n := successes(t, func() (bool, error) { return s.Swap(t.Context(), "k", two, nil, 0) }); n != 1 {
		t.Errorf("%d callers took one value", n)
	}
	if got, found := get(t, s, "k"); found {
		t.Errorf("%q was left behind", got)
	}
}

func checkPool(t *testing.T, s Store) {
	hold := func(pool, member string, ttl time.Duration) bool {
		held, err := s.Hold(t.Context(), pool, member, 2, ttl)
		must(t, err)
		return held
	}
	for _, member := range []string{"a", "b", "a"} {
		if !hold("p", member, time.Hour) {
			t.Fatal("a pool of two must take two members, and renew them")
		}
	}
	if hold("p", "c", time.Hour) {
		t.Fatal("a pool of two took a third member")
	}
	must(t, s.Release(t.Context(), "p", "a"))
	must(t, s.Release(t.Context(), "p", "never held"))
	if !hold("p", "c", 20*time.Millisecond) {
		t.Fatal("a released slot was not free")
	}
	eventually(t, "a slot expires", func() bool { return hold("p", "d", time.Hour) })
	if hold("p", "c", time.Hour) {
		t.Error("an expired member renewed its slot in a full pool")
	}
	if n := successes(t, func() (bool, error) { return s.Hold(t.Context(), "q", rand.Text(), 7, time.Hour) }); n != 7 {
		t.Errorf("%d members got one of 7 slots", n)
	}
}
