package mongodb

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
)

// This file reads under no View, for copies of a class that are kept up to date in the
// background. What it yields must never reach a caller.

const maxChangeBatch = 500

var (
	// ErrNoChangeStreams comes from a server that has none, such as a standalone one.
	ErrNoChangeStreams = errors.New("mongodb: no change streams")
	// ErrHistoryLost means that changes were missed, or that the collection was dropped or renamed.
	ErrHistoryLost = errors.New("mongodb: the change stream cannot go on")
)

var (
	noStreamCodes    = []int32{40573, 115, codeUnauthorized}
	historyLostCodes = []int32{136, 260, 280, 286}
)

// Scan yields the given stored columns of every row that matches, from the primary, until yield
// returns false. A row is valid only during its yield.
func (c *Client) Scan(
	ctx context.Context, class string, filter bson.D, columns []string, yield func(bson.Raw) bool,
) error {
	if err := c.requireClass(ctx, class); err != nil {
		return err
	}
	return failure(ctx, c.lookUp(ctx, c.findCommand(class, filter, columns...), yield))
}

// Watch reports the ids of a class's changed rows, from a position or else from now, until it
// fails. It calls handle as soon as the stream is open, and then every second or so at least.
// A later Watch can go on from the position of the last call that succeeded.
func (c *Client) Watch(
	ctx context.Context, class string, from bson.Raw, handle func(ids []string, position bson.Raw) error,
) error {
	// The handler's error is returned as it is, and only the driver's is translated.
	var handled error
	err := c.use(ctx, func(l *link) error {
		stream, err := l.openChangeStream(ctx, c.Collection(class), from)
		if err != nil {
			return err
		}
		defer closeChangeStream(ctx, stream)
		var ids []string
		for {
			handled = handle(ids, slices.Clone(stream.ResumeToken()))
			if handled != nil {
				return nil
			}
			ids, err = nextChanges(ctx, stream)
			if err != nil {
				return err
			}
		}
	})
	refused, _ := errors.AsType[mongo.CommandError](err)
	switch {
	case handled != nil:
		return handled
	case slices.Contains(noStreamCodes, refused.Code):
		return ErrNoChangeStreams
	case slices.Contains(historyLostCodes, refused.Code):
		return fmt.Errorf("%w: error %d", ErrHistoryLost, refused.Code)
	case errors.Is(err, ErrHistoryLost):
		return ErrHistoryLost
	}
	return failure(ctx, err)
}

func (l *link) openChangeStream(ctx context.Context, collection string, from bson.Raw) (*mongo.ChangeStream, error) {
	settings := options.ChangeStream().SetBatchSize(maxChangeBatch)
	if len(from) > 0 {
		settings.SetResumeAfter(from)
	}
	onPrimary := l.db.Collection(collection, options.Collection().SetReadPreference(readpref.Primary()))
	idsOnly := doc("$project", bson.D{{Key: "documentKey", Value: 1}, {Key: "operationType", Value: 1}})
	return onPrimary.Watch(ctx, bson.A{idsOnly}, settings)
}

func closeChangeStream(ctx context.Context, stream *mongo.ChangeStream) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	// A cursor that cannot be killed times out on the server.
	_ = stream.Close(ctx)
}

// nextChanges returns the ids in the server's next batch, which may be empty.
func nextChanges(ctx context.Context, stream *mongo.ChangeStream) (ids []string, err error) {
	for stream.TryNext(ctx) {
		if holdsText(stream.Current, "operationType", "invalidate") {
			return nil, ErrHistoryLost
		}
		if id, ok := stream.Current.Lookup("documentKey", "_id").StringValueOK(); ok {
			ids = append(ids, id)
		}
		if stream.RemainingBatchLength() == 0 {
			break
		}
	}
	if stream.Err() == nil && stream.ID() == 0 {
		return nil, ErrHistoryLost
	}
	return ids, stream.Err()
}
