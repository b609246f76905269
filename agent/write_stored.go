package agent

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// A change lands on the stored row, and an afterFind may have given another in its place. So what
// policy asks of that row is put to the database.

// keepStoredInView drops the rows that are within the View only as an afterFind gave them.
func (c *Call) keepStoredInView(ctx context.Context, view *security.View, rows map[string]*loadedRow) error {
	if view.Narrowing() == nil || len(rows) == 0 {
		return nil
	}
	ids := slices.Sorted(maps.Keys(rows))
	count, err := c.countStored(ctx, view, security.IDs(ids...))
	if err != nil || count == len(ids) {
		return err
	}
	for _, id := range ids {
		count, err := c.countStored(ctx, view, security.IDs(id))
		if err != nil {
			return err
		}
		if count == 0 {
			delete(rows, id)
		}
	}
	return nil
}

// checkTenantStays refuses an edit that takes a row from the tenant that it is stored with, where the
// row as it was loaded cannot show that.
func (c *Call) checkTenantStays(ctx context.Context, row *loadedRow, edits []security.Edit) error {
	column, _ := row.view.TenantScope()
	i := slices.IndexFunc(edits, func(edit security.Edit) bool { return edit.Path.Field.Name == column.Name })
	if i < 0 || !row.mayBeAltered && gjson.Get(string(row.stored), column.Name).Exists() {
		return nil
	}
	isTenant := func(value security.Value) security.Filter {
		path := security.Path{Field: column}
		return security.Condition{Path: path, Op: security.Equal, Values: []security.Value{value}}
	}
	stays := security.Any{isTenant(nil)}
	written := gjson.ParseBytes(edits[i].Value)
	if id := written.Get("objectId").Str; column.Type == security.TypePointer && id != "" {
		stays = append(stays, isTenant(security.Pointer{Class: column.TargetClass, ID: id}))
	}
	if column.Type == security.TypeString {
		stays = append(stays, isTenant(""), isTenant(written.Str))
	}
	count, err := c.countStored(ctx, row.view, security.And(security.IDs(row.id), stays))
	if err != nil || count > 0 {
		return err
	}
	return security.Denied(security.TenantDenied, "A row cannot be moved to another tenant. Leave %s out.", column.Name)
}

// countStored counts among rows that the caller has been given. It asks Parse Server first, since a
// replica may lag behind.
func (c *Call) countStored(ctx context.Context, view *security.View, where security.Filter) (int, error) {
	return answerInTurn(ctx, lookUpByID, func(ctx context.Context) (int, error) {
		return c.askStoredCount(ctx, view, where)
	})
}

func (c *Call) askStoredCount(ctx context.Context, view *security.View, where security.Filter) (int, error) {
	app := c.agent.app
	rest, err := c.rest()
	if err != nil {
		return 0, err
	}
	readers := []parse.Reader{rest}
	if app.parse.HasMasterKey() && !c.agent.principal.Master {
		readers = append(readers, app.parse.As(parse.Credential{Master: true}))
	}
	for _, reader := range readers {
		count, known, err := reader.CountStored(ctx, view, where)
		if err != nil || known {
			return count, err
		}
	}
	if app.mongo != nil {
		ids, err := app.mongo.IDs(ctx, mongodb.Matching{View: view, Where: where, Unconfirmed: true}, 0)
		return len(ids), err
	}
	refusal := security.Denied(security.UnenforceableScope,
		"The policy of class %s cannot be applied to this change. The operator's log says why.", view.Class())
	refusal.Cause = fmt.Errorf("class %s: its triggers keep Parse Server from showing whether a stored row "+
		"is within policy: set mongo_uri, or have its beforeFind return early if request.master is set", view.Class())
	return 0, refusal
}
