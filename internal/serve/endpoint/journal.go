package endpoint

import (
	"context"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/assemble"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/node"
)

// attachJournal keeps the App's journal where grants are kept. The secret is nil where the nodes agree
// on one through the store.
func (e *Endpoint) attachJournal(lifetime context.Context, storage node.Storage, secret []byte) {
	state := e.state
	kept := journal.Storage{Durable: state.Store, Shared: state.Store, Secret: state.SharedKey, Witness: state.Witness}
	if e.Spec.Store == nil {
		// Two sites with one app_id, such as staging and production, have one signing key and one storage.
		secret = slices.Concat(secret, []byte(e.Spec.App.ServerURL))
	}
	if secret != nil {
		kept.Secret = func() []byte { return secret }
	}
	if e.Spec.Store == nil {
		records := node.NewJournal(lifetime, storage, e.logger())
		kept.Durable = records
		if e.Spec.App.UndoWindow > 0 {
			go records.KeepSwept()
		}
	}
	assemble.Journal(e.App).Attach(kept)
}
