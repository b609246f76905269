package direct

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func seedSamples(t *testing.T, app *harness.App) {
	t.Helper()
	app.CreateClass(t, stack.Class{
		Name: "Sample",
		Fields: stack.Fields{
			"next":  stack.PointerTo("Sample"),
			"peers": stack.RelationTo("Sample"),
			"place": {Type: "GeoPoint"},
			"area":  {Type: "Polygon"},
			"text":  {Type: "String", Required: true, DefaultValue: "none"},
		},
		Indexes: map[string]any{
			"geo":   stack.Object{"place": "2dsphere"},
			"shape": stack.Object{"area": "2dsphere"},
			"words": stack.Object{"text": "text"},
		},
	})
	at := stack.Date(time.Date(2025, 8, 1, 9, 30, 0, 7e6, time.UTC))
	s1, s2, gone := stack.Pointer("Sample", "s1"), stack.Pointer("Sample", "s2"), stack.Pointer("Sample", "gone")
	place := stack.Object{"__type": "GeoPoint", "latitude": 10.5, "longitude": -20}
	app.Create(t, "Sample",
		stack.Object{
			"objectId": "s1", "text": "red <a href=\"x\">&\\ \t\n\x01\x7f\u2028 é 😀",
			"flag": true, "at": at, "next": s2, "place": place,
			"number": 3, "lastUsed": at, "timesUsed": 2, "expiresAt": at,
			"peers": stack.AddRelation("Sample", "s2", "s3"),
			"area":  stack.Object{"__type": "Polygon", "coordinates": [][]float64{{0, 0}, {0, 2.5}, {3, 2.5}}},
			"blob":  stack.Object{"__type": "Bytes", "base64": "AAEC/w=="},
			"list": []any{
				1e21, 1e-7, 1.5e-10, 0.000001, 0.1, -2147483649, 1 << 53, nil,
				"x", at, s2, gone, place, []any{s1, gone},
			},
			"map": stack.Object{
				"due": at, "to": s2, "lost": gone, "deep": []any{stack.Object{"to": s1}}, "": stack.Object{},
			},
		},
		stack.Object{
			"objectId": "s2", "number": -0.5, "next": nil, "list": []any{}, "flag": nil,
			"place": stack.Object{"__type": "GeoPoint", "latitude": 11, "longitude": -20},
		},
		stack.Object{"objectId": "s3", "next": nil, "list": []any{"x", "none"}, "lastUsed": at},
	)
	later := stack.Date(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	changes := stack.Object{"next": s1, "lastUsed": later, "timesUsed": 4, "map.due": later}
	harness.Check(t, app.Master().Update(t.Context(), "Sample", "s3", changes))
	_, err := database(t, app.DatabaseURI).Collection("Sample").InsertOne(t.Context(), bson.M{
		"_id": "s4", "_created_at": time.UnixMilli(0), "number": int64(1<<53 + 1), "blob": "QUJD",
		"_p_unknown": "Sample$s1", "stray": 1, "expiresAt": nil, "place": nil,
		"map": bson.M{"due": bson.D{{Key: "__type", Value: "Date"}, {Key: "iso", Value: time.UnixMilli(1)}}},
	})
	harness.Check(t, err)
}

func TestEveryTypeAndOperatorReadsAsThroughParse(t *testing.T) {
	app := harness.SharedApp(t)
	seedSamples(t, app)
	proxied, requests := watched(t, app, "/classes/")
	rest := asOperator(harness.Serve(t, app, operator))
	direct := asOperator(harness.Serve(t, proxied, operator+"reads direct\nmongo_uri "+app.DatabaseURI))
	// Parse Server rounds the 64-bit integer of s4, and a direct read does not.
	const exact, rounded = `"number":9007199254740993`, `"number":9007199254740992`
	const getS4 = `{"class_name": "Sample", "object_id": "s4"}`
	sent, stored := rest.Call(t, "get_object", getS4).Text, direct.Call(t, "get_object", getS4).Text
	if !strings.Contains(sent, rounded) || !strings.Contains(stored, exact) {
		t.Errorf("s4 is %s through Parse Server, and %s directly", sent, stored)
	}
	same := func(tool, args string) {
		args = `{"class_name": "Sample"` + args + "}"
		want, got := rest.Call(t, tool, args), direct.Call(t, tool, args)
		if want.IsError || got.Text != strings.ReplaceAll(want.Text, rounded, exact) {
			t.Errorf("%s %s:\ndirect %s\nrest   %s", tool, args, got.Text, want.Text)
		}
	}
	for _, args := range []string{
		``,
		`, "keys": "next,peers,place"`,
		`, "keys": "lastUsed"`,
		`, "order": "-number", "skip": 1, "limit": 2`,
		`, "order": "next"`,
		`, "include": "next.next,list,map.to,map.lost,map.deep.to.next"`,
		`, "keys": "next.number,next.next,list.text"`,
	} {
		same("query_class", args)
	}
	same("get_object", `, "object_id": "s1", "include": "next"`)
	const point = `{"latitude": 11, "longitude": -20}`
	const sub = `{"className": "Sample", "where": {"number": {"$lt": 100}}}`
	for _, where := range []string{
		`{"next": null}`,
		`{"next": {"$exists": true}}`,
		`{"flag": {"$ne": true}}`,
		`{"at": {"$gt": "2025-08-01"}}`,
		`{"blob": {"__type": "Bytes", "base64": "AAEC/w=="}}`,
		`{"list": "x"}`,
		`{"list": null}`,
		`{"list": {"$all": ["x", 0.1]}}`,
		`{"list": {"$containedBy": ["x", "none"]}}`,
		`{"list": {"__type": "Pointer", "className": "Sample", "objectId": "s2"}}`,
		`{"map.due": {"$gte": "2025-08-01"}}`,
		`{"text": {"$regex": "^RED", "$options": "i"}}`,
		`{"text": {"$text": {"$search": {"$term": "red"}}}}`,
		`{"place": ` + point + `}`,
		`{"place": {"$nearSphere": ` + point + `}}`,
		`{"place": {"$nearSphere": ` + point + `, "$maxDistanceInKilometers": 5}}`,
		`{"place": {"$within": {"$box": [{"latitude": 10, "longitude": -21}, {"latitude": 10.7, "longitude": 0}]}}}`,
		`{"place": {"$geoWithin": {"$polygon": [[-30, 0], [0, 0], [-20, 10.8]]}}}`,
		`{"area": {"$geoIntersects": {"$point": {"latitude": 1, "longitude": 2}}}}`,
		`{"peers": "s2"}`,
		`{"peers": {"$nin": ["s3"]}}`,
		`{"$nor": [{"peers": "s2"}]}`,
		`{"peers": {"$inQuery": ` + sub + `}}`,
		`{"$relatedTo": {"object": "Sample$s1", "key": "peers"}}`,
		`{"$relatedTo": {"object": "Sample$gone", "key": "peers"}}`,
		`{"next": {"$notInQuery": ` + sub + `}}`,
		`{"list": {"$inQuery": ` + sub + `}}`,
		`{"objectId": {"$select": {"query": {"className": "Sample", "where": {"objectId": "s1"}}, ` +
			`"key": "next.objectId"}}}`,
		`{"at": {"$dontSelect": {"query": ` + sub + `, "key": "at"}}}`,
		`{"flag": {"$select": {"query": {"className": "Sample", "where": {"objectId": "s3"}}, "key": "flag"}}}`,
		`{"text": {"$select": {"query": {"className": "Sample", "where": {"objectId": "s3"}}, "key": "list"}}}`,
	} {
		same("query_class", `, "keys": "number", "where": `+where)
		same("count_objects", `, "where": `+where)
	}
	if n := requests.Load(); n != 0 {
		t.Errorf("the direct route asked Parse Server for rows %d times", n)
	}
	t.Run("schema", func(t *testing.T) { wantSameSchema(t, app) })
}

func wantSameSchema(t *testing.T, app *harness.App) {
	app.User(t, "schema-user")
	rest, err := parse.New(parse.Config{ServerURL: app.URL, AppID: app.AppID, MasterKey: app.MasterKey})
	harness.Check(t, err)
	want, err := rest.Schema(t.Context())
	harness.Check(t, err)
	got, err := connect(t, app.DatabaseURI).Schema(t.Context())
	harness.Check(t, err)
	for _, name := range []string{"Sample", "_User", "_Role", "_Session"} {
		a, b := got.Class(name), want.Class(name)
		if !reflect.DeepEqual(a.Fields, b.Fields) || !reflect.DeepEqual(a.Permissions, b.Permissions) {
			t.Errorf("%s:\ndirect %+v\nrest   %+v", name, a, b)
		}
	}
	indexes := fmt.Sprint(got.Class("Sample").Indexes)
	if !strings.Contains(indexes, "{words [{text text}]}") || !strings.Contains(indexes, "{objectId 1}") {
		t.Errorf("the indexes are %s", indexes)
	}
}

func connect(t *testing.T, uri string) *mongodb.Client {
	t.Helper()
	client, err := mongodb.New(mongodb.Config{URI: uri})
	harness.Check(t, err)
	t.Cleanup(client.Close)
	return client
}

// masterQuery reads up to 10,000 rows of a class in their stored order.
func masterQuery(t *testing.T, client *mongodb.Client, class, where string, include ...string) security.Query {
	t.Helper()
	schema, err := client.Schema(t.Context())
	harness.Check(t, err)
	view, err := new(security.Policy).For(schema, security.Principal{Master: true}).View(class, security.Find)
	harness.Check(t, err)
	q := security.Query{View: view, Limit: 10_000}
	q.Where, err = view.Where(json.RawMessage(where))
	harness.Check(t, err)
	q.Select, err = view.Select(nil, include)
	harness.Check(t, err)
	return q
}

func TestReadsPastABoundAreRefused(t *testing.T) {
	app := harness.SharedApp(t)
	app.CreateClass(t, stack.Class{Name: "Many", Fields: stack.Fields{
		"next": stack.PointerTo("Many"), "all": stack.Array, "peers": stack.RelationTo("Many"),
	}})
	self := make([]stack.Object, 300)
	for i := range self {
		self[i] = stack.Pointer("Many", "hub")
	}
	app.Create(t, "Many", stack.Object{"objectId": "hub", "all": self})
	db := database(t, app.DatabaseURI)
	var rows, pairs []bson.M
	for i := range 50_001 {
		id := fmt.Sprint("m", i)
		rows = append(rows, bson.M{"_id": id})
		pairs = append(pairs, bson.M{"owningId": "hub", "relatedId": id})
	}
	for collection, documents := range map[string][]bson.M{"Many": rows, "_Join:peers:Many": pairs} {
		_, err := db.Collection(collection).InsertMany(t.Context(), documents)
		harness.Check(t, err)
	}
	client := connect(t, app.DatabaseURI)
	reader := client.Reader((*security.View).CheckDirect)
	const peersOfHub = `{"$relatedTo": {"object": "Many$hub", "key": "peers"}}`
	for want, q := range map[string]security.Query{
		"The sub-query on Many": masterQuery(t, client, "Many", `{"next": {"$inQuery": {"className": "Many"}}}`),
		"The Relation peers":    masterQuery(t, client, "Many", peersOfHub),
		"The includes":          masterQuery(t, client, "Many", `{"objectId": "hub"}`, "all.all"),
	} {
		err := reader.Find(t.Context(), q, func(security.Row) bool { return true })
		if err == nil || security.AsError(err).Code != security.InvalidQuery || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want a refusal that starts with %q", err, want)
		}
	}
}
