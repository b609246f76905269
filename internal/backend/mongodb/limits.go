package mongodb

import (
	"context"
	"errors"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// shortfall is the cause of a failure that comes of the database's age or kind.
// It matches [errors.ErrUnsupported], by which a caller knows to take another route.
type shortfall string

const (
	tooOldToRead shortfall = "it is older than MongoDB 4.4, or passes for that, and the driver cannot talk to it"
	noPipelines  shortfall = "it refuses $$REMOVE or the $lookup of MongoDB 5.0, as 4.4 and Amazon DocumentDB do"
)

func (s shortfall) Error() string {
	return "mongodb: " + string(s) + ": upgrade to MongoDB 5.0 or later, or leave mongo_uri out"
}

func (shortfall) Is(target error) bool { return target == errors.ErrUnsupported }

func (s shortfall) failure() *fault.Error {
	err := fault.MongoDB.Outage(s)
	err.Message = "This call needs MongoDB 5.0 or later, and the app's database is older or of another kind. " +
		"Trying again will not help; the operator's log says more."
	return err
}

// isTooOld recognises the driver's refusal of a server, which has no type of its own.
func isTooOld(err error) bool {
	return strings.Contains(err.Error(), "but this version of the Go driver requires at least")
}

// RunsPipelines reports whether the database has what our pipelines are made of. It tries them,
// since the version that a look-alike reports says little.
func (c *Client) RunsPipelines(ctx context.Context) (bool, error) {
	return c.pipelines.Get(ctx, "", c.tryPipeline)
}

func (c *Client) tryPipeline(ctx context.Context) (bool, error) {
	schemas := c.Collection(schemaCollection)
	join := bson.M{"from": schemas, "localField": "_id", "foreignField": "_id", "pipeline": bson.A{}, "as": "joined"}
	stages := bson.A{doc("$match", doc("_id", "")), doc("$addFields", doc("gone", "$$REMOVE")), doc("$lookup", join)}
	err := c.lookUp(ctx, c.aggregateCommand(schemaCollection, stages), func(bson.Raw) bool { return false })
	if refused, ok := errors.AsType[mongo.CommandError](err); ok && rejectsPipeline(refused) {
		return false, nil
	}
	return err == nil, failure(ctx, err)
}

// rejection explains why a pipeline was refused, which on some databases may be no fault of the caller's.
func (c *Client) rejection(ctx context.Context, refused mongo.CommandError) error {
	if err := memoryRefusal(refused); err != nil {
		return err
	}
	rejected := fault.Errorf(fault.InvalidQuery, "MongoDB rejected the pipeline: %s", rejectionText(refused.Message))
	if runs, err := c.RunsPipelines(ctx); runs || err != nil {
		return rejected
	}
	err := noPipelines.failure()
	err.Message += " " + rejected.Message
	return err
}
