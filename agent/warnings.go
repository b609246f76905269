package agent

import (
	"context"
	"slices"
	"sync"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// maxWarned bounds the memory of an app whose clients can create classes.
const maxWarned = 10_000

// warned remembers what the operator has been told, so that nothing is said twice.
type warned struct {
	mu   sync.Mutex
	seen map[string]bool
}

// fresh returns those of the subjects that are new.
func (w *warned) fresh(subjects []string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seen == nil {
		w.seen = map[string]bool{}
	}
	return slices.DeleteFunc(subjects, func(subject string) bool {
		if w.seen[subject] || len(w.seen) >= maxWarned {
			return true
		}
		w.seen[subject] = true
		return false
	})
}

func (c Config) warnOfCutText() {
	if _, cut := c.Policy.ReviewSchemaText(); cut != nil {
		c.Logger.Warn("a model is shown only the first 200 characters of these descriptions: shorten them", "descriptions", cut)
	}
}

func (f *Factory) warnOfMaster(ctx context.Context) {
	if !f.warnedOfMaster.Load() && !f.warnedOfMaster.Swap(true) {
		f.app.config.Logger.WarnContext(ctx, "this agent has master scope, so no ACL, class permission or protected field holds it back: "+
			"only this configuration's classes, fields, filters and tenants do", "agent", f.definition.Name)
	}
}

// reviewSchema warns of what shows only in the app's schema, once for each snapshot of it.
func (f *Factory) reviewSchema(ctx context.Context, schema *security.Schema, access *security.Access) {
	if f.reviewed.Load() == schema || f.reviewed.Swap(schema) == schema {
		return
	}
	app := f.app
	if classes := app.warned.fresh(access.Unscoped()); len(classes) > 0 {
		app.config.Logger.WarnContext(ctx, "other classes have a tenant_scope and these have none, so every tenant can reach their rows: "+
			"scope them, hide them or leave them out of the agent's classes, unless they are meant to be shared", "classes", classes, "agent", f.definition.Name)
	}
	if fields := app.warned.fresh(access.MisnamedFields()); len(fields) > 0 {
		app.config.Logger.WarnContext(ctx, "these fields are left out, since a name holds only letters, digits and underscores", "fields", fields)
	}
}
