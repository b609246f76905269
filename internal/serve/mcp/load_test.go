package mcp

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

const testMemory = 1 << 20

// refusals are those that a server has reported.
type refusals struct {
	mu     sync.Mutex
	limits []fault.Limit
}

func (r *refusals) watch(f *fixture) {
	f.config.Refused = func(limit fault.Limit) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.limits = append(r.limits, limit)
	}
}

func (r *refusals) want(t *testing.T, want ...fault.Limit) {
	t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.limits, want) {
		t.Errorf("the refusals are %v, want %v", r.limits, want)
	}
}

func (f *fixture) as(name string) client { return f.client().with("Authorization", "Bearer "+name) }

func (f *fixture) wantIdle() {
	f.Helper()
	synctest.Wait()
	if used := f.server.Usage(); used != (load.Usage{}) {
		f.Errorf("%+v is still in use", used)
	}
}

// background starts a request, and returns once it has got as far as it can.
func background(send func() response) <-chan response {
	answered := make(chan response, 1)
	go func() { answered <- send() }()
	synctest.Wait()
	return answered
}

// refusalDelay is how long a refusal for load is held back.
const refusalDelay = 100 * time.Millisecond

func TestStalledBodiesGiveWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var refused refusals
		f := newFixture(t, refused.watch, func(f *fixture) { f.config.MaxCallMemory = testMemory })
		large := pingBody + strings.Repeat(" ", testMemory/4)
		stalled := sendRaw(f, rawPost("Bearer alice", len(large)+1, large))
		synctest.Wait()

		start := time.Now()
		f.client().post(large).wantStatus(503, codeTryLater)
		f.as("bob").post(large[:testMemory/8]).wantStatus(200, 0)
		wantRawRefusal(t, stalled)
		if waited := time.Since(start); waited > 2*refusalDelay {
			t.Errorf("the refusals took %v", waited)
		}
		refused.want(t, fault.LimitMemory, fault.LimitMemory)
		f.wantIdle()
	})
}

func wantRawRefusal(t *testing.T, connection io.Reader) {
	t.Helper()
	got, err := http.ReadResponse(bufio.NewReader(connection), nil)
	must(t, err)
	defer got.Body.Close()
	body, err := io.ReadAll(got.Body)
	must(t, err)
	namesLimit := strings.Contains(string(body), "max_call_memory")
	if got.StatusCode != http.StatusServiceUnavailable || got.Header.Get("Retry-After") != "1" || !namesLimit {
		t.Errorf("got %d, %v and %s", got.StatusCode, got.Header, body)
	}
}

func TestABodyOfUnknownLengthCountsAsItArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, func(f *fixture) { f.config.MaxCallMemory = testMemory })
		c := f.client()
		for padding, status := range map[int]int{testMemory / 4: 200, testMemory / 2: 400} {
			body := io.MultiReader(strings.NewReader(pingBody + strings.Repeat(" ", padding)))
			if got := c.do(c.request(t.Context(), http.MethodPost, body)); got.Code != status {
				t.Errorf("a body of %d bytes got %d: %s", padding, got.Code, got.Body)
			}
		}
		f.wantIdle()
	})
}

func TestAnUnreadReplyHoldsNothingThatOthersNeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var refused refusals
		f := newFixture(t, refused.watch, func(f *fixture) {
			f.config.MaxConcurrentCalls = 1
			f.config.MaxCallMemory = testMemory
			f.app.MaxResultTokens = testMemory
		})
		text := strings.Repeat("x", 20_000)
		body := rpcBody("1", "tools/call", `{"name":"echo","arguments":{"text":"`+text+`"}}`) +
			strings.Repeat(" ", testMemory/6)
		sendRaw(f, rawPost("Bearer alice", len(body), body))
		synctest.Wait()
		f.client().post(pingBody).wantStatus(200, 0)
		refused.want(t)

		// This takes a little less than that request holds, which is over half.
		padding := (int(f.server.Usage().Memory) - 2*requestBytes) / bodyCopies
		f.as("bob").post(pingBody+strings.Repeat(" ", padding)).wantStatus(200, 0)
		time.Sleep(lastWriteGrace)
		refused.want(t, fault.LimitMemory)
		f.wantIdle()
	})
}

func TestAClientThatNeverReadsIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		body := rpcBody("1", "tools/call", `{"name":"echo","arguments":{"text":"`+strings.Repeat("x", 10_000)+`"}}`)
		sendRaw(f, rawPost("Bearer alice", len(body), body))
		time.Sleep(writeTimeout)
		f.wantIdle()
	})
}

func TestANewcomerTakesACallFromWhoeverHasThemAll(t *testing.T) {
	for _, inSession := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var refused refusals
			f := newFixture(t, refused.watch, func(f *fixture) { f.config.MaxConcurrentCalls = 2 })
			alice := f.client()
			if inSession {
				alice = alice.initialize(latestSessionVersion)
			}
			older := background(func() response { return alice.post(rpcBody("1", "tools/call", `{"name":"wait"}`)) })
			newer := background(func() response { return alice.post(rpcBody("2", "tools/call", `{"name":"wait"}`)) })
			alice.post(pingBody).wantStatus(503, codeTryLater)

			f.as("bob").post(pingBody).wantStatus(200, 0)
			stopped := <-newer
			stopped.want(`result._meta.parse\.error_code`, `"rate_limited"`)
			stopped.want(`result._meta.parse\.retry_after`, "1")
			f.release <- struct{}{}
			(<-older).want("result.isError", "false")

			refused.want(t, fault.LimitCalls, fault.LimitCalls)
			if log := f.log.String(); !strings.Contains(log, "limit=max_concurrent_calls principal=") {
				t.Errorf("the log is %s", log)
			}
			f.wantIdle()
		})
	}
}

