package caddymodule

import (
	"context"
	"slices"
	"sync"

	"github.com/caddyserver/caddy/v2"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

var livePool = caddy.NewUsagePool()

// liveIndexes keeps search indexes across reloads. It counts its users as livePool does, but by
// index and not by endpoint, so that handlers over one database share their memory.
var liveIndexes retrieval.Indexes

// live is what an endpoint keeps across reloads: its streams, rate limits and failed attempts.
type live struct {
	key      liveKey
	store    store.Store
	server   *mcp.Server
	throttle *throttle
	member   *member // nil with the memory store

	mu        sync.Mutex
	configs   []*mcp.Config // of the Caddy configs that started and are not cleaned up; the last is in force
	sharedKey []byte        // from the store, for configs that have no secret
}

func acquireLive(key liveKey, redis *redisSettings) (*live, error) {
	value, _, err := livePool.LoadOrNew(key, func() (caddy.Destructor, error) {
		l := &live{key: key, store: store.NewMemory(), throttle: newThrottle()}
		if redis != nil {
			shared, err := store.NewRedis(redis.config)
			if err != nil {
				return nil, err
			}
			l.store, l.member = shared, newMember(l, shared)
		}
		l.server = mcp.NewServer(l.store)
		return l, nil
	})
	l, _ := value.(*live)
	return l, err
}

// adopt puts config in force, for open streams too.
func (l *live) adopt(config *mcp.Config) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.configs = append(l.configs, config)
	l.configure()
	if l.member != nil {
		l.member.join()
	}
}

// configure must be called with the lock held, and with a config in force.
func (l *live) configure() {
	config := *l.configs[len(l.configs)-1]
	if config.Secret == nil {
		config.Secret = l.sharedKey
	}
	if config.Secret != nil {
		l.server.Configure(config)
	}
}

// inForce returns the config in force, or nil if none has started.
func (l *live) inForce() *mcp.Config {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.configs) == 0 {
		return nil
	}
	return l.configs[len(l.configs)-1]
}

// reconfigure also has every open stream check itself against the store. After an outage that makes
// up for messages that were missed, and puts back subscriptions that the store has lost.
func (l *live) reconfigure(sharedKey []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sharedKey = sharedKey; len(l.configs) > 0 {
		l.configure()
	}
}

// keyInStore returns nil until the store has given the signing key.
func (l *live) keyInStore() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sharedKey
}

// awaitKey gives a node that has just started the time to read its signing key from the store.
func (l *live) awaitKey(ctx context.Context) {
	if l.member != nil {
		l.member.awaitFirstCheck(ctx)
	}
}

// isConnected reports whether the store worked when it was last tried.
func (l *live) isConnected(ctx context.Context) bool {
	l.awaitKey(ctx)
	return l.member == nil || l.member.connected.Load()
}

// release undoes acquireLive and adopt. Caddy can reject a config even after its started event,
// and then the one before it is in force again.
func (l *live) release(config *mcp.Config) error {
	l.mu.Lock()
	if i := slices.Index(l.configs, config); i >= 0 {
		l.configs = slices.Delete(l.configs, i, i+1)
		if i > 0 && i == len(l.configs) {
			l.configure()
		}
	}
	l.mu.Unlock()
	_, err := livePool.Delete(l.key)
	return err
}

// Destruct runs when no config has the endpoint any more.
func (l *live) Destruct() error {
	l.server.Close()
	if l.member != nil {
		l.member.leave()
	}
	return l.store.Close()
}
