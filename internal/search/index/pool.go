package index

import (
	"errors"
	"log/slog"
	"slices"
	"sync"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// Pool keeps each index for as long as a Lease holds it. The zero Pool is ready for use.
type Pool struct {
	mu      sync.Mutex
	entries map[Key]*entry
}

// Key identifies an index by what is known of it without the database.
type Key struct {
	Database mongodb.Config
	// Settings is comparable, and holds all that the operator wrote that shapes the index.
	Settings any
}

type entry struct {
	pool   *Pool
	key    Key
	client *mongodb.Client

	// The rest is guarded by the pool's lock.
	leases  []*Lease
	running interface{ stop() }
	// shape is what running was started with, in the schema's spelling.
	shape any
}

// Lease is one configuration's hold on an index, which loads when it is first searched.
type Lease struct {
	entry  *entry
	logger *slog.Logger
}

// Hold returns a Lease. It dials nothing.
func (p *Pool) Hold(key Key, logger *slog.Logger) (*Lease, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.entries[key]
	if e == nil {
		client, err := mongodb.New(key.Database)
		if err != nil {
			return nil, err
		}
		if p.entries == nil {
			p.entries = map[Key]*entry{}
		}
		e = &entry{pool: p, key: key, client: client}
		p.entries[key] = e
	}
	lease := &Lease{e, logger}
	e.leases = append(e.leases, lease)
	return lease, nil
}

// Release frees the index if no other Lease holds it. Searches under way still finish, and
// a second call does nothing.
func (l *Lease) Release() {
	e := l.entry
	e.pool.mu.Lock()
	held := slices.Contains(e.leases, l)
	e.leases = slices.DeleteFunc(e.leases, func(other *Lease) bool { return other == l })
	last, running := held && len(e.leases) == 0, e.running
	if last {
		delete(e.pool.entries, e.key)
		e.running, e.shape = nil, nil
	}
	e.pool.mu.Unlock()
	if last {
		if running != nil {
			running.stop()
		}
		e.client.Close()
	}
}

// logger is that of the newest configuration, since Caddy closes the logs of an old one.
func (e *entry) logger() *slog.Logger {
	e.pool.mu.Lock()
	defer e.pool.mu.Unlock()
	if len(e.leases) == 0 {
		return slog.New(slog.DiscardHandler)
	}
	return e.leases[len(e.leases)-1].logger
}

// open returns the index that is running, unless a change to the schema has changed its shape.
func open[T interface{ stop() }](l *Lease, shape any, start func(*entry) T) (index T, err error) {
	e := l.entry
	e.pool.mu.Lock()
	defer e.pool.mu.Unlock()
	if len(e.leases) == 0 {
		return index, fault.SearchIndex.Outage(errors.New("its configuration is no longer in force"))
	}
	if e.shape != shape {
		if e.running != nil {
			go e.running.stop()
		}
		e.running, e.shape = start(e), shape
	}
	index, _ = e.running.(T)
	return index, nil
}
