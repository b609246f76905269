package caddymodule

import (
	"slices"
	"sync"

	"github.com/caddyserver/caddy/v2"

	"github.com/parse-mcp/caddy-parse-mcp/internal/mcp"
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

	mu      sync.Mutex
	configs []*mcp.Config // of the Caddy configs that started and are not cleaned up; the last is in force
}

func acquireLive(key liveKey) (*live, error) {
	value, _, err := livePool.LoadOrNew(key, func() (caddy.Destructor, error) {
		l := &live{key: key, store: store.NewMemory(), throttle: newThrottle()}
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
	l.server.Configure(*config)
}

// release undoes acquireLive and adopt. Caddy can reject a config even after its started event,
// and then the one before it is in force again.
func (l *live) release(config *mcp.Config) error {
	l.mu.Lock()
	if i := slices.Index(l.configs, config); i >= 0 {
		l.configs = slices.Delete(l.configs, i, i+1)
		if i > 0 && i == len(l.configs) {
			l.server.Configure(*l.configs[i-1])
		}
	}
	l.mu.Unlock()
	_, err := livePool.Delete(l.key)
	return err
}

// Destruct runs when no config has the endpoint any more.
func (l *live) Destruct() error {
	l.server.Close()
	return l.store.Close()
}
