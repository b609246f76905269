package search

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	vocabulary           = 50_000
	rowWords, queryWords = 120, 8
)

// prose draws words by Zipf's law, so the commonest are in nearly every row, and in most queries.
type prose struct{ *rand.Zipf }

func (p prose) text(words int) string {
	all := make([]string, words)
	for i := range all {
		all[i] = "w" + strconv.FormatUint(p.Uint64(), 10)
	}
	return strings.Join(all, " ")
}

// BenchmarkKeywordSearch times a keyword and a vector search in turn over the same rows, with
// MongoDB's fetches and without the embedder. Run it with -benchtime 200x: each query is new.
func BenchmarkKeywordSearch(b *testing.B) {
	mongod := harness.NewMongo(b, stack.MongoOptions{
		ReplicaSet: true,
		Flags:      []string{"--wiredTigerEngineConfigString", "cache_size=2G"},
	})
	app := harness.NewApp(b, stack.ParseOptions{DatabaseURI: mongod.URI(database)})
	app.CreateClass(b, stack.Class{
		Name:   "Passage",
		Fields: stack.Fields{"body": stack.String, "embedding": stack.Array},
	})
	c, p := newCorpus(1000), prose{rand.NewZipf(rand.New(rand.NewPCG(8, 8)), 1.05, 1, vocabulary)}

	c.store(b, connect(b, mongod), func() string { return p.text(rowWords) })

	retriever, err := retrieval.New(retrieval.Config{
		MongoURI: app.DatabaseURI, Embedders: map[string]retrieval.Embedder{"corpus": c},
		Policy: &security.Policy{Classes: map[string]security.ClassPolicy{"Passage": {
			Embeds:     []security.Embed{{Fields: []string{"body"}, Into: "embedding", Embedder: "corpus"}},
			Searchable: &security.Searchable{},
			TextSearch: &security.TextSearch{Fields: []string{"body"}},
		}}},
	})
	harness.Check(b, err)
	defer retriever.Close()
	accessTo := func(every int) *security.Access {
		access, err := retriever.Access(b.Context(),
			security.Principal{UserID: "reader", Roles: []string{fmt.Sprint("every", every)}})
		harness.Check(b, err)
		return access
	}
	byWords := func(every int, text string) error {
		view, err := accessTo(every).View("Passage", security.Find)
		harness.Check(b, err)
		found, err := retriever.SearchKeywords(b.Context(), view, retrieval.KeywordQuery{Text: text, K: benchK})
		if err == nil && len(found.Rows) != benchK {
			b.Fatalf("%q finds %d rows", text, len(found.Rows))
		}
		return err
	}
	byVector := func(every, query int) error {
		_, err := retriever.Retrieve(b.Context(), accessTo(every),
			retrieval.Query{Class: "Passage", Text: strconv.Itoa(query), K: benchK})
		return err
	}
	before, started := liveBytes(), time.Now()
	harness.Eventually(b, "the words to load", func() bool { return byWords(1, "w1") == nil })
	loaded, rowBytes := time.Since(started), (liveBytes()-before)/benchRows
	harness.Eventually(b, "the vectors to load", func() bool { return byVector(1, 0) == nil })

	for _, every := range []int{1, 10, 100} {
		b.Run(fmt.Sprintf("readable=%d%%", 100/every), func(b *testing.B) {
			var keyword, vector []time.Duration
			for query := 0; b.Loop(); query = (query + 1) % len(c.queries) {
				text, started := p.text(queryWords), time.Now()
				harness.Check(b, byWords(every, text))
				between := time.Now()
				harness.Check(b, byVector(every, query))
				keyword, vector = append(keyword, between.Sub(started)), append(vector, time.Since(between))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(quantileMS(keyword, 0.5), "keyword-median-ms")
			b.ReportMetric(quantileMS(keyword, 0.95), "keyword-p95-ms")
			b.ReportMetric(quantileMS(vector, 0.5), "vector-median-ms")
			b.ReportMetric(quantileMS(vector, 0.95), "vector-p95-ms")
			b.ReportMetric(rowBytes, "B/row")
			b.ReportMetric(loaded.Seconds(), "load-s")
		})
	}
}
