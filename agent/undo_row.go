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
		if mayBeSavedSince(entry.Version, row, stored) {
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

// mayBeSavedSince is also true wherever an afterFind keeps the row's version from the caller.
func mayBeSavedSince(version string, row *loadedRow, stored security.Row) bool {
	return version == "" || updatedAtOf(row.stored) != version || updatedAtOf(stored) != version
}

func (p *planner) restore(
	ctx context.Context, row *loadedRow, stored security.Row, entry journal.Entry,
) (*rowEdit, error) {
	var values compactjson.Object
	var edited, hidden, unseen, refused []string
	isSavedSince := mayBeSavedSince(entry.Saved, row, stored)
	for _, field := range entry.Fields {
		current := columnIn(stored, field.Name)
		isHidden := p.hides(ctx, row, field, current)
		// Comparing a hidden value with one that the caller has written would let them test guesses.
		if isHidden && isSavedSince {
			unseen = append(unseen, field.Name)
			continue
		}
		// That a Relation was not read says nothing of its members. Of a value, it would tell the size.
		isUnreadRelation := field.IsUnread && p.columnType(field.Name) == security.TypeRelation
		if isUnreadRelation || p.deniesColumn(row, field.Name) {
			refused = append(refused, field.Name)
			continue
		}
		var r reverter
		if !isHidden {
			r = p.reverterOf(field.Name, isSavedSince)
		}
		old, err := p.checkedOldValue(ctx, r, row, field, current)
		if err != nil {
			return nil, err
		}
		if old.value != "" {
			values.Add(field.Name, old.value)
		}
		if isHidden {
			// What became of it depends on its value, so the caller is not told.
			hidden = append(hidden, field.Name)
			continue
		}
		edited = append(edited, old.edited...)
		if old.isRefused {
			refused = append(refused, field.Name)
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
		reasons = append(reasons,
			"The row may have been saved since, and you may not see all of: "+strings.Join(unseen, ", ")+".")
	}
	if len(refused) > 0 {
		reasons = append(reasons, "You cannot write the old value of: "+strings.Join(refused, ", ")+".")
	}
	return &rowEdit{row: row, write: write, leftAlone: strings.Join(reasons, " "), hidden: hidden}, nil
}

// hides reports whether policy, Parse Server or an afterFind may keep a field's stored value, or a pointer
// in it, from the caller. The answer shows in the result, so it goes only by what the caller can see.
func (p *planner) hides(ctx context.Context, row *loadedRow, field journal.Field, stored gjson.Result) bool {
	column, err := row.view.Column(field.Name)
	_, isProtected := row.view.RevealedOn(field.Name)
	given := columnIn(row.stored, field.Name)
	access := row.view.Access()
	switch {
	case err != nil:
		return true
	case column.Type == security.TypeRelation:
		return false
	case row.mayBeAltered:
		return true
	case isProtected && !gjson.GetBytes(row.shown, field.Name).Exists():
		return true
	case column.TargetClass != "" && access.Conceals(column.TargetClass):
		return true
	case !given.Exists():
		// The stored value decides only if Parse Server withholds it for a reason that no probe has found.
		return p.call.agent.showsProtected(ctx, p.view) || stored.Type != gjson.Null
	case len(field.Keys) == 0:
		return holdsConcealed(access, given)
	}
	return holdsConcealedAt(access, given, field.Keys)
}

// holdsConcealedAt copies nothing of the object, which has yet to count as memory.
func holdsConcealedAt(access *security.Access, object gjson.Result, keys []string) bool {
	isWanted := map[string]bool{}
	for _, key := range keys {
		isWanted[key] = true
	}
	for key, value := range object.ForEach {
		if isWanted[key.Str] && holdsConcealed(access, value) {
			return true
		}
	}
	return false
}

// holdsConcealed reports whether a stored value has a pointer that the caller is shown blank.
func holdsConcealed(access *security.Access, value gjson.Result) bool {
	return holdsBlanked(string(access.Shape(json.RawMessage(value.Raw))))
}

// holdsBlanked reports whether shaped JSON has a blanked pointer at any depth.
func holdsBlanked(shaped string) bool { return strings.Contains(shaped, `"__redacted":true`) }

func columnAlone(name, value string) json.RawMessage {
	var alone compactjson.Object
	alone.Add(name, value)
	return alone.Finish()
}

// deniesColumn reports whether the caller may write no value at all to a row's column.
func (p *planner) deniesColumn(row *loadedRow, name string) bool {
	_, err := p.view.Restore(row.stored, columnAlone(name, unsetColumn))
	if err == nil {
		return false
	}
	details := security.AsError(err).Details
	return details != nil && details.DeniedField != ""
}

// refusesValue drops the refusal itself, which may name a row or a class that the value points to.
func (p *planner) refusesValue(ctx context.Context, row *loadedRow, name, value string) (bool, error) {
	if value == "" {
		return false, nil
	}
	_, err := p.checkRestore(ctx, row, columnAlone(name, value))
	if err != nil && isRowsFault(err) {
		return true, nil
	}
	return false, err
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

// A restoration is what an undo makes of one column.
type restoration struct {
	// value is what to send, if anything.
	value string
	// edited are the paths that have changed since, and are left alone.
	edited []string
	// isRefused is set if the old value may not be written, was not kept, or is too large to work out.
	isRefused bool
}

func (p *planner) checkedOldValue(
	ctx context.Context, r reverter, row *loadedRow, field journal.Field, current gjson.Result,
) (restoration, error) {
	if field.IsUnread {
		return restoration{isRefused: true}, nil
	}
	trees := load.NewHold(ctx, load.Columns)
	defer trees.Release()
	fits, err := p.fitsUndo(trees, current, gjson.ParseBytes(field.Before))
	if !fits {
		return restoration{isRefused: true}, err
	}
	old := p.oldValue(r, field, current)
	old.isRefused, err = p.refusesValue(ctx, row, field.Name, old.value)
	if old.isRefused {
		old.value = ""
	}
	return old, err
}

func (p *planner) oldValue(r reverter, field journal.Field, current gjson.Result) restoration {
	before, after := gjson.ParseBytes(field.Before), gjson.ParseBytes(field.After)
	if len(field.Linked)+len(field.Unlinked) > 0 {
		return restoration{value: p.oldLinks(field)}
	}
	if r.looksSame(before, after) {
		return restoration{}
	}
	if r.looksSame(current, after) {
		return restoration{value: cmp.Or(r.revert(before, after, current).Raw, unsetColumn)}
	}
	if len(field.Keys) == 0 || !current.IsObject() {
		return restoration{edited: []string{field.Name}}
	}
	return oldKeys(r, field, current)
}

// oldKeys is for a column of which only some keys were written, so an edit of another is not in the way.
func oldKeys(r reverter, field journal.Field, current gjson.Result) restoration {
	before, after, now := gjson.ParseBytes(field.Before).Map(), gjson.ParseBytes(field.After).Map(), current.Map()
	var result restoration
	var edits []keyEdit
	for _, key := range field.Keys {
		if !r.looksSame(now[key], after[key]) {
			result.edited = append(result.edited, field.Name+"."+key)
			continue
		}
		edits = append(edits, keyEdit{name: key, value: r.revert(before[key], after[key], now[key])})
	}
	restored := withKeys(current, edits)
	if !r.looksSame(restored, current) {
		result.value = restored.Raw
	}
	return result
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
		shown.details = whichRow(row, shown)
		return shown
	}
	for _, restored := range edit.write.Edits {
		name := restored.Path.Field.Name
		field := shownField{name: name}
		switch {
		case slices.Contains(edit.hidden, name):
			continue
		case row.mayBeAltered:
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
	for _, name := range edit.hidden {
		shown.fields = append(shown.fields, shownField{name: name, words: "as it was"})
	}
	shown.details = whichRow(row, shown)
	if edit.leftAlone != "" {
		shown.details = append(shown.details, edit.leftAlone)
	}
	return shown
}
