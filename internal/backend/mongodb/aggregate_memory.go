package mongodb

import (
	"context"
	"encoding/json"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// outOfMemory are the codes with which MongoDB ends a pipeline at one of its own limits: of an accumulator,
// of a stage that may not use the disk, of $lookup, $graphLookup and $facet, and of a window.
var outOfMemory = []int32{146, 292, 4568, 40099, 4031700, 5414201, 5643011}

// AggregateInMemory is [Client.Aggregate] for stages that may not use temporary files.
func (c *Client) AggregateInMemory(
	ctx context.Context, class string, stages bson.A, yield func(json.RawMessage) bool,
) error {
	command := append(c.aggregateCommand(class, stages), bson.E{Key: "allowDiskUse", Value: false})
	return c.aggregate(ctx, class, command, yield)
}

// memoryRefusal returns nil unless MongoDB has refused a pipeline for its memory.
func memoryRefusal(refused mongo.CommandError) error {
	if !slices.Contains(outOfMemory, refused.Code) {
		return nil
	}
	return fault.LimitQueryCost.Errorf(fault.InvalidQuery, "A stage needs more than MongoDB's 100 MB of memory. "+
		"Narrow the first $match, keep fewer fields with $project, follow $sort with $limit, or $lookup with $unwind.")
}
