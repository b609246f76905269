package cluster

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const users = "\nagent users {\nauth parse_session\n}\n"

func TestWithTheStoreDownNothingIsApproved(t *testing.T) {
	c := sharedCluster(t)
	caller, nonce := c.tenants[0].at(c.nodes[0]), rand.Text()
	session, err := initialize(t.Context(), caller)
	harness.Check(t, err)
	_, yes := ask(t, session, nonce)
	create := func(more string) harness.Response {
		return stateless(caller, "create_object").Send(t, http.MethodPost,
			callBody("create_object", newEntry(nonce), statelessMeta+more))
	}
	answer := fmt.Sprintf(`,"requestState":%s,"inputResponses":{"approval":{"action":"accept"}}`,
		gjson.GetBytes(create("").Result, "requestState").Raw)

	c.valkey.Kill()
	for _, node := range c.nodes {
		refused := at(node, session).Send(t, http.MethodPost, yes)
		if refused.WantStatus(t, http.StatusServiceUnavailable); refused.Header.Get("Retry-After") == "" {
			t.Error("the refusal has no Retry-After")
		}
		at(node, caller).Call(t, "whoami", nil).WantError(t, "unavailable")
		awaitReadiness(t, node, http.StatusServiceUnavailable)
	}
	var result harness.Result
	create(answer).Decode(t, &result)
	result.WantError(t, "unavailable")

	harness.Check(t, c.valkey.Start(t.Context()))
	for _, caddy := range c.entrances() {
		awaitReadiness(t, caddy, http.StatusOK)
	}
	create(answer).Decode(t, &result)
	result.WantError(t, "approval_denied") // the store came back empty
	at(c.nodes[1], session).Send(t, http.MethodDelete, "").WantStatus(t, http.StatusNoContent)
	c.wantEntries(t, nonce, 0)
}

func TestAnOpenStreamRestoresSubscriptionsThatTheStoreLost(t *testing.T) {
	c := sharedCluster(t)
	session := c.tenants[2].at(c.nodes[0]).InSession(t)
	session.Listen(t)
	subscribe(t, session)
	c.valkey.Kill()
	harness.Check(t, c.valkey.Start(t.Context()))
	harness.Eventually(t, "the subscription to be stored", func() bool {
		return strings.Contains(dump(t, c.valkey), pings)
	})
	harness.Eventually(t, "the other node to be back", func() bool {
		return at(c.nodes[1], session).RPC(t, "ping", nil).Status == http.StatusOK
	})
	for _, caddy := range c.entrances() {
		awaitReadiness(t, caddy, http.StatusOK)
	}
	wantNext(t, at(c.nodes[1], session).Listen(t), updated)
}

// dump returns every key and value, and fails the test for a key that never expires.
func dump(t *testing.T, valkey *stack.Valkey) string {
	t.Helper()
	client := valkey.Client()
	defer client.Close()
	keys, err := client.Keys(t.Context(), "*").Result()
	harness.Check(t, err)
	var all strings.Builder
	for _, key := range keys {
		if client.TTL(t.Context(), key).Val() == -1 {
			t.Errorf("%s never expires", key)
		}
		// A key is of one type, and the other read gives nothing.
		fmt.Fprintln(&all, key, client.Get(t.Context(), key).Val(), client.ZRange(t.Context(), key, 0, -1).Val())
	}
	return all.String()
}

func TestTheStoreHoldsNoCredential(t *testing.T) {
	c := sharedCluster(t)
	caller := c.tenants[0].at(c.nodes[0])
	session, err := initialize(t.Context(), caller)
	harness.Check(t, err)
	subscribe(t, session)
	ask(t, session, rand.Text())
	caller.With("Mcp-Session-Id", rand.Text()).Listen(t)
	stateless(caller, "create_object").Send(t, http.MethodPost,
		callBody("create_object", newEntry(hiddenMark), statelessMeta))
	stored := dump(t, c.valkey)
	for _, secret := range []string{caller.Token, c.app.MasterKey, session.Header.Get("Mcp-Session-Id"), hiddenMark} {
		if strings.Contains(stored, secret) || !strings.Contains(stored, pings) {
			t.Errorf("want %s and not %s in:\n%q", pings, secret, stored)
		}
	}
}

