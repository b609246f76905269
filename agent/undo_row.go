package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const unsetColumn = `{"__op":"Delete"}`

// readRows gets the entries of the targets, and their rows as they are stored now.
func (s *undoSource) readRows(ctx context.Context, p *planner, targets []journal.Target) error {
	var parts []int
	for _, target := range targets {
		if target.Skip == "" && !slices.Contains(parts, target.Part) {
			parts = append(parts, target.Part)
		}
	}
	s.entries = map[string]journal.Entry{}
	var columns []string
	for _, part := range parts {
		entries, err := s.journal.Entries(ctx, s.owner, s.Change, part)
		if err != nil {
			return err
		}
		if err := load.Keep(ctx, load.Rows, load.RowSize(journal.Size(entries...))); err != nil {
			return err
		}
		for _, entry := range entries {
			s.entries[entry.ID] = entry
			for _, field := range entry.Fields {
				columns = append(columns, field.Name)
			}
		}
	}
	var err error
	s.stored, err = p.exactRows(ctx, p.loaded, distinct(columns))
	return err
}

// reverse returns the edit that takes back what the source did to a row, as far as nobody has built on it.
func (s *undoSource) reverse(ctx context.Context, p *planner, row *loadedRow) (*rowEdit, error) {
	entry, stored := s.entries[row.id], s.stored[row.id]
	if stored == "" {
		return nil, errNotFound(s.Class)
	}
	if s.Kind == journal.Create {
		if entry.Version == "" || updatedAtOf(stored) != entry.Version {
			return leftAlone(row, "It has been edited since it was created."), nil
		}
		return p.remove(row)
	}
	if !p.knowsStored(ctx) {
		return nil, errStoredHidden()
	}
	if len(entry.Fields) == 0 {
		return leftAlone(row, "No old values of it were kept."), nil
	}
	if err := p.checkRow(row); err != nil {
		return nil, err
	}
	return p.restore(ctx, row, stored, entry)
}

func leftAlone(row *loadedRow, reason string) *rowEdit {
	return &rowEdit{row: row, write: new(security.Write), leftAlone: reason}
}

func (p *planner) restore(
	ctx context.Context, row *loadedRow, stored security.Row, entry journal.Entry,
) (*rowEdit, error) {
	var values compactjson.Object
	var edited, hidden, unseen, refused []string
	for _, field := range entry.Fields {
		current := columnIn(stored, field.Name)
		// Comparing a hidden value with one that the caller has written would let them test guesses.
		isHidden := p.hides(ctx, row, field.Name, current)
		if isHidden {
			hidden = append(hidden, field.Name)
		}
		if isHidden && updatedAtOf(stored) != entry.Saved {
			unseen = append(unseen, field.Name)
			continue
		}
		value, left := p.oldValue(field, current, isHidden)
		edited = append(edited, left...)
		if field.IsUnread {
			refused = append(refused, field.Name)
			continue
		}
		if value == "" {
			continue
		}
		var alone compactjson.Object
		alone.Add(field.Name, value)
		_, err := p.checkRestore(ctx, row, alone.Finish())
		switch {
		case err == nil:
			values.Add(field.Name, value)
		case isRowsFault(err):
			// The refusal may name a row or a class that the old value points to.
			refused = append(refused, field.Name)
		default:
			return nil, err
		}
	}
	write, err := p.checkRestore(ctx, row, values.Finish())
	if err != nil {
		return nil, err
	}
	var reasons []string
	if len(edited) > 0 {
		reasons = append(reasons, "Changed since, and left alone: "+strings.Join(edited, ", ")+".")
	}
	if len(unseen) > 0 {
		reasons = append(reasons, "The row has been saved since, and you cannot read: "+strings.Join(unseen, ", ")+".")
	}
	if len(refused) > 0 {
		reasons = append(reasons, "You cannot write the old value of: "+strings.Join(refused, ", ")+".")
	}
	return &rowEdit{row: row, write: write, leftAlone: strings.Join(reasons, " "), hidden: hidden}, nil
}

