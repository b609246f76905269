package mongodb

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Survey returns the indexes and the estimated size of a class, or of a relation's collection.
// One that does not exist has neither.
func (c *Client) Survey(ctx context.Context, class string) (indexes []security.Index, rows int64, err error) {
	indexes, err = c.indexesOf(ctx, class)
	if err != nil {
		return nil, 0, err
	}
	err = c.use(ctx, func(l *link) (err error) {
		rows, err = l.db.Collection(c.Collection(class)).EstimatedDocumentCount(ctx)
		return err
	})
	return indexes, rows, failure(ctx, err)
}

// SessionOf returns the token of a user's newest session that outlasts a time, or "".
func (c *Client) SessionOf(ctx context.Context, userID string, until time.Time) (token string, err error) {
	filter := bson.D{
		{Key: "_p_user", Value: userClass + "$" + userID},
		{Key: "expiresAt", Value: doc("$not", doc("$lt", until))},
	}
	command := append(c.findCommand("_Session", filter, "_session_token"),
		bson.E{Key: "sort", Value: doc("_updated_at", -1)}, bson.E{Key: "limit", Value: 1})
	err = c.lookUp(ctx, command, func(session bson.Raw) bool {
		token, _ = session.Lookup("_session_token").StringValueOK()
		return false
	})
	return token, failure(ctx, err)
}

// Imported returns those of the ids that a class stores as ObjectIds. Parse Server shows them as
// text, and stores its own as text.
func (c *Client) Imported(ctx context.Context, class string, ids []string) ([]string, error) {
	var candidates bson.A
	for _, text := range ids {
		if id, err := bson.ObjectIDFromHex(text); err == nil {
			candidates = append(candidates, id)
		}
	}
	if candidates == nil {
		return nil, nil
	}
	var imported []string
	err := c.lookUp(ctx, c.findCommand(class, doc("_id", doc("$in", candidates)), "_id"), func(row bson.Raw) bool {
		id, _ := row.Lookup("_id").ObjectIDOK()
		imported = append(imported, id.Hex())
		return true
	})
	return imported, failure(ctx, err)
}
