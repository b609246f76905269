package search

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestEmbedBudgetIsPerTenantAndNeedsNoMasterKey(t *testing.T) {
	// With no master key a trigger cannot be ruled out, so a role needs reads direct.
	t.Run("auto", func(t *testing.T) { spendEmbedBudgets(t, "reads auto", "scope public") })
	t.Run("direct", func(t *testing.T) { spendEmbedBudgets(t, "reads direct", "scope role org_a") })
}

func spendEmbedBudgets(t *testing.T, reads, operatorScope string) {
	b := plain(t)
	budgeted := strings.ReplaceAll(agents, "\n\t}", "\nembed_budget 10\n}")
	budgeted = reads + strings.Replace(budgeted, "scope master", operatorScope, 1)
	caddy := harness.StartCaddy(t, harness.Site(fmt.Sprintf("parse_mcp {\nserver_url %s\napp_id %s\n%s\n}", b.app.URL,
		b.app.AppID, b.config(budgeted+libraryPolicy))))
	as := func(token string) harness.Caller { return harness.Caller{URL: caddy.URL + "/mcp", Token: token} }
	const sixTokens = "reset password by email"

	wantError(t, call(t, as(b.ann.SessionToken), "Post", strings.Repeat("x", 41)+" "), "invalid_argument", "Shorten it")
	wantIDs(t, search(t, as(b.ann.SessionToken), "Article", sixTokens, inBody, `"k": 1`), "reset")
	over := call(t, as(b.ann.SessionToken), "Article", sixTokens, inBody)
	wantError(t, over, "rate_limited")
	if over.RetryAfter < 3000 {
		t.Errorf("retry_after is %v", over.RetryAfter)
	}
	search(t, as(b.both.SessionToken), "Article", sixTokens, inBody)
	wantError(t, call(t, as(b.bob.SessionToken), "Article", sixTokens, inBody), "rate_limited")
	for range 3 {
		search(t, as("operator"), "Article", sixTokens, inBody)
	}
	// The repeats came from the cache of queries.
	log := caddy.Log()
	if strings.Count(log, `"embed_calls":1,"embed_tokens":4`) != 1 || strings.Contains(log, sixTokens) {
		t.Errorf("the log should count one call to the embedder, and hold no query:\n%s", log)
	}
}

func TestAFailingEmbedderIsAnError(t *testing.T) {
	b := plain(t)
	defer b.provider.Intercept(nil)
	for query, reply := range map[string]string{
		"narrow": `{"data": [{"index": 0, "embedding": [1, 2]}]}`, "nothing": `{"data": []}`, "prose": secret,
	} {
		b.provider.Intercept(func(w http.ResponseWriter, _ harness.EmbedRequest) bool {
			fmt.Fprint(w, reply)
			return true
		})
		wantError(t, call(t, b.as("operator"), "Post", query), "unavailable")
	}
}

func TestToolIsListedOnlyWithASearchableClass(t *testing.T) {
	b := plain(t)
	s := b.serve(t, "")
	if slices.Contains(s.ann.Tools(t), "semantic_search") ||
		!slices.Contains(b.as(b.ann.SessionToken).Tools(t), "semantic_search") {
		t.Error("semantic_search should be listed where, and only where, a class is searchable")
	}
	wantError(t, call(t, s.ann, "Post", "post"), "invalid_argument", "No class is set up")
}
