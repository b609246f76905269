package keywords

import (
	"fmt"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// attached holds a row's id, its body, and a query that finds only that row.
var attached = [][3]string{
	{"korean", "배송이 늦어요", "배송"},
	{"katakana", "ユニットテスト", "テスト"},
	{"french", "à l'hôtel", "hotel"},
	{"file", "see invoice.xlsx", "invoice"},
	{"pair", "status:denied", "denied"},
	{"address", "jo.kim@example.com", "kim"},
}

func (b *backEnd) seedAttached(t *testing.T, class string) {
	for _, row := range attached {
		b.app.Create(t, class, stack.Object{"objectId": row[0], "body": row[1], "org": "a"})
	}
}

func TestAttachedWordsAreFoundOnBothRoutes(t *testing.T) {
	b := plain(t)
	policy := "class Direct {\ntenant_scope org\ntext_search body\n}\n" +
		"class Given {\ntenant_scope org\nreads rest\ntext_search body\n}\n"
	b.seedAttached(t, "Direct")
	b.seedAttached(t, "Given")
	ann := harness.Caller{URL: harness.Serve(t, b.app, b.config(policy)), Token: b.ann.SessionToken}
	for _, class := range []string{"Direct", "Given"} {
		for _, row := range attached {
			id, query := row[0], row[2]
			found := call(t, ann, textSearch, class, query, `"highlight_field": "body"`)
			wantRows(t, found, id)
			if !strings.Contains(found.Text, `"type":"hit"`) {
				t.Errorf("%s has no highlight: %s", query, found.Text)
			}
			wantRows(t, call(t, ann, autocomplete, class, query, `"field": "body"`), id)
			facets := `"facets": {"f": {"type": "string", "path": "org"}}`
			if counted := decode(t, call(t, ann, facetedSearch, class, query, facets)); counted.TotalCount != 1 {
				t.Errorf("%s counts %d rows", query, counted.TotalCount)
			}
		}
	}
}

// The stand-in only imitates the analyzers, so this shows that they are defined and asked for.
func TestTheAtlasDefinitionHasAnalyzersForAttachedWords(t *testing.T) {
	b := atlas(t)
	operator := b.serveNotes(t, "Analyzed", "text_search body {\nindex atlas\n}")
	b.seedAttached(t, "Analyzed")
	_, definition, _ := strings.Cut(call(t, operator, textSearch, "Analyzed", "x").Text, "definition: ")
	b.atlas.CreateIndex(t, database, "Analyzed", "words", "search", definition)
	for _, row := range attached {
		wantRows(t, call(t, operator, textSearch, "Analyzed", row[2]), row[0])
	}
	var long strings.Builder
	for i := range 100 {
		fmt.Fprint(&long, i, " ")
	}
	wantRows(t, call(t, operator, textSearch, "Analyzed", long.String()+"alte"), "n1")
}
