package search

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	inBody   = `"text_field": "body"`
	longOnly = `"filter": {"topic": "long"}`
)

func TestResultHoldsChunksAndProjectedDocuments(t *testing.T) {
	onBoth(t, func(t *testing.T, b *backEnd) {
		ann := b.as(b.ann.SessionToken)
		found := search(t, ann, "Article", "reset password", inBody, `"k": 1`)
		var keys []string
		for key := range gjson.ParseBytes(found.Documents["reset"]).ForEach {
			keys = append(keys, key.Str)
		}
		slices.Sort(keys)
		if strings.Join(keys, " ") != "card createdAt objectId org title topic updatedAt" {
			t.Errorf("the document is %s", found.Documents["reset"])
		}
		got := gjson.Get(call(t, ann, "Article", "reset password", inBody, `"k": 1`).Text, "[count,chunks]").Raw
		want := `[1,[{"id":"reset#0","score":0.9,"content":"reset password by email",` +
			`"metadata":{"chunk_index":0,"chunk_count":1,"chunks_truncated":false,` +
			`"object_id":"reset","class":"Article"}}]]`
		if got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		byTitle := search(t, ann, "Article", "reset password", `"text_field": "title"`)
		if byTitle.Chunks[0].Content != "About reset" {
			t.Errorf("the title's chunk is %q", byTitle.Chunks[0].Content)
		}
	})
}

func TestOnlyAdminsGetExactScores(t *testing.T) {
	onBoth(t, func(t *testing.T, b *backEnd) {
		got := search(t, b.as("operator"), "Article", "refund", inBody).Chunks[0].Score
		want := harness.VectorScore("cosine", vectorOf("refund"), vectorOf("refund invoice"))
		if math.Abs(got-want) > 1e-6 {
			t.Errorf("the score is %v, want %v", got, want)
		}
	})
}

func TestKIsDefaultedAndClamped(t *testing.T) {
	b := plain(t)
	for k, want := range map[string]int{"null": 5, "0": 5, "-3": 5, `"7"`: 7, "500": 20} {
		if found := search(t, b.as("operator"), "Post", "post", `"k": `+k); len(found.Documents) != want {
			t.Errorf("k %s gives %d documents, want %d", k, len(found.Documents), want)
		}
	}
}

func TestChunksAndBudget(t *testing.T) {
	b := plain(t)
	for arguments, want := range map[string]string{
		`"k": 1`:                                "[800 800] of 2, cut false, dropped 0",
		`"chunk_size": 1500`:                    "[1500] of 1, cut false, dropped 0",
		`"size": 600, "overlap": 0`:             "[600 600 300] of 3, cut false, dropped 0",
		`"chunk_size": 640`:                     "[640 640 380] of 3, cut false, dropped 0",
		`"chunk_size": 9223372036854775807`:     "[1500] of 1, cut false, dropped 0",
		`"by": "tokens", "size": 2`:             "[1500] of 1, cut false, dropped 0",
		`"max_chunks_per_document": 1`:          "[800] of 1, cut true, dropped 0",
		`"max_chunks_per_document": 2`:          "[800 800] of 2, cut false, dropped 0",
		`"max_total_tokens": 400`:               "[800 800] of 2, cut false, dropped 0",
		`"max_total_tokens": 399`:               "[800] of 2, cut false, dropped 1",
		`"max_total_tokens": 1, "size": 400`:    "[400] of 5, cut false, dropped 4",
		`"max_total_tokens": -1, "size": 1000`:  "[1000 600] of 2, cut false, dropped 0",
		`"max_total_tokens": 0, "overlap": 200`: "[800 800 300] of 3, cut false, dropped 0",
	} {
		found := search(t, b.as(b.ann.SessionToken), "Article", "anything", inBody, longOnly, arguments)
		var sizes []int
		for _, chunk := range found.Chunks {
			sizes = append(sizes, len([]rune(chunk.Content)))
		}
		first := found.Chunks[0].Metadata
		got := fmt.Sprintf("%v of %d, cut %t, dropped %d", sizes, first.Count, first.Truncated, found.BudgetDropped)
		if got != want || found.Count != len(sizes) || found.BudgetTruncated != (found.BudgetDropped > 0) {
			t.Errorf("%s: got %s, want %s", arguments, got, want)
		}
	}
	cut := search(t, b.as(b.ann.SessionToken), "Article", "reset password", inBody, `"max_total_tokens": 1`)
	if len(cut.Documents) != 1 {
		t.Errorf("the budget keeps one chunk, and %d documents", len(cut.Documents))
	}
	tiny := call(t, b.as(b.ann.SessionToken), "Article", "anything", inBody, longOnly,
		`"size": 1, "max_chunks_per_document": 9999, "max_total_tokens": 0`)
	if len(tiny.Text) > 80_000 || !strings.Contains(tiny.Text, `"budget_truncated":true`) {
		t.Errorf("max_result_tokens does not hold: the result has %d bytes", len(tiny.Text))
	}
}

