package keywords

import (
	"fmt"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// serveNotes serves a class of the test's own, with one row and no Atlas index.
func (b *backEnd) serveNotes(t *testing.T, class, options string, handlerOptions ...string) harness.Caller {
	b.app.Create(t, class, stack.Object{"objectId": "n1", "body": "Alte Häuser", "views": 1, "org": "a"})
	return harness.Caller{
		Token: "operator",
		URL: harness.Serve(t, b.app, b.config(fmt.Sprintf("class %s {\ntenant_scope org\n%s\n}\n%s", class, options,
			strings.Join(handlerOptions, "\n")))),
	}
}

// With no Atlas index, Atlas too is searched in memory, which there follows a change stream.
func TestTheEmbeddedIndexFollowsChanges(t *testing.T) {
	onBoth(t, func(t *testing.T, b *backEnd) {
		operator := b.serveNotes(t, "Fresh", "text_search body {\nlanguage german\n}")
		finds := func(query, ids string) {
			t.Helper()
			harness.Eventually(t, query+" to find "+ids, func() bool {
				return decode(t, call(t, operator, textSearch, "Fresh", query)).ids() == ids
			})
		}
		finds("haus", "n1")
		b.app.Create(t, "Fresh", stack.Object{"objectId": "n2", "body": "neu", "org": "a"})
		harness.Check(t, b.app.Master().Update(t.Context(), "Fresh", "n1", stack.Object{"body": "Boot"}))
		finds("neu", "n2")
		finds("boote", "n1")
		finds("haus", "")
		harness.Check(t, b.app.Master().Delete(t.Context(), "Fresh", "n2"))
		wantRows(t, call(t, operator, textSearch, "Fresh", "neu"), "")
	})
}

func TestAFilterReachesPastThousandsOfBetterMatches(t *testing.T) {
	b := plain(t)
	operator := b.serveNotes(t, "Deep", "text_search body")
	rows := make([]stack.Object, 6000)
	for i := range rows {
		rows[i] = stack.Object{"body": "alte", "views": 2, "org": "a"}
	}
	b.app.Create(t, "Deep", rows...)
	wantRows(t, call(t, operator, textSearch, "Deep", "alte", `"filter": {"views": 1}`), "n1")
	found := decode(t, call(t, operator, facetedSearch, "Deep", "alte", toolArgs[facetedSearch]))
	if found.TotalCount != len(rows)+1 {
		t.Errorf("counted %d", found.TotalCount)
	}
}

func TestWhatTheOperatorGotWrongIsAnError(t *testing.T) {
	b := plain(t)
	wantError(t, call(t, b.serveNotes(t, "Typo", "text_search body bdy"), textSearch, "Typo", "alte"), "access_denied",
		"operator's log")
	wantError(t, call(t, b.serveNotes(t, "NoAtlas", "text_search body {\nindex atlas\n}"), textSearch, "NoAtlas",
		"alte"), "unavailable", "set index auto")
	b.app.Create(t, "Full", stack.Object{"body": "more", "org": "a"})
	wantError(t, call(t, b.serveNotes(t, "Full", "text_search body {\nmax_rows 1\n}"), textSearch, "Full", "alte"),
		"unavailable", "max_rows")
}

func TestAnAtlasIndexThatCannotAnswerIsNeverAnEmptyResult(t *testing.T) {
	b := atlas(t)
	operator := b.serveNotes(t, "Strict", "text_search body {\nindex atlas words\n}")
	complete := func() harness.Result { return call(t, operator, autocomplete, "Strict", "alt", `"field": "body"`) }
	search := func() harness.Result { return call(t, operator, textSearch, "Strict", "alte") }

	b.createIndex(t, "Strict", `{"fields": {"title": {"type": "string"}}}`)
	wantError(t, search(), "unavailable", "named words with this definition")
	_, definition, _ := strings.Cut(complete().Text, "definition: ")
	b.atlas.CreateIndex(t, database, "Strict", "words", "search", definition)
	b.atlas.SetStatus(database, "Strict", "BUILDING")
	wantError(t, search(), "unavailable", "still building")
	b.atlas.SetStatus(database, "Strict", "FAILED")
	wantError(t, search(), "unavailable", "FAILED")
	b.atlas.SetStatus(database, "Strict", "READY")
	wantRows(t, search(), "n1")
	wantRows(t, complete(), "n1")

	b.atlas.SetDown(true)
	wantError(t, search(), "unavailable", "")
	b.atlas.SetDown(false)
	b.atlas.DropIndexes(database, "Strict")
	wantError(t, search(), "unavailable", "this definition")
}

func TestRowsCarryTheirProvenance(t *testing.T) {
	operator := plain(t).serveNotes(t, "Cited", "text_search body", "provenance")
	for tool, args := range toolArgs {
		text := call(t, operator, tool, "Cited", "alte", args).Text
		if !strings.Contains(text, `"_source":{"class":"Cited","tool":"`+tool+`","object_id":"n1"}`) {
			t.Errorf("got %s", text)
		}
	}
}
