package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// alternating sends each request to the other node than the one before.
type alternating struct {
	nodes [2]*harness.Caddy
	sent  atomic.Int32
}

func (a *alternating) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Host = strings.TrimPrefix(a.nodes[a.sent.Add(1)%2].URL, "http://")
	return http.DefaultTransport.RoundTrip(r)
}

func (c *cluster) connect(t *testing.T, n *tenant, version string, options *mcp.ClientOptions) *mcp.ClientSession {
	t.Helper()
	return harness.Connect(t, c.nodes[0].URL+"/mcp", harness.SDKOptions{
		Version: version, Token: n.user.SessionToken, Transport: &alternating{nodes: c.nodes}, Client: options,
	})
}

func newEntry(nonce string) string {
	return fmt.Sprintf(`{"class_name":"Entry","data":{"nonce":%q}}`, nonce)
}

func (c *cluster) wantEntries(t *testing.T, nonce string, want int) {
	t.Helper()
	if got := c.entries(t)[nonce]; got != want {
		t.Errorf("the change was made %d times, want %d", got, want)
	}
}

func subscribe(t *testing.T, session harness.Caller) {
	t.Helper()
	session.RPC(t, "resources/subscribe", `{"uri":"`+pings+`"}`).Decode(t, new(struct{}))
}

func notify(t *testing.T, node *harness.Caddy, session string) (delivered bool) {
	t.Helper()
	got := harness.Caller{URL: node.AdminURL + "/parse_mcp/default/notify"}.
		Send(t, http.MethodPost, fmt.Sprintf(`{"session_id":%q,"method":"notifications/job"}`, session))
	got.WantStatus(t, http.StatusOK)
	return gjson.Get(got.Body, "delivered").Bool()
}

func wantNext(t *testing.T, stream harness.Stream, method string) harness.Message {
	t.Helper()
	got := stream.Next(t)
	if got.Method != method {
		t.Fatalf("want %s, got %s %s%s", method, got.Method, got.Params, got.Result)
	}
	return got
}

func TestASessionIsTheSameOnEveryNode(t *testing.T) {
	c := sharedCluster(t)
	first := c.tenants[0].at(c.nodes[0]).InSession(t)
	second, stranger := at(c.nodes[1], first), at(c.nodes[1], first)
	stranger.Token = c.tenants[1].user.SessionToken
	second.RPC(t, "ping", nil).WantStatus(t, http.StatusOK)
	stranger.RPC(t, "ping", nil).WantStatus(t, http.StatusForbidden)

	replaced := first.Listen(t)
	stream := second.Listen(t)
	replaced.AwaitEnd(t)
	first.Send(t, http.MethodDelete, "").WantStatus(t, http.StatusNoContent)
	stream.AwaitEnd(t)
	second.RPC(t, "ping", nil).WantStatus(t, http.StatusNotFound)
}

func TestSubscriptionsFollowTheStreamFromNodeToNode(t *testing.T) {
	c := sharedCluster(t)
	n := c.tenants[0]
	first := n.at(c.nodes[0]).InSession(t)
	second := at(c.nodes[1], first)
	stream := first.Listen(t)
	subscribe(t, second)
	harness.Check(t, n.ping(t.Context(), c.app))
	wantNext(t, stream, updated)

	stream = second.Listen(t)
	wantNext(t, stream, updated) // stands for whatever happened between the two streams
	harness.Check(t, n.ping(t.Context(), c.app))
	wantNext(t, stream, updated)
}

func TestTheOfficialClientSubscribesWithNoStickyRouting(t *testing.T) {
	c := sharedCluster(t)
	inBothEras(t, func(t *testing.T, version string) {
		var heard atomic.Bool
		session := c.connect(t, c.tenants[1], version, &mcp.ClientOptions{
			ResourceUpdatedHandler: func(context.Context, *mcp.ResourceUpdatedNotificationRequest) {
				heard.Store(true)
			},
		})
		harness.Check(t, session.Subscribe(t.Context(), &mcp.SubscribeParams{URI: pings}))
		harness.Eventually(t, "an update", func() bool {
			harness.Check(t, c.tenants[1].ping(t.Context(), c.app))
			return heard.Load()
		})
	})
}

func TestAnAnswerCountsOnAnyNode(t *testing.T) {
	c := sharedCluster(t)
	inBothEras(t, func(t *testing.T, version string) {
		for action, changes := range map[string]int{"accept": 1, "decline": 0} {
			session := c.connect(t, c.tenants[0], version, &mcp.ClientOptions{
				ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
					return &mcp.ElicitResult{Action: action, Content: map[string]any{"approve": true}}, nil
				},
			})
			nonce := rand.Text()
			if got := harness.CallTool(t, session, "create_object", newEntry(nonce)); got.IsError != (changes == 0) {
				t.Errorf("%s: %s", action, got.Text)
			}
			c.wantEntries(t, nonce, changes)
		}
	})
}

// ask starts a change in a session, and returns the call's stream and the answer that approves it.
func ask(t *testing.T, session harness.Caller, nonce string) (call harness.Stream, yes string) {
	t.Helper()
	call = session.Open(t, http.MethodPost, callBody("create_object", newEntry(nonce), ""))
	return call, answerBody(wantNext(t, call, "elicitation/create").ID, "accept")
}

func TestACallIsCancelledFromAnotherNode(t *testing.T) {
	c := sharedCluster(t)
	first, err := initialize(t.Context(), c.tenants[0].at(c.nodes[0]))
	harness.Check(t, err)
	second, nonce := at(c.nodes[1], first), rand.Text()
	call, yes := ask(t, first, nonce)
	const cancel = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`
	second.Send(t, http.MethodPost, cancel).WantStatus(t, http.StatusAccepted)
	last := call.AwaitEnd(t)
	if len(last) == 0 || !strings.Contains(string(last[len(last)-1].Result), "the call was cancelled") {
		t.Errorf("the call ended with %+v", last)
	}
	second.Send(t, http.MethodPost, yes).WantStatus(t, http.StatusAccepted)
	c.wantEntries(t, nonce, 0)
}

func TestAChosenIDIsClaimedOnEveryNodeAndNotifiedFromAny(t *testing.T) {
	c, id := sharedCluster(t), rand.Text()
	owner := c.tenants[0].at(c.nodes[0]).With("Mcp-Session-Id", id)
	other := c.tenants[1].at(c.nodes[1]).With("Mcp-Session-Id", id)
	stream := owner.Listen(t)
	other.Send(t, http.MethodGet, "").WantStatus(t, http.StatusForbidden)
	if !notify(t, c.nodes[1], id) {
		t.Fatal("not delivered")
	}
	wantNext(t, stream, "notifications/job")

	at(c.nodes[1], owner).Send(t, http.MethodDelete, "").WantStatus(t, http.StatusNoContent)
	stream.AwaitEnd(t)
	harness.Eventually(t, "nobody to listen", func() bool { return !notify(t, c.nodes[1], id) })
	other.Listen(t)
}

func TestARateLimitCountsCallsToEveryNode(t *testing.T) {
	c := sharedCluster(t)
	call := func(i int) harness.Result {
		return at(c.nodes[i%2], harness.Caller{Token: limitedToken}).Call(t, "whoami", nil)
	}
	for i := range 5 {
		call(i).Decode(t, new(struct{}))
	}
	call(0).WantError(t, "rate_limited")
	call(1).WantError(t, "rate_limited")
}
