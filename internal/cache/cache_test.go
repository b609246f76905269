package cache

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheTTLCountsFromTheStartOfTheLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New[int](1, 5*time.Second, time.Minute)
		loads := 0
		get := func() int {
			value, _ := c.Get(t.Context(), "k", func(context.Context) (int, error) {
				time.Sleep(3 * time.Second)
				loads++
				return loads, nil
			})
			return value
		}
		first, cached := get(), get()
		time.Sleep(2 * time.Second)
		if later := get(); first != 1 || cached != 1 || later != 2 {
			t.Errorf("got %d, %d and %d", first, cached, later)
		}
	})
}

func TestAFailureIsNeitherKeptNorFatal(t *testing.T) {
	c := New[int](1, time.Hour, time.Minute)
	if _, err := c.Get(t.Context(), "k", func(context.Context) (int, error) { panic("boom") }); err == nil {
		t.Error("a panic gave no error")
	}
	value, err := c.Get(t.Context(), "k", func(context.Context) (int, error) { return 7, nil })
	if value != 7 || err != nil {
		t.Errorf("after a failure: got %d, %v", value, err)
	}
}

func TestACallerWhoLeavesDoesNotFailTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New[int](1, time.Hour, time.Minute)
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := c.Get(impatient, "k", func(ctx context.Context) (int, error) {
			time.Sleep(2 * time.Second)
			return 7, ctx.Err()
		})
		value, _ := c.Get(t.Context(), "k", func(context.Context) (int, error) { return 0, nil })
		if !errors.Is(err, context.DeadlineExceeded) || value != 7 {
			t.Errorf("got %v, then %d", err, value)
		}
	})
}

func TestValuesThatCameTogetherExpireApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 200
		c := New[int](keys, 5*time.Second, time.Minute)
		loadsAfter := func(pause time.Duration) (loads int) {
			time.Sleep(pause)
			for key := range keys {
				_, _ = c.Get(t.Context(), strconv.Itoa(key), func(context.Context) (int, error) {
					loads++
					return 0, nil
				})
			}
			return loads
		}
		loadsAfter(0)
		none := loadsAfter(4 * time.Second)
		some := loadsAfter(time.Second / 2)
		rest := loadsAfter(time.Second / 2)
		if none != 0 || some == 0 || rest == 0 || some+rest != keys {
			t.Errorf("after 4, 4.5 and 5 seconds there were %d, %d and %d loads", none, some, rest)
		}
	})
}
