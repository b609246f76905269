package tools

import (
	"context"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
)

// bulkTimeout is for checking every row. The writes go on for as long as they take.
const bulkTimeout = 60 * time.Second

var (
	bulkSwitches = []agent.Switch{agent.WriteTools, agent.RawCRUD, agent.Bulk}

	bulkWhereArg  = described(whereArg, "As in query_class. Give this or ids")
	bulkIDsArg    = agent.Arg{Name: "ids", Type: agent.Names, Aliases: []string{"object_ids"}}
	bulkDryRunArg = agent.Arg{Name: "dry_run", Type: agent.Boolean, Description: "Only check, count and sample"}
)

var createObjects = &agent.Tool{
	Name:        "create_objects",
	Title:       "Create many rows",
	Description: "Create many rows with one approval. If one is bad, none is written.",
	Category:    categoryMutation,
	Tier:        agent.Write,
	Effect:      agent.Creates,
	Timeout:     bulkTimeout,
	Switches:    bulkSwitches,
	Needs:       agent.NeedsSchema | agent.NeedsCredential,
	Args: []agent.Arg{
		classArg,
		{Name: "rows", Type: agent.Objects, Required: true, Description: "Each as create_object's data"},
		bulkDryRunArg,
	},
	Run: agent.Handle(func(ctx context.Context, call *agent.Call, args agent.BulkRequest) (any, error) {
		return call.CreateMany(ctx, args)
	}),
}

var updateObjects = &agent.Tool{
	Name:        "update_objects",
	Title:       "Update many rows",
	Description: "Make the same change to many rows, with one approval.",
	Category:    categoryMutation,
	Tier:        agent.Write,
	Effect:      updateObject.Effect,
	Timeout:     bulkTimeout,
	Switches:    bulkSwitches,
	Needs:       agent.NeedsSchema | agent.NeedsCredential,
	Args: []agent.Arg{
		classArg, bulkWhereArg, bulkIDsArg, described(dataArg, "As in update_object"), bulkDryRunArg,
	},
	Run: agent.Handle(func(ctx context.Context, call *agent.Call, args agent.BulkRequest) (any, error) {
		return call.UpdateMany(ctx, args)
	}),
}

var deleteObjects = &agent.Tool{
	Name:        "delete_objects",
	Title:       "Delete many rows",
	Description: "Delete many rows for good, with one approval.",
	Category:    categoryMutation,
	Tier:        agent.Admin,
	Effect:      agent.Overwrites,
	Timeout:     bulkTimeout,
	Switches:    bulkSwitches,
	Needs:       agent.NeedsSchema | agent.NeedsCredential,
	Args:        []agent.Arg{classArg, bulkWhereArg, bulkIDsArg, bulkDryRunArg},
	Run: agent.Handle(func(ctx context.Context, call *agent.Call, args agent.BulkRequest) (any, error) {
		return call.DeleteMany(ctx, args)
	}),
}
