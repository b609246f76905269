package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// surveyRows is how many rows are checked at a time. It shrinks if they do not fit in memory.
	surveyRows  = 250
	sampledRows = 5
)

var bulkVerbs = map[journal.Kind]verb{
	journal.Create: creates, journal.Update: updates, journal.Delete: deletes, journal.Undo: undoes,
}

// A survey is what checking every row of a plan has found.
type survey struct {
	writable int
	skipped  journal.Tally
	partly   int
	refused  refusedRows
	// journalBytes estimates what an undo will need.
	journalBytes int

	// shown has up to maxShown of the writable rows.
	shown    shownRows
	maxShown int
}

// propose checks every row, and returns the Change or else the result of a call that changes nothing.
func (b *bulk) propose(ctx context.Context, isDryRun bool) (any, error) {
	found := &survey{maxShown: sampledRows}
	current := attemptOf(ctx)
	isReplanned := current.plans[b.digest] != nil
	if !isDryRun && !isReplanned && b.call.needsApproval(b.tier()) {
		found.maxShown = len(b.plan.Targets)
	}
	if err := b.survey(ctx, found); err != nil {
		return nil, err
	}
	if isDryRun {
		return b.dryRun(found), nil
	}
	if found.writable == 0 && !b.isBound {
		current.foundNothing = b.kind != journal.Undo
		nothing := journal.Change{Matched: len(b.plan.Targets), Next: len(b.plan.Targets), Skipped: found.skipped}
		return nothing.Report(true), nil
	}
	b.keepForApproval(ctx)
	change := &Change{Tier: b.tier(), State: b.state(), keepsProgress: true}
	change.showMany(bulkVerbs[b.kind], b.view, found.writable, found.shown.all)
	change.shown.notes = b.notesOn(found)
	b.decideUndo(ctx, change, b.kind)
	change.Apply = func(ctx context.Context) (any, error) { return b.begin(ctx, found.journalBytes) }
	return change, nil
}

func (b *bulk) tier() Tier {
	if b.kind == journal.Delete {
		return Admin
	}
	return Write
}

func (c *Call) needsApproval(tier Tier) bool {
	return c.request.RequireApproval || slices.Contains(c.agent.app.config.RequireApproval, tier)
}

// state stays the same when rows are edited or come to match, since the plan does.
func (b *bulk) state() string {
	var text []byte
	for _, target := range b.plan.Targets {
		text = fmt.Appendf(text, "%q%s%t", target.ID, target.State, target.Skip == "")
	}
	return hexDigest(text)
}

func (b *bulk) notesOn(found *survey) []string {
	var notes []string
	if count := found.skipped.Count; count > 0 {
		notes = append(notes, "Left alone: "+preview.Counted(count, b.view.Class())+".")
	}
	if found.partly > 0 {
		notes = append(notes, "Restored only in part: "+preview.Counted(found.partly, b.view.Class())+".")
	}
	return notes
}

func (b *bulk) survey(ctx context.Context, found *survey) error {
	step := surveyRows
	for first := 0; first < len(b.plan.Targets) && !found.refused.isFull(); {
		count := min(step, len(b.plan.Targets)-first)
		// The rows in hand are let go of at the end of each step.
		counted, refund := load.CountMemory(ctx)
		checked, err := b.check(counted, first, count)
		refund()
		if fault.LimitOf(err) == fault.LimitMemory && count > 1 {
			step = count / 2
			continue
		}
		if err != nil {
			return nameLargeRow(err, b.plan.Targets[first])
		}
		for i, row := range checked {
			if err := b.note(ctx, found, &b.plan.Targets[first+i], row); err != nil {
				return err
			}
		}
		first += count
	}
	return b.errRefused(found)
}

// nameLargeRow says which row did not fit in memory when it was checked alone. Other errors stay as they are.
func nameLargeRow(err error, target journal.Target) error {
	if !isTooLarge(err) || target.ID == "" {
		return err
	}
	refusal := *fault.AsError(err)
	refusal.Message += " The row is " + names.SpellID(target.ID) + "."
	return &refusal
}

// note adds a row to the survey, and binds a new plan to the state in which the row was found.
func (b *bulk) note(ctx context.Context, found *survey, target *journal.Target, row checkedRow) error {
	wasNamed := !b.isBound && b.kind != journal.Undo && target.State == ""
	switch {
	case row.refusal != nil && b.kind == journal.Undo:
		row.skip = security.AsError(row.refusal).Message
	case row.refusal != nil:
		found.refused.add(row.name, row.refusal)
		return nil
	case row.skip == skipMissing && wasNamed:
		found.refused.add(row.name, errNotFound(b.view.Class()))
		return nil
	}
	if !b.isBound {
		target.Skip = row.skip
		target.Size = row.size
	}
	if row.edit == nil {
		found.skipped.Add(row.name, row.skip)
		return nil
	}
	if !b.isBound {
		target.State = row.edit.targetState()
	}
	b.noteAbsent(row.edit)
	found.writable++
	found.journalBytes += expectedBytes(row.edit)
	if row.edit.leftAlone != "" {
		found.partly++
	}
	if len(found.shown.rows) == found.maxShown || found.refused.first != nil {
		return nil
	}
	return found.shown.add(ctx, b.shownRow(row.edit))
}

// expectedBytes estimates the edit's entry in the journal.
func expectedBytes(edit *rowEdit) int {
	entry := journal.Entry{Row: edit.name}
	if edit.isUpdate() {
		for _, written := range edit.write.Edits {
			before := rawOf(columnIn(edit.row.stored, written.Path.Field.Name))
			entry.Fields = append(entry.Fields, journal.Field{Before: before, After: written.Value})
		}
	}
	return journal.Size(entry)
}

func (b *bulk) shownRow(edit *rowEdit) shownRow {
	switch b.kind {
	case journal.Create:
		return shownCreate(b.view, edit.write)
	case journal.Update:
		return shownUpdate(edit.row, edit.write)
	case journal.Delete:
		return shownDelete(edit.row)
	}
	return shownUndo(edit)
}

type dryRunResult struct {
	DryRun      bool           `json:"dry_run"`
	Matched     int            `json:"matched"`
	WouldChange int            `json:"would_change"`
	WouldSkip   int            `json:"would_skip"`
	Sample      []sampledRow   `json:"sample"`
	SkippedRows []journal.Note `json:"skipped_rows,omitempty"`
	Note        string         `json:"note"`
}

type sampledRow struct {
	ObjectID string          `json:"object_id,omitempty"`
	Title    string          `json:"title,omitempty"`
	Before   json.RawMessage `json:"before,omitempty"`
	After    json.RawMessage `json:"after,omitempty"`
}

func (b *bulk) dryRun(found *survey) dryRunResult {
	result := dryRunResult{
		DryRun:      true,
		Matched:     len(b.plan.Targets),
		WouldChange: found.writable,
		WouldSkip:   found.skipped.Count,
		Sample:      []sampledRow{},
		SkippedRows: found.skipped.Notes,
		Note:        "Nothing was changed. Every row passed the checks here; Parse Server may still refuse some.",
	}
	for row := range found.shown.all {
		sampled := sampledRow{ObjectID: row.id, Title: row.title}
		var before, after compactjson.Object
		for _, field := range row.fields {
			if field.compares {
				before.Add(field.name, rawOrNull(field.before))
			}
			after.Add(field.name, rawOrNull(field.after))
		}
		if b.kind == journal.Update {
			sampled.Before = before.Finish()
		}
		if b.kind != journal.Delete {
			sampled.After = after.Finish()
		}
		result.Sample = append(result.Sample, sampled)
	}
	return result
}
