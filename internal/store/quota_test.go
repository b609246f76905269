package store

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"
)

func TestOneOwnerGetsTheSameShareOfEitherQuota(t *testing.T) {
	for limit, want := range map[int]int{1: 1, 2: 1, 3: 2, 9: 8, 10: 9, 19: 18, 20: 18, 100: 90} {
		var local LocalQuota
		memory := NewMemory()
		for kind, take := range map[string]func(owner string, n int) bool{
			"local": func(owner string, _ int) bool { return local.Acquire(owner, limit) },
			"shared": func(owner string, n int) bool {
				quota := Quota{Pool: "pool", Limit: limit, Owner: owner}
				return mustHold(t, quota, memory, owner+strconv.Itoa(n))
			},
		} {
			fill := func(owner string) int {
				n := 0
				for take(owner, n) {
					n++
				}
				return n
			}
			first, second := fill("ann"), fill("ben")
			if first != want || second != limit-want {
				t.Errorf("%s pool of %d: owners got %d and %d, want %d and %d",
					kind, limit, first, second, want, limit-want)
			}
		}
	}
}

func mustHold(t *testing.T, quota Quota, s Store, member string) bool {
	t.Helper()
	held, err := quota.Hold(t.Context(), s, member, time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	return held
}

func TestAReleasedLocalSlotIsFreeAgain(t *testing.T) {
	var local LocalQuota
	for range 2 {
		if !local.Acquire("ann", 1) {
			t.Fatal("an empty pool has no room")
		}
		local.Release("ann")
	}
	if local.Len() != 0 || len(local.byOwner) != 0 {
		t.Errorf("%d slots are taken, by %v", local.Len(), local.byOwner)
	}
}

// interceptedStore answers Hold for one pool itself.
type interceptedStore struct {
	Store
	pool   string
	answer func() error
}

func (s interceptedStore) Hold(ctx context.Context, pool, member string, limit int, ttl time.Duration) (bool, error) {
	if pool == s.pool {
		return false, s.answer()
	}
	return s.Store.Hold(ctx, pool, member, limit, ttl)
}

func TestAHoldThatFailsHalfWayCostsTheOwnerNothing(t *testing.T) {
	for name, test := range map[string]struct {
		err     error
		hangsUp bool
	}{
		"the pool is full":    {},
		"the store fails":     {err: ErrFull},
		"the caller hangs up": {err: context.Canceled, hangsUp: true},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, hangUp := context.WithCancel(t.Context())
			defer hangUp()
			memory := NewMemory()
			quota := Quota{Pool: "pool", Limit: 10, Owner: "ann", OwnerLimit: 1}
			failing := interceptedStore{Store: memory, pool: quota.Pool, answer: func() error {
				if test.hangsUp {
					hangUp()
				}
				return test.err
			}}
			held, err := quota.Hold(ctx, failing, "first", time.Hour)
			if held || !errors.Is(err, test.err) {
				t.Fatalf("got %t and %v, want false and %v", held, err, test.err)
			}
			if !mustHold(t, quota, memory, "second") {
				t.Error("the owner's only slot is still taken")
			}
		})
	}
}

func TestAQuotaIsReleasedAfterItsCallerHasGone(t *testing.T) {
	memory := NewMemory()
	quota := Quota{Pool: "pool", Limit: 1, Owner: "ann"}
	mustHold(t, quota, memory, "first")
	gone, hangUp := context.WithCancel(t.Context())
	hangUp()
	if err := quota.Release(gone, memory, "first"); err != nil {
		t.Fatal(err)
	}
	if !mustHold(t, quota, memory, "second") {
		t.Error("the slot is still taken")
	}
}

// hangingUpStore ends the caller's context as soon as a slot is held.
type hangingUpStore struct {
	Store
	hangUp context.CancelFunc
}

func (s hangingUpStore) Hold(ctx context.Context, pool, member string, limit int, ttl time.Duration) (bool, error) {
	defer s.hangUp()
	return s.Store.Hold(ctx, pool, member, limit, ttl)
}

func TestHangingUpDuringARenewalGivesTheOwnerNoExtraSlot(t *testing.T) {
	memory := NewMemory()
	quota := Quota{Pool: "pool", Limit: 2, Owner: "ann"}
	mustHold(t, quota, memory, "first")

	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	held, err := quota.Hold(ctx, hangingUpStore{Store: memory, hangUp: hangUp}, "first", time.Hour)
	if !held || err != nil {
		t.Errorf("the renewal gave %t and %v, want true and no error", held, err)
	}
	if mustHold(t, quota, memory, "second") {
		t.Error("one owner has filled the pool")
	}
}
