//go:build unix

package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

type groupStarter func(context.Context, stack.ValkeyOptions) (*stack.ValkeyGroup, error)

func newGroup(t *testing.T, start groupStarter) *stack.ValkeyGroup {
	t.Helper()
	group, err := start(t.Context(), stack.ValkeyOptions{TLS: true})
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, group.Close()) })
	return group
}

// storeOption takes further lines of the block.
func storeOption(group *stack.ValkeyGroup, more string) string {
	return fmt.Sprintf("store redis %s {\nca_file %s\n%s\n}\n", group.URL, group.Servers[0].CAFile, more)
}

// failOver leaves the replica behind, runs meanwhile, kills the primary, and waits for the promotion.
func failOver(t *testing.T, group *stack.ValkeyGroup, meanwhile func()) {
	t.Helper()
	primary, replica, err := group.Holder(t.Context())
	harness.Check(t, err)
	harness.Check(t, primary.AwaitReplica(t.Context()))
	harness.Check(t, primary.LeaveBehind(t.Context(), replica))
	meanwhile()
	primary.Kill()
	harness.Check(t, replica.Resume())
	harness.Check(t, replica.Await(t.Context(), "role:master", "info", "replication"))
}

// An answer is a call that brings a yes. Its client may send it any number of times.
type answer struct {
	rig        *rig
	tool, body string
}

// approve asks the first node for a change, and returns the yes that has yet to be sent.
func (r *rig) approve(ctx context.Context, tool, args string) (answer, error) {
	caller := stateless(at(r.nodes[0], harness.Caller{Token: r.user.SessionToken}), tool)
	got, err := send(ctx, caller, http.MethodPost, callBody(tool, args, statelessMeta), nil)
	state := gjson.GetBytes(got.result, "requestState")
	if !state.Exists() {
		text, err := textOf(got, err)
		return answer{}, errors.Join(err, fmt.Errorf("nobody was asked: %s", text))
	}
	yes := `,"requestState":` + state.Raw + `,"inputResponses":{"approval":{"action":"accept"}}`
	return answer{rig: r, tool: tool, body: callBody(tool, args, yes+statelessMeta)}, nil
}

func (a answer) send(ctx context.Context, node int) error {
	caller := stateless(at(a.rig.nodes[node], harness.Caller{Token: a.rig.user.SessionToken}), a.tool)
	_, err := textOf(send(ctx, caller, http.MethodPost, a.body, nil))
	return err
}

// newCounter is the arguments of a create, which no look at the data could tell from its repeat.
func newCounter(place int) string {
	return fmt.Sprintf(`{"class_name":"Counter","data":{"place":%d}}`, place)
}

func (r *rig) rowsByPlace(t *testing.T) map[int]int {
	counts := map[int]int{}
	for _, row := range r.stored(t) {
		counts[row.Place]++
	}
	return counts
}

// awaitApprovals returns once each node can ask a person again.
func (r *rig) awaitApprovals(t *testing.T) {
	t.Helper()
	for node := range r.nodes {
		harness.Eventually(t, "approvals to work", func() bool {
			args := fmt.Sprintf(`{"class_name":"Counter","data":{"place":-1},"idempotency_key":%q}`, rand.Text())
			_, err := r.call(t.Context(), node, "create_object", args)
			return err == nil
		})
	}
}

// A crowd approves creates, and sends each yes to both nodes.
type crowd struct {
	mu      sync.Mutex
	answers map[int]answer
	made    map[int]bool
}

func (c *crowd) work(ctx context.Context, t *testing.T, r *rig, place int) {
	for ; ctx.Err() == nil; place++ {
		time.Sleep(4 * loadInterval)
		yes, err := r.approve(t.Context(), "create_object", newCounter(place))
		made := false
		if err == nil {
			first, second := yes.send(t.Context(), place%2), yes.send(t.Context(), 1-place%2)
			made, err = first == nil || second == nil, errors.Join(first, second)
			c.mu.Lock()
			c.answers[place], c.made[place] = yes, made
			c.mu.Unlock()
		}
		if !blamesTheFault(err) {
			t.Errorf("row %d: %v", place, err)
		}
	}
}

