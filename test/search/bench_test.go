package search

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tphakala/simd/f32"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	benchRows, benchWidth, benchK = 100_000, 768, 10
	clusterRows                   = 100
)

// A corpus is unit vectors in clusters. It is also the embedder, of queries that are numbers.
type corpus struct {
	vectors []float32
	queries [][]float32
}

func newCorpus(queries int) *corpus {
	random := rand.New(rand.NewPCG(7, 7))
	near := func(center []float32) []float32 {
		vector := make([]float32, benchWidth)
		for i := range vector {
			vector[i] = float32(random.NormFloat64())
		}
		f32.Normalize(vector, vector)
		f32.Add(vector, vector, center)
		f32.Normalize(vector, vector)
		return vector
	}
	centers := make([][]float32, benchRows/clusterRows)
	for i := range centers {
		centers[i] = near(make([]float32, benchWidth))
	}
	c := &corpus{vectors: make([]float32, 0, benchRows*benchWidth)}
	for range benchRows {
		c.vectors = append(c.vectors, near(centers[random.IntN(len(centers))])...)
	}
	for range queries {
		c.queries = append(c.queries, near(centers[random.IntN(len(centers))]))
	}
	return c
}

func (c *corpus) vector(row int) []float32 { return c.vectors[row*benchWidth:][:benchWidth] }

func (c *corpus) Model() retrieval.Model {
	return retrieval.Model{Provider: "benchmark", Name: "clusters", Dimensions: benchWidth}
}

func (c *corpus) Embed(_ context.Context, _ retrieval.Purpose, texts []string) ([][]float32, error) {
	n, err := strconv.Atoi(texts[0])
	return c.queries[n : n+1], err
}

// store gives each row an ACL of its own, which costs the index most. The role every<n> reads each nth row.
func (c *corpus) store(b *testing.B, db *mongo.Database, body func() string) {
	var batch []bson.M
	for i := range benchRows {
		readers := []string{fmt.Sprintf("user%06d", i)}
		for _, n := range []int{1, 10, 100} {
			if i%n == 0 {
				readers = append(readers, fmt.Sprint("role:every", n))
			}
		}
		batch = append(batch, bson.M{
			"_id":       fmt.Sprintf("%010d", i),
			"body":      body(),
			"embedding": c.vector(i),
			"_rperm":    readers,
		})
		if len(batch) == 1000 {
			_, err := db.Collection("Passage").InsertMany(b.Context(), batch)
			harness.Check(b, err)
			batch = nil
		}
	}
	harness.Check(b, db.Client().Database("admin").RunCommand(b.Context(), bson.M{"fsync": 1}).Err())
}

// exact returns the ids of the nearest among each nth row.
func (c *corpus) exact(query []float32, every int) (ids []string) {
	type scored struct {
		row   int
		score float32
	}
	var all []scored
	for row := 0; row < benchRows; row += every {
		all = append(all, scored{row, f32.DotProduct(query, c.vector(row))})
	}
	slices.SortFunc(all, func(a, b scored) int { return cmp.Compare(b.score, a.score) })
	for _, best := range all[:benchK] {
		ids = append(ids, fmt.Sprintf("%010d", best.row))
	}
	return ids
}

func liveBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The first only moves what pools hold.
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func quantileMS(times []time.Duration, q float64) float64 {
	slices.Sort(times)
	return times[int(q*float64(len(times)-1))].Seconds() * 1000
}

// BenchmarkVectorSearch times Retrieve on the embedded index, with MongoDB's fetches and without
// the embedder. Run it with -benchtime 200x: each query is new.
func BenchmarkVectorSearch(b *testing.B) {
	mongod := harness.NewMongo(b, stack.MongoOptions{
		ReplicaSet: true,
		Flags:      []string{"--wiredTigerEngineConfigString", "cache_size=2G"},
	})
	app := harness.NewApp(b, stack.ParseOptions{DatabaseURI: mongod.URI(database)})
	app.CreateClass(b, stack.Class{
		Name:   "Passage",
		Fields: stack.Fields{"body": stack.String, "embedding": stack.Array},
	})
	c := newCorpus(1000)
	c.store(b, connect(b, mongod), func() string { return longBody[:880] })

	before, started := liveBytes(), time.Now()
	retriever, err := retrieval.New(retrieval.Config{
		MongoURI: app.DatabaseURI, Embedders: map[string]retrieval.Embedder{"corpus": c},
		Policy: &security.Policy{Classes: map[string]security.ClassPolicy{"Passage": {
			Embeds:     []security.Embed{{Fields: []string{"body"}, Into: "embedding", Embedder: "corpus"}},
			Searchable: &security.Searchable{},
		}}},
	})
	harness.Check(b, err)
	defer retriever.Close()
	retrieve := func(query, every int) (*retrieval.Result, error) {
		access, err := retriever.Access(b.Context(),
			security.Principal{UserID: "reader", Roles: []string{fmt.Sprint("every", every)}})
		if err != nil {
			return nil, err
		}
		return retriever.Retrieve(b.Context(), access,
			retrieval.Query{Class: "Passage", Text: strconv.Itoa(query), K: benchK})
	}
	harness.Eventually(b, "the index to load", func() bool { _, err := retrieve(0, 1); return err == nil })
	loaded, rowBytes := time.Since(started), (liveBytes()-before)/benchRows

	for _, every := range []int{1, 10, 100} {
		b.Run(fmt.Sprintf("readable=%d%%", 100/every), func(b *testing.B) {
			var searches, reads []time.Duration
			correct := 0
			for query := 0; b.Loop(); query = (query + 1) % len(c.queries) {
				started := time.Now()
				f32.Sum(c.vectors)
				read := time.Now()
				found, err := retrieve(query, every)
				reads, searches = append(reads, read.Sub(started)), append(searches, time.Since(read))
				harness.Check(b, err)
				want := c.exact(c.queries[query], every)
				for _, document := range found.Documents {
					if slices.Contains(want, document.ObjectID) {
						correct++
					}
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(correct)/float64(benchK*len(searches)), "recall@10")
			b.ReportMetric(quantileMS(searches, 0.5), "median-ms")
			b.ReportMetric(quantileMS(searches, 0.95), "p95-ms")
			b.ReportMetric(quantileMS(reads, 0.5), "plain-read-ms")
			b.ReportMetric(rowBytes, "B/row")
			b.ReportMetric(loaded.Seconds(), "load-s")
		})
	}
}
