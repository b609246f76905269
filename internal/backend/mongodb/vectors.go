package mongodb

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// This file reads and writes under no View, to keep stored vectors up to date.

// ScanComputed is [Client.Scan] with a projection that may hold expressions.
func (c *Client) ScanComputed(
	ctx context.Context, class string, filter, projection bson.D, yield func(bson.Raw) bool,
) error {
	command := append(c.findCommand(class, filter), bson.E{Key: "projection", Value: projection})
	return failure(ctx, c.lookUp(ctx, command, yield))
}

// Update changes the one row that its filter matches, if any.
type Update struct{ Filter, Change bson.D }

// Updated counts the outcomes of some Updates.
type Updated struct {
	Matched int
	// Rejected holds the positions of those that would have made a row too large, or invalid.
	Rejected []int
}

// Update applies at least one Update to the rows of a class.
func (c *Client) Update(ctx context.Context, class string, updates []Update) (Updated, error) {
	models := make([]mongo.WriteModel, len(updates))
	for i, update := range updates {
		models[i] = mongo.NewUpdateOneModel().SetFilter(update.Filter).SetUpdate(update.Change)
	}
	var updated Updated
	err := c.use(ctx, func(l *link) error {
		rows := l.db.Collection(c.Collection(class))
		result, err := rows.BulkWrite(ctx, models, options.BulkWrite().SetOrdered(false))
		if partial, ok := errors.AsType[mongo.BulkWriteException](err); ok && partial.WriteConcernError == nil {
			for _, rejection := range partial.WriteErrors {
				updated.Rejected = append(updated.Rejected, rejection.Index)
			}
		} else if err != nil {
			return err
		}
		updated.Matched = int(result.MatchedCount)
		return nil
	})
	return updated, writeFailure(ctx, err)
}

// AddColumns gives a class's schema those of the columns that it lacks. Types are as _SCHEMA spells them.
func (c *Client) AddColumns(ctx context.Context, class string, types bson.D) error {
	var unlessPresent bson.D
	for _, column := range types {
		keptOrNew := doc("$ifNull", bson.A{"$" + column.Key, column.Value})
		unlessPresent = append(unlessPresent, bson.E{Key: column.Key, Value: keptOrNew})
	}
	return writeFailure(ctx, c.use(ctx, func(l *link) error {
		schemas := l.db.Collection(c.Collection(schemaCollection))
		result, err := schemas.UpdateOne(ctx, doc("_id", class), bson.A{doc("$set", unlessPresent)})
		if err == nil && result.MatchedCount == 0 {
			return c.wrongDatabase("class " + class)
		}
		return err
	}))
}

// writeFailure is [failure] for a write.
func writeFailure(ctx context.Context, err error) error {
	refused, ok := errors.AsType[mongo.ServerError](err)
	if ok && len(refused.ErrorCodes()) > 0 && ctx.Err() == nil {
		if refused.HasErrorCode(codeUnauthorized) {
			return misconfigured(errors.New(
				"mongodb refused a write: set mongo_write_uri to a user with the readWrite role on the app's database"))
		}
		// MongoDB's own text may quote a row.
		if _, isCommand := refused.(mongo.CommandError); !isCommand {
			return fault.MongoDB.Outage(fmt.Errorf("mongodb: a write failed with error %v", refused.ErrorCodes()))
		}
	}
	err = failure(ctx, err)
	if cause, inURI := errors.AsType[uriError](err); inURI {
		cause.option = writeOption
		return misconfigured(cause)
	}
	return err
}
