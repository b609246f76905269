package journal

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

const (
	witnessTopic = "journal:v1:keys"
	// A message is one of these, and then the name of a key's record, or of a step.
	markUsed  = "+"
	markFreed = "-"

	// generationSize is half of the most keys that a Witness remembers.
	generationSize = 50_000
	// witnessLifetime ends before the key does, so that an expired key never passes for a lost one.
	witnessLifetime = keyLifetime - time.Minute
)

// A Witness is one node's memory of which keys have been used, on any node. A store that loses its
// data makes a used key look new, and the Witness tells the two apart. Likewise it knows the steps
// that changes have left behind, to which a store may go back. It is safe for concurrent use.
type Witness struct {
	mu           sync.Mutex
	newer, older map[string]time.Time
}

// NewWitness returns a Witness that has seen nothing.
func NewWitness() *Witness { return &Witness{newer: map[string]time.Time{}} }

// Listen has the Witness hear of other nodes' keys until the store is closed.
func (w *Witness) Listen(ctx context.Context, shared store.Store) error {
	_, err := shared.Subscribe(ctx, witnessTopic, func(message []byte) { w.hear(string(message)) })
	return err
}

// announce tells every node. One that does not hear still has the store's own record.
func (w *Witness) announce(ctx context.Context, shared store.Store, message string) error {
	w.hear(message)
	_, err := shared.Publish(context.WithoutCancel(ctx), witnessTopic, []byte(message))
	return err
}

func (w *Witness) hear(message string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if name, freed := strings.CutPrefix(message, markFreed); freed {
		delete(w.newer, name)
		delete(w.older, name)
		return
	}
	if len(w.newer) == generationSize {
		w.older = w.newer
		w.newer = map[string]time.Time{}
	}
	w.newer[strings.TrimPrefix(message, markUsed)] = time.Now()
}

func (w *Witness) hasSeen(name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Since(w.newer[name]) < witnessLifetime || time.Since(w.older[name]) < witnessLifetime
}
