package retrieval

import (
	"context"
	"sync"
)

// Usage is what embedding has cost. An answer from a cache costs nothing.
type Usage struct {
	// Calls counts the requests that a provider answered.
	Calls int
	// Tokens is the provider's count, or one for every 4 bytes where it gives none.
	Tokens int
	// CostUSD is zero unless the embedder knows its price.
	CostUSD float64
}

// Meter adds up the Usage of everything done under one context. It is safe for concurrent use.
type Meter struct {
	outer *Meter

	mu    sync.Mutex
	total Usage
}

type meterKey struct{}

// Measure returns a context whose embedding calls count on a new Meter, and on those around it.
func Measure(ctx context.Context) (context.Context, *Meter) {
	outer, _ := ctx.Value(meterKey{}).(*Meter)
	meter := &Meter{outer: outer}
	return context.WithValue(ctx, meterKey{}, meter), meter
}

// Record is how an [Embedder] reports what it spent. It does nothing where nobody measures.
func Record(ctx context.Context, spent Usage) {
	for m, _ := ctx.Value(meterKey{}).(*Meter); m != nil; m = m.outer {
		m.mu.Lock()
		m.total.Calls += spent.Calls
		m.total.Tokens += spent.Tokens
		m.total.CostUSD += spent.CostUSD
		m.mu.Unlock()
	}
}

// Usage returns the total so far.
func (m *Meter) Usage() Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.total
}