func TestANodeLoadsWithoutItsStoreAndJoinsOverTLS(t *testing.T) {
	c, valkey := sharedCluster(t), harness.NewValkey(t, stack.ValkeyOptions{TLS: true})
	valkey.Kill()
	store := fmt.Sprintf("store redis {env.STORE} {\nca_file %s\n}", valkey.CAFile)
	node := harness.StartCaddy(t, harness.Site(harness.Handler(c.app, store+users)), "STORE="+valkey.URL+"/3\r\n")
	awaitReadiness(t, node, http.StatusServiceUnavailable)
	c.tenants[0].at(node).RPC(t, "ping", nil).WantStatus(t, http.StatusServiceUnavailable)
	harness.Check(t, valkey.Start(t.Context()))
	awaitReadiness(t, node, http.StatusOK)
	c.tenants[0].at(node).InSession(t).Call(t, "whoami", nil).Decode(t, new(struct{}))
	if log := node.Log(); !strings.Contains(log, "connection refused") || strings.Contains(log, valkey.Password) {
		t.Errorf("the log must have the cause and not the password:\n%s", log)
	}
}

func TestOnlyHandlersOfOneAppNameAndPathShareState(t *testing.T) {
	c := sharedCluster(t)
	options := fmt.Sprintf("store redis %s/1\nlive_query_url %s\nclient_key %s\nrate_limit 3 1h\nmax_sessions 1%s",
		c.valkey.URL, c.app.LiveQueryURL, c.app.ClientKey, users)
	site := func(more string) string { return harness.Site(harness.Handler(c.app, options+more)) }
	one, other := harness.StartCaddy(t, site("")), harness.StartCaddy(t, site(""))
	first := c.tenants[0].at(one).InSession(t)
	subscribe(t, first)
	got := c.tenants[1].at(other).InSession(t).Send(t, http.MethodPost, subscribeBody(pings))
	if !strings.Contains(got.Body, "max_sessions") {
		t.Errorf("a second session subscribed: %s", got.Body)
	}
	first.Call(t, "whoami", nil)
	first.Call(t, "whoami", nil)
	at(other, first).Call(t, "whoami", nil).WantError(t, "rate_limited")

	harness.Check(t, other.Reload(t.Context(), site("name staging")))
	at(other, first).RPC(t, "ping", nil).WantStatus(t, http.StatusNotFound)
	subscribe(t, c.tenants[0].at(other).InSession(t))

	twins := site("") + strings.Replace(site("max_streams 9"), "127.0.0.1:{$PORT}", "localhost:{$PORT}", 1)
	if err := other.Reload(t.Context(), twins); !strings.Contains(fmt.Sprint(err), "give each a name") {
		t.Errorf("two handlers that would share keys by accident: %v", err)
	}
}

func TestTheManualsNodeDrainsBeforeItStops(t *testing.T) {
	c := sharedCluster(t)
	caddyfile := strings.NewReplacer(
		":8080", ":{$PORT}", "http://parse.internal:1337/parse", c.app.URL, "helpdesk", c.app.AppID,
	).Replace(documented(t, "store"))
	env := []string{
		"PARSE_MASTER_KEY=" + c.app.MasterKey, "REDIS_URL=" + c.valkey.URL + "/2",
		"MCP_SECRET=" + rand.Text() + rand.Text(),
	}
	leaving, staying := harness.StartCaddy(t, caddyfile, env...), harness.StartCaddy(t, caddyfile, env...)
	session := c.tenants[0].at(leaving).InSession(t)
	stream := session.Listen(t)

	stopped := make(chan error, 1)
	go func() { stopped <- leaving.Stop() }()
	awaitReadiness(t, leaving, http.StatusServiceUnavailable)
	// Until the balancer has noticed, it still sends calls here.
	session.Call(t, "whoami", nil).Decode(t, new(struct{}))
	stream.AwaitEnd(t)
	harness.Check(t, <-stopped)
	at(staying, session).Call(t, "whoami", nil).Decode(t, new(struct{}))
}
