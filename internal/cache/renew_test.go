package cache

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const testTTL = 5 * time.Second

// A clock is a look-up that takes half a second, and answers with the time when it began.
type clock struct {
	lookUps atomic.Int64
	isDown  atomic.Bool
}

func (c *clock) lookUp(context.Context) (time.Time, error) {
	began := time.Now()
	c.lookUps.Add(1)
	time.Sleep(500 * time.Millisecond)
	if c.isDown.Load() {
		return began, errors.New("down")
	}
	return began, nil
}

func TestASteadyCallerNeverWaitsOrGetsAnOldValue(t *testing.T) {
	for _, gap := range []time.Duration{100 * time.Millisecond, 2 * time.Second, 3 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var source clock
			c := NewRenewing[time.Time](1, testTTL, time.Minute)
			for n := range 100 {
				called := time.Now()
				value, err := c.Get(t.Context(), "k", source.lookUp)
				waited := time.Since(called)
				if err != nil || called.Sub(value) >= testTTL || n > 0 && waited > 0 {
					t.Fatalf("every %s, call %d waited %s for a value %s old: %v", gap, n, waited, called.Sub(value),
						err)
				}
				time.Sleep(gap)
			}
			before := source.lookUps.Load()
			time.Sleep(time.Hour)
			if further := source.lookUps.Load() - before; further > 1 {
				t.Errorf("%d look-ups after the caller had left", further)
			}
		})
	}
}

func TestAFailedRenewalLeavesTheValueToExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var source clock
		c := NewRenewing[time.Time](1, testTTL, time.Minute)
		began := time.Now()
		for time.Since(began) < 2*testTTL {
			isFresh := time.Since(began) < testTTL
			if _, err := c.Get(t.Context(), "k", source.lookUp); (err == nil) != isFresh {
				t.Errorf("after %s: %v", time.Since(began), err)
			}
			source.isDown.Store(true)
			time.Sleep(300 * time.Millisecond)
		}
		time.Sleep(time.Hour)
	})
}

func TestALookUpThatIsForgottenOrLateIsNotTaken(t *testing.T) {
	for name, meanwhile := range map[string]func(*Cache[string]){
		"forgotten": func(c *Cache[string]) { c.Forget("k") },
		"late":      func(*Cache[string]) { time.Sleep(testTTL + time.Second) },
	} {
		synctest.Test(t, func(t *testing.T) {
			c := New[string](1, testTTL, time.Minute)
			go func() {
				_, _ = c.Get(t.Context(), "k", func(context.Context) (string, error) {
					time.Sleep(2 * testTTL)
					return "old", nil
				})
			}()
			synctest.Wait()
			meanwhile(c)
			value, err := c.Get(t.Context(), "k", func(context.Context) (string, error) { return "new", nil })
			if value != "new" || err != nil {
				t.Errorf("%s: got %q, %v", name, value, err)
			}
			time.Sleep(time.Hour)
		})
	}
}
