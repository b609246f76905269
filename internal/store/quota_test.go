package store

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"
)

// fill takes slots for an owner until one is refused, and returns how many it got.
func fill(take func(n int) bool) int {
	n := 0
	for take(n) {
		n++
	}
	return n
}

// quotaKinds are the two ways to take a slot.
func quotaKinds(t *testing.T) map[string]func(Quota, Store, int) bool {
	t.Helper()
	return map[string]func(Quota, Store, int) bool{
		"held": func(quota Quota, s Store, n int) bool { return mustHold(t, quota, s, quota.Owner+strconv.Itoa(n)) },
		"spent": func(quota Quota, s Store, _ int) bool {
			retryAfter, err := quota.Spend(t.Context(), s, time.Hour)
			if err != nil {
				t.Fatal(err)
			}
			return retryAfter == 0
		},
	}
}

func TestALoneOwnerGetsNineTenthsOfAQuota(t *testing.T) {
	for limit, want := range map[int]int{1: 1, 2: 1, 3: 2, 9: 8, 10: 9, 19: 18, 20: 18, 100: 90} {
		for kind, take := range quotaKinds(t) {
			memory := NewMemory()
			quota := Quota{Pool: "pool", Limit: limit, Owner: "ann"}
			if got := fill(func(n int) bool { return take(quota, memory, n) }); got != want {
				t.Errorf("%s pool of %d: the owner got %d, want %d", kind, limit, got, want)
			}
		}
	}
}

func TestItTakesAHundredOwnersToFillAQuota(t *testing.T) {
	const limit = 2000
	for kind, take := range quotaKinds(t) {
		memory := NewMemory()
		owners, total := 0, 0
		for ; ; owners++ {
			quota := Quota{Pool: "pool", Limit: limit, Owner: "user" + strconv.Itoa(owners) + ":"}
			got := fill(func(n int) bool { return take(quota, memory, n) })
			if got == 0 {
				break
			}
			total += got
		}
		if owners != 1+newcomers || total != limit {
			t.Errorf("%s: %d owners got %d slots, want %d and %d", kind, owners, total, 1+newcomers, limit)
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
