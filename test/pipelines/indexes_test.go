package pipelines

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/pipeline"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const indexedRows = 2000

var docsExamined = regexp.MustCompile(`"totalDocsExamined":\s*(\d+)`)

func TestLeadingStagesAndJoinsUseIndexes(t *testing.T) {
	uri := harness.SharedMongo(t).URI("indexed")
	db := seedIndexed(t, uri)
	client, err := mongodb.New(mongodb.Config{URI: uri})
	harness.Check(t, err)
	defer client.Close()
	schema, err := client.Schema(t.Context())
	harness.Check(t, err)
	policy := &security.Policy{Classes: map[string]security.ClassPolicy{
		"Post":   {TenantScope: "org"},
		"Author": {TenantScope: "org"},
	}}
	user := security.Principal{UserID: "u1", Tenancy: []security.Tenancy{{Tenants: []string{"a"}}}}

	const oneAuthor = `{"$match": {"objectId": "a7"}}, `
	for _, c := range []struct{ class, stages string }{
		{"Post", `{"$match": {"author": "a7"}}, {"$group": {"_id": "$author", "n": {"$sum": 1}}}`},
		{"Post", `{"$match": {"createdAt": {"$lt": "2025-01-01T00:05:00Z"}, "$expr": {"$ne": ["$org", "x"]}}}`},
		{"Post", `{"$sort": {"createdAt": -1}}, {"$limit": 5}`},
		{"Post", `{"$sort": {"createdAt": -1}}, {"$project": {"author": 1}}, {"$limit": 5}`},
		{
			"Post",
			`{"$match": {"_id": "p7"}}, {"$lookup": {"from": "Author", "localField": "author", ` +
				`"foreignField": "objectId", "as": "a"}}`,
		},
		{
			"Author",
			oneAuthor + `{"$lookup": {"from": "Post", "localField": "objectId", "foreignField": "author", "as": "p"}}`,
		},
		{
			"Author",
			oneAuthor + `{"$lookup": {"from": "Post", "let": {"id": "$objectId"}, ` +
				`"pipeline": [{"$match": {"$expr": {"$eq": ["$author", "$$id"]}}}], "as": "p"}}`,
		},
	} {
		view, err := policy.For(schema, user).View(c.class, security.Find)
		harness.Check(t, err)
		plan, err := pipeline.Compile(t.Context(), client, pipeline.Request{
			View:   view,
			Stages: json.RawMessage("[" + c.stages + "]"),
		})
		harness.Check(t, err)
		aggregate := bson.D{
			{Key: "aggregate", Value: c.class}, {Key: "pipeline", Value: plan.Stages}, {Key: "cursor", Value: bson.D{}},
		}
		explain := bson.D{{Key: "explain", Value: aggregate}, {Key: "verbosity", Value: "executionStats"}}
		raw, err := db.RunCommand(t.Context(), explain).Raw()
		harness.Check(t, err)
		explanation, err := bson.MarshalExtJSON(raw, false, false)
		harness.Check(t, err)
		examined := 0
		for _, match := range docsExamined.FindAllSubmatch(explanation, -1) {
			n, _ := strconv.Atoi(string(match[1]))
			examined += n
		}
		if examined == 0 || examined > 10 {
			t.Errorf("%s examined %d of %d rows", c.stages, examined, indexedRows)
		}
	}
}

func seedIndexed(t *testing.T, uri string) *mongo.Database {
	t.Helper()
	connection, err := mongo.Connect(options.Client().ApplyURI(uri))
	harness.Check(t, err)
	t.Cleanup(func() { _ = connection.Disconnect(t.Context()) })
	db := connection.Database("indexed")
	rows := map[string][]bson.M{"_SCHEMA": {
		{"_id": "_User"},
		{"_id": "Author", "org": "string"},
		{"_id": "Post", "org": "string", "author": "*Author"},
	}}
	for i := range indexedRows {
		rows["Author"] = append(rows["Author"], bson.M{"_id": fmt.Sprint("a", i), "org": "a", "_rperm": bson.A{"u1"}})
		rows["Post"] = append(rows["Post"], bson.M{
			"_id": fmt.Sprint("p", i), "org": "a", "_p_author": fmt.Sprint("Author$a", i),
			"_created_at": time.Date(2025, 1, 1, 0, i, 0, 0, time.UTC),
		})
	}
	for collection, documents := range rows {
		_, err := db.Collection(collection).InsertMany(t.Context(), documents)
		harness.Check(t, err)
	}
	indexes := []mongo.IndexModel{{Keys: bson.M{"_p_author": 1}}, {Keys: bson.M{"_created_at": 1}}}
	_, err = db.Collection("Post").Indexes().CreateMany(t.Context(), indexes)
	harness.Check(t, err)
	return db
}
