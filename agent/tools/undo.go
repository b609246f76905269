package tools

import (
	"context"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
)

const defaultListedChanges = 20

type undoArgs struct {
	ChangeID string `json:"change_id"`
	Limit    int    `json:"limit"`
}

var listChanges = &agent.Tool{
	Name:        "list_changes",
	Title:       "List my recent changes",
	Description: "Your own recent changes to rows, newest first, and whether each can be undone.",
	Category:    categoryMutation,
	Tier:        agent.Write,
	Switches:    rowSwitches,
	Needs:       agent.NeedsSchema | agent.NeedsCredential | agent.NeedsJournal,
	Args:        []agent.Arg{described(limitArg, "Default 20, max 100")},
	Run: agent.Handle(func(ctx context.Context, call *agent.Call, args undoArgs) (any, error) {
		limit, err := clamp("limit", args.Limit, defaultListedChanges, journal.MaxListed)
		if err != nil {
			return nil, err
		}
		return call.RecentChanges(ctx, limit)
	}),
}

var undoChange = &agent.Tool{
	Name:        "undo_change",
	Title:       "Undo a change",
	Description: "Take back a create or update of yours. Whatever has been edited since is left alone.",
	Category:    categoryMutation,
	Tier:        agent.Write,
	Effect:      agent.Overwrites,
	Timeout:     bulkTimeout,
	Switches:    rowSwitches,
	Needs:       agent.NeedsSchema | agent.NeedsCredential | agent.NeedsJournal,
	Args:        []agent.Arg{{Name: "change_id", Required: true}},
	Run: agent.Handle(func(ctx context.Context, call *agent.Call, args undoArgs) (any, error) {
		return call.Undo(ctx, args.ChangeID)
	}),
}
