package index

import (
	"errors"
	"log/slog"
	"slices"
	"sync"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/follow"
)

// Pool keeps each index for as long as a Lease holds it. The zero Pool is ready for use.
type Pool struct {
	mu      sync.Mutex
	entries map[key]*entry
}

// key identifies an index by what is known of it without the database.
type key struct {
	database mongodb.Config
	settings any
}

type stopper interface{ stop() }

type entry struct {
	pool *Pool
	key  key

	// The rest is guarded by the pool's lock.
	leases []*Lease // oldest first
	// client is the oldest Lease's. The newest may belong to a configuration that Caddy will reject.
	client  *mongodb.Client
	running stopper
	// shape is what running was started with, in the schema's spelling.
	shape any
}

// Lease is one configuration's hold on an index, which loads when it is first searched.
type Lease struct {
	entry  *entry
	client *mongodb.Client
	logger *slog.Logger
}

// Hold returns a Lease. It dials nothing. The settings are comparable, and hold all that the operator
// wrote that shapes the index. An index has no pool of its own: it reads through the client of one
// of its Leases, in which Hold reserves room for it.
func (p *Pool) Hold(client *mongodb.Client, settings any, logger *slog.Logger) *Lease {
	client.Reserve(follow.Connections)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.entries == nil {
		p.entries = map[key]*entry{}
	}
	k := key{database: client.Config(), settings: settings}
	e := p.entries[k]
	if e == nil {
		e = &entry{pool: p, key: k, client: client}
		p.entries[k] = e
	}
	lease := &Lease{entry: e, client: client, logger: logger}
	e.leases = append(e.leases, lease)
	return lease
}

// Release frees the index if no other Lease holds it. Searches under way still finish, and
// a second call does nothing.
func (l *Lease) Release() {
	if unused := l.entry.remove(l); unused != nil {
		unused.stop()
	}
}

// remove returns the running index if the Lease was its last. Stopping it must wait until the lock
// is free, since its follower takes the lock.
func (e *entry) remove(l *Lease) stopper {
	e.pool.mu.Lock()
	defer e.pool.mu.Unlock()
	i := slices.Index(e.leases, l)
	if i < 0 {
		return nil
	}
	e.leases = slices.Delete(e.leases, i, i+1)
	if len(e.leases) > 0 {
		e.client = e.leases[0].client
		return nil
	}
	delete(e.pool.entries, e.key)
	unused := e.running
	e.running = nil
	e.shape = nil
	return unused
}

func (e *entry) currentClient() *mongodb.Client {
	e.pool.mu.Lock()
	defer e.pool.mu.Unlock()
	return e.client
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
func open[T stopper](l *Lease, shape any, start func(*entry) T) (index T, err error) {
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
		e.running = start(e)
		e.shape = shape
	}
	index, _ = e.running.(T)
	return index, nil
}
