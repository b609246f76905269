package mcp

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

const (
	approvalTimeout = 300 * time.Second

	accept = `{"action":"accept","content":{"approve":true}}`

	wantElicitation = `{"message":"Approve this change?\n\nChange it\n\n` +
		`This cannot be undone.\nAnswer within 5 minutes.",` +
		`"requestedSchema":{"type":"object",` +
		`"properties":{"approve":{"type":"boolean","description":"Make this change"}},"required":["approve"]}` +
		`,"_meta":{"parse.tool":"change","parse.permission":"write",` +
		`"parse.preview":{"tool":"change","args":{"text":"a"}}}}`
)

// verdicts has the reason for which each result is refused, or "" if it approves.
var verdicts = map[string]string{
	accept:                                 "",
	`{"action":"accept"}`:                  "",
	`{"action":"accept","content":{}}`:     "",
	`{"action":"accept","content":null}`:   "",
	`{"action":"decline"}`:                 "rejected",
	`{"action":"cancel"}`:                  "cancelled",
	`{"action":"Accept"}`:                  "cancelled",
	`{"Action":"accept"}`:                  "cancelled",
	`{"action":["accept"]}`:                "cancelled",
	`{"action":"accept","content":"yes"}`:  "cancelled",
	`{"action":"accept","action":"other"}`: "cancelled",
	`{"content":{"approve":true}}`:         "cancelled",
	`"accept"`:                             "cancelled",
	`null`:                                 "cancelled",

	`{"action":"decline","content":{"approve":true}}`:                "rejected",
	`{"action":"accept","content":{"approve":false}}`:                "rejected",
	`{"action":"accept","content":{"approve":null}}`:                 "rejected",
	`{"action":"accept","content":{"approve":"true"}}`:               "rejected",
	`{"action":"accept","content":{"approve":1}}`:                    "rejected",
	`{"action":"accept","content":{"approve":true,"approve":false}}`: "cancelled",
}

// A gated fixture has the tool "change", which needs approval.
type gated struct {
	*fixture
	applied atomic.Int64
	row     string // the state that a change is planned against
}

func newGated(tb testing.TB, adjust ...func(*fixture)) *gated {
	tb.Helper()
	g := &gated{}
	g.fixture = newFixture(tb, append([]func(*fixture){g.addTool}, adjust...)...)
	return g
}

func (g *gated) addTool(f *fixture) {
	f.app.RequireApproval = []agent.Tier{agent.Write}
	f.app.Tools = append(f.app.Tools, &agent.Tool{
		Name: "change", Tier: agent.Write, Args: []agent.Arg{{Name: "text"}},
		Run: func(context.Context, *agent.Call) (any, error) {
			return &agent.Change{Summary: "Change it", State: g.row, Apply: func(context.Context) (any, error) {
				g.applied.Add(1)
				return struct{}{}, nil
			}}, nil
		},
	})
}

// reload puts another App in force on the same server.
func (g *gated) reload(adjust func(*fixture)) {
	g.server.Configure(newFixture(g.TB, g.addTool, adjust).config)
}

// wantOutcome takes the reason of a refusal, or "" for one change made since the last check.
func (g *gated) wantOutcome(got response, reason string) {
	g.Helper()
	want := int64(1)
	if reason == "" {
		got.want("result.isError", "false")
	} else {
		want = 0
		got.want(`result._meta.parse\.error_code`, `"approval_denied"`)
		got.want("result.content.0.text", `"Not approved (`+reason+`). Nothing was changed."`)
	}
	if applied := g.applied.Swap(0); applied != want {
		g.Errorf("%d changes were made, want %d", applied, want)
	}
}

// A faultyStore fails the operation that it is told to.
type faultyStore struct {
	store.Store
	failing string
}

// onFaultyStore moves the fixture to a server whose store can fail.
func (g *gated) onFaultyStore() *faultyStore {
	faulty := &faultyStore{Store: g.store}
	g.server = NewServer(faulty)
	g.server.Configure(g.config)
	g.Cleanup(g.server.Close)
	return faulty
}

var errInjected = errors.New("injected fault")

func (s *faultyStore) Get(ctx context.Context, key string) ([]byte, bool, error) {
	if s.failing == "Get" {
		return nil, false, errInjected
	}
	return s.Store.Get(ctx, key)
}

func (s *faultyStore) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	if s.failing == "Set" {
		return errInjected
	}
	return s.Store.Set(ctx, key, value, ttl)
}

