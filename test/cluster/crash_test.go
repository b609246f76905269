package cluster

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var crashSeed = flag.Uint64("seed", 1, "decides at which rows a change is crashed")

const (
	// batchRows is the most rows that one crash can leave unknown.
	batchRows = 50
	// laterValue is what someone else writes between the change and its undo.
	laterValue = -7.25
)

// crashSize returns the rows of a change, and how often it and its undo are crashed.
func crashSize() (rows, ofChange, ofUndo int) {
	if *full {
		return 10_000, 3, 1
	}
	return 600, 1, 0
}

var victims = map[string]func(*rig) *stack.Process{
	"caddy": func(r *rig) *stack.Process { return r.nodes[r.serving.Load()].Process },
	"parse": func(r *rig) *stack.Process { return r.Process },
	"store": func(r *rig) *stack.Process { return r.valkey.Process },
}

func TestCrashesChangeNoRowTwice(t *testing.T) {
	rows, ofChange, ofUndo := crashSize()
	for _, nodes := range []int{1, 2} {
		for i, victim := range []string{"caddy", "parse", "store"} {
			t.Run(fmt.Sprintf("%s/%d_nodes", victim, nodes), func(t *testing.T) {
				var valkey *stack.Valkey
				if nodes > 1 || victim == "store" {
					valkey = durableValkey(t)
				}
				r := newRig(t, nodes, rows, valkey)
				random := rand.New(rand.NewPCG(*crashSeed, uint64(max(10*nodes+i, 0))))
				args := incrementAll("crashed")
				r.crashing(t, victim, ofChange, random, func() { r.finish(t, "update_objects", args) })
				change := r.wantEachOnceOrReported(t, args, ofChange)

				edited := r.editSome(t)
				undo := fmt.Sprintf(`{"change_id":%s}`, change.Get("change_id").Raw)
				r.crashing(t, victim, ofUndo, random, func() { r.finish(t, "undo_change", undo) })
				r.wantRestored(t, undo, edited)
				if asked := r.asked.Load(); asked != 2 {
					t.Errorf("%d approvals, want one for the change and one for its undo", asked)
				}
			})
		}
	}
}

// crashing does the work, and meanwhile kills and restarts the victim at rows that random picks.
func (r *rig) crashing(t *testing.T, victim string, crashes int, random *rand.Rand, work func()) {
	var points []int
	for crash := range crashes {
		// The second half is spared, so that the work cannot end before the kill.
		stretch := r.rows / 2 / crashes
		points = append(points, crash*stretch+1+random.IntN(stretch))
	}
	started := time.Now()
	ctx, stop := context.WithCancel(t.Context())
	var killer sync.WaitGroup
	defer killer.Wait()
	defer stop()
	killer.Go(func() {
		for _, point := range points {
			r.awaitRows(ctx, started, point)
			reached := time.Now()
			r.awaitRows(ctx, started, point+batchRows)
			if ctx.Err() != nil {
				t.Errorf("the work ended before the crash at row %d", point)
				return
			}
			// A batch's rows land together at its end, so the count alone would never pick its start.
			time.Sleep(time.Duration(random.Int64N(1 + int64(time.Since(reached)))))
			process := victims[victim](r)
			process.Kill()
			t.Logf("killed %s at row %d", victim, r.writtenSince(t.Context(), started))
			if err := process.Start(t.Context()); err != nil {
				t.Error(err)
			}
		}
	})
	work()
}

func (r *rig) awaitRows(ctx context.Context, since time.Time, rows int) {
	for r.writtenSince(ctx, since) < rows && ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond)
	}
}

func (r *rig) wantEachOnceOrReported(t *testing.T, args string, crashes int) gjson.Result {
	t.Helper()
	changed := 0
	for _, row := range r.stored(t) {
		times := row.increments()
		if times != 0 && times != 1 {
			t.Fatalf("row %d was incremented %v times", row.Place, times)
		}
		changed += int(times)
	}
	// Just after Parse Server's return, the rows in doubt may not be readable yet.
	var report gjson.Result
	harness.Eventually(t, fmt.Sprint("the count to be the database's, ", changed), func() bool {
		report = r.finish(t, "update_objects", args)
		return countsOf(t, report).Changed == changed
	})
	got := countsOf(t, report)
	t.Logf("the change: %+v", got)
	want := counts{Matched: r.rows, Changed: changed, Unknown: r.rows - changed}
	if got != want || got.Unknown > crashes*batchRows {
		t.Errorf("the database has %d rows changed, and the report is %s", changed, report.Raw)
	}
	named := report.Get("unknown_rows.#.object_id").Array()
	for _, row := range r.stored(t) {
		isNamed := slices.ContainsFunc(named, func(id gjson.Result) bool { return id.Str == row.ID })
		if len(named) == got.Unknown && isNamed != (row.increments() == 0) {
			t.Errorf("row %d: incremented %v times, and reported %t", row.Place, row.increments(), isNamed)
		}
	}
	return report
}

