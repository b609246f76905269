package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/ctxtime"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
)

// This file is a change of many rows as its call sees it: begun or taken up, waited for, and reported.

const (
	// callWait is how long a call stays with its work, from its last planning on. Many clients give up
	// after a minute.
	callWait = 40 * time.Second
	// A repeat reads the record after firstWatch, and then less often, so that many leave the work its CPU.
	firstWatch = 200 * time.Millisecond
	lastWatch  = 2 * time.Second
)

// begin records an approved plan, and works on it.
func (b *bulk) begin(ctx context.Context, journalBytes int) (journal.Report, error) {
	c := b.call
	record := b.newRecord(b.kind, len(b.plan.Targets))
	if record.UndoUntil.IsZero() {
		journalBytes = 0
	}
	if b.source != nil {
		record.ID = journal.UndoID(b.source.ID)
		record.Source = b.source.ID
		if err := b.source.close(ctx); err != nil {
			return journal.Report{}, err
		}
	}
	work, err := c.agent.app.journal.Begin(ctx, c.agent.journalOwner(), record, b.plan, journalBytes)
	if errors.Is(err, journal.ErrExists) {
		return c.carryOn(ctx, record.ID)
	}
	if err != nil {
		return journal.Report{}, notMade(err)
	}
	if err := c.delegateKeys(ctx, &record); err != nil {
		work.Discard()
		return journal.Report{}, notMade(err)
	}
	r := newRunner(c, work)
	r.plan = b.plan
	r.facts = b.facts
	return c.drive(ctx, r, b.opened.Add(callWait))
}

// delegateKeys has a repeat of the call carry the change on. A call that has no key of its own gets the
// change's id for one.
func (c *Call) delegateKeys(ctx context.Context, record *journal.Change) error {
	if c.key == "" && record.Kind != journal.Undo {
		claim, _, err := c.claim(ctx, c.agent.keyNamed(record.ID))
		if err != nil {
			return err
		}
		defer claim.Abandon()
		if err := claim.Delegate(ctx, record.ID); err != nil {
			return err
		}
	}
	if claim := attemptOf(ctx).claim; claim != nil {
		return claim.Delegate(ctx, record.ID)
	}
	return nil
}

// carryOn reports on a change that has been begun. It waits while another call works on it, and takes
// up whatever is left.
func (c *Call) carryOn(ctx context.Context, id string) (journal.Report, error) {
	changes, owner := c.agent.app.journal, c.agent.journalOwner()
	deadline := time.Now().Add(callWait)
	for pause := firstWatch; ; pause = min(2*pause, lastWatch) {
		change, err := changes.Load(ctx, owner, id)
		if err != nil {
			return journal.Report{}, err
		}
		if change == nil || !c.agent.hasTenantsOf(change) {
			return journal.Report{}, errEarlierUnknown()
		}
		if !hasWorkLeft(change) || time.Now().After(deadline) {
			return c.reportAgain(change), nil
		}
		var work *journal.Work
		if !change.IsHeld {
			work, err = changes.Take(ctx, owner, id)
		}
		if err != nil {
			return journal.Report{}, err
		}
		if work != nil {
			wasDone := work.IsDone()
			report, err := c.drive(ctx, newRunner(c, work), deadline)
			report.Replayed = wasDone
			return report, err
		}
		c.Progress(change.Next, change.Matched)
		if ctxtime.Sleep(ctx, pause) != nil {
			return c.reportAgain(change), nil
		}
	}
}

// reportAgain is for a call that has done none of the work itself.
func (c *Call) reportAgain(change *journal.Change) journal.Report {
	report := c.reportOn(change)
	report.Replayed = true
	return report
}

func hasWorkLeft(change *journal.Change) bool {
	canConfirm := slices.ContainsFunc(change.Doubts, func(entry journal.Entry) bool { return entry.ID != "" })
	return !change.IsUndone && (!change.IsDone() || canConfirm)
}

// drive works on a change until the deadline or the end of the call, and leaves the rest to a job.
func (c *Call) drive(ctx context.Context, r *runner, deadline time.Time) (journal.Report, error) {
	isHandedOver := false
	defer func() {
		if !isHandedOver {
			r.work.Release()
		}
	}()
	// A batch is never given up for a caller who has left, since its outcome would be unknown.
	lasting := context.WithoutCancel(ctx)
	err := r.run(lasting, func() bool {
		hasTime := ctx.Err() == nil && time.Now().Before(deadline)
		return hasTime || journal.IsAwaited(ctx)
	})
	if errors.Is(err, journal.ErrTakenOver) {
		return journal.Report{}, notMade(err)
	}
	// A job owns the record once it has started.
	standing := r.work.Change
	if errors.Is(err, errOutOfTime) {
		refusal := c.agent.app.jobs.start(lasting, r)
		isHandedOver = refusal == nil
		if !isHandedOver {
			r.work.Obstacle = r.obstacle(lasting, refusal)
			standing = r.work.Change
		}
		standing.IsHeld = isHandedOver
	}
	return c.reportOn(&standing), nil
}

// reportOn names rows only to a caller whose rights are still those under which they were found.
func (c *Call) reportOn(change *journal.Change) journal.Report {
	report := change.Report(change.Reach == c.agent.rights())
	repeat := "Repeat this call"
	switch {
	case change.Kind == journal.Undo:
	case c.key == "":
		repeat = fmt.Sprintf("Repeat this call with %q: %q", keyArg.Name, change.ID)
	default:
		repeat = "Repeat this call with its " + keyArg.Name
	}
	switch {
	case change.IsUndone:
		report.Note = "This change has since been undone."
	case report.Status == journal.Running:
		report.Note = "It goes on in the background. " + repeat + " to wait for the rest."
	case report.Status == journal.Interrupted:
		report.Note = strings.TrimSpace(change.Obstacle + " " + repeat + " to carry on: no row is changed twice.")
	case report.Failed > 0 && report.Changed == 0 && report.Unknown == 0:
		report.Note = "The change failed: no row was changed."
	}
	if change.Kind == journal.Update && change.UndoUntil.IsZero() && c.agent.app.config.UndoWindow > 0 {
		report.Note = strings.TrimSpace(report.Note + " " + notKept)
	}
	if change.HasHidden {
		report.Note = strings.TrimSpace(report.Note + " A value that may be hidden from you is left alone, " +
			"unreported, if it has changed since or cannot be written back.")
	}
	if report.Unknown > 0 {
		report.Note = strings.TrimSpace(report.Note + " The unknown rows were sent, and no answer came. " +
			"They are never sent again: read them before you change them.")
	}
	return report
}