func TestOverlappingChunksCountAsMemory(t *testing.T) {
	b := plain(t)
	b.app.Create(t, "Scroll", row("scroll", strings.Repeat("word ", 20_000)))
	url := harness.Serve(t, b.app, b.config(agents+searchable("Scroll")))
	ann := harness.Caller{URL: url, Token: b.ann.SessionToken}
	const window = `"chunk_size": 90000, "chunk_overlap": 89999`
	wantIDs(t, search(t, ann, "Scroll", "word", window, `"max_chunks_per_document": 2`), "scroll")
	refused := call(t, ann, "Scroll", "word", window, `"max_chunks_per_document": 2000`)
	refused.WantError(t, "invalid_argument")
	if !strings.Contains(refused.Text, "max_call_memory") || !strings.Contains(refused.Text, "chunk_overlap") {
		t.Errorf("the refusal is %q", refused.Text)
	}
}

func TestSentenceChunker(t *testing.T) {
	b := plain(t)
	found := search(t, b.as(b.ann.SessionToken), "Diary", "rain", `"size": 26, "overlap": 0`)
	if found.Count != 2 || found.Chunks[0].Content != "It rained. We stayed in." ||
		found.Chunks[1].Content != "The end." {
		t.Errorf("got %+v", found.Chunks)
	}
}

func TestNoMatchIsAnEmptyList(t *testing.T) {
	onBoth(t, func(t *testing.T, b *backEnd) {
		for _, topic := range []string{"none", "blank"} {
			filter := fmt.Sprintf(`"filter": {"topic": %q}`, topic)
			search(t, b.as("operator"), "Article", "anything", inBody, filter)
			got := call(t, b.as("operator"), "Article", "anything", inBody, filter).Text
			if got != `{"chunks":[],"documents":{},"count":0}` {
				t.Errorf("%s: got %s", topic, got)
			}
		}
	})
}

func TestBadArgumentsAreNamedAndCostNothing(t *testing.T) {
	b := plain(t)
	ann, before := b.as(b.ann.SessionToken), len(b.provider.Requests())
	for arguments, words := range map[string]string{
		`"k": 1`:                                         "text_field must be one of: title, body",
		`"text_field": "bdy"`:                            "Did you mean: body",
		`"text_field": "topic"`:                          "text_field must be one of",
		inBody + `, "size": 0`:                           "size must be above 0",
		inBody + `, "overlap": -1`:                       "overlap",
		inBody + `, "size": 5, "overlap": 5`:             "overlap",
		inBody + `, "by": "lines"`:                       "chars",
		inBody + `, "where": {}`:                         "filter",
		inBody + `, "filter": {"rank": 1, "title": "x"}`: `"rank", "title". Its filter fields: topic, org.`,
		inBody + `, "vector_filter": {"$or": [{"topic": "x"}, {"rank": 1}]}`:     `"rank"`,
		inBody + `, "filter": {"_rperm": "x"}`:                                   "starts with _",
		inBody + `, "vector_filter": {"$or": [{"topic": {"$in": [{"_x": 1}]}}]}`: "starts with _",
	} {
		wantError(t, call(t, ann, "Article", "unpaid query", arguments), "invalid_argument", words)
	}
	wantError(t, call(t, ann, "Article", " \t", inBody), "invalid_argument", "query")
	wantError(t, call(t, ann, "Article", strings.Repeat("long ", 2000), inBody), "invalid_argument", "8000")
	wantError(t, call(t, ann, "_User", "unpaid query"), "invalid_argument", "not set up for semantic search", "Article")
	wantError(t, call(t, ann, "Post", "unpaid query", `"filter": {"due": {"$gt": "soon"}}`), "invalid_query")
	if after := len(b.provider.Requests()); after != before {
		t.Errorf("refused searches made %d calls to the embedder", after-before)
	}
	aliased := ann.Call(t, "semantic_search", `{"klass": "Post", "query": "post"}`)
	if aliased.Code == "invalid_argument" {
		t.Errorf("klass is refused: %s", aliased.Text)
	}
}

func TestSchemaSaysWhatCanBeSearched(t *testing.T) {
	b := plain(t)
	for class, want := range map[string]string{
		"Article": `{"text_fields":["title","body"],"filter_fields":["topic","org"]}`,
		"Memo":    "",
		"_User":   "",
	} {
		schema := b.as(b.ann.SessionToken).Call(t, "get_schema", fmt.Sprintf(`{"class_name": %q}`, class))
		if got := gjson.Get(schema.Text, "semantic_search").Raw; got != want || schema.IsError {
			t.Errorf("%s: got %s, want %s", class, schema.Text, want)
		}
	}
}
