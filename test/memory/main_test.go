// Package memory checks that max_call_memory counts what calls really take, on both routes. It drives
// package agent, and measures the heap of its own process, so its tests do not run in parallel.
package memory

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	mebibyte     = 1 << 20
	defaultLimit = 64 * mebibyte
	smallRows    = 50_000
)

const cloud = `
Parse.Cloud.define("blurt", () => "\u0001".repeat(1 << 20));
Parse.Cloud.define("recite", () => ["a".repeat(12 << 20)]);
`

var sharedApp = harness.Shared(func(tb testing.TB) *harness.App {
	path := filepath.Join(tb.TempDir(), "cloud.js")
	harness.Check(tb, os.WriteFile(path, []byte(cloud), 0o600))
	app := harness.NewApp(tb, stack.ParseOptions{Cloud: path})
	text := stack.Fields{"text": stack.String, "org": stack.String}
	app.CreateClass(tb,
		stack.Class{Name: "Escaped", Fields: text},
		stack.Class{Name: "Plain", Fields: text},
		stack.Class{Name: "Secret", Fields: text},
		stack.Class{Name: "Small", Fields: stack.Fields{"n": stack.Number, "kind": stack.String}},
		stack.Class{Name: "Listed", Fields: stack.Fields{"list": stack.Array}},
		stack.Class{Name: "Grown", Fields: stack.Fields{
			"list": stack.Array, "map": stack.ObjectField, "n": stack.Number,
		}},
		stack.Class{Name: "Unread", Fields: stack.Fields{"list": stack.Array, "n": stack.Number}},
		stack.Class{Name: "Branched", Fields: stack.Fields{"a": stack.ObjectField, "b": stack.ObjectField}},
		stack.Class{Name: "Holder", Fields: stack.Fields{
			"plain": stack.PointerTo("Plain"), "escaped": stack.PointerTo("Escaped"), "many": stack.Array,
		}},
	)
	seed(tb, app)
	return app
})

// seed writes to MongoDB, which is far quicker than to send Parse Server so much.
func seed(tb testing.TB, app *harness.App) {
	client, err := mongo.Connect(options.Client().ApplyURI(app.DatabaseURI))
	harness.Check(tb, err)
	defer func() { _ = client.Disconnect(context.Background()) }()
	name, err := mongodb.DatabaseOf(app.DatabaseURI)
	harness.Check(tb, err)
	insert := func(class string, count int, columns func(i int) bson.M) {
		rows := make([]bson.M, count)
		for i := range rows {
			rows[i] = columns(i)
			rows[i]["_id"] = fmt.Sprint("r", i)
			rows[i]["_created_at"] = time.Unix(int64(i), 0)
			rows[i]["_updated_at"] = time.Unix(int64(i), 0)
		}
		_, err := client.Database(name).Collection(class).InsertMany(context.Background(), rows)
		harness.Check(tb, err)
	}
	controls := strings.Repeat("\x01", 3*mebibyte)
	insert("Escaped", 2, func(int) bson.M { return bson.M{"text": controls} })
	insert("Plain", 16, func(int) bson.M { return bson.M{"text": strings.Repeat("a", mebibyte)} })
	insert("Secret", 2, func(i int) bson.M {
		if i == 0 {
			return bson.M{"text": controls, "org": "ours", "_rperm": bson.A{}}
		}
		return bson.M{"text": controls, "org": "theirs"}
	})
	insert("Small", smallRows, func(i int) bson.M { return bson.M{"n": i, "kind": fmt.Sprint("kind", i%7)} })
	insert("Listed", 1, func(int) bson.M { return bson.M{"list": make([]int32, 500_000)} })
	pointer := bson.M{"__type": "Pointer", "className": "Plain", "objectId": "r0"}
	insert("Holder", 1000, func(i int) bson.M {
		row := bson.M{"_p_plain": "Plain$r0"}
		if i == 0 {
			row["_p_escaped"] = "Escaped$r0"
			row["many"] = slices.Repeat(bson.A{pointer}, 1000)
		}
		return row
	})
}

// A server runs calls under one bound, as an endpoint does.
type server struct {
	agent      *agent.Agent
	controller *load.Controller
	isDirect   bool
	// approver, if set, is asked about each change.
	approver agent.Approver
}

// patientTools keeps slow cores from ending a large read, since these tests are about its size.
func patientTools() []*agent.Tool {
	var patient []*agent.Tool
	for _, builtin := range tools.Builtin() {
		tool := *builtin
		tool.Timeout = harness.Patience
		patient = append(patient, &tool)
	}
	return patient
}

