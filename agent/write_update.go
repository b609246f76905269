package agent

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// plannedUpdate is an update of one row that has passed every check.
type plannedUpdate struct {
	*rowEdit
	planner *planner
	data    json.RawMessage
}

func (c *Call) planUpdate(
	ctx context.Context, view *security.View, id string, data json.RawMessage,
) (*plannedUpdate, error) {
	p := c.newPlanner(view)
	row, err := p.loadOne(ctx, id)
	if err != nil {
		return nil, err
	}
	edit, err := p.update(ctx, row, data)
	if err != nil {
		return nil, err
	}
	if err := p.checkTargets(ctx, edit.write); err != nil {
		return nil, err
	}
	return &plannedUpdate{rowEdit: edit, planner: p, data: data}, nil
}

func (u *plannedUpdate) send(ctx context.Context) (any, error) {
	result, err := u.planner.sendOne(ctx, journal.Update, u.rowEdit)
	if u.row.mayBeAltered && len(u.write.Unchanged) > 0 {
		unchanged := strings.Join(u.write.Unchanged, ", ")
		note := "These were sent as they are shown, and so are left as they are stored: " + unchanged + ". "
		result.Note = strings.TrimSpace(note + result.Note)
	}
	return result, err
}

// rewrite sends an update that stores a whole column in place of an operation on it. Such updates of
// one row take turns, and each starts from the row as the last one left it.
func (u *plannedUpdate) rewrite(ctx context.Context) (any, error) {
	// Whatever fails before the write is sent has changed nothing.
	parse.EffectsOf(ctx).NoteRefusal()
	call, view := u.planner.call, u.planner.view
	release, err := call.agent.app.lockRow(ctx, view.Class(), u.row.id)
	if err != nil {
		return nil, err
	}
	defer release()
	current, err := call.planUpdate(ctx, view, u.row.id, u.data)
	if err != nil {
		return nil, err
	}
	if !slices.Equal(current.write.Inferred, u.write.Inferred) {
		return nil, security.Errorf(security.InvalidArgument,
			"The data changed during the call, and nothing was written. Read the row and try again.")
	}
	current.planner.isUndoable = u.planner.isUndoable
	return current.send(ctx)
}
