package keywords

import (
	"fmt"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestCompletionStartsAtOneLetter(t *testing.T) {
	onBoth(t, func(t *testing.T, b *backEnd) {
		operator := b.serveNotes(t, "Letters", "text_search body")
		for id, body := range map[string]string{"e": "un Été", "z": "the-zoo", "han": "北京", "mid": "lazy"} {
			b.app.Create(t, "Letters", stack.Object{"objectId": id, "body": body, "org": "a"})
		}
		b.createIndex(t, "Letters", `{"fields": {"body": {"type": "autocomplete", "minGrams": 3}}}`)
		for query, ids := range map[string]string{
			"e": "e", "É": "e", "z": "z", "zo": "z", "京": "han", "q": "", "lazy z": "mid z",
		} {
			wantRows(t, call(t, operator, autocomplete, "Letters", query, `"field": "body"`), ids)
			wantRows(t, call(t, operator, autocomplete, "Letters", query, `"field": "body", "fuzzy": true`), ids)
		}
		var many strings.Builder
		for i := range 990 {
			many.WriteRune('一' + rune(i))
		}
		wantRows(t, call(t, operator, autocomplete, "Letters", many.String(), `"field": "body"`), "han")
		// The rows that hold an s only in words that ann may not see stay hidden.
		wantRows(t, call(t, b.asAnn(), autocomplete, "Ticket", "s", `"field": "subject"`), "change")
	})
}

func TestALongQueryStaysWithinAtlassClauses(t *testing.T) {
	b := atlas(t)
	var words, characters strings.Builder
	for i := range 240 {
		fmt.Fprintf(&words, "%d ", i)
	}
	for i := range 900 {
		characters.WriteRune('一' + rune(i))
	}
	b.app.Create(t, "Clauses",
		stack.Object{"objectId": "both", "title": "first", "body": "last", "more": "", "org": "a"},
		stack.Object{"objectId": "last", "body": "last", "org": "a"})
	operator := b.serveNotes(t, "Clauses", "text_search title body more {\nindex atlas\n}")
	complete := func(query string) string {
		return call(t, operator, autocomplete, "Clauses", query, `"field": "body"`).Text
	}
	_, definition, _ := strings.Cut(complete("x"), "definition: ")
	b.atlas.CreateIndex(t, database, "Clauses", "words", "search", definition)
	for _, filler := range []string{words.String(), characters.String() + " "} {
		query := "first " + filler + "last"
		wantRows(t, call(t, operator, textSearch, "Clauses", query), "both last")
		counted := decode(t, call(t, operator, facetedSearch, "Clauses", query,
			`"facets": {"f": {"type": "string", "path": "org"}}`))
		if counted.TotalCount != 2 {
			t.Errorf("counted %d", counted.TotalCount)
		}
	}
	if got := complete(characters.String() + " alt"); !strings.Contains(got, "Alte Häuser") {
		t.Errorf("got %.300s", got)
	}
	if refused := b.atlas.Refusals(database, "Clauses"); refused > 0 {
		t.Errorf("Atlas refused %d searches", refused)
	}
}

func TestSearchesGoOnWhileAnIndexIsEdited(t *testing.T) {
	const (
		old    = `{"fields": {"body": {"type": "string"}}}`
		edited = `{"fields": {"_rperm": {"type": "token"}, "org": {"type": "token"}, "body": [{"type": "autocomplete"},
			{"type": "string", "multi": {"wordParts": {"type": "string", "analyzer": "wordParts"}}}]}}`
	)
	b := atlas(t)
	serve := func(index string) (search, complete func() string) {
		class := "class Edited {\ntenant_scope org\ntext_search body {\n" + index + "\n}\n}"
		ann := harness.Caller{URL: harness.Serve(t, b.app, b.config(class)), Token: b.ann.SessionToken}
		search = func() string { return call(t, ann, textSearch, "Edited", "alte").Text }
		complete = func() string { return call(t, ann, autocomplete, "Edited", "alt", `"field": "body"`).Text }
		return search, complete
	}
	want := func(text, words string) {
		t.Helper()
		if !strings.Contains(text, words) {
			t.Errorf("want %q, got %s", words, text)
		}
	}
	b.app.Create(t, "Edited", stack.Object{"body": "Alte Häuser", "org": "a"})
	b.createIndex(t, "Edited", old)
	b.atlas.HoldEdits(database, "Edited")
	b.createIndex(t, "Edited", edited)

	search, complete := serve("index auto")
	want(search(), "Häuser")
	want(complete(), "Häuser")
	search, complete = serve("index atlas")
	want(search(), "Häuser")
	want(complete(), "still building")
	if refused := b.atlas.Refusals(database, "Edited"); refused > 0 {
		t.Errorf("Atlas refused %d searches", refused)
	}
	b.atlas.FinishEdits(database, "Edited")
	want(complete(), "Häuser")

	// This edit takes effect after the index was last looked at.
	b.createIndex(t, "Edited", old)
	want(search(), "Häuser")
}