func newServer(t *testing.T, mongoURI string, limit int64) server {
	parse := sharedApp(t)
	config := agent.Config{
		ServerURL: parse.URL, AppID: parse.AppID, MasterKey: parse.MasterKey, MongoURI: mongoURI,
		Tools: patientTools(), RateLimit: agent.RateLimit{Off: true}, Logger: slog.New(slog.DiscardHandler),
		Allow:    []agent.Switch{agent.WriteTools, agent.RawCRUD, agent.Bulk},
		CacheTTL: time.Hour, UndoWindow: time.Hour,
	}
	config.Policy.Classes = map[string]security.ClassPolicy{
		"Secret": {CanonicalFilter: json.RawMessage(`{"org": "ours"}`)},
		"Unread": {Fields: []string{"n"}, WritableFields: []string{"list"}},
		"Small": {Methods: []security.Method{
			{Name: "peek", Function: "blurt", Permission: "readonly"},
			{Name: "poke", Function: "blurt", Permission: "write"},
			{Name: "report", Function: "recite", Permission: "readonly"},
			{Name: "rebuild", Function: "recite", Permission: "write", SupportsDryRun: true},
		}},
	}
	if mongoURI != "" {
		config.Policy.Reads = security.ReadsDirect
	}
	app, err := agent.NewApp(config)
	harness.Check(t, err)
	t.Cleanup(func() { app.Close() })
	factory, err := app.Define(agent.Definition{Name: "tester", Permissions: agent.Write})
	harness.Check(t, err)
	admitted, err := factory.Admit(t.Context(), agent.Caller{Scope: agent.PublicScope()})
	harness.Check(t, err)
	s := server{agent: admitted, controller: load.NewController(), isDirect: mongoURI != ""}
	s.controller.SetLimits(load.Limits{Calls: 100, Streams: 1, Memory: limit, HeavyQueries: 64})
	return s
}

func onBothRoutes(t *testing.T, limit int64, test func(*testing.T, server)) {
	t.Run("direct", func(t *testing.T) { test(t, newServer(t, sharedApp(t).DatabaseURI, limit)) })
	t.Run("REST", func(t *testing.T) { test(t, newServer(t, "", limit)) })
}

// newOwner returns one who is not resting after a large row.
func newOwner() string { return fmt.Sprint("owner", owners.Add(1)) }

var owners atomic.Int64

// try calls a tool with the members of its arguments, and checks that all its memory is refunded.
func (s server) try(t *testing.T, owner, tool, arguments string) (gjson.Result, error) {
	ctx, ticket := s.controller.Open(t.Context(), owner, nil)
	defer ticket.Close()
	result, err := s.agent.Execute(ctx, agent.Request{
		Tool: tool, Arguments: json.RawMessage("{" + arguments + "}"),
		Approver: s.approver, RequireApproval: s.approver != nil,
	})
	if left := ticket.Charged(); left != 0 {
		t.Errorf("%s left %d bytes charged", tool, left)
	}
	return gjson.ParseBytes(result), err
}

func (s server) call(t *testing.T, tool, arguments string) gjson.Result {
	t.Helper()
	result, err := s.try(t, newOwner(), tool, arguments)
	if err != nil {
		t.Errorf("%s %.200s: %v", tool, arguments, err)
	}
	return result
}

func (s server) wantRefused(t *testing.T, tool, arguments, advice string) {
	t.Helper()
	_, err := s.try(t, newOwner(), tool, arguments)
	if fault.LimitOf(err) != fault.LimitMemory || !strings.Contains(err.Error(), advice) {
		t.Errorf("%s %.200s: got %v, want max_call_memory and %q", tool, arguments, err, advice)
	}
}

// usage is what some work took, in bytes.
type usage struct {
	// charged, live and heap are peaks. Of the heap, live is what a collection could not free.
	charged, live, heap int64
	allocated           int64
}

func (u usage) String() string {
	return fmt.Sprintf("charged %d MiB, live %d MiB, heap %d MiB, allocated %d MiB",
		u.charged/mebibyte, u.live/mebibyte, u.heap/mebibyte, u.allocated/mebibyte)
}

func readHeap() usage {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/allocs:bytes"},
	}
	metrics.Read(samples)
	value := func(i int) int64 { return int64(min(samples[i].Value.Uint64(), math.MaxInt64)) }
	return usage{live: value(0), heap: value(1), allocated: value(2)}
}

func (s server) measure(work func()) usage {
	runtime.GC()
	before := readHeap()
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	var peak usage
	for isDone := false; !isDone; {
		select {
		case <-done:
			isDone = true
		case <-time.After(time.Millisecond):
		}
		now := readHeap()
		peak.charged = max(peak.charged, s.controller.Usage().Memory)
		peak.live = max(peak.live, now.live-before.live)
		peak.heap = max(peak.heap, now.heap-before.heap)
		peak.allocated = now.allocated - before.allocated
	}
	return peak
}
