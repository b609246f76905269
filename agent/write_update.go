package agent

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// plannedUpdate is an update that has passed every check.
type plannedUpdate struct {
	call  *Call
	view  *security.View
	data  json.RawMessage
	row   *loadedRow
	write *security.Write
}

func (c *Call) planUpdate(
	ctx context.Context, view *security.View, id string, data json.RawMessage,
) (*plannedUpdate, error) {
	row, err := c.loadToChange(ctx, view, id)
	if err != nil {
		return nil, err
	}
	write, err := view.WriteWith(data, c.evidence(ctx, view, row, data))
	if err != nil {
		return nil, err
	}
	if err := c.checkTenantStays(ctx, row, write.Edits); err != nil {
		return nil, err
	}
	if err := c.checkTargets(ctx, write.Targets); err != nil {
		return nil, err
	}
	return &plannedUpdate{call: c, view: view, data: data, row: row, write: write}, nil
}

func (u *plannedUpdate) send(ctx context.Context) (any, error) {
	var reply saved
	err := u.call.sendTo(ctx, http.MethodPut, u.row, u.write.Body(u.call.agent.app.filesURL()), &reply)
	result := writeResult{ClassName: u.view.Class(), ObjectID: u.row.id, UpdatedAt: reply.UpdatedAt}
	if u.row.mayBeAltered && len(u.write.Unchanged) > 0 {
		unchanged := strings.Join(u.write.Unchanged, ", ")
		result.Note = "These were sent as they are shown, and so are left as they are stored: " + unchanged + "."
	}
	return result, err
}

// rewrite sends an update that stores a whole column in place of an operation on it. Such updates of
// one row take turns, and each starts from the row as the last one left it.
func (u *plannedUpdate) rewrite(ctx context.Context) (any, error) {
	config := u.call.agent.app.config
	release, err := takeTurn(ctx, rowAddress{config.ServerURL, config.AppID, u.view.Class(), u.row.id})
	if err != nil {
		return nil, err
	}
	defer release()
	current, err := u.call.planUpdate(ctx, u.view, u.row.id, u.data)
	if err != nil {
		return nil, err
	}
	if !slices.Equal(current.write.Inferred, u.write.Inferred) {
		return nil, security.Errorf(security.InvalidArgument,
			"The data changed during the call, and nothing was written. Read the row and try again.")
	}
	return current.send(ctx)
}

type rowAddress struct{ server, app, class, id string }

// turns has a channel for each row that is being rewritten, which is closed when that ends. It is the
// process's, so that it outlasts a reload.
var turns sync.Map

func takeTurn(ctx context.Context, row rowAddress) (release func(), err error) {
	done := make(chan struct{})
	for {
		other, isTaken := turns.LoadOrStore(row, done)
		if !isTaken {
			return func() {
				turns.Delete(row)
				close(done)
			}, nil
		}
		otherDone, _ := other.(chan struct{})
		select {
		case <-otherDone:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
