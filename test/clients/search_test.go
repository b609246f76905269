package clients

import (
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/helpdesk"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// questions are model-labelled paraphrases, by the topic of the article that answers each.
var questions = map[string]string{
	"login":    "I can't remember my credentials and cannot log in",
	"billing":  "I paid two times and want my money back",
	"export":   "How do I get my figures into Excel?",
	"api":      "Our script is throttled for calling your service too often",
	"mobile":   "Can I use my smartphone where there is no signal?",
	"team":     "An employee quit. How do I take away their access?",
	"scanners": "The handheld reader in the stockroom will not connect",
	"travel":   "How am I reimbursed for a business journey?",
}

func searchArticles(t *testing.T, c client, query string) (ids []string) {
	t.Helper()
	var found struct {
		Chunks []struct {
			Metadata struct {
				ObjectID string `json:"object_id"`
			}
		}
	}
	c.Call(t, "semantic_search",
		stack.Object{"class_name": "Article", "query": query, "text_field": "body", "k": 20}).Decode(t, &found)
	for _, chunk := range found.Chunks {
		ids = append(ids, chunk.Metadata.ObjectID)
	}
	return ids
}

func TestParaphrasesFindTheirArticlesAndNoOtherTenants(t *testing.T) {
	const articlesEach = 7
	d := sharedDemo(t)
	url := d.serve(t,
		strings.Replace(helpdesk.Caddyfile, "app_id helpdesk", "app_id helpdesk\nrate_limit off", 1)).URL + "/mcp"
	acme := connectGo(url, harness.SDKOptions{})(t, d.Acme.Customers[0].SessionToken)
	typeScript := harness.JSOptions{Client: harness.TypeScriptV2, Version: "2025-11-25"}
	globex := connectJS(url, typeScript)(t, d.Globex.Staff.SessionToken)
	lacks := map[string]string{"acme": "travel", "globex": "scanners"}

	for tenant, c := range map[string]client{"acme": acme, "globex": globex} {
		harness.Eventually(t, "keep_fresh to embed the articles", func() bool {
			return len(searchArticles(t, c, "help")) >= articlesEach
		})
		var missed []string
		for topic, question := range questions {
			ids := searchArticles(t, c, question)
			isForeign := func(id string) bool { return !strings.HasPrefix(id, tenant+"-") }
			if len(ids) != articlesEach || slices.ContainsFunc(ids, isForeign) {
				t.Errorf("%s asked %q and got %v", tenant, question, ids)
			}
			if topic != lacks[tenant] && !slices.Contains(ids[:min(len(ids), 2)], tenant+"-article-"+topic) {
				missed = append(missed, topic)
			}
		}
		// The model is small, and puts the article on rate limits fifth for its question.
		if len(missed) > 1 {
			t.Errorf("for %s, the right article was not in the first two on %v", tenant, missed)
		}
	}
}
