package store

import (
	"container/heap"
	"time"
)

// entryOverhead approximates what an entry costs beyond its key and value.
const entryOverhead = 128

// table is a bounded map of expiring entries. It never evicts a live one.
type table[V any] struct {
	maxEntries, maxBytes int
	// dropped, if set, is told the value of each entry that leaves.
	dropped func(V)

	entries map[string]*entry[V]
	queue   expiryQueue[V]
	bytes   int
}

type entry[V any] struct {
	key     string
	value   V
	size    int
	expires time.Time
	index   int
}

func newTable[V any](maxEntries, maxBytes int) *table[V] {
	return &table[V]{maxEntries: maxEntries, maxBytes: maxBytes, entries: map[string]*entry[V]{}}
}

func (t *table[V]) get(key string, now time.Time) (value V, found bool) {
	if e := t.entries[key]; e != nil && e.expires.After(now) {
		return e.value, true
	}
	return value, false
}

// put stores a value of size bytes, or changes nothing and returns ErrFull. Each put drops more
// expired entries than it adds, which is what lets the table do without a sweeper.
func (t *table[V]) put(key string, value V, size int, now, expires time.Time) error {
	size += len(key) + entryOverhead
	t.dropExpired(now)
	t.dropExpired(now)
	for !t.fits(key, size) {
		if !t.dropExpired(now) {
			return ErrFull
		}
	}
	e := t.entries[key]
	if e == nil {
		e = &entry[V]{key: key, expires: expires}
		t.entries[key] = e
		heap.Push(&t.queue, e)
	}
	t.bytes += size - e.size
	e.value, e.size, e.expires = value, size, expires
	heap.Fix(&t.queue, e.index)
	return nil
}

func (t *table[V]) fits(key string, size int) bool {
	if e := t.entries[key]; e != nil {
		return t.bytes-e.size+size <= t.maxBytes
	}
	return len(t.entries) < t.maxEntries && t.bytes+size <= t.maxBytes
}

// dropExpired removes the entry that expired first, and reports whether there was one.
func (t *table[V]) dropExpired(now time.Time) bool {
	if len(t.queue) == 0 || t.queue[0].expires.After(now) {
		return false
	}
	t.delete(t.queue[0].key)
	return true
}

func (t *table[V]) delete(key string) {
	e := t.entries[key]
	if e == nil {
		return
	}
	heap.Remove(&t.queue, e.index)
	delete(t.entries, key)
	t.bytes -= e.size
	if t.dropped != nil {
		t.dropped(e.value)
	}
}

// expiryQueue is a [heap.Interface] with the next entry to expire on top.
type expiryQueue[V any] []*entry[V]

func (q expiryQueue[V]) Len() int           { return len(q) }
func (q expiryQueue[V]) Less(i, j int) bool { return q[i].expires.Before(q[j].expires) }

func (q expiryQueue[V]) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *expiryQueue[V]) Push(x any) {
	e, _ := x.(*entry[V])
	e.index = len(*q)
	*q = append(*q, e)
}

func (q *expiryQueue[V]) Pop() any {
	last := len(*q) - 1
	e := (*q)[last]
	(*q)[last] = nil
	*q = (*q)[:last]
	return e
}
