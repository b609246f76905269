package follow_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/follow"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// titles is a Sink that counts its puts, and refuses them while refusal is set.
type titles struct {
	sync.Mutex
	byID    map[string]string
	puts    map[string]int
	refusal error
}

func (s *titles) Put(_ context.Context, id string, row bson.Raw) error {
	s.Lock()
	defer s.Unlock()
	if s.refusal == nil {
		s.byID[id] = row.Lookup("title").StringValue()
		s.puts[id]++
	}
	return s.refusal
}

func (s *titles) Delete(id string) { s.Keep(func(other string) bool { return other != id }) }

func (s *titles) Keep(exists func(string) bool) {
	s.Lock()
	defer s.Unlock()
	maps.DeleteFunc(s.byID, func(id, _ string) bool { return !exists(id) })
}

func (s *titles) await(t *testing.T, what string, want map[string]string) {
	t.Helper()
	harness.Eventually(t, what, func() bool {
		s.Lock()
		defer s.Unlock()
		return maps.Equal(s.byID, want)
	})
}

func TestCopyFollowsEveryKindOfChange(t *testing.T) {
	for name, replicaSet := range map[string]bool{"change stream": true, "polling": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, ctx := harness.NewMongo(t, stack.MongoOptions{ReplicaSet: replicaSet}), t.Context()
			driver, err := mongo.Connect(options.Client().ApplyURI(server.URI("app")))
			harness.Check(t, err)
			defer func() { _ = driver.Disconnect(ctx) }()
			notes := driver.Database("app").Collection("Note")
			must := func(_ any, err error) { t.Helper(); harness.Check(t, err) }
			set := func(id string, columns bson.M) {
				t.Helper()
				must(notes.UpdateByID(ctx, id, bson.M{"$set": columns}, options.UpdateOne().SetUpsert(true)))
			}
			must(driver.Database("app").Collection("_SCHEMA").InsertOne(ctx, bson.M{"_id": "Note"}))
			set("a", bson.M{"title": "first", "_updated_at": time.Now()})

			client, err := mongodb.New(mongodb.Config{URI: server.URI("app")})
			harness.Check(t, err)
			defer client.Close()
			full := errors.New("full")
			sink := &titles{byID: map[string]string{}, puts: map[string]int{}, refusal: full}
			follower := follow.Start(follow.Config{
				Client: client, Class: "Note", Columns: []string{"title"}, Stamps: []string{"meta.at"}, Sink: sink,
				Logger: slog.Default,
				Pace:   follow.Pace{Poll: 20 * time.Millisecond, Sweep: 200 * time.Millisecond, Reload: time.Hour},
			})
			defer follower.Stop()
			harness.Eventually(t, "the sink's refusal", func() bool { return errors.Is(follower.Ready(ctx), full) })
			sink.Lock()
			sink.refusal = nil
			sink.Unlock()
			harness.Eventually(t, "the first load", func() bool { return follower.Ready(ctx) == nil })

			set("b", bson.M{"title": "late", "_updated_at": time.Now().Add(-10 * time.Second)})
			sink.await(t, "a write that commits late", map[string]string{"a": "first", "b": "late"})
			set("b", bson.M{"title": "stamped", "meta": bson.M{"at": time.Now().UTC().Format(time.RFC3339Nano)}})
			sink.await(t, "a write with another stamp", map[string]string{"a": "first", "b": "stamped"})
			must(notes.DeleteOne(ctx, bson.M{"_id": "b"}))
			sink.await(t, "a delete", map[string]string{"a": "first"})
			sink.Lock()
			if sink.puts["a"] != 1 {
				t.Errorf("a row that never changed was read %d times", sink.puts["a"])
			}
			sink.Unlock()

			harness.Check(t, notes.Drop(ctx))
			set("c", bson.M{"title": "anew", "_updated_at": time.Now()})
			sink.await(t, "a dropped collection", map[string]string{"c": "anew"})

			harness.Check(t, server.Stop())
			harness.Check(t, server.Start(ctx))
			set("d", bson.M{"title": "back", "_updated_at": time.Now()})
			sink.await(t, "a write after a restart", map[string]string{"c": "anew", "d": "back"})
		})
	}
}