func TestAFailoverUnderLoadSpendsNoApprovalTwiceAndCostsNoRow(t *testing.T) {
	const bulkRows, workers, placesEach = 1000, 4, 100_000
	for name, start := range map[string]groupStarter{
		"sentinel": stack.StartSentinels, "cluster": stack.StartValkeyCluster,
	} {
		t.Run(name, func(t *testing.T) {
			group := newGroup(t, start)
			r := newRigWith(t, 2, 1, storeOption(group, ""))
			c := &crowd{answers: map[int]answer{}, made: map[int]bool{}}
			ctx, stop := context.WithCancel(t.Context())
			var working sync.WaitGroup
			defer working.Wait()
			defer stop()
			for worker := range workers {
				working.Go(func() { c.work(ctx, t, r, (worker+1)*placesEach) })
			}
			bulk := createMany(bulkRows)
			var report gjson.Result
			working.Go(func() { report = r.finish(t, "create_objects", bulk) })
			inBulk := func() int64 {
				count, _ := r.counters.CountDocuments(t.Context(), bson.M{"place": bson.M{"$gt": 0, "$lte": bulkRows}})
				return count
			}
			harness.Eventually(t, "the first rows", func() bool { return inBulk() > 0 })

			failOver(t, group, func() {
				time.Sleep(time.Second) // The load meets a primary that has no replica.
				if inBulk() == bulkRows {
					t.Error("the change ended before the failover")
				}
			})
			r.awaitApprovals(t)
			stop()
			working.Wait()
			c.wantEachOnce(t, r)
			rows := r.rowsByPlace(t)
			for place := 1; place <= bulkRows; place++ {
				if rows[place] != 1 {
					t.Fatalf("row %d was created %d times: %s", place, rows[place], report.Raw)
				}
			}
			if got := countsOf(t, report); got != (counts{Matched: bulkRows, Changed: bulkRows}) {
				t.Errorf("the change reports %+v", got)
			}
		})
	}
}

func createMany(count int) string {
	var rows []string
	for place := 1; place <= count; place++ {
		rows = append(rows, fmt.Sprintf(`{"place":%d}`, place))
	}
	return `{"class_name":"Counter","idempotency_key":"many","rows":[` + strings.Join(rows, ",") + `]}`
}

// wantEachOnce sends every yes again, to the new primary.
func (c *crowd) wantEachOnce(t *testing.T, r *rig) {
	made := 0
	for place, yes := range c.answers {
		if err := yes.send(t.Context(), place%2); !blamesTheFault(err) {
			t.Errorf("row %d: %v", place, err)
		}
	}
	rows := r.rowsByPlace(t)
	for place, wasMade := range c.made {
		if rows[place] > 1 || wasMade && rows[place] == 0 {
			t.Errorf("row %d was created %d times; its caller heard of success: %t", place, rows[place], wasMade)
		}
		made += rows[place]
	}
	if made == 0 {
		t.Error("no approval was used")
	}
	t.Logf("%d approvals, each sent three times, made %d rows", len(c.answers), made)
}

// With wait_replicas 0 the store acknowledges writes that the failover then undoes.
func TestWhatAFailoverReallyLosesIsNotDoneAgain(t *testing.T) {
	const bulkRows = 1000
	ctx, group := t.Context(), newGroup(t, stack.StartSentinels)
	r := newRigWith(t, 2, 1, storeOption(group, "wait_replicas 0"))
	yes, err := r.approve(ctx, "create_object", newCounter(-2))
	harness.Check(t, err)
	keyed := `{"class_name":"Counter","data":{"place":-3},"idempotency_key":"k"}`
	bulk, started := createMany(bulkRows), time.Now()
	var creating sync.WaitGroup
	creating.Go(func() { r.finish(t, "create_objects", bulk) })
	harness.Eventually(t, "the first rows", func() bool { return r.writtenSince(ctx, started) > 0 })

	failOver(t, group, func() {
		harness.Check(t, yes.send(ctx, 0))
		_, err := r.call(ctx, 0, "create_object", keyed)
		harness.Check(t, err)
		creating.Wait()
	})
	r.awaitApprovals(t)
	if err := yes.send(ctx, 1); !strings.Contains(fmt.Sprint(err), "the store has failed over") {
		t.Errorf("an approval that came back: %v", err)
	}
	for tool, args := range map[string]string{"create_object": keyed, "create_objects": bulk} {
		if got, err := r.call(ctx, 1, tool, args); !strings.Contains(fmt.Sprint(err), "outcome is unknown") {
			t.Errorf("%s, whose record went back: %s, %v", tool, got.Raw, err)
		}
	}
	for place, rows := range r.rowsByPlace(t) {
		if rows != 1 && place != -1 {
			t.Errorf("row %d was created %d times", place, rows)
		}
	}
}

func TestTheLogWarnsOfAStoreThatEvicts(t *testing.T) {
	valkey := harness.NewValkey(t, stack.ValkeyOptions{Flags: []string{"--maxmemory-policy", "volatile-lru"}})
	node := newRig(t, 1, 1, valkey).nodes[0]
	harness.Eventually(t, "the warning", func() bool {
		return strings.Contains(node.Log(), "maxmemory-policy is volatile-lru")
	})
}
