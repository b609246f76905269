package guarded

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	// crowd is more rows than a search by meaning first takes from its index, and than max_scan_rows.
	crowd       = 330
	maxScanRows = 40
)

// A library serves Doc, which has triggers, Plain, which has reads rest, and Link, which points to Doc.
type library struct {
	*world
	// urls holds an endpoint for each kind of search.
	urls map[string]string

	mu sync.Mutex
	// reranked holds every text that the reranker was sent.
	reranked []string
}

func doc(id, team, title, body string, flags ...string) stack.Object {
	row := stack.Object{"objectId": id, "team": team, "title": title, "body": body, "note": secret}
	row["embedding"] = harness.WordVector(body, harness.ProviderDimensions)
	for _, flag := range flags {
		row[flag] = true
	}
	return row
}

func searchedClass(class, index, reads, more string) string {
	return fmt.Sprintf(`
		class %[1]s {
			reads %[3]s
			embed body {
				into embedding
				embedder words
			}
			searchable {
				index %[2]s
				filter_fields note
				%[4]s
			}
			text_search title body note {
				index %[2]s
			}
		}
	`, class, index, reads, more)
}

var sharedLibrary = harness.Shared(func(tb testing.TB) *library {
	l := &library{world: sharedWorld(tb), urls: map[string]string{}}
	for _, class := range []string{"Doc", "Plain"} {
		l.app.Create(tb, class, doc("one", "a", "first", "kiwi plum"))
		l.app.Create(tb, class,
			doc("two", "a", "second", "kiwi pear fig lime"),
			doc("sealed", "a", "plum", "kiwi "+secret, "sealed"),
			doc("draft", "a", secret, "kiwi", "draft"),
			doc("theirs", "b", secret, "kiwi"))
		l.atlas.CreateIndex(tb, database, class, "words", "search", `{"mappings": {"dynamic": true}}`)
		l.atlas.CreateIndex(tb, database, class, "vectors", "vectorSearch", fmt.Sprintf(`{"fields": [
			{"type": "vector", "path": "embedding", "numDimensions": %d, "similarity": "cosine"},
			{"type": "filter", "path": "_rperm"}, {"type": "filter", "path": "note"}]}`, harness.ProviderDimensions))
	}
	for _, id := range []string{"one", "draft", "theirs"} {
		l.app.Create(tb, "Link", stack.Object{"objectId": "to_" + id, "body": "kiwi", "doc": stack.Pointer("Doc", id)})
	}
	reranker := httptest.NewServer(l)
	tb.Cleanup(reranker.Close)
	common := l.mongoURI() + harness.NewProvider(tb, "openai").Option("words", "words-1") + agents + fmt.Sprintf(`
		max_scan_rows %d
		reranker judge cohere {
			url %s
			model m
		}
		class Link {
			text_search body {
				index embedded
			}
		}`, maxScanRows, reranker.URL)
	var handlers []string
	for name, kind := range map[string]struct{ index, more string }{
		"embedded": {"embedded", ""}, "atlas": {"atlas", ""}, "hybrid": {"embedded", "hybrid\nrerank judge"},
	} {
		classes := searchedClass("Doc", kind.index, "auto", kind.more) +
			searchedClass("Plain", kind.index, "rest", kind.more)
		handler := harness.Handler(l.app, "name "+name+"\n"+common+classes)
		handlers = append(handlers, strings.Replace(handler, "parse_mcp", "parse_mcp /"+name, 1))
		l.urls[name] = "/" + name
	}
	caddy := harness.StartCaddy(tb, harness.Site(handlers...))
	for name, path := range l.urls {
		l.urls[name] = caddy.URL + path
	}
	return l
})

// ServeHTTP is a reranker that keeps the order.
func (l *library) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct{ Documents []string }
	_ = json.NewDecoder(r.Body).Decode(&request) // With no documents, the search says that reranking failed.
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reranked = append(l.reranked, request.Documents...)
	var results []stack.Object
	for i := range request.Documents {
		results = append(results, stack.Object{"index": i, "relevance_score": 1 / float64(i+1)})
	}
	_ = json.NewEncoder(w).Encode(stack.Object{"results": results})
}

func (l *library) onEach(t *testing.T, token string, test func(*testing.T, harness.Caller)) {
	for name, url := range l.urls {
		t.Run(name, func(t *testing.T) { test(t, harness.Caller{URL: url, Token: token}) })
	}
}

// updatedAt moves with any write, and the caller sees that.
var updatedAt = regexp.MustCompile(`"updatedAt":"[^"]*"`)

const byTitle = `"facets": {"f": {"type": "string", "path": "title"}}`

// searches are what ann asks of Doc, with a part of each answer.
var searches = []struct{ tool, args, path, value string }{
	{"semantic_search", `"query": "kiwi", "k": 2`, "chunks.#.id", `["one#0","two#0"]`},
	{"semantic_search", `"query": "kiwi", "filter": {"note": "SECRET"}`, "count", "0"},
	{"semantic_search", `"query": "kiwi", "filter": {"note": {"$ne": "SECRET"}}`, "count", "0"},
	{"atlas_text_search", `"query": "kiwi"`, "results.#.objectId", `["one","two"]`},
	{"atlas_text_search", `"query": "secret"`, "count", "0"},
	{"atlas_text_search", `"query": "sealed"`, "count", "0"},
	{
		"atlas_text_search", `"query": "plum kiwi", "highlight_field": "body"`,
		`results.#(objectId=="sealed").[body,highlights]`, `["sealed kiwi"]`,
	},
	{"atlas_text_search", `"query": "kiwi", "filter": {"title": "second"}`, "results.#.objectId", `["two"]`},
	{"atlas_faceted_search", `"query": "kiwi", ` + byTitle, "facets.f.buckets.#.value", `["first","second"]`},
	{"atlas_faceted_search", `"query": "secret", ` + byTitle, "total_count", "0"},
	{"atlas_faceted_search", byTitle, "total_count", "3"},
}

