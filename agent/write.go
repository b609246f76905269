package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

type writeResult struct {
	ClassName string `json:"class_name"`
	ObjectID  string `json:"object_id,omitempty"`
	CreatedAt string `json:"created_at,omitempty"`
	UpdatedAt string `json:"updated_at,omitempty"`
	Created   bool   `json:"created,omitempty"`
	Deleted   bool   `json:"deleted,omitempty"`
	Note      string `json:"note,omitempty"`
}

// saved is all that is kept of Parse's reply, which may also hold columns outside the View.
type saved struct{ ObjectID, CreatedAt, UpdatedAt string }

// Create plans a new row, from a JSON object of columns and values. Like every plan of a change,
// it needs the tier and switches of the built-in tool, whichever tool asks.
func (c *Call) Create(ctx context.Context, class string, data json.RawMessage) (*Change, error) {
	view, err := c.viewToChange(ctx, class, security.Create, Write, WriteTools, RawCRUD)
	if err != nil {
		return nil, err
	}
	write, err := view.WriteWith(data, c.evidence(ctx, view, nil, data))
	if err != nil {
		return nil, err
	}
	if err := c.checkTargets(ctx, write.Targets); err != nil {
		return nil, err
	}
	change := &Change{Tier: Write, State: fmt.Sprintf("%q %s", write.Tenant, write.ACL) + inferredState(write)}
	change.showCreate(view, write)
	change.Apply = func(ctx context.Context) (any, error) {
		var reply saved
		err := c.send(ctx, http.MethodPost, "/classes/"+view.Class(), write.Body(c.agent.app.filesURL()), &reply)
		return writeResult{ClassName: view.Class(), ObjectID: reply.ObjectID, CreatedAt: reply.CreatedAt}, err
	}
	return change, nil
}

// inferredState binds an approval to the types that strings were given, which other rows may decide.
func inferredState(write *security.Write) string {
	if len(write.Inferred) == 0 {
		return ""
	}
	return fmt.Sprintf(" %q", write.Inferred)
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
	change := &Change{
		Tier:  Write,
		State: planned.row.version() + inferredState(planned.write),
		Apply: planned.send,
	}
	if planned.write.Rewrites {
		change.Apply = planned.rewrite
	}
	change.showUpdate(planned.row, planned.write)
	return change, nil
}

// Delete plans the removal of one row.
func (c *Call) Delete(ctx context.Context, class, id string) (*Change, error) {
	view, err := c.viewToChange(ctx, class, security.Delete, Admin, WriteTools, RawCRUD)
	if err != nil {
		return nil, err
	}
	row, err := c.loadToChange(ctx, view, id)
	if err != nil {
		return nil, err
	}
	change := &Change{
		Tier:  Admin,
		State: row.version(),
		Apply: func(ctx context.Context) (any, error) {
			err := c.sendTo(ctx, http.MethodDelete, row, nil, new(saved))
			return writeResult{ClassName: view.Class(), ObjectID: id, Deleted: true}, err
		},
	}
	change.showDelete(row)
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
	if err := c.permit(tier, switches...); err != nil {
		return nil, err
	}
	if _, err := c.rest(); err != nil {
		return nil, err
	}
	return c.Access(ctx)
}

func (c *Call) loadToChange(ctx context.Context, view *security.View, id string) (*loadedRow, error) {
	row, err := c.load(ctx, view.Class(), id)
	if err != nil {
		return nil, err
	}
	if row.mayBeAltered && !strings.HasPrefix(view.Class(), "_") {
		// Its ACL or its owner may not be the stored one, and Parse Server checks those itself.
		return row, nil
	}
	return row, view.CheckRow(row.stored)
}

// send asks Parse Server, once and as the caller, to change something.
func (c *Call) send(ctx context.Context, method, path string, body, reply any) error {
	rest, err := c.rest()
	if err != nil {
		return err
	}
	return rest.Write(ctx, method, path, body, reply)
}

// sendTo is send for a change to one row.
func (c *Call) sendTo(ctx context.Context, method string, row *loadedRow, body, reply any) error {
	rest, err := c.rest()
	if err != nil {
		return err
	}
	return rest.WriteRow(ctx, method, row.view.Class(), row.id, body, reply)
}

func (app *App) filesURL() string {
	return strings.TrimSuffix(app.config.ServerURL, "/") + "/files/" + url.PathEscape(app.config.AppID)
}
