package store

import (
	"slices"
	"time"
)

const (
	bucketsPerWindow = 60
	bucketSize       = 56 // bytes
)

// A budget is what a key has spent, oldest first. Costs that are close in time share a bucket,
// so its length depends on neither the limit nor the traffic.
type budget []bucket

// A bucket counts in full until a window after its last cost.
type bucket struct {
	first, last time.Time
	cost        int
}

// since returns the buckets that still count in a window that began at start.
func (b budget) since(start time.Time) budget {
	for len(b) > 0 && !b[0].last.After(start) {
		b = b[1:]
	}
	return b
}

// wait returns how long it is until cost fits: zero if it does now.
func (b budget) wait(cost, limit int, window time.Duration, now time.Time) time.Duration {
	if cost > limit {
		return window
	}
	room := limit - cost
	for _, s := range slices.Backward(b) {
		room -= s.cost
		if room < 0 {
			return s.last.Add(window).Sub(now)
		}
	}
	return 0
}

func (b budget) add(cost int, window time.Duration, now time.Time) budget {
	if len(b) > 0 {
		if newest := &b[len(b)-1]; now.Sub(newest.first) < window/bucketsPerWindow {
			newest.last = now
			newest.cost += cost
			return b
		}
	}
	return append(b, bucket{first: now, last: now, cost: cost})
}
