package embed

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestOneCaddyWorksAndAnotherTakesOver(t *testing.T) {
	t.Parallel()
	const leads = "this node keeps the vectors fresh"
	n := newNotes(t, harness.SharedApp(t), note("a", "a"))
	n.database += "\nstore redis " + harness.NewValkey(t, stack.ValkeyOptions{}).URL
	first := harness.StartCaddy(t, n.caddyfile("m1", usualEmbed))
	n.await(t, "a", "a")
	second := harness.StartCaddy(t, n.caddyfile("m1", usualEmbed))
	for _, text := range []string{"b", "c"} {
		n.edit(t, "a", stack.Object{"body": text})
		n.await(t, "a", text)
	}
	if !slices.Equal(n.sent(), []string{"a", "b", "c"}) || strings.Contains(second.Log(), leads) {
		t.Errorf("the provider got %q, and the second node logs:\n%s", n.sent(), second.Log())
	}
	first.Kill()
	n.edit(t, "a", stack.Object{"body": "d"})
	n.await(t, "a", "d")
}

// BenchmarkEditToSearchable times an edit through Parse Server until semantic_search ranks the row
// by its new text, with a provider that answers at once. Run it with -benchtime 10x.
func BenchmarkEditToSearchable(b *testing.B) {
	for name, opts := range map[string]stack.MongoOptions{"Polling": {}, "Streamed": {ReplicaSet: true}} {
		b.Run(name, func(b *testing.B) {
			// The index must catch up too, since a search scores only the 40 rows that it suggests.
			app := harness.NewApp(b, stack.ParseOptions{DatabaseURI: harness.NewMongo(b, opts).URI("app")})
			n := newNotes(b, app, manyNotes(1000)...)
			n.database += "\nrate_limit off"
			caddy := harness.StartCaddy(b, n.caddyfile("m1", usualEmbed+"\nsearchable"))
			caller := harness.Caller{URL: caddy.URL + "/mcp", Token: app.User(b, "ann").SessionToken}
			harness.Eventually(b, "every vector", func() bool { return n.embedded(b) == 1000 })
			var slowest time.Duration
			for i := 0; b.Loop(); i++ {
				id := fmt.Sprintf("n%03d", i)
				text := fmt.Sprintf("red%d green%[1]d blue%[1]d pink%[1]d grey%[1]d", i)
				search := stack.Object{"class_name": n.class, "query": text, "text_field": "body", "k": 1}
				started := time.Now()
				n.edit(b, id, stack.Object{"body": text})
				harness.Eventually(b, "the row to rank first", func() bool {
					found := caller.Call(b, "semantic_search", search)
					return strings.Contains(found.Text, `"id":"`+id+`#0","score":1,`)
				})
				slowest = max(slowest, time.Since(started))
			}
			b.ReportMetric(slowest.Seconds(), "slowest-s")
		})
	}
}
