// Package cluster tests two Caddy nodes that share a Valkey: that they are one server, and that
// their answers stay right while they and the servers behind them fail.
package cluster

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	statelessVersion = "2026-07-28"
	sessionVersion   = "2025-11-25"

	limitedToken = "a-token-with-a-low-limit-0123456789"
	thriftyToken = "a-token-with-a-low-budget-0123456789"
	pings        = "parse://Ping/count"
	updated      = "notifications/resources/updated"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A cluster is two nodes behind a load balancer, with a link on each connection between servers.
type cluster struct {
	mongo    *stack.Mongo
	database *mongo.Database
	valkey   *stack.Valkey
	app      *harness.App
	embedder *harness.Provider
	nodes    [2]*harness.Caddy
	balancer *harness.Caddy
	tenants  []*tenant

	toParse, toLiveQuery, toMongo, toValkey, toEmbedder, toFirstNode *harness.Link

	caddyfile string
}

// The nodes have no secret and no storage in common, so their key is the store's.
const handlerOptions = `
	client_key %s
	live_query_url %s
	mongo_uri %s
	store redis %s
	notifications
	cache_ttl {$CACHE_TTL}
	rate_limit 100000 1m
	allow write_tools raw_crud
	require_approval write
	approval_timeout 15s

	agent limited {
		auth token ` + limitedToken + `
		scope public
		rate_limit 5 1h
	}
	agent thrifty {
		auth token ` + thriftyToken + `
		scope public
		tenant acme
		embed_budget 10
	}
	agent users {
		auth parse_session
		permissions write
		tenant_from_role org_
	}
`

var sharedCluster = harness.Shared(func(tb testing.TB) *cluster {
	c := &cluster{
		mongo: harness.NewMongo(tb, stack.MongoOptions{}), valkey: harness.NewValkey(tb, stack.ValkeyOptions{}),
	}
	var linkedURI string
	c.toMongo, linkedURI = harness.LinkTo(tb, c.mongo.URI("app"))
	c.start(tb, c.mongo.URI("app"), linkedURI)
	return c
})

// start needs the store. Parse Server reaches the database by one URI, and the nodes by the other.
func (c *cluster) start(tb testing.TB, databaseURI, mongoURI string) {
	c.app = harness.NewApp(tb, stack.ParseOptions{
		DatabaseURI:      databaseURI,
		LiveQueryClasses: []string{"Ping"},
		Extra:            map[string]any{"maxLimit": pageSize},
	})
	c.tenants = seed(tb, c.app)
	client, err := mongo.Connect(options.Client().ApplyURI(c.app.DatabaseURI))
	harness.Check(tb, err)
	tb.Cleanup(func() { _ = client.Disconnect(context.Background()) })
	c.database = client.Database("app")

	linked := *c.app.Parse
	var liveQueryURL, storeURL string
	c.toParse, linked.URL = harness.LinkTo(tb, c.app.URL)
	c.toLiveQuery, liveQueryURL = harness.LinkTo(tb, c.app.LiveQueryURL)
	c.toValkey, storeURL = harness.LinkTo(tb, c.valkey.URL)
	c.embedder = harness.NewProvider(tb, "openai")
	c.toEmbedder, c.embedder.URL = harness.LinkTo(tb, c.embedder.URL)
	body := fmt.Sprintf(handlerOptions, c.app.ClientKey, liveQueryURL, mongoURI, storeURL) +
		c.embedder.Option("words", "words") + classOptions
	c.caddyfile = harness.Site(harness.Handler(&harness.App{Parse: &linked}, body))
	// On the first node a fault meets the look-ups of tokens, roles and schemas. On the second it meets the tools.
	for i, ttl := range []string{"500ms", "1h"} {
		c.nodes[i] = harness.StartCaddy(tb, c.caddyfile, "CACHE_TTL="+ttl)
	}

	c.toFirstNode, _ = harness.LinkTo(tb, c.nodes[0].URL)
	c.balancer = harness.StartCaddy(tb, strings.NewReplacer(
		"mcp.example.com", "http://127.0.0.1:{$PORT}",
		"node1.internal:8080", c.toFirstNode.Addr,
		"node2.internal:8080", strings.TrimPrefix(c.nodes[1].URL, "http://"),
	).Replace(documented(tb, "reverse_proxy")))
	for _, caddy := range c.entrances() {
		awaitReadiness(tb, caddy, http.StatusOK)
	}
	c.awaitVectors(tb)
}

// entrances are where a request can be sent.
func (c *cluster) entrances() []*harness.Caddy {
	return []*harness.Caddy{c.nodes[0], c.nodes[1], c.balancer}
}

// documented returns the manual's Caddyfile that has this directive.
func documented(tb testing.TB, directive string) string {
	tb.Helper()
	manual, err := os.ReadFile("../../docs/operations.md")
	harness.Check(tb, err)
	for _, block := range regexp.MustCompile("(?s)```caddyfile\\s(.*?)```").FindAllStringSubmatch(string(manual), -1) {
		if strings.Contains(block[1], directive+" ") {
			return block[1]
		}
	}
	tb.Fatalf("the manual has no Caddyfile with %s", directive)
	return ""
}

func awaitReadiness(tb testing.TB, caddy *harness.Caddy, status int) {
	tb.Helper()
	harness.Eventually(tb, fmt.Sprint("readiness to be ", status), func() bool {
		return harness.Caller{URL: caddy.URL + "/mcp/ready"}.Send(tb, http.MethodGet, "").Status == status
	})
}

// at returns the same caller, sending to another Caddy.
func at(caddy *harness.Caddy, caller harness.Caller) harness.Caller {
	caller.URL = caddy.URL + "/mcp"
	return caller
}

func inBothEras(t *testing.T, test func(t *testing.T, version string)) {
	t.Helper()
	for _, version := range []string{statelessVersion, sessionVersion} {
		t.Run(version, func(t *testing.T) { test(t, version) })
	}
}
