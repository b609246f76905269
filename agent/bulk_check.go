package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const tagLength = 16

// The reasons for which a row is skipped.
const (
	skipMissing   = "It was not found."
	skipChanged   = "It has changed since the change was planned."
	skipUnchanged = "It already has these values."
)

// A checkedRow has one of an edit, a reason to skip it, and a refusal.
type checkedRow struct {
	name    journal.Row
	edit    *rowEdit
	skip    string
	refusal error
	// size is roughly the bytes of the row and of what it is sent.
	size int
}

func tag(text string) string { return strings.Clone(hexDigest([]byte(text))[:tagLength]) }

// matchedState is what a target's State begins with, if the row has a version.
func matchedState(row security.Row) string {
	if version := gjson.Get(string(row), "updatedAt"); version.Exists() {
		return tag(version.Raw)
	}
	return ""
}

// targetState is [rowEdit.state] in short. It begins with the row's version, which is compared first.
func (e *rowEdit) targetState() string {
	switch {
	case e.row == nil:
		return tag(e.state())
	case e.write == nil || len(e.write.Inferred) == 0:
		return tag(e.row.version())
	}
	return tag(e.row.version()) + tag(e.state())
}

// check puts count targets, from the first on, through the checks of one row.
func (b *bulk) check(ctx context.Context, first, count int) ([]checkedRow, error) {
	targets := b.plan.Targets[first : first+count]
	rows, err := b.loadTargets(ctx, targets)
	if err != nil {
		return nil, err
	}
	checked := make([]checkedRow, count)
	var pointers []security.Pointer
	for i, target := range targets {
		row := &checked[i]
		row.name = journal.Row{ID: target.ID}
		if b.kind == journal.Create {
			row.name.Index = new(first + i)
		}
		if err := b.checkOne(ctx, target, rows[target.ID], row); err != nil {
			return nil, err
		}
		if row.edit != nil && row.edit.write != nil {
			pointers = append(pointers, row.edit.write.Targets...)
		}
	}
	if err := b.lookFor(ctx, pointers); err != nil {
		return nil, err
	}
	for i := range checked {
		row := &checked[i]
		if row.edit == nil || row.edit.write == nil {
			continue
		}
		if err := row.refuse(b.checkTargets(ctx, row.edit.write)); err != nil {
			return nil, err
		}
	}
	return checked, nil
}

func (b *bulk) loadTargets(ctx context.Context, targets []journal.Target) (map[string]*loadedRow, error) {
	var ids []string
	for _, target := range targets {
		if target.ID != "" && target.Skip == "" {
			ids = append(ids, target.ID)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	rows, err := b.load(ctx, ids)
	if err != nil || b.source == nil {
		return rows, err
	}
	return rows, b.source.readRows(ctx, b.planner, targets)
}

// refuse keeps an error that is the row's own, and returns any other.
func (r *checkedRow) refuse(err error) error {
	if err == nil || !isRowsFault(err) {
		return err
	}
	r.edit = nil
	r.refusal = err
	return nil
}

func (b *bulk) checkOne(ctx context.Context, target journal.Target, row *loadedRow, checked *checkedRow) error {
	// A row of large values takes a while, and nothing else in its check need heed ctx.
	if err := ctx.Err(); err != nil {
		return err
	}
	checked.skip = b.whySkip(target, row)
	if checked.skip != "" {
		return nil
	}
	data := b.dataFor(target)
	checked.size = len(data)
	if row != nil {
		checked.size += len(row.stored)
	}
	if err := load.Keep(ctx, load.Arguments, argumentCopies*len(data)+load.ParsedSize(string(data))); err != nil {
		return err
	}
	edit, err := b.editFor(ctx, row, data)
	switch {
	case err != nil:
		return checked.refuse(err)
	case edit.isUpdate() && len(edit.write.Edits) == 0 && len(edit.hidden) == 0:
		checked.skip = cmp.Or(edit.leftAlone, skipUnchanged)
	case b.isBound && edit.targetState() != target.State:
		checked.skip = skipChanged
	default:
		edit.name = checked.name
		checked.edit = edit
	}
	return nil
}

func (b *bulk) whySkip(target journal.Target, row *loadedRow) string {
	switch {
	case target.Skip != "" || b.kind == journal.Create:
		return target.Skip
	case row == nil:
		return skipMissing
	case target.State != "" && !strings.HasPrefix(target.State, tag(row.version())):
		return skipChanged
	}
	return ""
}

func (b *bulk) dataFor(target journal.Target) json.RawMessage {
	if b.kind == journal.Create {
		return target.Data
	}
	return b.plan.Data
}

func (b *bulk) editFor(ctx context.Context, row *loadedRow, data json.RawMessage) (*rowEdit, error) {
	switch b.kind {
	case journal.Create:
		return b.create(ctx, data)
	case journal.Update:
		return b.update(ctx, row, data)
	case journal.Delete:
		return b.remove(row)
	}
	return b.source.reverse(ctx, b.planner, row)
}
