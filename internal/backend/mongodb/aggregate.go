package mongodb

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

const (
	maxRejectionText = 400
	// resultCopies is how many times its length a result takes while it is shaped.
	resultCopies = 3
)

// serverFaults are the error codes that say something of the server, and nothing of the pipeline.
var serverFaults = []int32{
	codeUnauthorized, codeMaxTimeExpired,
	1, 6, 7, 18, 43, 89, 91, 133, 134, 175, 189, 237, 262, 9001, 10107, 11600, 11601, 11602, 13435, 13436,
}

// Aggregate runs stages that begin with a View, and yields each result in Parse's JSON until yield
// returns false. A result is valid only during its yield.
func (c *Client) Aggregate(ctx context.Context, class string, stages bson.A, yield func(json.RawMessage) bool) error {
	return c.aggregate(ctx, class, c.aggregateCommand(class, stages), yield)
}

func (c *Client) aggregate(ctx context.Context, class string, command bson.D, yield func(json.RawMessage) bool) error {
	inHand := load.NewHold(ctx, load.Rows)
	defer inHand.Release()
	var result []byte
	var refusal error
	err := c.each(ctx, class, command, func(stored bson.Raw) bool {
		result, refusal = writeResult(result[:0], stored, inHand)
		return refusal == nil && yield(result)
	})
	if refusal != nil {
		return refusal
	}
	if refused, ok := errors.AsType[mongo.CommandError](err); ok && ctx.Err() == nil && rejectsPipeline(refused) {
		return c.rejection(ctx, refused)
	}
	return failure(ctx, err)
}

// writeResult writes a result's JSON into an empty buffer, if the call has the memory for it.
func writeResult(buffer []byte, stored bson.Raw, inHand *load.Hold) ([]byte, error) {
	value := bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: stored}
	if len(stored) < smallDocument {
		result := appendValue(buffer, value)
		return result, inHand.Cover(resultCopies * len(result))
	}
	length := valueLength(value)
	if err := inHand.Cover(resultCopies * length); err != nil {
		return nil, err
	}
	return appendValue(slices.Grow(buffer, length), value), nil
}

func (c *Client) aggregateCommand(class string, stages bson.A) bson.D {
	return bson.D{
		{Key: "aggregate", Value: c.Collection(class)},
		{Key: "pipeline", Value: stages},
		{Key: "cursor", Value: bson.D{}},
	}
}

func rejectsPipeline(refused mongo.CommandError) bool {
	return refused.Code != 0 && !slices.Contains(serverFaults, refused.Code) &&
		!refused.HasErrorLabel(driver.NetworkError)
}

// rejectionText can quote values, but only the caller's stages can fail and those see only the View.
// It leaves out the context before the cause, which names the database, and the plan of a failed
// query, which holds policy values.
func rejectionText(message string) string {
	const causedBy = ":: caused by :: "
	if i := strings.LastIndex(message, causedBy); i >= 0 {
		message = message[i+len(causedBy):]
	}
	if strings.Contains(message, "Tree: ") || strings.Contains(message, "ns=") {
		return "it cannot plan this filter. Use at most one $text, first, and no $nearSphere."
	}
	if len(message) > maxRejectionText {
		return strings.ToValidUTF8(message[:maxRejectionText], "") + "…"
	}
	return message
}
