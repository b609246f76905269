package bulk

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/assemble"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var errStoreDown = errors.New("the store is down")

// A lossyStore fails the first batch's save, and can later go back to the records that it had then.
type lossyStore struct {
	*store.Memory
	// keepsFailedSave has the save take effect although it fails.
	keepsFailedSave bool

	mu              sync.Mutex
	latest, replica map[string][]byte
}

func (s *lossyStore) Swap(ctx context.Context, name string, old, next []byte, ttl time.Duration) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Pending rows make a record grow, and the renewal of a lease does not.
	const leastGrowth = 50
	isSave := strings.HasPrefix(name, "journal:v1:change:") && old != nil && len(next) > len(old)+leastGrowth
	fails := isSave && s.replica == nil
	if fails {
		s.replica = maps.Clone(s.latest)
	}
	if fails && !s.keepsFailedSave {
		return false, errStoreDown
	}
	swapped, err := s.Memory.Swap(ctx, name, old, next, ttl)
	if swapped {
		s.latest[name] = next
	}
	if fails {
		return false, errStoreDown
	}
	return swapped, err
}

func (s *lossyStore) failOver(tb testing.TB) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, value := range s.replica {
		harness.Check(tb, s.Set(tb.Context(), name, value, time.Hour))
	}
}

func TestAFailedSaveAndThenAFailoverSendNoBatchTwice(t *testing.T) {
	w := onMongoDB(t)
	for name, isKept := range map[string]bool{"the save is lost": false, "its answer is lost": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := newApp(t, w.config())
			records := &lossyStore{Memory: store.NewMemory(), keepsFailedSave: isKept, latest: map[string][]byte{}}
			assemble.Journal(app).Attach(journal.Storage{
				Durable: records, Shared: records, Witness: journal.NewWitness(),
				Secret: func() []byte { return []byte("secret") },
			})
			ann := admit(t, app, w.ann, admin)
			l := w.lot(t, "Task", 0, nil)
			args := object(l.creating(`"points":1`, `"points":2`), key("k"))
			ann.call(t, "create_objects", args, `{"status":"interrupted","changed":0}`)
			ann.call(t, "create_objects", args, `{"status":"done","changed":2}`)
			records.failOver(t)
			ann.refused(t, "create_objects", args, security.Unavailable, "cannot be carried on")
			l.wantCount(t, 2)
		})
	}
}