func TestSearchIgnoresWhatTriggersHide(t *testing.T) {
	l := sharedLibrary(t)
	first := map[string]string{}
	searchAll := func(t *testing.T, ann harness.Caller) {
		for _, s := range searches {
			found := ask(t, ann, s.tool, `{"class_name": "Doc", %s}`, s.args)
			want(t, found, s.path, s.value)
			key := ann.URL + s.tool + s.args
			answer := updatedAt.ReplaceAllString(found.Raw, "")
			if first[key] == "" {
				first[key] = answer
			}
			if answer != first[key] || strings.Contains(answer, secret) {
				t.Errorf("%s %s shows hidden data, or depends on it:\n%s\n%s", s.tool, s.args, first[key], answer)
			}
		}
	}
	l.onEach(t, l.ann.SessionToken, searchAll)

	l.update(t, "Doc", "one", stack.Object{"note": "kiwi kiwi"})
	l.update(t, "Doc", "sealed", stack.Object{"body": "plum plum fig"})
	var rows []stack.Object
	for i := range crowd {
		rows = append(rows, doc(fmt.Sprintf("crowd%03d", i), "b", secret, "kiwi"))
	}
	l.app.Create(t, "Doc", rows...)
	l.app.Create(t, "Doc", doc("last", "b", "last", "turnip"))
	l.onEach(t, "operator", func(t *testing.T, operator harness.Caller) {
		harness.Eventually(t, "the indexes to follow", func() bool {
			const args = `{"class_name": "Doc", "query": "turnip", "limit": 1}`
			byWords := ask(t, operator, "atlas_text_search", args)
			byMeaning := ask(t, operator, "semantic_search", `{"class_name": "Doc", "query": "turnip", "k": 1}`)
			return byWords.Get("count").Int() == 1 && byMeaning.Get("documents.last").Exists()
		})
	})
	l.onEach(t, l.ann.SessionToken, searchAll)
	l.mu.Lock()
	if slices.Contains(l.reranked, "sealed kiwi") || !slices.Contains(l.reranked, "kiwi plum") {
		t.Error("the reranker was sent a text that a trigger changed, or none")
	}
	l.mu.Unlock()

	// hana has more rows than the bound.
	l.onEach(t, l.hana.SessionToken, func(t *testing.T, hana harness.Caller) {
		found := ask(t, hana, "atlas_text_search", `{"class_name": "Doc", "query": "kiwi"}`)
		if found.Get("count").Int() != 10 || !strings.Contains(found.Get("incomplete").Str, "first 40 rows") {
			t.Errorf("past the bound, got %s", found.Raw)
		}
		facets := hana.Call(t, "atlas_faceted_search", `{"class_name": "Doc", "query": "kiwi", `+byTitle+`}`)
		facets.WantError(t, "invalid_argument")
	})
}

func TestCompletionIgnoresWhatTriggersHide(t *testing.T) {
	l := sharedLibrary(t)
	ann := harness.Caller{URL: l.urls["embedded"], Token: l.ann.SessionToken}
	const args = `{"class_name": "Doc", "field": %q, "query": %q}`
	want(t, ask(t, ann, "atlas_autocomplete", args, "title", "sec"), "suggestions", `["second"]`)
	want(t, ask(t, ann, "atlas_autocomplete", args, "note", "sec"), "count", "0")
	want(t, ask(t, ann, "atlas_autocomplete", args, "body", "ki"), "results.#.objectId", `["one","two"]`)
}

func TestASubQueryOfASearchRunsTriggers(t *testing.T) {
	l := sharedLibrary(t)
	ann := harness.Caller{URL: l.urls["embedded"], Token: l.ann.SessionToken}
	found := ask(t, ann, "atlas_text_search", `{"class_name": "Link", "query": "kiwi",
		"filter": {"doc": {"$inQuery": {"className": "Doc", "where": {"team": {"$exists": true}}}}}}`)
	want(t, found, "results.#.objectId", `["to_one"]`)
}

func TestSearchWorksUnderReadsREST(t *testing.T) {
	l := sharedLibrary(t)
	l.onEach(t, l.ann.SessionToken, func(t *testing.T, ann harness.Caller) {
		const args = `{"class_name": "Plain", "query": "pear fig lime"%s}`
		want(t, ask(t, ann, "semantic_search", args, `, "k": 1`), "chunks.#.id", `["two#0"]`)
		want(t, ask(t, ann, "atlas_text_search", args, ""), "results.#.objectId", `["two"]`)
		want(t, ask(t, ann, "atlas_faceted_search", args, ", "+byTitle), "total_count", "1")
	})
}

func TestSearchNeedsASession(t *testing.T) {
	sharedLibrary(t).onEach(t, "clerk", func(t *testing.T, clerk harness.Caller) {
		for _, class := range []string{"Doc", "Plain"} {
			for _, tool := range []string{"semantic_search", "atlas_text_search"} {
				result := clerk.Call(t, tool, fmt.Sprintf(`{"class_name": %q, "query": "kiwi"}`, class))
				wantDenial(t, result, "unenforceable_scope")
			}
		}
	})
}