// withSlowChange adds a tool that changes data, and takes until it is released.
func withSlowChange(f *fixture) {
	slow := &agent.Tool{Name: "slow_change", Effect: agent.Unknown, Timeout: time.Minute, Run: f.wait}
	f.app.Tools = append(f.app.Tools, slow)
}

func TestAChangeNeverGivesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, withSlowChange, func(f *fixture) { f.config.MaxConcurrentCalls = 2 })
		change := func() response { return f.client().rpc("tools/call", `{"name":"slow_change"}`) }
		first, second := background(change), background(change)
		f.as("bob").post(pingBody).wantStatus(503, codeTryLater)
		close(f.release)
		(<-first).want("result.isError", "false")
		(<-second).want("result.isError", "false")
	})
}

func TestAHangUpInASessionEndsAReadAndNotAChange(t *testing.T) {
	for tool, stillRunning := range map[string]int{"wait": 0, "slow_change": 1} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, withSlowChange)
			c := f.client().initialize(latestSessionVersion)
			ctx, hangUp := context.WithCancel(t.Context())
			body := strings.NewReader(rpcBody("1", "tools/call", `{"name":"`+tool+`"}`))
			answered := background(func() response { return c.do(c.request(ctx, http.MethodPost, body)) })
			hangUp()
			synctest.Wait()
			if got := f.server.Usage().Calls; got != stillRunning {
				t.Errorf("%d calls of %s are under way", got, tool)
			}
			close(f.release)
			<-answered
		})
	}
}

// openStreams opens streams until one is refused, and returns how many it opened.
func openStreams(f *fixture, name string) int {
	for opened := 0; ; opened++ {
		c := f.as(name).initialize(latestSessionVersion)
		answered := background(func() response { return c.send(http.MethodGet, "") })
		time.Sleep(refusalDelay)
		synctest.Wait()
		select {
		case got := <-answered:
			got.wantStatus(503, codeTryLater)
			return opened
		default:
		}
	}
}

func TestARefusalBeforeTheCallerIsKnownIsDelayedAndNamesAnOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reported refusals
		f := newFixture(t, reported.watch)
		f.config.Authenticate = func(*http.Request) (*agent.Agent, error) {
			return nil, fault.LimitNewCallers.Refusal(time.Second, "Too many.")
		}
		f.config.OwnerOf = func(*http.Request, *agent.Agent) Owner { return Owner{Name: "somewhere"} }
		f.server.Configure(f.config)

		start := time.Now()
		got := f.as("alice").rpc("ping", "{}")
		if waited := time.Since(start); got.Header().Get("Retry-After") == "" || waited != refusalDelay {
			t.Errorf("after %s the answer is %+v", waited, got)
		}
		reported.want(t, fault.LimitNewCallers)
		if !strings.Contains(f.log.String(), "principal=somewhere") {
			t.Errorf("the log is %s", f.log.String())
		}
		f.wantIdle()
	})
}

func TestRefusalsOutsideMCPAreDelayedAndReported(t *testing.T) {
	request := httptest.NewRequestWithContext(context.Background(), http.MethodGet, "/mcp", http.NoBody)
	request.Header.Set("Authorization", "Bearer alice")
	for name, test := range map[string]struct {
		refuse func(*fixture, *agent.Agent)
		limit  fault.Limit
	}{
		"an unknown caller": {func(f *fixture, _ *agent.Agent) {
			f.server.RefuseUnknown(request, agent.ErrUnauthenticated)
			f.server.RefuseUnknown(request, fault.LimitNewCallers.Refusal(time.Second, "Too many."))
		}, fault.LimitNewCallers},
		"a download": {func(f *fixture, caller *agent.Agent) {
			_, _ = f.server.StartTransfer(httptest.NewRecorder(), request, caller, 0)
		}, fault.LimitCalls},
		"a page's call": {func(f *fixture, caller *agent.Agent) {
			_, _ = f.server.Execute(f.Context(), caller, agent.Request{Tool: "echo"})
		}, fault.LimitCalls},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var reported refusals
				f := newFixture(t, reported.watch, func(f *fixture) { f.config.MaxConcurrentCalls = 1 })
				caller, err := f.server.Authenticate(request)
				must(t, err)
				underWay, err := f.server.StartTransfer(httptest.NewRecorder(), request, caller, 0)
				must(t, err)

				start := time.Now()
				test.refuse(f, caller)
				if waited := time.Since(start); waited != refusalDelay {
					t.Errorf("the refusal took %s", waited)
				}
				reported.want(t, test.limit)
				underWay.Close(nil)
				f.wantIdle()
			})
		})
	}
}

func TestStreamsAreSharedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, func(f *fixture) { f.config.MaxStreams = 20 })
		var got []int
		for _, name := range []string{"alice", "bob", "carol", "dan"} {
			got = append(got, openStreams(f, name))
		}
		if want := []int{18, 10, 6, 5}; !slices.Equal(got, want) || f.server.Usage().Streams != 20 {
			t.Errorf("the callers opened %v, want %v, and %d are open", got, want, f.server.Usage().Streams)
		}
	})
}

func TestAPersonHasFewerStreamsUnlessTheOperatorChose(t *testing.T) {
	for limit, want := range map[int]int{0: maxPersonalSlots, 300: 270} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, func(f *fixture) {
				f.config.MaxStreams = limit
				f.config.OwnerOf = func(_ *http.Request, a *agent.Agent) Owner {
					return Owner{Name: a.Principal(), IsPerson: true}
				}
			})
			if got := openStreams(f, "alice"); got != want {
				t.Errorf("with max_streams %d a person opened %d, want %d", limit, got, want)
			}
		})
	}
}
