package cluster

import (
	"crypto/rand"
	"net/http"
	"slices"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// awaitVectors returns once keep_fresh has nothing left to do.
func (c *cluster) awaitVectors(tb testing.TB) {
	tb.Helper()
	harness.Eventually(tb, "every row to have a vector", func() bool {
		missing, err := c.database.Collection("Auto").CountDocuments(tb.Context(),
			bson.M{"embedding": bson.M{"$exists": false}})
		return missing == 0 && err == nil
	})
}

func TestAnEmbedBudgetCountsQueriesToEveryNode(t *testing.T) {
	c := sharedCluster(t)
	search := func(node int, fiveTokens string) harness.Result {
		return at(c.nodes[node], harness.Caller{Token: thriftyToken}).Call(t, "semantic_search",
			`{"class_name":"Auto","query":"`+fiveTokens+`"}`)
	}
	search(0, "the first question").Decode(t, new(struct{}))
	search(1, "the second question").Decode(t, new(struct{}))
	search(0, "the third question").WantError(t, "rate_limited")
	search(1, "the fourth question").WantError(t, "rate_limited")
}

func TestOneNodeAtATimeKeepsVectorsFresh(t *testing.T) {
	c := sharedCluster(t)
	embedRow := func() (requests int) {
		text := rand.Text()
		// A second keeper polls on its own schedule, and must have the time to show itself.
		c.embedder.Intercept(func(http.ResponseWriter, harness.EmbedRequest) bool {
			time.Sleep(1500 * time.Millisecond)
			return false
		})
		defer c.embedder.Intercept(nil)
		c.app.Create(t, "Auto", stack.Object{"org": "nobody", "title": text})
		c.awaitVectors(t)
		for _, request := range c.embedder.Requests() {
			if slices.Contains(request.Texts, text) {
				requests++
			}
		}
		return requests
	}
	if requests := embedRow(); requests != 1 {
		t.Errorf("one row was embedded %d times", requests)
	}
	for _, node := range c.nodes {
		node.Kill()
		embedRow()
		harness.Check(t, node.Start(t.Context()))
		awaitReadiness(t, node, http.StatusOK)
	}
}
