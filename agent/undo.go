package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/ctxtime"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// briefHold is the longest that a change is waited for which another call has only a moment's use of.
	briefHold = 8 * time.Second
	holdPoll  = 50 * time.Millisecond
)

func errNoUndoWindow() error {
	return security.Errorf(security.InvalidArgument,
		"This server keeps no record of changes: the operator has not set undo_window.")
}

// errNoChange is the one answer for an id that is wrong, has expired or is someone else's.
func errNoChange() error {
	return security.Errorf(security.InvalidArgument,
		"You have no recent change with that change_id. list_changes shows those that can be undone.")
}

// hasTenantsOf is false where one token serves several tenants, and the change was made for another.
func (a *Agent) hasTenantsOf(change *journal.Change) bool {
	own := a.tenants()
	return !slices.ContainsFunc(change.Tenants, func(tenant string) bool { return !slices.Contains(own, tenant) })
}

// RecentChanges returns, as a tool's result, up to limit of the caller's own changes, newest first.
func (c *Call) RecentChanges(ctx context.Context, limit int) (any, error) {
	a := c.agent
	listing := journal.Listing{Changes: []journal.Summary{}}
	// Callers with no credential are one principal, and must not learn each other's ids.
	if a.caller.Scope.kind == publicScope && a.caller.Identity == "" && a.caller.Principal == "" {
		return listing, nil
	}
	var failure error
	err := a.app.journal.Recent(ctx, a.journalOwner(), func(change *journal.Change) bool {
		if !a.hasTenantsOf(change) {
			return true
		}
		var summary journal.Summary
		summary, failure = c.summaryOf(ctx, change)
		listing.Changes = append(listing.Changes, summary)
		return failure == nil && len(listing.Changes) < limit
	})
	if failure != nil {
		return nil, failure
	}
	return listing, err
}

func (c *Call) summaryOf(ctx context.Context, change *journal.Change) (journal.Summary, error) {
	summary := change.Summary()
	if change.IsUndone {
		undo, err := c.agent.app.journal.Load(ctx, c.agent.journalOwner(), journal.UndoID(change.ID))
		if err != nil {
			return summary, err
		}
		summary.Undone = undo != nil && undo.IsDone()
	}
	summary.WhyNot = c.whyNotUndoable(change)
	if summary.Undone {
		summary.WhyNot = "It has been undone."
	}
	if summary.WhyNot != "" {
		return summary, nil
	}
	_, err := c.viewToUndo(ctx, change)
	if err != nil && !isRowsFault(err) && security.AsError(err).Code != security.ToolFiltered {
		return summary, err
	}
	summary.CanUndo = err == nil
	if err != nil {
		summary.WhyNot = "You may no longer make this change."
	}
	return summary, nil
}

// whyNotUndoable returns "" if the record allows an undo.
func (c *Call) whyNotUndoable(change *journal.Change) string {
	now := time.Now()
	switch {
	case change.Kind == journal.Delete:
		return "A delete cannot be undone."
	case change.Kind == journal.Undo:
		return "An undo cannot be undone."
	case change.UndoUntil.IsZero():
		return "Its old values were not kept."
	case now.After(change.UndoUntil) || now.After(change.Started.Add(c.agent.app.config.UndoWindow)):
		return "The time to undo it has passed."
	case change.IsHeld && !change.IsDone():
		return "It is still running."
	case change.Changed == 0 && change.Unknown == 0:
		return "It changed nothing."
	}
	return ""
}

// viewToUndo passes the gates that the change itself would have to pass. Whoever made a row may remove
// it without the admin tier.
func (c *Call) viewToUndo(ctx context.Context, change *journal.Change) (*security.View, error) {
	if tool := c.agent.app.tools[change.Tool]; tool != nil {
		if err := c.agent.permit(tool); err != nil {
			return nil, err
		}
	}
	needed := []Switch{WriteTools, RawCRUD}
	if change.Matched > 1 {
		needed = append(needed, Bulk)
	}
	op := security.Update
	if change.Kind == journal.Create {
		op = security.Delete
	}
	return c.viewToChange(ctx, change.Class, op, Write, needed...)
}

// Undo plans taking back one of the caller's changes. It gives a [*Change], or else the result for the
// tool to return. A change is undone once: asking again reports on that undo, and carries it on.
func (c *Call) Undo(ctx context.Context, changeID string) (any, error) {
	if c.agent.app.config.UndoWindow == 0 {
		return nil, errNoUndoWindow()
	}
	if _, err := c.accessToChange(ctx, Write, WriteTools, RawCRUD); err != nil {
		return nil, err
	}
	if report, err := c.earlierUndo(ctx, changeID); report != nil || err != nil {
		return report, err
	}
	planned, err := c.planUndo(ctx, changeID)
	if _, isChange := planned.(*Change); isChange || err != nil {
		return planned, err
	}
	// No row is left to restore, which may be the work of an undo that began meanwhile.
	if report, err := c.earlierUndo(ctx, changeID); report != nil || err != nil {
		return report, err
	}
	return planned, nil
}

