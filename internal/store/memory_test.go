package store

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"
)

func TestMemoryKeepsTheContract(t *testing.T) {
	testContract(t, func(*testing.T) Store { return NewMemory() })
}

func TestFullMemoryRefusesNewKeysAndForgetsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory(2, 1000)
		spend(t, m, "long", 1, 1, time.Hour)
		spend(t, m, "short", 1, 1, time.Minute)
		if _, err := m.Spend(t.Context(), "new", 1, 1, time.Minute); !errors.Is(err, ErrFull) {
			t.Errorf("a third budget: %v", err)
		}
		must(t, m.Set(t.Context(), "k", []byte("v"), time.Hour))
		if err := m.Set(t.Context(), "k", make([]byte, 1000), time.Hour); !errors.Is(err, ErrFull) {
			t.Errorf("an oversized value: %v", err)
		}
		time.Sleep(time.Minute)
		if value, _ := get(t, m, "k"); value != "v" || spend(t, m, "long", 1, 1, time.Hour) == 0 {
			t.Error("a live key was forgotten")
		}
		if spend(t, m, "new", 1, 1, time.Minute) != 0 {
			t.Error("an expired key kept its room")
		}
	})
}

func TestNoWindowAdmitsMoreThanTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, window = 300, time.Minute
		m, random := NewMemory(), rand.New(rand.NewPCG(1, 2))
		var admitted []time.Time // one for each unit of cost
		for range 5000 {
			time.Sleep(time.Duration(random.IntN(600)) * time.Millisecond)
			cost := 1 + random.IntN(3)
			if wait := spend(t, m, "k", cost, limit, window); wait > 0 {
				if time.Since(admitted[len(admitted)+cost-limit-1]) > window+window/bucketsPerWindow {
					t.Fatal("refused with room to spare")
				}
				time.Sleep(wait)
				if spend(t, m, "k", cost, limit, window) > 0 {
					t.Fatal("refused after waiting as told")
				}
			}
			for range cost {
				admitted = append(admitted, time.Now())
			}
			if n := len(admitted); n > limit && time.Since(admitted[n-limit-1]) < window {
				t.Fatal("a window admitted more than the limit")
			}
			if spent, _ := m.budgets.get("k", time.Now()); len(spent) > bucketsPerWindow+2 {
				t.Fatalf("the budget holds %d slots", len(spent))
			}
		}
	})
}

func BenchmarkSpend(b *testing.B) {
	m := NewMemory()
	b.ReportAllocs()
	for b.Loop() {
		if _, err := m.Spend(b.Context(), "k", 1, math.MaxInt, time.Minute); err != nil {
			b.Fatal(err)
		}
	}
}
