package agent

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// maxWarned bounds the memory of an app whose clients can create classes.
const maxWarned = 10_000

// warned remembers what the operator has been told, so that nothing is said twice.
type warned struct {
	mu   sync.Mutex
	seen map[string]bool
}

// remember records the subjects, and returns those that are new.
func (w *warned) remember(subjects []string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seen == nil {
		w.seen = map[string]bool{}
	}
	var added []string
	for _, subject := range subjects {
		if !w.seen[subject] && len(w.seen) < maxWarned {
			w.seen[subject] = true
			added = append(added, subject)
		}
	}
	return added
}

// warnOfOldDatabase logs, once, a failure that the grouping tools hide by reading every row instead.
func (app *App) warnOfOldDatabase(ctx context.Context, err error) {
	if !errors.Is(err, errors.ErrUnsupported) {
		return
	}
	for _, cause := range app.warned.remember([]string{fault.Cause(err).Error()}) {
		app.config.Logger.WarnContext(ctx,
			"the database cannot run pipelines, so the grouping tools read every row, up to max_scan_rows",
			"cause", cause)
	}
}

func (f *Factory) warnOfMaster(ctx context.Context) {
	f.masterWarning.Do(func() {
		f.app.config.Logger.WarnContext(ctx,
			"this agent has master scope, so no ACL, class permission or protected field holds it back: "+
				"only this configuration's classes, fields, filters and tenants do",
			"agent", f.definition.Name)
	})
}

// warnOfUnknownSubject explains a refusal that may be the operator's mistake. The caller is told no
// more than of a wrong token.
func (f *Factory) warnOfUnknownSubject(ctx context.Context, scope Scope) {
	var message string
	switch {
	case scope.kind == impersonateScope:
		message = "the user to impersonate does not exist, or has no live session and the scope has no mint"
	case scope.actsAs():
		message = "a scope names no user or role of the app"
	default:
		return
	}
	f.app.config.Logger.WarnContext(ctx, message, "agent_id", f.definition.Name)
}

// reviewSchema warns of what shows only in the app's schema, once for each snapshot of it.
func (f *Factory) reviewSchema(ctx context.Context, schema *security.Schema, access *security.Access) {
	// Nearly every call ends here, with no write to shared memory.
	if f.reviewed.Load() == schema {
		return
	}
	previous := f.reviewed.Swap(schema)
	if previous == schema {
		return
	}
	app := f.app
	classes := app.warned.remember(access.Unscoped())
	if len(classes) > 0 {
		app.config.Logger.WarnContext(ctx,
			"other classes have a tenant_scope and these have none, so every tenant can reach their rows: "+
				"scope them, hide them or leave them out of the agent's classes, unless they are meant to be shared",
			"classes", classes, "agent", f.definition.Name)
	}
	fields := app.warned.remember(access.MisnamedFields())
	if len(fields) > 0 {
		app.config.Logger.WarnContext(ctx,
			"these fields are left out, since a name holds only letters, digits and underscores", "fields", fields)
	}
}

// warnIfUngated tells the operator, once, of an agent that can change data with nobody asked.
func (f *Factory) warnIfUngated() {
	config := &f.app.config
	var ungated []string
	for _, tier := range []Tier{Write, Admin} {
		if f.canChange(tier) && !slices.Contains(config.RequireApproval, tier) {
			ungated = append(ungated, string(tier))
		}
	}
	if len(ungated) > 0 {
		advice := "add " + strings.Join(ungated, " and ") + " to require_approval"
		config.Logger.Warn("this agent can change data with no approval: "+advice, "agent", f.definition.Name)
	}
}

// canChange reports whether the switches open a method or a tool of this tier to the agent.
func (f *Factory) canChange(tier Tier) bool {
	if !f.definition.Permissions.Includes(tier) {
		return false
	}
	if f.app.allOpen(switchesFor(tier)) {
		return true
	}
	return slices.ContainsFunc(f.app.config.Tools, func(tool *Tool) bool {
		return tool.Tier == tier && tool.Effect != Reads && f.app.allOpen(tool.Switches)
	})
}