// earlierUndo carries on the undo that a change has, and returns its report, or else nil.
func (c *Call) earlierUndo(ctx context.Context, changeID string) (any, error) {
	earlier, err := c.agent.app.journal.Load(ctx, c.agent.journalOwner(), journal.UndoID(changeID))
	if err != nil || earlier == nil || !c.agent.hasTenantsOf(earlier) {
		return nil, err
	}
	return c.carryOn(ctx, earlier.ID)
}

func (c *Call) planUndo(ctx context.Context, changeID string) (any, error) {
	source, err := c.loadSource(ctx, changeID)
	if err != nil {
		return nil, err
	}
	if reason := c.whyNotUndoable(source.Change); reason != "" {
		return nil, security.Errorf(security.InvalidArgument, "That change cannot be undone. %s", reason)
	}
	b, err := c.openBulk(ctx, journal.Undo, source.Class, source)
	if err != nil {
		return nil, err
	}
	if err := source.confirmDoubts(ctx, b.planner); err != nil {
		return nil, err
	}
	if err := b.recall(ctx, fmt.Appendf(nil, `{%q: %d}`, source.ID, source.Changed)); err != nil {
		return nil, err
	}
	if b.plan == nil {
		b.plan, err = source.plan(ctx)
		if err != nil {
			return nil, err
		}
	}
	return b.propose(ctx, false)
}

// An undoSource is the change that an undo takes back.
type undoSource struct {
	*journal.Change
	journal *journal.Journal
	owner   string

	// entries and stored are of the rows in hand, by id.
	entries map[string]journal.Entry
	stored  map[string]security.Row
}

func (c *Call) loadSource(ctx context.Context, id string) (*undoSource, error) {
	source := &undoSource{journal: c.agent.app.journal, owner: c.agent.journalOwner()}
	change, err := source.journal.Load(ctx, source.owner, id)
	if err != nil {
		return nil, err
	}
	if change == nil || !c.agent.hasTenantsOf(change) {
		return nil, errNoChange()
	}
	source.Change = change
	return source, nil
}

// take holds the source, once another call has let go of it.
func (s *undoSource) take(ctx context.Context) (*journal.Work, error) {
	for started := time.Now(); time.Since(started) < briefHold; {
		work, err := s.journal.Take(ctx, s.owner, s.ID)
		if work != nil || err != nil {
			return work, err
		}
		if err := ctxtime.Sleep(ctx, holdPoll); err != nil {
			return nil, err
		}
	}
	return nil, security.Errorf(security.InvalidArgument, "That change is still running. Undo it once it has ended.")
}

// confirmDoubts learns what it can of the rows whose outcome is unknown, so that they are undone too.
func (s *undoSource) confirmDoubts(ctx context.Context, p *planner) error {
	if len(s.Doubts) == 0 || s.IsUndone {
		return nil
	}
	work, err := s.take(ctx)
	if err != nil {
		return err
	}
	defer work.Release()
	s.Change = &work.Change
	return p.confirmDoubts(ctx, &work.Change)
}

// close keeps the source from being carried on, and fails if it has been since the undo was planned.
func (s *undoSource) close(ctx context.Context) error {
	work, err := s.take(ctx)
	if err != nil {
		return err
	}
	defer work.Release()
	if work.Changed != s.Changed {
		return security.Errorf(security.InvalidArgument,
			"That change has gone on since the undo was planned. Nothing was changed. Ask again.")
	}
	work.IsUndone = true
	if err := work.Save(ctx); err != nil {
		work.IsUndone = s.IsUndone
		return notMade(err)
	}
	return nil
}

// plan has a target for each row that the source has changed, or may have.
func (s *undoSource) plan(ctx context.Context) (*journal.Plan, error) {
	if err := load.Keep(ctx, load.Rows, s.Matched*targetBytes); err != nil {
		return nil, err
	}
	plan := &journal.Plan{At: time.Now()}
	for part := range len(s.Parts) + 1 {
		entries, err := s.journal.Entries(ctx, s.owner, s.Change, part)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			plan.Targets = append(plan.Targets, journal.Target{ID: entry.ID, Part: part})
		}
	}
	for _, doubt := range s.Doubts {
		const skipUnknown = "It is unknown whether the change reached it."
		plan.Targets = append(plan.Targets, journal.Target{ID: doubt.ID, Skip: skipUnknown})
	}
	return plan, nil
}
