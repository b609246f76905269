package paging

import (
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// MongoDB sorts an empty list before null, and any other by one of its members.
func TestAnIndexedOrderKeepsRowsThatHoldListsInTheirPlaces(t *testing.T) {
	app := mongoApp(t)
	app.CreateClass(t, stack.Class{Name: "Listed", Fields: stack.Fields{"info": stack.ObjectField}})
	ranks := map[int]any{1: 5, 3: bson.A{}, 5: "b", 7: bson.A{1, "z"}}
	rows := make([]bson.M, 80)
	for i := range rows {
		rows[i] = bson.M{"_id": fmt.Sprintf("r%02d", i), "_created_at": day(i), "_updated_at": day(i)}
		if rank, ok := ranks[i%10]; ok {
			rows[i]["info"] = bson.M{"rank": rank}
		}
	}
	listed := database(t, app).Collection("Listed")
	_, err := listed.InsertMany(t.Context(), rows)
	harness.Check(t, err)
	_, err = listed.Indexes().CreateOne(t.Context(), mongo.IndexModel{Keys: storedOrder("info.rank")})
	harness.Check(t, err)

	onRoutes(t, mongoRoutes, func(t *testing.T, r route) {
		n := r.node(t)
		for _, order := range []string{"info.rank", "-info.rank"} {
			ids := storedIDs(t, listed, bson.M{}, order)
			for _, at := range []struct{ skip, limit int }{{0, 10}, {0, 20}, {0, 76}, {52, 3}, {74, 3}} {
				query := fmt.Sprintf(`{"class_name": "Listed", "order": %q, "keys": ["objectId"], `+
					`"format": "csv", "skip": %d, "limit": %d}`, order, at.skip, at.limit)
				got := n.call(t, "query_class", query).ids()
				want(t, query, strings.Join(got, " "), strings.Join(ids[at.skip:at.skip+at.limit], " "))
			}
			query := fmt.Sprintf(`{"class_name": "Listed", "order": %q, "limit": 9}`, order)
			paged, _ := n.follow(t, query, func(page) {})
			want(t, query, paged, strings.Join(ids, " "))
		}
	})
}

// storedIDs returns MongoDB's own answer, with ties broken by id.
func storedIDs(t *testing.T, collection *mongo.Collection, filter bson.M, order string) []string {
	if !strings.Contains(order, "objectId") {
		order += ",objectId"
	}
	found, err := collection.Find(t.Context(), filter, options.Find().SetSort(storedOrder(order)))
	harness.Check(t, err)
	var ids []string
	for found.Next(t.Context()) {
		ids = append(ids, found.Current.Lookup("_id").StringValue())
	}
	harness.Check(t, found.Err())
	return ids
}
