package main

import (
	"bytes"
	"context"
	"encoding/json"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// startDriver asks MongoDB as a person would by hand: with the caller's ACL filter, their roles
// known in advance, and no HTTP.
func startDriver(_ context.Context, c *contender) error {
	tickets := c.app.database.Collection("Ticket")
	acl := func(caller int) bson.M {
		return bson.M{
			"$in": bson.A{nil, "*", userID(caller), "role:" + teamRole(caller%c.app.roles), "role:" + staffRole},
		}
	}
	ask := func(open func(ctx context.Context, acl bson.M, key string) (*mongo.Cursor, error)) call {
		return func(ctx context.Context, caller int, key string, reply *bytes.Buffer) error {
			cursor, err := open(ctx, acl(caller), key)
			if err != nil {
				return err
			}
			var found []bson.M
			if err := cursor.All(ctx, &found); err != nil {
				return err
			}
			return json.NewEncoder(reply).Encode(found)
		}
	}
	aggregate := func(pipeline func(acl bson.M, key string) []bson.M) call {
		return ask(func(ctx context.Context, acl bson.M, key string) (*mongo.Cursor, error) {
			return tickets.Aggregate(ctx, pipeline(acl, key))
		})
	}
	c.calls = map[work]call{
		get: ask(func(ctx context.Context, acl bson.M, id string) (*mongo.Cursor, error) {
			return tickets.Find(ctx, bson.M{"_id": id, "_rperm": acl}, options.Find().SetLimit(1))
		}),
		rows: ask(func(ctx context.Context, acl bson.M, queue string) (*mongo.Cursor, error) {
			return tickets.Find(ctx, bson.M{"queue": queue, "_rperm": acl},
				options.Find().SetSort(bson.M{"_created_at": -1}).SetLimit(pageLength))
		}),
		count: aggregate(func(acl bson.M, _ string) []bson.M {
			return []bson.M{{"$match": bson.M{"status": "open", "_rperm": acl}}, {"$count": "count"}}
		}),
		group: aggregate(func(acl bson.M, _ string) []bson.M {
			return []bson.M{
				{"$match": bson.M{"_rperm": acl}}, {"$group": bson.M{"_id": "$status", "count": bson.M{"$sum": 1}}},
				{"$sort": bson.M{"_id": 1}},
			}
		}),
		join: aggregate(func(acl bson.M, queue string) []bson.M {
			return []bson.M{
				{"$match": bson.M{"queue": queue, "_rperm": acl}}, {"$sort": bson.M{"_created_at": -1}},
				{"$limit": pageLength},
				{
					"$project": bson.M{
						"subject": 1, "project": bson.M{"$substrBytes": bson.A{"$_p_project", len("Project$"), -1}},
					},
				},
				{"$lookup": bson.M{
					"from": "Project", "localField": "project", "foreignField": "_id", "as": "project",
					"pipeline": []bson.M{{"$match": bson.M{"_rperm": acl}}},
				}},
				{"$project": bson.M{"subject": 1, "title": bson.M{"$first": "$project.name"}}},
			}
		}),
	}
	return nil
}
