package parse

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// slowProber takes a second for each probe.
type slowProber struct {
	probes         atomic.Int32
	deployed, down atomic.Bool
}

func (s *slowProber) probe(context.Context, string) finding {
	s.probes.Add(1)
	found := finding{triggers: Triggers{Before: s.deployed.Load()}}
	if s.down.Load() {
		found = failedProbe("down")
	}
	time.Sleep(time.Second)
	return found
}

func TestProbesAreSharedAndRenewedInTheBackground(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var server slowProber
		cache := newProbeCache(0, nil)
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() { cache.get(t.Context(), "C", server.probe) })
		}
		callers.Wait()
		if got := server.probes.Load(); got != 1 {
			t.Fatalf("20 callers made %d probes", got)
		}

		start := time.Now()
		for range 160 {
			cache.get(t.Context(), "C", server.probe)
			time.Sleep(time.Second)
		}
		if took := time.Since(start); took != 160*time.Second || server.probes.Load() != 4 {
			t.Errorf("calls waited %s, and made %d probes; want 0s and 4", took-160*time.Second, server.probes.Load())
		}
	})
}

func TestAFindingEndsOnTimeAndAFailureIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var server slowProber
		cache := newProbeCache(0, nil)
		present := func() bool { return cache.get(t.Context(), "C", server.probe).triggers.Any() }
		start := time.Now()
		present()
		server.down.Store(true)
		for !present() {
			time.Sleep(100 * time.Millisecond)
		}
		// The call that met the end waited for one more probe.
		if held := time.Since(start); held < DefaultTriggerTTL || held > DefaultTriggerTTL+time.Second {
			t.Errorf("the finding held for %s", held)
		}
		server.down.Store(false)
		if !present() {
			t.Error("a failure was retried at once")
		}
		time.Sleep(probeRetry)
		if present() {
			t.Error("a failure was not retried")
		}
	})
}

func TestACallDoesNotJoinAProbeThatIsTooOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var server slowProber
		cache := newProbeCache(-1, nil)
		go cache.get(t.Context(), "C", server.probe)
		time.Sleep(time.Second / 2)
		server.deployed.Store(true)
		if !cache.get(t.Context(), "C", server.probe).triggers.Before {
			t.Error("the trigger was missed")
		}
	})
}

func TestAProbeThatRunsATriggerIsRare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var probes atomic.Int32
		probe := func(context.Context, string) finding {
			probes.Add(1)
			return finding{triggers: Triggers{Before: true}, intrusive: true}
		}
		cache := newProbeCache(time.Second, nil)
		for range 60 {
			cache.get(t.Context(), "C", probe)
			time.Sleep(time.Second)
		}
		if got := probes.Load(); got != 2 {
			t.Errorf("a minute took %d probes, want the first and its renewal", got)
		}
	})
}

func TestACallThatEndsAssumesTriggers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var server slowProber
		cache := newProbeCache(0, nil)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if found := cache.get(ctx, "C", server.probe).triggers; !found.Before || !found.After {
			t.Errorf("got %+v", found)
		}
		if found := cache.get(t.Context(), "C", server.probe).triggers; found.Any() {
			t.Errorf("the next caller got %+v", found)
		}
	})
}

func TestTheProbeCacheIsBounded(t *testing.T) {
	cache := newProbeCache(0, nil)
	for i := range maxProbedClasses + 10 {
		cache.get(t.Context(), strconv.Itoa(i), func(context.Context, string) finding { return finding{} })
	}
	if got := cache.classes.Len(); got != maxProbedClasses {
		t.Errorf("it holds %d classes", got)
	}
}

// Replies to the parts of a probe.
const (
	stumbleReply = `{"error": {"error": "Cannot read properties of null (reading 'objectId')"}}`
	vagueReply   = `{"error": {"error": "Internal server error"}}`
	emptyReply   = `{"success": {"results": []}}`
	planReply    = `{"success": {"results": {"queryPlanner": {}}}}`
)

