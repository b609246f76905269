package agent

import (
	"context"
	"encoding/json"
	"net/url"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

type writeResult struct {
	ClassName string `json:"class_name"`
	ObjectID  string `json:"object_id,omitempty"`
	CreatedAt string `json:"created_at,omitempty"`
	UpdatedAt string `json:"updated_at,omitempty"`
	Created   bool   `json:"created,omitempty"`
	Deleted   bool   `json:"deleted,omitempty"`
	ChangeID  string `json:"change_id,omitempty"`
	Note      string `json:"note,omitempty"`
}

// Create plans a new row, from a JSON object of columns and values. Like every plan of a change,
// it needs the tier and switches of the built-in tool, whichever tool asks.
func (c *Call) Create(ctx context.Context, class string, data json.RawMessage) (*Change, error) {
	view, err := c.viewToChange(ctx, class, security.Create, Write, WriteTools, RawCRUD)
	if err != nil {
		return nil, err
	}
	p := c.newPlanner(view)
	edit, err := p.create(ctx, data)
	if err != nil {
		return nil, err
	}
	if err := p.checkTargets(ctx, edit.write); err != nil {
		return nil, err
	}
	change := &Change{Tier: Write, State: edit.state(), treeBytes: p.treeBytes}
	change.showCreate(view, edit.write)
	p.decideUndo(ctx, change, journal.Create)
	change.Apply = func(ctx context.Context) (any, error) { return p.sendOne(ctx, journal.Create, edit) }
	return change, nil
}

// Update plans a change to the columns of one row.
func (c *Call) Update(ctx context.Context, class, id string, data json.RawMessage) (*Change, error) {
	view, err := c.viewToChange(ctx, class, security.Update, Write, WriteTools, RawCRUD)
	if err != nil {
		return nil, err
	}
	planned, err := c.planUpdate(ctx, view, id, data)
	if err != nil {
		return nil, err
	}
	change := &Change{Tier: Write, State: planned.state(), Apply: planned.send, treeBytes: planned.planner.treeBytes}
	if planned.write.Rewrites {
		change.Apply = planned.rewrite
	}
	change.showUpdate(planned.row, planned.write)
	planned.planner.noteAbsent(planned.rowEdit)
	planned.planner.decideUndo(ctx, change, journal.Update)
	return change, nil
}

// Delete plans the removal of one row.
func (c *Call) Delete(ctx context.Context, class, id string) (*Change, error) {
	view, err := c.viewToChange(ctx, class, security.Delete, Admin, WriteTools, RawCRUD)
	if err != nil {
		return nil, err
	}
	p := c.newPlanner(view)
	row, err := p.loadOne(ctx, id)
	if err != nil {
		return nil, err
	}
	edit, err := p.remove(row)
	if err != nil {
		return nil, err
	}
	change := &Change{Tier: Admin, State: edit.state()}
	change.showDelete(row)
	change.Apply = func(ctx context.Context) (any, error) {
		_, err := p.sendOne(ctx, journal.Delete, edit)
		return writeResult{ClassName: view.Class(), ObjectID: id, Deleted: true}, err
	}
	return change, nil
}

// viewToChange returns the View through which a class is changed, if the gates are open.
func (c *Call) viewToChange(
	ctx context.Context, class string, op security.Operation, tier Tier, switches ...Switch,
) (*security.View, error) {
	access, err := c.accessToChange(ctx, tier, switches...)
	if err != nil {
		return nil, err
	}
	return access.View(class, op)
}

func (c *Call) accessToChange(ctx context.Context, tier Tier, switches ...Switch) (*security.Access, error) {
	attemptOf(ctx).isPlanned = true
	if err := c.permit(tier, switches...); err != nil {
		return nil, err
	}
	if _, err := c.rest(); err != nil {
		return nil, err
	}
	return c.Access(ctx)
}

// send asks Parse Server, once and as the caller, to change something.
func (c *Call) send(ctx context.Context, method, path string, body, reply any) error {
	rest, err := c.rest()
	if err != nil {
		return err
	}
	return rest.Write(ctx, method, path, body, reply)
}

func (app *App) filesURL() string {
	return strings.TrimSuffix(app.config.ServerURL, "/") + "/files/" + url.PathEscape(app.config.AppID)
}
