package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// A rowEdit is a write to one row that has passed policy.
type rowEdit struct {
	name journal.Row
	// row is nil for a create, and write for a delete.
	row   *loadedRow
	write *security.Write
	// leftAlone says which fields an undo does not restore.
	leftAlone string
	// hidden names the fields of an undo whose values the caller may not be shown. The row is saved even
	// if write has none of them, since a skip would tell of their values.
	hidden []string
}

func (e *rowEdit) isUpdate() bool { return e.row != nil && e.write != nil }

// state identifies what the edit was planned against.
func (e *rowEdit) state() string {
	switch {
	case e.row == nil:
		return fmt.Sprintf("%q %s", e.write.Tenant, e.write.ACL) + inferredState(e.write)
	case e.write == nil:
		return e.row.version()
	}
	return e.row.version() + inferredState(e.write)
}

// inferredState binds an approval to the types that strings were given, which other rows may decide.
func inferredState(write *security.Write) string {
	if len(write.Inferred) == 0 {
		return ""
	}
	return fmt.Sprintf(" %q", write.Inferred)
}

func (e *rowEdit) request(app *App) parse.RowWrite {
	switch {
	case e.row == nil:
		return parse.RowWrite{Method: http.MethodPost, Body: e.write.Body(app.filesURL())}
	case e.write == nil:
		return parse.RowWrite{Method: http.MethodDelete, ID: e.row.id}
	}
	return parse.RowWrite{Method: http.MethodPut, ID: e.row.id, Body: e.write.Body(app.filesURL())}
}

// A planner puts writes to one class through policy, for one row or for many. It asks each question
// about the class once, and each about rows once for all those that were loaded together.
type planner struct {
	call *Call
	view *security.View

	// loaded are the ids of the latest load. exact is nil until a write needs them unconverted.
	loaded []string
	exact  map[string]security.Row
	// readable says of each row that has been pointed to whether it is within the view.
	readable map[security.Pointer]bool
	facts    *classFacts
	// isUndoable says that the journal keeps the old values.
	isUndoable bool
	// writesAbsent says that a row came without a column that is to be written.
	writesAbsent bool
	// treeBytes is the memory that has been counted for lists and Objects.
	treeBytes int
}

func (c *Call) newPlanner(view *security.View) *planner {
	return &planner{call: c, view: view, readable: map[security.Pointer]bool{}, facts: new(classFacts)}
}

// load returns those of the rows that are within the view.
func (p *planner) load(ctx context.Context, ids []string) (map[string]*loadedRow, error) {
	rows, err := p.call.locate(ctx, p.view.Class(), ids, nil)
	p.loaded = slices.Collect(maps.Keys(rows))
	p.exact = nil
	return rows, err
}

// loadOne is load for a row that must be there.
func (p *planner) loadOne(ctx context.Context, id string) (*loadedRow, error) {
	p.loaded = []string{id}
	p.exact = nil
	return p.call.load(ctx, p.view.Class(), id)
}

// create and update leave it to checkTargets to look for the rows that are pointed to.
func (p *planner) create(ctx context.Context, data json.RawMessage) (*rowEdit, error) {
	if err := p.keepData(ctx, data); err != nil {
		return nil, err
	}
	write, err := p.view.WriteWith(data, p.evidence(ctx, nil, data))
	if err != nil {
		return nil, err
	}
	if err := p.checkFileNames(ctx, write); err != nil {
		return nil, err
	}
	p.call.dates.note(write.RelativeDates)
	return &rowEdit{write: write}, nil
}

func (p *planner) update(ctx context.Context, row *loadedRow, data json.RawMessage) (*rowEdit, error) {
	if err := p.checkRow(row); err != nil {
		return nil, err
	}
	if err := p.keepData(ctx, data); err != nil {
		return nil, err
	}
	write, err := p.view.WriteWith(data, p.evidence(ctx, row, data))
	if err != nil {
		return nil, err
	}
	if err := p.call.checkTenantStays(ctx, row, write.Edits); err != nil {
		return nil, err
	}
	if err := p.checkFileNames(ctx, write); err != nil {
		return nil, err
	}
	p.call.dates.note(write.RelativeDates)
	return &rowEdit{name: journal.Row{ID: row.id}, row: row, write: write}, nil
}

func (p *planner) remove(row *loadedRow) (*rowEdit, error) {
	if err := p.checkRow(row); err != nil {
		return nil, err
	}
	return &rowEdit{name: journal.Row{ID: row.id}, row: row}, nil
}

func (p *planner) checkRow(row *loadedRow) error {
	if row.mayBeAltered && !strings.HasPrefix(p.view.Class(), "_") {
		// Its owner may not be the stored one, and Parse Server checks that itself.
		return p.view.CheckACL(row.stored)
	}
	return p.view.CheckRow(row.stored)
}

// lookFor learns which of the rows are within the view.
func (p *planner) lookFor(ctx context.Context, pointers []security.Pointer) error {
	var unseen []security.Pointer
	for _, pointer := range pointers {
		if _, isKnown := p.readable[pointer]; !isKnown {
			unseen = append(unseen, pointer)
		}
	}
	found, err := p.call.readable(ctx, unseen)
	if err != nil {
		return err
	}
	for _, pointer := range unseen {
		p.readable[pointer] = false
	}
	for _, pointer := range found {
		p.readable[pointer] = true
	}
	return nil
}

// checkTargets refuses a write that points to a row outside the view, and names the field.
func (p *planner) checkTargets(ctx context.Context, write *security.Write) error {
	if err := p.lookFor(ctx, write.Targets); err != nil {
		return err
	}
	i := slices.IndexFunc(write.Targets, func(target security.Pointer) bool { return !p.readable[target] })
	if i < 0 {
		return nil
	}
	err := p.call.checkTargets(ctx, write.Targets[i:])
	if err == nil || !isRowsFault(err) {
		return err
	}
	refusal := *security.AsError(err)
	id := []byte(compactjson.String(write.Targets[i].ID))
	holder := slices.IndexFunc(write.Edits, func(edit security.Edit) bool { return bytes.Contains(edit.Value, id) })
	if holder >= 0 {
		refusal.Message += " The pointer is in " + write.Edits[holder].Path.String() + "."
	}
	return &refusal
}

// rowFaults are the codes of a refusal that asking again would not change.
var rowFaults = []security.Code{
	security.InvalidArgument, security.InvalidQuery, security.SecurityBlocked, security.AccessDenied,
	security.PermissionDenied, security.ParseError, security.PointerShapeMismatch,
}

// isRowsFault tells a refusal of what was asked from an outage or a lack of room.
func isRowsFault(err error) bool {
	return fault.LimitOf(err) == "" && slices.Contains(rowFaults, security.AsError(err).Code)
}