func batchReply(version string, replies ...string) string {
	return fmt.Sprintf(`[{"success": {"parseServerVersion": %q}}, %s]`, version, strings.Join(replies, ","))
}

// probeWith probes a server that gives these replies in turn.
func probeWith(t *testing.T, replies ...string) finding {
	t.Helper()
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if turn := int(asked.Add(1)); turn <= len(replies) {
			fmt.Fprint(w, replies[turn-1])
		}
	}))
	defer server.Close()
	client, err := New(Config{ServerURL: server.URL, AppID: "app", MasterKey: "key"})
	if err != nil {
		t.Fatal(err)
	}
	return client.findings(t.Context(), "C")
}

func TestOnlyAStoredRowRulesOutAnAfterFindOnLaterReleases(t *testing.T) {
	const stored = `{"objectId": "a", "createdAt": "2020"}`
	rows := func(list string) string { return `{"success": {"results": [` + list + `]}}` }
	for _, version := range []string{"9.10.1", "9.11.0", "9.12.0"} {
		for _, test := range []struct {
			name, reply    string
			after, doubted bool
		}{
			{"stored", batchReply(version, rows(stored)), false, false},
			{"marked", batchReply(version, rows(`{"objectId": "a", "className": "C"}`)), true, false},
			{"id last", batchReply(version, rows(`{"createdAt": "2020", "objectId": "a"}`)), true, true},
			{"no date", batchReply(version, rows(`{"objectId": "a"}`)), true, true},
			{"one is blank", batchReply(version, rows(stored+`, {}`)), true, true},
			{"no rows", batchReply(version, emptyReply), true, true},
			{"no list", batchReply(version, `{"success": {"results": `+stored+`}}`), true, true},
			{"an error", batchReply(version, vagueReply), true, true},
			{"another release", batchReply("7.5.4", rows(stored)), true, true},
			{"not JSON", "<html>", true, true},
		} {
			got := probeWith(t, batchReply(version, stumbleReply, stumbleReply, planReply), test.reply).triggers
			if doubted := got.Doubt != ""; got.After != test.after || doubted != test.doubted {
				t.Errorf("%s, %s: got %+v", version, test.name, got)
			}
		}
	}
}

func TestRepliesThatAreNotUnderstoodCountAsTriggers(t *testing.T) {
	const stumble, vague, empty, plan = stumbleReply, vagueReply, emptyReply, planReply
	for _, test := range []struct {
		name, reply   string
		before, after bool
		doubt         string
	}{
		{"no trigger", batchReply("9.1.0-alpha.2", stumble, stumble, plan), false, false, ""},
		{"too old", batchReply("5.5.6", stumble, stumble, plan), true, true, `"5.5.6"`},
		{"too new", batchReply("10.0.0", stumble, stumble, plan), true, true, `"10.0.0"`},
		{"a later patch", batchReply("9.12.1", stumble, stumble, plan), true, true, `"9.12.1"`},
		{"the last LTS", batchReply("8.6.94", stumble, stumble, plan), false, false, ""},
		{"a later LTS", batchReply("8.6.95", stumble, stumble, plan), true, true, `"8.6.95"`},
		{"no version", batchReply("custom", stumble, stumble, plan), true, true, `"custom"`},
		{"null is accepted", batchReply("9.0.0", empty, empty, plan), true, true, "not known"},
		{"errors are masked", batchReply("9.0.0", vague, vague, plan), true, true, "not known"},
		{"no plan", batchReply("9.0.0", stumble, stumble, vague), false, true, "no query plan"},
		{"an empty plan", batchReply("9.0.0", stumble, stumble, empty), false, true, "no query plan"},
		{"a reply is missing", batchReply("9.0.0", stumble, stumble), true, true, "3 replies"},
		{"not JSON", "<html>", true, true, "/batch"},
	} {
		t.Run(test.name, func(t *testing.T) {
			got := probeWith(t, test.reply).triggers
			if got.Before != test.before || got.After != test.after || !strings.Contains(got.Doubt, test.doubt) {
				t.Errorf("got %+v", got)
			}
		})
	}
}