// editSome has someone else write to every 97th row, and returns how many that is.
func (r *rig) editSome(t *testing.T) int {
	later := bson.M{"$set": bson.M{"n": laterValue, "_updated_at": time.Now().Add(-time.Second)}}
	result, err := r.counters.UpdateMany(t.Context(), bson.M{"place": bson.M{"$mod": bson.A{97, 0}}}, later)
	harness.Check(t, err)
	return int(result.ModifiedCount)
}

// wantRestored allows for the rows that a crash of the undo itself has left unknown.
func (r *rig) wantRestored(t *testing.T, undo string, edited int) {
	t.Helper()
	left := 0
	for _, row := range r.stored(t) {
		switch {
		case row.N == laterValue:
			edited--
		case row.N == firstValue(row.Place):
		case row.increments() == 1:
			left++
		default:
			t.Errorf("row %d has the %T %[2]v, and had the %T %[3]v", row.Place, row.N, firstValue(row.Place))
		}
	}
	if edited != 0 {
		t.Errorf("%d later edits were overwritten", edited)
	}
	harness.Eventually(t, fmt.Sprint("the undo to report the rows that it has left, ", left), func() bool {
		return countsOf(t, r.finish(t, "undo_change", undo)).Unknown == left
	})
	got := countsOf(t, r.finish(t, "undo_change", undo))
	t.Logf("its undo: %+v", got)
	if got.Matched != r.rows || got.Failed != 0 || got.Changed+got.Skipped+got.Unknown != r.rows {
		t.Errorf("the undo reports %+v", got)
	}
}

func (r *rig) wantIncrements(t *testing.T, want float64) {
	t.Helper()
	for _, row := range r.stored(t) {
		if row.increments() != want {
			t.Fatalf("row %d was incremented %v times, want %v", row.Place, row.increments(), want)
		}
	}
}

func TestRepeatsOfOneKeyRunOnceOnAnyNode(t *testing.T) {
	for _, nodes := range []int{1, 2} {
		var valkey *stack.Valkey
		if nodes > 1 {
			valkey = harness.NewValkey(t, stack.ValkeyOptions{})
		}
		r := newRig(t, nodes, 1, valkey)
		unasked := strings.Replace(r.caddyfile, "require_approval write", "", 1)
		for _, node := range r.nodes {
			harness.Check(t, node.Reload(t.Context(), unasked))
		}
		args := fmt.Sprintf(`{"class_name":"Counter","object_id":%q,"idempotency_key":"k",`+
			`"data":{"n":{"__op":"Increment","amount":1}}}`, r.stored(t)[0].ID)
		var fresh atomic.Int32
		var repeats sync.WaitGroup
		for i := range 200 {
			repeats.Go(func() {
				got, err := r.call(t.Context(), i%nodes, "update_object", args)
				if err != nil {
					t.Error(err)
				} else if !got.Get("replayed").Bool() {
					fresh.Add(1)
				}
			})
		}
		repeats.Wait()
		if fresh.Load() != 1 {
			t.Errorf("%d calls on %d nodes were no replay", fresh.Load(), nodes)
		}
		if valkey != nil {
			r.wantKeyToOutlastTheStore(t, args)
		}
		r.wantIncrements(t, 1)
	}
}

func (r *rig) wantKeyToOutlastTheStore(t *testing.T, args string) {
	r.valkey.Kill()
	harness.Check(t, r.valkey.Start(t.Context()))
	for i, node := range r.nodes {
		harness.Eventually(t, "the lost key to be reported", func() bool {
			awaitReadiness(t, node, http.StatusOK)
			got, err := r.call(t.Context(), i, "update_object", args)
			if err == nil {
				t.Fatalf("a key that the store has lost gave %s", got.Raw)
			}
			return strings.Contains(err.Error(), "outcome is unknown")
		})
	}
}

func TestAReloadOrAShutdownLeavesNoRowUnknown(t *testing.T) {
	r := newRig(t, 1, 600, nil)
	node := r.nodes[0]
	for round, interrupt := range []func(){
		func() { harness.Check(t, node.Reload(t.Context(), r.caddyfile)) },
		func() {
			harness.Check(t, node.Stop())
			harness.Check(t, node.Start(t.Context()))
		},
	} {
		args := incrementAll(fmt.Sprint(round))
		started := time.Now()
		ctx, hangUp := context.WithCancel(t.Context())
		go func() { _, _ = r.call(ctx, 0, "update_objects", args) }()
		harness.Eventually(t, "the first rows", func() bool { return r.writtenSince(ctx, started) > 0 })
		hangUp()
		interrupt()
		if got := countsOf(t, r.finish(t, "update_objects", args)); got != (counts{Matched: 600, Changed: 600}) {
			t.Errorf("round %d: %+v", round, got)
		}
		r.wantIncrements(t, float64(round+1))
	}
}
