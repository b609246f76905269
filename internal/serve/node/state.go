// Package node holds what outlives a reload: each endpoint's streams, rate limits and failed
// attempts, this process's membership of a cluster, the signing key, and stored sign-in grants.
//
// It holds no policy, which a reload replaces. It must not import Caddy.
package node

import (
	"context"
	"crypto/sha256"
	"slices"
	"sync"

	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

// Indexes keeps search indexes across reloads. It counts its users by index and not by endpoint, so
// that endpoints over one database share their memory.
var Indexes retrieval.Indexes

// A Key identifies an endpoint from one config to the next. The policy is no part of it, so that an
// edit keeps streams and limits. The Parse app is, since nothing carries over to another.
type Key struct {
	ServerURL, AppID string
	// Name is empty for an endpoint that was given none.
	Name string
	// Store is a digest of the store's settings, and zero for memory.
	Store [sha256.Size]byte

	// An endpoint without a name is known by where it is.
	Listen, Route, Path string
	// Where even that is not enough, it is known by a digest of its whole configuration. An edit then
	// ends its streams, which is better than handing them to a neighbour.
	Config [sha256.Size]byte
}

// State is what one endpoint keeps across reloads.
type State struct {
	Store    store.Store
	Server   *mcp.Server
	Throttle *admit.Throttle
	Witness  *journal.Witness

	key     Key
	holders int           // guarded by the pool's lock
	monitor *storeMonitor // nil with the memory store

	mu        sync.Mutex
	configs   []*mcp.Config // those that were applied and not released; the last is in force
	sharedKey []byte        // from the store, for configs that have no secret
}

// pool holds each State for as long as some config does.
var pool = struct {
	sync.Mutex
	states map[Key]*State
}{states: map[Key]*State{}}

// Acquire returns the State of a key, which is new if no config holds it. redis is nil for the
// memory store. It dials nothing. The caller must call [State.Release].
func Acquire(key Key, redis *store.RedisConfig) (*State, error) {
	pool.Lock()
	defer pool.Unlock()
	if pool.states[key] == nil {
		created, err := newState(key, redis)
		if err != nil {
			return nil, err
		}
		pool.states[key] = created
	}
	state := pool.states[key]
	state.holders++
	return state, nil
}

func newState(key Key, redis *store.RedisConfig) (*State, error) {
	s := &State{key: key, Store: store.NewMemory(), Throttle: admit.NewThrottle(), Witness: journal.NewWitness()}
	if redis != nil {
		shared, err := store.NewRedis(*redis)
		if err != nil {
			return nil, err
		}
		s.Store = shared
		s.monitor = newStoreMonitor(s, shared)
	}
	s.Server = mcp.NewServer(s.Store)
	return s, nil
}

// Servers returns the server of each State that some config holds, by its key.
func Servers() map[Key]*mcp.Server {
	pool.Lock()
	defer pool.Unlock()
	servers := make(map[Key]*mcp.Server, len(pool.states))
	for key, state := range pool.states {
		servers[key] = state.Server
	}
	return servers
}

// Apply puts config in force, for open streams too. If it has no Secret, the nodes that share the
// store agree on one.
func (s *State) Apply(config *mcp.Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.configs = append(s.configs, config)
	s.configure()
	if s.monitor != nil {
		s.monitor.start()
	}
}

// Release undoes Acquire, and Apply if that was called. The last holder's Release closes the State.
func (s *State) Release(config *mcp.Config) error {
	s.withdraw(config)
	wasLast := s.dropHolder()
	if !wasLast {
		return nil
	}
	s.Server.Close()
	if s.monitor != nil {
		s.monitor.stop()
	}
	return s.Store.Close()
}

// withdraw puts the previous config back in force, if config was. Caddy can reject a config even
// after it has started.
func (s *State) withdraw(config *mcp.Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.configs, config)
	if i < 0 {
		return
	}
	wasInForce := i == len(s.configs)-1
	s.configs = slices.Delete(s.configs, i, i+1)
	if wasInForce {
		s.configure()
	}
}

func (s *State) dropHolder() (wasLast bool) {
	pool.Lock()
	defer pool.Unlock()
	s.holders--
	if s.holders > 0 {
		return false
	}
	delete(pool.states, s.key)
	return true
}

// configure hands the server the config in force, once it has a key. The caller holds the lock.
func (s *State) configure() {
	if len(s.configs) == 0 {
		return
	}
	config := *s.configs[len(s.configs)-1]
	if config.Secret == nil {
		config.Secret = s.sharedKey
	}
	if config.Secret != nil {
		s.Server.Configure(config)
	}
}

// configInForce returns nil if there is none.
func (s *State) configInForce() *mcp.Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.configs) == 0 {
		return nil
	}
	return s.configs[len(s.configs)-1]
}

// IsInForce reports whether the config in force has this Digest.
func (s *State) IsInForce(digest [sha256.Size]byte) bool {
	config := s.configInForce()
	return config != nil && config.Digest == digest
}

// reconfigure also has every open stream check itself against the store. After an outage that makes
// up for messages that were missed, and puts back subscriptions that the store has lost.
func (s *State) reconfigure(sharedKey []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sharedKey = sharedKey
	s.configure()
}

// SharedKey returns the signing key that the nodes agreed on, or nil until the store has given it.
func (s *State) SharedKey() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sharedKey
}

// AwaitStore gives a node that has just started the time to try its store and read the signing key.
func (s *State) AwaitStore(ctx context.Context) {
	if s.monitor != nil {
		s.monitor.awaitFirstCheck(ctx)
	}
}

// StoreWorks reports whether the store worked when it was last tried.
func (s *State) StoreWorks(ctx context.Context) bool {
	s.AwaitStore(ctx)
	return s.monitor == nil || s.monitor.works.Load()
}
