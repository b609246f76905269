package tools

import (
	"context"
	"encoding/json"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
)

type writeArgs struct {
	ClassName string          `json:"class_name"`
	ObjectID  string          `json:"object_id"`
	Data      json.RawMessage `json:"data"`
	Fields    json.RawMessage `json:"fields"`
}

var (
	rowSwitches   = []agent.Switch{agent.WriteTools, agent.RawCRUD}
	classSwitches = []agent.Switch{agent.SchemaOps, agent.RawSchema}

	objectIDArg = agent.Arg{Name: "object_id", Required: true}
	dataArg     = agent.Arg{Name: "data", Type: agent.Object, Required: true, Aliases: []string{"fields"}}
)

var createObject = &agent.Tool{
	Name:        "create_object",
	Description: "Create one row. Its tenant and ACL are set for you.",
	Category:    categoryMutation,
	Tier:        agent.Write,
	Effect:      agent.Creates,
	Switches:    rowSwitches,
	Needs:       agent.NeedsSchema | agent.NeedsCredential,
	Args: []agent.Arg{
		classArg,
		described(dataArg, `Field: value. A pointer is an object id or "me", a date an ISO string.`),
	},
	Run: agent.Handle(func(ctx context.Context, call *agent.Call, args writeArgs) (*agent.Change, error) {
		return call.Create(ctx, args.ClassName, args.Data)
	}),
}

var updateObject = &agent.Tool{
	Name:        "update_object",
	Description: "Change some fields of one row.",
	Category:    categoryMutation,
	Tier:        agent.Write,
	// Not Overwrites: repeating an Increment or an Add does more.
	Effect:   agent.Unknown,
	Switches: rowSwitches,
	Needs:    agent.NeedsSchema | agent.NeedsCredential,
	Args: []agent.Arg{
		classArg,
		objectIDArg,
		described(dataArg, `Field: new value, or {"__op":"Increment","amount":1}, {"__op":"Delete"}, `+
			`{"__op":"Add|AddUnique|Remove|AddRelation|RemoveRelation","objects":[]}.`),
	},
	Run: agent.Handle(func(ctx context.Context, call *agent.Call, args writeArgs) (*agent.Change, error) {
		return call.Update(ctx, args.ClassName, args.ObjectID, args.Data)
	}),
}

var deleteObject = &agent.Tool{
	Name:        "delete_object",
	Description: "Delete one row for good.",
	Category:    categoryMutation,
	Tier:        agent.Admin,
	Effect:      agent.Overwrites,
	Switches:    rowSwitches,
	Needs:       agent.NeedsSchema | agent.NeedsCredential,
	Args:        []agent.Arg{classArg, objectIDArg},
	Run: agent.Handle(func(ctx context.Context, call *agent.Call, args writeArgs) (*agent.Change, error) {
		return call.Delete(ctx, args.ClassName, args.ObjectID)
	}),
}

var createClass = &agent.Tool{
	Name:        "create_class",
	Description: "Create a class.",
	Category:    categoryMutation,
	Tier:        agent.Admin,
	Effect:      agent.Creates,
	Switches:    classSwitches,
	Needs:       agent.NeedsSchema | agent.NeedsMaster,
	Args: []agent.Arg{
		classArg,
		{
			Name:        "fields",
			Type:        agent.Object,
			Description: `{"title":{"type":"String"},"owner":{"type":"Pointer","targetClass":"_User"}}`,
		},
	},
	Run: agent.Handle(func(ctx context.Context, call *agent.Call, args writeArgs) (*agent.Change, error) {
		return call.CreateClass(ctx, args.ClassName, args.Fields)
	}),
}

var deleteClass = &agent.Tool{
	Name:        "delete_class",
	Description: "Delete a class that has no rows.",
	Category:    categoryMutation,
	Tier:        agent.Admin,
	Effect:      agent.Overwrites,
	Switches:    classSwitches,
	Needs:       agent.NeedsSchema | agent.NeedsMaster,
	Args:        []agent.Arg{classArg},
	Run: agent.Handle(func(ctx context.Context, call *agent.Call, args writeArgs) (*agent.Change, error) {
		return call.DeleteClass(ctx, args.ClassName)
	}),
}