func (s *faultyStore) Swap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error) {
	if s.failing == "Swap" {
		return false, errInjected
	}
	return s.Store.Swap(ctx, key, old, next, ttl)
}

func (s *faultyStore) Hold(ctx context.Context, pool, member string, limit int, ttl time.Duration) (bool, error) {
	if s.failing == "Hold" {
		return false, errInjected
	}
	return s.Store.Hold(ctx, pool, member, limit, ttl)
}

func (s *faultyStore) Publish(ctx context.Context, topic string, message []byte) (bool, error) {
	if s.failing == "Publish" {
		return false, errInjected
	}
	return s.Store.Publish(ctx, topic, message)
}

func (s *faultyStore) Subscribe(ctx context.Context, topic string, deliver func([]byte)) (func(), error) {
	if s.failing == "Subscribe" {
		return nil, errInjected
	}
	return s.Store.Subscribe(ctx, topic, deliver)
}

// A watched request is one in progress whose output so far can be read.
type watched struct {
	pending
	output response
	mu     *sync.Mutex // guards the output's body
}

// lockedRecorder lets a test read what was written before it sleeps, while timers write more.
type lockedRecorder struct {
	http.ResponseWriter
	mu *sync.Mutex
}

func (r lockedRecorder) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ResponseWriter.Write(p)
}

func (lockedRecorder) Flush() {}

func (c client) watch(method, body string) watched {
	ctx, drop := context.WithCancel(c.Context())
	w := watched{pending{c.TB, make(chan response, 1), drop}, response{c.TB, httptest.NewRecorder()}, new(sync.Mutex)}
	go func() {
		c.handler.ServeHTTP(lockedRecorder{w.output, w.mu}, c.request(ctx, method, strings.NewReader(body)))
		w.done <- w.output
	}()
	w.wantOpen()
	return w
}

// sent returns the last message with this method.
func (w watched) sent(method string) (last gjson.Result) {
	w.tb.Helper()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, message := range w.output.messages() {
		if gjson.Get(message, "method").Str == method {
			last = gjson.Parse(message)
		}
	}
	if !last.Exists() {
		w.tb.Fatalf("no %s in: %s", method, w.output.Body)
	}
	return last
}

// answer returns the body that answers the last question.
func (w watched) answer(result string) string {
	w.tb.Helper()
	return `{"jsonrpc":"2.0","id":` + w.sent(methodElicit).Get("id").Raw + `,"result":` + result + `}`
}

func (c client) initializeWithForms(version string) client {
	got := c.rpc(methodInitialize, `{"protocolVersion":"`+version+`","capabilities":{"elicitation":{}}}`)
	return c.with(headerSession, got.Header().Get(headerSession)).with(headerVersion, version)
}

func TestPendingApprovalsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGated(t)
		fill := func(c client) (last string) {
			for range maxOwnApprovals {
				last = c.question()
			}
			return last
		}
		alice := g.client()
		state := fill(alice)
		g.wantOutcome(alice.propose("a", ""), tooManyPending.Reason)
		g.wantOutcome(alice.initializeWithForms(latestSessionVersion).post(changeBody), tooManyPending.Reason)
		g.wantOutcome(alice.repeat("a", state, accept), "")
		alice.question()

		// A crowd takes all but the part that is kept for those who hold few.
		for i := maxOwnApprovals; i < load.Share(maxApprovals); i++ {
			alice.with("Authorization", "Bearer "+strconv.Itoa(i/maxOwnApprovals)).question()
		}
		bob := alice.with("Authorization", "Bearer bob")
		const few = 4
		for range few {
			bob.question()
		}
		g.wantOutcome(bob.propose("a", ""), tooManyPending.Reason)
		time.Sleep(approvalTimeout)
		fill(bob)
	})
}

func TestAWaitingCallLeavesItsSlotToOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGated(t, func(f *fixture) { f.config.MaxConcurrentCalls = 1 })
		c := g.client().initializeWithForms(latestSessionVersion)
		call := c.watch(http.MethodPost, changeBody)
		c.post(pingBody).wantStatus(200, 0)
		c.post(call.answer(accept))
		g.wantOutcome(call.ended(), "")

		c.start(http.MethodPost, rpcBody("2", "tools/call", waitParams))
		c.post(pingBody).wantStatus(503, codeTryLater)
		close(g.release)
	})
}
