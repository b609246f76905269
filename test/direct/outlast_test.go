package direct

import (
	"context"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestAPatternThatOutlastsItsCallHoldsUpOnlyItsCallersNext(t *testing.T) {
	app := harness.SharedApp(t)
	app.CreateClass(t, stack.Class{Name: "Long", Fields: stack.Fields{"text": stack.Array}})
	db := database(t, app.DatabaseURI)
	// The pattern takes a second or two on this row, and MongoDB cannot stop it.
	texts := slices.Repeat([]string{strings.Repeat("a", 2000)}, 50)
	_, err := db.Collection("Long").InsertOne(t.Context(), bson.M{"_id": "long", "text": texts})
	harness.Check(t, err)
	client := connect(t, app.DatabaseURI)
	controller := load.NewController()
	controller.SetLimits(load.Limits{Calls: 10, Streams: 10, Memory: 1 << 26, HeavyQueries: 2})
	search := func(ctx context.Context, m mongodb.Matching) error {
		ctx, ticket := controller.Open(ctx, "ann", nil)
		defer ticket.Close()
		_, err := client.IDs(ctx, m, 0)
		return err
	}
	matching := func(where string) mongodb.Matching {
		q := masterQuery(t, client, "Long", where)
		return mongodb.Matching{View: q.View, Where: q.Where}
	}
	slow := matching(`{"text": {"$regex": "(a|c).*\\d"}}`)
	alike := matching(`{"text": {"$regex": "(b|c).*\\d"}}`)
	plain := matching(`{"text": "b"}`)

	ctx, hangUp := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- search(ctx, slow) }()
	harness.Eventually(t, "the query to start", func() bool { return operations(t, db, "Long", "query") == 1 })
	hangUp()
	if err := <-ended; err == nil {
		t.Fatal("the query ended before its caller hung up")
	}
	harness.Check(t, search(t.Context(), plain))
	harness.Eventually(t, "the next pattern to run", func() bool { return search(t.Context(), alike) == nil })
	if running := operations(t, db, "Long", "query"); running != 0 {
		t.Errorf("the next pattern ran beside %d", running)
	}
}
