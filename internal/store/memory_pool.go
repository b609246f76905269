package store

import (
	"context"
	"strconv"
	"time"
)

// Hold implements [Store].
func (m *Memory) Hold(ctx context.Context, pool, member string, limit int, ttl time.Duration) (bool, error) {
	if ttl <= 0 {
		return false, errLifetime
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.usable(ctx); err != nil {
		return false, err
	}
	now := time.Now()
	key := slotKey(pool, member)
	_, renewing := m.slots.get(key, now)
	if !renewing {
		m.slots.delete(key) // an expired slot still counts towards the pool's size
		for m.poolSizes[pool] >= limit {
			if !m.slots.dropExpired(now) {
				return false, nil
			}
		}
	}
	if err := m.slots.put(key, pool, len(pool), now, now.Add(ttl)); err != nil {
		return false, err
	}
	if !renewing {
		m.poolSizes[pool]++
	}
	return true, nil
}

// Release implements [Store].
func (m *Memory) Release(ctx context.Context, pool, member string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.usable(ctx); err != nil {
		return err
	}
	m.slots.delete(slotKey(pool, member))
	return nil
}

func slotKey(pool, member string) string { return strconv.Quote(pool) + member }

func (m *Memory) shrinkPool(pool string) {
	m.poolSizes[pool]--
	if m.poolSizes[pool] == 0 {
		delete(m.poolSizes, pool)
	}
}
