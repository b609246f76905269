package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
)

// notKept is in the result of an update that cannot be undone, although others can.
const notKept = "This change cannot be undone: Parse Server may be hiding the old values."

// decideUndo settles whether the journal will keep what an undo needs, and tells the person who approves.
func (p *planner) decideUndo(ctx context.Context, change *Change, kind journal.Kind) {
	window := p.call.agent.app.config.UndoWindow
	if window == 0 {
		return
	}
	p.isUndoable = kind == journal.Create || (kind == journal.Update && p.knowsStored(ctx) && !p.mayMissProtected(ctx))
	change.shown.isMendable = p.isUndoable
	if p.isUndoable {
		change.shown.undoWindow = window
	}
}

// noteAbsent looks for a written column that the row seems not to have.
func (p *planner) noteAbsent(edit *rowEdit) {
	if !edit.isUpdate() {
		return
	}
	for _, column := range columnsOf(edit.write) {
		if !columnIn(edit.row.stored, column).Exists() {
			p.writesAbsent = true
		}
	}
}

// mayMissProtected reports whether a column that seems unset may only be hidden by Parse Server's
// protectedFields option. Its old value is then unknown.
func (p *planner) mayMissProtected(ctx context.Context) bool {
	caller := p.call.agent
	return p.writesAbsent && caller.app.mongo == nil && caller.showsProtected(ctx, p.view)
}

// newRecord returns the journal's record of a change that is about to begin.
func (p *planner) newRecord(kind journal.Kind, rows int) journal.Change {
	c := p.call
	record := journal.Change{
		ID:      journal.NewID(),
		Kind:    kind,
		Tool:    c.request.Tool,
		Class:   p.view.Class(),
		Client:  c.clientName(),
		Started: time.Now(),
		Reach:   c.agent.rights(),
		Matched: rows,
	}
	if c.agent.principal.UserID == "" {
		record.Tenants = c.agent.tenants()
	}
	if p.isUndoable {
		record.UndoUntil = record.Started.Add(c.agent.app.config.UndoWindow)
	}
	return record
}

// sendOne makes a change to one row, and journals it if there is an UndoWindow.
func (p *planner) sendOne(ctx context.Context, kind journal.Kind, edit *rowEdit) (writeResult, error) {
	if err := p.upload(ctx, edit); err != nil {
		parse.EffectsOf(ctx).NoteRefusal()
		return writeResult{}, notMade(err)
	}
	if p.call.agent.app.config.UndoWindow == 0 {
		reply, err := p.write(ctx, edit)
		return p.resultOf(edit, reply), err
	}
	work, err := p.beginOne(ctx, kind, edit)
	if err != nil {
		parse.EffectsOf(ctx).NoteRefusal()
		return writeResult{}, notMade(err)
	}
	defer work.Release()
	reply, err := p.write(ctx, edit)
	if err != nil && !parse.IsUnknown(err) {
		work.Discard()
		return writeResult{}, err
	}
	p.settle(ctx, &work.Change, []*rowEdit{edit}, []parse.RowResult{{Reply: reply, Err: err}})
	result := p.resultOf(edit, reply)
	result.ChangeID = work.ID
	if kind == journal.Update && !p.isUndoable {
		result.Note = notKept
	}
	return result, err
}

func (p *planner) beginOne(ctx context.Context, kind journal.Kind, edit *rowEdit) (*journal.Work, error) {
	record := p.newRecord(kind, 1)
	entries, err := p.entriesFor(ctx, []*rowEdit{edit}, !record.UndoUntil.IsZero())
	if err != nil {
		return nil, err
	}
	record.Next = 1
	record.Pending = entries
	caller := p.call.agent
	return caller.app.journal.Begin(ctx, caller.journalOwner(), record, nil, journal.Size(entries...))
}

// write sends one row's request by itself.
func (p *planner) write(ctx context.Context, edit *rowEdit) (reply json.RawMessage, err error) {
	rest, err := p.call.rest()
	if err != nil {
		return nil, err
	}
	request := edit.request(p.call.agent.app)
	if request.Method == http.MethodPost {
		err = rest.Write(ctx, request.Method, parse.ClassRoute(p.view.Class()), request.Body, &reply)
		return reply, err
	}
	err = rest.WriteRow(ctx, request.Method, p.view.Class(), request.ID, request.Body, &reply)
	return reply, err
}

// resultOf takes only an id and a time from Parse's reply, which may also hold columns outside the View.
func (p *planner) resultOf(edit *rowEdit, reply json.RawMessage) writeResult {
	saved := gjson.ParseBytes(reply)
	result := writeResult{ClassName: p.view.Class(), ObjectID: cmp.Or(edit.name.ID, saved.Get("objectId").Str)}
	if edit.row == nil {
		result.CreatedAt = saved.Get("createdAt").Str
	} else {
		result.UpdatedAt = saved.Get("updatedAt").Str
	}
	return result
}