// hides reports whether policy, Parse Server or an afterFind keeps a column's stored value from the caller.
// An unset column counts if it may be withheld, or the answer would tell that it is unset.
func (p *planner) hides(ctx context.Context, row *loadedRow, name string, stored gjson.Result) bool {
	column, err := row.view.Column(name)
	given := columnIn(row.stored, name)
	switch {
	case err != nil:
		return true
	case column.Type == security.TypeRelation:
		return false
	case !given.Exists():
		return stored.Type != gjson.Null || row.mayBeAltered || p.call.agent.showsProtected(ctx, p.view)
	}
	return row.mayBeAltered && !sameValue(given, stored)
}

func (p *planner) checkRestore(ctx context.Context, row *loadedRow, values json.RawMessage) (*security.Write, error) {
	write, err := p.view.Restore(row.stored, values)
	if err != nil {
		return nil, err
	}
	if err := p.call.checkTenantStays(ctx, row, write.Edits); err != nil {
		return nil, err
	}
	return write, p.checkTargets(ctx, write)
}

// oldValue returns what to send a column, if anything, and the paths in it that have changed since. A
// hidden value is sent back even if the write left it as it was, so that the result does not tell.
func (p *planner) oldValue(field journal.Field, current gjson.Result, isHidden bool) (value string, edited []string) {
	before, after := gjson.ParseBytes(field.Before), gjson.ParseBytes(field.After)
	column, _ := p.view.Schema().Field(field.Name)
	switch {
	case len(field.Linked)+len(field.Unlinked) > 0:
		return p.oldLinks(field), nil
	case sameValue(before, after) && (!isHidden || column.Type == security.TypeRelation):
		return "", nil
	case sameValue(current, after):
		return cmp.Or(before.Raw, unsetColumn), nil
	case len(field.Keys) == 0 || !current.IsObject():
		return "", []string{field.Name}
	}
	// Only some keys were written, so an edit of another does not stand in the way.
	restored := current
	for _, key := range field.Keys {
		old, written := before.Map()[key], after.Map()[key]
		if sameValue(current.Map()[key], written) {
			restored = withKey(restored, key, old)
		} else {
			edited = append(edited, field.Name+"."+key)
		}
	}
	if sameValue(restored, current) {
		return "", edited
	}
	return restored.Raw, edited
}

type relationOperation struct {
	Op      string              `json:"__op"`
	Objects []storedPointer     `json:"objects,omitempty"`
	Ops     []relationOperation `json:"ops,omitempty"`
}

type storedPointer struct {
	Type  security.FieldType `json:"__type"`
	Class string             `json:"className"`
	ID    string             `json:"objectId"`
}

// oldLinks needs no look at the Relation: a link that someone has reversed since is reversed to no effect.
func (p *planner) oldLinks(field journal.Field) string {
	column, _ := p.view.Schema().Field(field.Name)
	operationOn := func(op string, ids []string) relationOperation {
		operation := relationOperation{Op: op}
		for _, id := range ids {
			operation.Objects = append(operation.Objects, storedPointer{security.TypePointer, column.TargetClass, id})
		}
		return operation
	}
	link, unlink := operationOn("AddRelation", field.Unlinked), operationOn("RemoveRelation", field.Linked)
	operation := relationOperation{Op: "Batch", Ops: []relationOperation{link, unlink}}
	switch {
	case len(field.Linked) == 0:
		operation = link
	case len(field.Unlinked) == 0:
		operation = unlink
	}
	encoded, _ := json.Marshal(operation) // It holds only strings.
	return string(encoded)
}

// shownUndo shows an old value only where the caller could read it once it is back.
func shownUndo(edit *rowEdit) shownRow {
	row := edit.row
	shown := shownRow{id: row.id, title: titleOf(row.shown), removed: edit.write == nil}
	if shown.removed {
		return shown
	}
	for _, restored := range edit.write.Edits {
		name := restored.Path.Field.Name
		field := shownField{name: name}
		switch {
		case slices.Contains(edit.hidden, name) || row.mayBeAltered:
			field.words = "as it was"
		case restored.Path.Field.Type == security.TypeRelation:
			field.after = shownValue(row.view, restored.Value)
		default:
			field.compares = true
			field.before = gjson.GetBytes(row.shown, name)
			if restored.Op == "" {
				field.after = shownValue(row.view, restored.Value)
			}
		}
		shown.fields = append(shown.fields, field)
	}
	if edit.leftAlone != "" {
		shown.details = []string{edit.leftAlone}
	}
	return shown
}
