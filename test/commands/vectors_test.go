package commands

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestCheckTriesEmbeddersAndVectors(t *testing.T) {
	l := sharedLibrary(t)
	embedder := harness.NewProvider(t, "openai").Option("small", "m")
	check := func(embedder, into string) outcome {
		book := class("Book", "fields title", "embed title {\ninto "+into+"\nembedder small\n}")
		return l.run(t, l.mongo()+embedder+members("classes Book")+book, "check")
	}
	check(embedder, "embedding").want(t, 0,
		"embedder small answers", "sends the vectors in embedding to the app's own clients", "230 rows with no vector")
	check(embedder, "meaning").want(t, 0, "no vectors yet", "Run caddy parse-mcp embed")
	check(embedder, "branch").want(t, 1, "branch has the type String")
	check(strings.Replace(embedder, harness.ProviderKey, "sk-mistyped", 1), "embedding").
		want(t, 1, "embedder small does not work").lacks(t, "sk-mistyped")
}

const embedTitle = "embed title {\ninto embedding\nembedder small\n}"

func TestCheckTriesTheEmbeddedIndex(t *testing.T) {
	l := sharedLibrary(t)
	head := l.mongo() + harness.NewProvider(t, "openai").Option("small", "m") + members("classes Book")
	l.run(t, head+class("Book", embedTitle, "searchable {\nfilter_fields branch\n}"), "check").want(t, 0,
		"is searched by meaning, in memory",
		`createIndex({"_updated_at": 1})`, `createIndex({"embeddingMeta.embedded_at": 1})`)
	l.run(t, head+class("Book", embedTitle, "searchable {\nindex atlas\nfilter_fields brnch\n}"), "check").want(t, 1,
		"this MongoDB has no Atlas Search", "filter_fields: Book has no field brnch")
	l.run(t, head+class("Book", "fields branch", embedTitle, "searchable"), "check").
		want(t, 1, "Book cannot be searched")
}

func TestCheckTriesKeywordSearch(t *testing.T) {
	l := sharedLibrary(t)
	check := func(lines ...string) outcome {
		return l.run(t, l.mongo()+members("classes Book")+class("Book", lines...), "check")
	}
	check("text_search title").want(t, 0, "can be searched by keywords", `createIndex({"_updated_at": 1})`)
	check("text_search titel").want(t, 1, "text_search: Book has no field titel. Did you mean: title?", "1 fault,")
	check("text_search withdrawn").want(t, 1, "not a String or Array column")
	check("text_search title {\nindex atlas\n}").want(t, 1, `with this definition: {"mappings"`)
}

func TestCheckGivesTheAtlasIndexThatIsMissing(t *testing.T) {
	atlas := harness.NewAtlas(t)
	app := harness.NewApp(t, stack.ParseOptions{DatabaseURI: atlas.URI("atlas")})
	app.Create(t, "Book", stack.Object{"title": "Emma"})
	head := "mongo_uri " + app.DatabaseURI + "\n" + harness.NewProvider(t, "openai").Option("small", "m") + members()
	config := harness.Handler(app, head+class("Book", embedTitle, "searchable"))
	on(t, config, "embed").want(t, 0)

	missing := on(t, config, "check").want(t, 1, "its Atlas vector index is missing", "1 fault,")
	missing.lacks(t, "_updated_at", "no vector")
	_, definition, _ := strings.Cut(missing.stdout, "with this definition: ")
	definition, _, _ = strings.Cut(definition, "\n")
	atlas.CreateIndex(t, "atlas", "Book", "books", "vectorSearch", definition)
	on(t, config, "check").want(t, 0, "is searched by meaning, through its Atlas index")

	reranker := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer right" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		_, _ = io.WriteString(w, `{"results": [{"index": 0, "relevance_score": 0.5}]}`)
	}))
	defer reranker.Close()
	checkReranked := func(key string) outcome {
		option := "reranker judge cohere {\nurl " + reranker.URL + "\napi_key " + key + "\nmodel m\n}\n"
		book := class("Book", embedTitle, "searchable {\nrerank judge\n}")
		return on(t, harness.Handler(app, head+option+book), "check")
	}
	checkReranked("right").want(t, 0, "through its Atlas index").lacks(t, "reranker judge")
	checkReranked("mistyped").want(t, 0, "class Book: reranker judge does not work").lacks(t, "mistyped", "Emma")
}
