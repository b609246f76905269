package search

import (
	"math"
	"net/http"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// A server is a Caddy of one test's own, with callers for the operator and for ann.
type server struct {
	*harness.Caddy
	operator, ann harness.Caller
}

func (b *backEnd) site(policy string) string {
	return harness.Site(harness.Handler(b.app, b.config(agents+policy)))
}

func (b *backEnd) serve(t *testing.T, policy string) server {
	caddy := harness.StartCaddy(t, b.site(policy))
	url := caddy.URL + "/mcp"
	return server{
		caddy,
		harness.Caller{URL: url, Token: "operator"},
		harness.Caller{URL: url, Token: b.ann.SessionToken},
	}
}

// The plain back end polls, and the other has change streams.
func TestEmbeddedIndexFollowsChanges(t *testing.T) {
	onBoth(t, func(t *testing.T, b *backEnd) {
		b.app.Create(t, "Fresh", row("old", "apple"))
		s, master := b.serve(t, searchable("Fresh", "index embedded")), b.app.Master()
		found := func() string { return search(t, s.ann, "Fresh", "pear plum").ids() }
		await := func(want string) {
			t.Helper()
			harness.Eventually(t, "rows "+want, func() bool { return found() == want })
		}
		await("old")
		b.app.Create(t, "Fresh", row("new", "pear"))
		await("new old")
		harness.Check(t, master.Update(t.Context(), "Fresh", "old", stack.Object{"embedding": vectorOf("pear plum")}))
		await("old new")

		// What closes a row counts at once, whatever the index still holds.
		harness.Check(t, master.Update(t.Context(), "Fresh", "old", stack.Object{"ACL": stack.ReadableBy(b.bob.ID)}))
		wantIDs(t, search(t, s.ann, "Fresh", "pear plum"), "new")
		harness.Check(t, master.Delete(t.Context(), "Fresh", "new"))
		wantIDs(t, search(t, s.ann, "Fresh", "pear plum"), "")
		harness.Check(t,
			master.Update(t.Context(), "Fresh", "old", stack.Object{"ACL": stack.ReadableBy("role:org_a")}))
		await("old")
	})
}

func TestVectorsOfAnotherKindAreNeverMixedIn(t *testing.T) {
	onBoth(t, func(t *testing.T, b *backEnd) {
		made := func(model string) stack.Object { return stack.Object{"provider": "openai", "model": model} }
		rows := []stack.Object{
			with(row("ours", "apple pear"), "embeddingMeta", made("words-1"), "kind", "good"),
			with(row("apps", "apple pear plum"), "kind", "good"),
			with(row("narrow", "apple"), "embedding", []int{1, 2}),
			with(row("text", "apple"), "embedding", []string{"1"}), {"body": "apple"},
		}
		b.app.Create(t, "Mixed", rows...)
		b.multiply(t, "Mixed", with(row("theirs", "apple"), "embeddingMeta", made("words-0")), crowd)
		b.createIndex(t, "Mixed", "cosine", "kind")
		s := b.serve(t, searchable("Mixed", "filter_fields kind"))
		wantIDs(t, search(t, s.ann, "Mixed", "apple"), "ours apps")
		none := search(t, s.ann, "Mixed", "apple", `"filter": {"kind": null}`)
		if none.Count != 0 || !strings.Contains(none.Incomplete, "caddy parse-mcp embed") {
			t.Errorf("rows without a usable vector pass for no match: %+v", none)
		}
		if b.atlas == nil && strings.Count(s.Log(), "another model") != 1 {
			t.Error("the log should say once that vectors are left out")
		}
	})
}

func TestSimilarities(t *testing.T) {
	scaled := func(text string, factor float32) (vector []float32) {
		for _, x := range vectorOf(text) {
			vector = append(vector, factor*x)
		}
		return vector
	}
	vectors := map[string][]float32{
		"aligned": scaled("apple", 0.1),
		"close":   scaled("apple apple apple pear", 0.8),
		"long":    scaled("apple pear", 1.3),
	}
	winners := map[string]string{"cosine": "aligned", "euclidean": "close", "dotProduct": "long"}
	onBoth(t, func(t *testing.T, b *backEnd) {
		policy := ""
		for similarity := range winners {
			for id, vector := range vectors {
				// The losers fill the index's list if it ranks by the wrong similarity.
				copies := crowd
				if id == winners[similarity] {
					copies = 1
				}
				b.multiply(t, "By"+similarity, with(row(id, id), "embedding", vector), copies)
			}
			b.createIndex(t, "By"+similarity, similarity)
			policy += searchable("By"+similarity, "similarity "+similarity)
		}
		s := b.serve(t, policy)
		for similarity, winner := range winners {
			found := search(t, s.operator, "By"+similarity, "apple", `"k": 1`)
			wantIDs(t, found, winner)
			want := harness.VectorScore(similarity, vectorOf("apple"), vectors[winner])
			if math.Abs(found.Chunks[0].Score-want) > 1e-5 {
				t.Errorf("%s: the score is %v, want %v", similarity, found.Chunks[0].Score, want)
			}
		}
	})
}

func TestEmbeddedIndexLoadsOnceAndSaysSo(t *testing.T) {
	// Only a test command can hold up a read.
	mongod := harness.NewMongo(t, stack.MongoOptions{
		ReplicaSet: true,
		Flags:      []string{"--setParameter", "enableTestCommands=1"},
	})
	b := &backEnd{
		provider: plain(t).provider,
		app:      harness.NewApp(t, stack.ParseOptions{DatabaseURI: mongod.URI(database)}),
	}
	admin := connect(t, mongod).Client().Database("admin")
	holdLoads := func(mode string) {
		data := bson.M{
			"failCommands":    bson.A{"aggregate"},
			"namespace":       database + ".Slow",
			"blockConnection": true,
			"blockTimeMS":     7000,
		}
		harness.Check(t, admin.RunCommand(t.Context(), bson.D{
			{Key: "configureFailPoint", Value: "failCommand"},
			{Key: "mode", Value: mode},
			{Key: "data", Value: data},
		}).Err())
	}
	b.app.Create(t, "Slow", row("one", "apple"), row("two", "pear"))
	s := b.serve(t, searchable("Slow", "index embedded"))
	reload := func(lines ...string) {
		harness.Check(t, s.Reload(t.Context(), b.site(searchable("Slow", append(lines, "index embedded")...))))
		http.DefaultClient.CloseIdleConnections()
	}

	holdLoads("alwaysOn")
	loading := call(t, s.operator, "Slow", "apple")
	wantError(t, loading, "unavailable", "still loading")
	if loading.RetryAfter <= 0 {
		t.Error("the error does not say when to try again")
	}
	wantIDs(t, search(t, s.operator, "Slow", "apple"), "one two")

	reload("filter_fields body")
	var found answer
	call(t, s.operator, "Slow", "apple", `"filter": {"body": "pear"}`).Decode(t, &found)
	wantIDs(t, found, "two")

	holdLoads("off")
	reload("max_rows 1")
	harness.Eventually(t, "the index to overflow", func() bool {
		return strings.Contains(call(t, s.operator, "Slow", "apple").Text, "raise max_rows")
	})
	reload()
	wantIDs(t, search(t, s.operator, "Slow", "apple"), "one two")

	mongod.Kill()
	wantError(t, call(t, s.operator, "Slow", "apple"), "unavailable")
	harness.Check(t, mongod.Start(t.Context()))
	_, err := connect(t, mongod).Collection("Slow").InsertOne(t.Context(),
		bson.M{"_id": "three", "body": "plum", "embedding": vectorOf("plum")})
	harness.Check(t, err)
	harness.Eventually(t, "a row from after the outage", func() bool {
		return strings.Contains(call(t, s.operator, "Slow", "plum").Text, "three#0")
	})
}

func TestAtlasIndexFaultsAreErrorsWithTheirCure(t *testing.T) {
	b := atlas(t)
	b.app.Create(t, "Guide", with(row("one", "apple"), "topic", "fruit"))
	b.app.Create(t, "Ledger", with(row("one", "apple"), secret, 1))
	hiddenFilter := strings.Replace(searchable("Ledger", "filter_fields "+secret, "index atlas books"), "{",
		"{\nfields body", 1)
	s := b.serve(t, searchable("Guide", "filter_fields topic")+hiddenFilter)
	refused := func(words ...string) harness.Result {
		t.Helper()
		result := call(t, s.ann, "Guide", "apple")
		wantError(t, result, "unavailable", words...)
		return result
	}

	_, definition, _ := strings.Cut(refused("is missing").Text, "with this definition: ")
	for _, mistake := range [][2]string{
		{":32", ":16"},
		{"cosine", "euclidean"},
		{"_rperm", "_wperm"},
		{"topic", "other"},
	} {
		b.atlas.CreateIndex(t, database, "Guide", "mine", "vectorSearch",
			strings.Replace(definition, mistake[0], mistake[1], 1))
		refused("another width or similarity, or lacks a filter path", definition)
	}
	b.atlas.CreateIndex(t, database, "Guide", "mine", "vectorSearch", definition)
	wantIDs(t, search(t, s.ann, "Guide", "apple"), "one")

	for status, words := range map[string]string{"BUILDING": "still building", "FAILED": "in the state FAILED"} {
		b.atlas.SetStatus(database, "Guide", status)
		refused(words)
		b.atlas.SetStatus(database, "Guide", "STALE")
		wantIDs(t, search(t, s.ann, "Guide", "apple"), "one")
	}
	b.atlas.SetDown(true)
	refused("Atlas Search")
	b.atlas.SetDown(false)
	wantIDs(t, search(t, s.ann, "Guide", "apple"), "one")
	b.atlas.DropIndexes(database, "Guide")
	refused("is missing")

	b.createIndex(t, "Ledger", "cosine", secret)
	wantError(t, call(t, s.ann, "Ledger", "apple"), "unavailable", "named books", "definition in the log")
	if !strings.Contains(s.Log(), secret) {
		t.Error("the log lacks the definition")
	}
}

func TestIndexAtlasOnPlainMongoDB(t *testing.T) {
	s := plain(t).serve(t, searchable("Notice", "index atlas"))
	wantError(t, call(t, s.operator, "Notice", "apple"), "unavailable", "no Atlas Search", "index auto")
}

func TestAtlasSaysWhenItGivesUp(t *testing.T) {
	b := atlas(t)
	b.multiply(t, "Haystack", with(row("near", "apple"), "kind", "straw"), 10_001)
	b.multiply(t, "Haystack", with(row("far", "pear"), "kind", "needle"), 2001)
	b.createIndex(t, "Haystack", "cosine", "kind")
	s := b.serve(t, searchable("Haystack", "filter_fields kind"))
	found := search(t, s.ann, "Haystack", "apple", `"filter": {"kind": "needle"}`)
	if found.Count != 5 || found.Incomplete != "" {
		t.Errorf("a filter that Atlas applies gives %+v", found)
	}
	found = search(t, s.ann, "Haystack", "apple", `"filter": {"kind": {"$regex": "^n"}}`)
	if !strings.Contains(found.Incomplete, "Narrow the filter") {
		t.Errorf("one that it cannot apply gives %+v", found)
	}
}
