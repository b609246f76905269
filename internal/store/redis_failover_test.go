//go:build unix

package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

type groupStarter func(context.Context, stack.ValkeyOptions) (*stack.ValkeyGroup, error)

func startGroup(t *testing.T, start groupStarter) *stack.ValkeyGroup {
	t.Helper()
	group, err := start(t.Context(), stack.ValkeyOptions{TLS: true})
	must(t, err)
	t.Cleanup(func() { must(t, group.Close()) })
	return group
}

func configOf(group *stack.ValkeyGroup) RedisConfig {
	return RedisConfig{URL: group.URL, RootCAs: group.Servers[0].RootCAs}
}

func inBothTopologies(t *testing.T, test func(*testing.T, *stack.ValkeyGroup)) {
	for name, start := range map[string]groupStarter{
		"sentinel": stack.StartSentinels, "cluster": stack.StartValkeyCluster,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, startGroup(t, start))
		})
	}
}

func wantFailure(t *testing.T, err error, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestSentinelAndClusterKeepTheContract(t *testing.T) {
	inBothTopologies(t, func(t *testing.T, group *stack.ValkeyGroup) {
		testContract(t, func(t *testing.T) Store {
			config := configOf(group)
			config.Namespace = []string{rand.Text()}
			return openRedis(t, config)
		})

		_, _, err := openRedis(t, RedisConfig{URL: group.URL}).Get(t.Context(), "k")
		wantFailure(t, err, "unknown authority")
		misnamed := configOf(group)
		misnamed.URL = strings.ReplaceAll(group.URL, "127.0.0.1", "localhost")
		_, _, err = openRedis(t, misnamed).Get(t.Context(), "k")
		wantFailure(t, err, "wanted to match localhost")
		wantAdviceOnAPlainURL(t, group)
	})
}

func wantAdviceOnAPlainURL(t *testing.T, group *stack.ValkeyGroup) {
	server, want := group.Servers[len(group.Servers)-1], "redis+cluster://"
	if len(group.Sentinels) > 0 {
		server, want = group.Sentinels[0], "redis+sentinel://"
		config := configOf(group)
		config.SentinelPassword = "hunter2"
		_, _, err := openRedis(t, config).Get(t.Context(), "k")
		wantFailure(t, err, "sentinel_password")
	}
	_, _, err := openRedis(t, RedisConfig{URL: server.URL, RootCAs: server.RootCAs}).Get(t.Context(), "k")
	wantFailure(t, err, want)
}

func TestAFailoverToAReplicaThatIsBehindUndoesNoConfirmedWrite(t *testing.T) {
	inBothTopologies(t, func(t *testing.T, group *stack.ValkeyGroup) {
		ctx := t.Context()
		r, listener := openRedis(t, configOf(group)), openRedis(t, configOf(group))
		var heard atomic.Bool
		_, err := listener.Subscribe(ctx, "news", func([]byte) { heard.Store(true) })
		must(t, err)
		must(t, r.Set(ctx, "approval", []byte("open"), time.Hour))
		before, err := r.Epoch(ctx)
		must(t, err)
		primary, replica, err := group.Holder(ctx)
		must(t, err)

		must(t, replica.Pause())
		wantFailure(t, r.Set(ctx, "unconfirmed", nil, time.Hour), "0 of 1 replicas")
		must(t, primary.LeaveBehind(ctx, replica))
		_, err = r.Swap(ctx, "approval", []byte("open"), nil, 0)
		wantFailure(t, err, "0 of 1 replicas")
		if value, _ := get(t, r, "approval"); value != "open" {
			t.Error("a write that could not be confirmed was made")
		}
		wantRisks(t, r, "behind")
		must(t, r.Set(Expendable(ctx), "expendable", nil, time.Hour))
		primary.Kill()
		must(t, replica.Resume())

		eventually(t, "the replica takes writes", func() bool { return r.Set(ctx, "later", nil, time.Hour) == nil })
		if _, found := get(t, r, "expendable"); found {
			t.Error("the replica was not behind")
		}
		if value, _ := get(t, r, "approval"); value != "open" {
			t.Error("a confirmed write is lost")
		}
		if after, err := r.Epoch(ctx); err != nil || after == before {
			t.Errorf("the epoch was %s, and is %s: %v", before, after, err)
		}
		wantRisks(t, r, "alone")
		eventually(t, "the subscriber hears", func() bool {
			reached, _ := r.Publish(ctx, "news", nil)
			return reached && heard.Load()
		})
	})
}

func TestAStoreFollowsAPrimaryThatStepsDown(t *testing.T) {
	inBothTopologies(t, func(t *testing.T, group *stack.ValkeyGroup) {
		ctx := t.Context()
		r, idle := openRedis(t, configOf(group)), openRedis(t, configOf(group))
		_, err := idle.Subscribe(ctx, "news", func([]byte) {})
		must(t, err)
		must(t, r.Set(ctx, "first", nil, time.Hour))
		_, replica, err := group.Holder(ctx)
		must(t, err)
		if len(group.Sentinels) > 0 {
			must(t, group.Sentinels[0].Await(ctx, "OK", "sentinel", "failover", stack.PrimaryName))
		} else {
			must(t, replica.Await(ctx, "OK", "cluster", "failover"))
		}

		// Under Sentinel the old primary goes on taking writes for a while, and they are thrown away.
		var confirmed []string
		eventually(t, "a write reaches the new primary", func() bool {
			key := rand.Text()
			hasMoved := r.address() == replica.Addr
			if r.Set(ctx, key, nil, time.Hour) != nil {
				return false
			}
			confirmed = append(confirmed, key)
			return hasMoved
		})
		eventually(t, "the idle subscriber has moved too", func() bool {
			reached, _ := r.Publish(ctx, "news", nil)
			return reached
		})
		for _, key := range confirmed {
			if _, found := get(t, r, key); !found {
				t.Fatalf("one of %d confirmed writes is lost", len(confirmed))
			}
		}
	})
}

func TestAClusterServesWhileOurSlotMigrates(t *testing.T) {
	t.Parallel()
	ctx, group := t.Context(), startGroup(t, stack.StartValkeyCluster)
	r := openRedis(t, configOf(group))
	must(t, r.Set(ctx, "old", []byte("1"), time.Hour))
	source, _, err := group.Holder(ctx)
	must(t, err)
	target := group.Servers[0]
	if target == source {
		target = group.Servers[1]
	}
	do := func(server *stack.Valkey, args ...any) string {
		reply, err := server.Do(ctx, args...)
		must(t, err)
		return reply
	}
	slot, targetID := do(source, "cluster", "keyslot", r.values.of("old")), do(target, "cluster", "myid")
	do(target, "cluster", "setslot", slot, "importing", do(source, "cluster", "myid"))
	do(source, "cluster", "setslot", slot, "migrating", targetID)

	if n := successes(t, func() (bool, error) { return r.Add(ctx, "new", []byte("2"), time.Hour) }); n != 1 {
		t.Errorf("%d callers added the key", n)
	}
	wantBoth := func() {
		t.Helper()
		old, _ := get(t, r, "old")
		if added, _ := get(t, r, "new"); old+added != "12" {
			t.Errorf("got %q and %q", old, added)
		}
	}
	wantBoth()
	host, port, _ := strings.Cut(target.Addr, ":")
	do(source, "migrate", host, port, r.values.of("old"), 0, 10_000, "auth", target.Password)
	do(target, "cluster", "setslot", slot, "node", targetID)
	do(source, "cluster", "setslot", slot, "node", targetID)
	wantBoth()
	eventually(t, "the store moves", func() bool { return r.address() == target.Addr })
}

func TestAPrimaryAtOneAddressNeedsItsReplicasOnlyIfToldTo(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	primary := startValkey(t, stack.ValkeyOptions{Flags: []string{
		"--repl-diskless-sync-delay", "0", "--user", "hasty", "on", ">hunter2", "~*", "&*", "+@all", "-wait",
	}})
	host, port, _ := strings.Cut(primary.Addr, ":")
	replica := startValkey(t, stack.ValkeyOptions{
		Flags: []string{"--replicaof", host, port, "--masterauth", primary.Password},
	})
	must(t, primary.Await(ctx, "state=online", "info", "replication"))
	set := func(url string, replicas *int) error {
		return openRedis(t, RedisConfig{URL: url, WaitReplicas: replicas}).Set(ctx, "k", nil, time.Hour)
	}
	eventually(t, "the replica confirms", func() bool { return set(primary.URL, nil) == nil })
	wantFailure(t, set(primary.URL, new(2)), "1 of 2 replicas")

	hasty := "redis://hasty:hunter2@" + primary.Addr
	must(t, set(hasty, nil))
	wantFailure(t, set(hasty, new(1)), "NOPERM")
	wantFailure(t, set(hasty, new(1)), "set wait_replicas 0")
	wantRisks(t, openRedis(t, RedisConfig{URL: hasty}), "cannot wait")

	must(t, replica.Pause())
	wantFailure(t, set(primary.URL, new(1)), "0 of 1 replicas")
	must(t, set(primary.URL, new(0)))
	// With no option, neither a replica that has just stopped nor one that is known to lag refuses a write.
	must(t, set(primary.URL, nil))
	plain := openRedis(t, RedisConfig{URL: primary.URL})
	eventually(t, "the lag is reported", func() bool {
		risks, _ := plain.Risks(ctx)
		return len(risks) > 0
	})
	wantRisks(t, plain, "behind")
	must(t, set(primary.URL, nil))
	replica.Kill()
	eventually(t, "the primary stands alone", func() bool { return set(primary.URL, nil) == nil })
}
