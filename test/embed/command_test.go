package embed

import (
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestOnlyTheVectorAndItsCompanionsAreWritten(t *testing.T) {
	n := newNotes(t, harness.SharedApp(t), stack.Object{"objectId": "both", "title": "Zoë ", "body": "$body\r\n"},
		stack.Object{"objectId": "one", "title": nil, "body": "only a body"}, note("blank", " \n"))
	before := n.get(t, "both")

	n.embed(t, "Would update 2 rows", "--dry-run")
	if len(n.sent()) > 0 || !reflect.DeepEqual(n.get(t, "both"), before) {
		t.Fatal("a dry run did something")
	}

	n.embed(t, "Found: 2 without a vector, 1 without text\n  Done: 2 written\n"+
		"Cost: 1 provider calls, 5 tokens, $0.0005")
	if !n.holds(t, "both", "Zoë \n\n$body\r\n") || !n.holds(t, "one", "only a body") ||
		n.get(t, "blank")["embedding"] != nil {
		t.Errorf("the provider got %q, and the row is %v", n.sent(), n.get(t, "both"))
	}
	after := n.get(t, "both")
	meta := after["embeddingMeta"].(map[string]any)
	if meta["provider"] != "openai" || meta["model"] != "m1" || meta["dimensions"] != 32.0 ||
		meta["version"] != 1.0 || meta["embedded_at"] == nil {
		t.Errorf("the meta is %v", meta)
	}
	maps.DeleteFunc(after, func(column string, _ any) bool { return strings.HasPrefix(column, "embedding") })
	if !reflect.DeepEqual(after, before) {
		t.Errorf("the row was %v, and is %v", before, after)
	}
	var schema stack.Class
	harness.Check(t, n.Master().Do(t.Context(), http.MethodGet, "/schemas/"+n.class, nil, &schema))
	f := schema.Fields
	if f["embedding"] != stack.Array || f["embeddingDigest"] != stack.String ||
		f["embeddingMeta"] != stack.ObjectField {
		t.Errorf("the schema is %v", f)
	}

	n.embed(t, "Found: 2 up to date, 1 without text\nCost: 0 provider calls")
}

func TestEachKindOfStaleRowIsMended(t *testing.T) {
	n := newNotes(t, harness.SharedApp(t),
		note("same", "same"), note("edited", "old"), note("emptied", "old"), note("cut", "cut"))
	n.embed(t, "4 written")
	n.edit(t, "edited", stack.Object{"body": "new"})
	n.edit(t, "emptied", stack.Object{"body": ""})
	n.edit(t, "cut", stack.Object{"embedding": []int{1, 2}})
	n.Create(t, n.class, stack.Object{"objectId": "own", "body": "own", "embedding": []string{"not", "ours"}})

	n.embed(t, "Found: 1 up to date, 1 edited, 1 of another model, 1 emptied, 1 written by the app")
	emptied := n.get(t, "emptied")
	if emptied["embedding"] != nil || emptied["embeddingMeta"] != nil {
		t.Errorf("the emptied row is %v", emptied)
	}
	if !n.holds(t, "edited", "new") || !n.holds(t, "cut", "cut") || n.holds(t, "own", "own") {
		t.Errorf("the provider got %q", n.sent())
	}
	n.embed(t, "1 written", "--overwrite")
	if !n.holds(t, "own", "own") {
		t.Error("--overwrite left the app's value")
	}
	wantSuccess(t, n.caddyfile("m2", usualEmbed), "4 of another model, 1 without text\n  Done: 4 written")
}

func TestOtherTypesAreEmbeddedAsText(t *testing.T) {
	n := newNotes(t, harness.SharedApp(t),
		stack.Object{"objectId": "a", "tags": []any{"red", nil, 7}, "unitPrice": 2.5, "sold": false})
	out, err := runEmbed(t, n.caddyfile("m1", "embed tags unit_price sold {\n into embedding\n embedder e\n}"))
	if err != nil || !n.holds(t, "a", "red, 7\n\n2.5\n\nfalse") {
		t.Errorf("the provider got %q; %v:\n%s", n.sent(), err, out)
	}
}

func TestARowThatChangesMeanwhileIsLeftAlone(t *testing.T) {
	n := newNotes(t, harness.SharedApp(t),
		note("edited", "old"), note("titled", "old"), note("deleted", "old"),
		note("filled", "old"), note("still", "old"))
	n.provider.Intercept(func(http.ResponseWriter, harness.EmbedRequest) bool {
		for id, changes := range map[string]stack.Object{
			"edited": {"body": "new"},
			"titled": {"title": "new"},
			"filled": {"embedding": []int{1}},
			"still":  {"views": 1},
		} {
			if err := n.Master().Update(t.Context(), n.class, id, changes); err != nil {
				t.Error(err)
			}
		}
		return n.Master().Delete(t.Context(), n.class, "deleted") != nil
	})
	n.embed(t, "Done: 1 written, 4 changed meanwhile")
	if n.embedded(t) != 1 || !n.holds(t, "still", "old") {
		t.Errorf("%d rows have a vector", n.embedded(t))
	}
}

func TestAStoppedRunGoesOnWithoutPayingTwice(t *testing.T) {
	n := newNotes(t, harness.SharedApp(t), manyNotes(150)...)
	var requests atomic.Int32
	n.provider.Intercept(func(w http.ResponseWriter, _ harness.EmbedRequest) bool {
		down := requests.Add(1) > 1
		if down {
			w.Header().Set("Retry-After-Ms", "1")
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return down
	})
	wantFailure(t, n.caddyfile("m1", usualEmbed), "status 503")

	// A rate limit that outlasts one call's retries is waited out.
	requests.Store(0)
	n.provider.Intercept(func(w http.ResponseWriter, _ harness.EmbedRequest) bool {
		limited := requests.Add(1) <= 5
		if limited {
			w.Header().Set("Retry-After-Ms", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return limited
	})
	n.embed(t, "Found: 96 up to date, 54 without a vector\n  Done: 54 written\nCost: 1 provider calls")
	if n.embedded(t) != 150 {
		t.Errorf("%d rows have a vector", n.embedded(t))
	}
}

func TestABadRowIsSkippedAndNamed(t *testing.T) {
	n := newNotes(t, harness.SharedApp(t), append(manyNotes(20),
		note("long", strings.Repeat("hush ", harness.ProviderMaxText)),
		note("refused", strings.Repeat("taboo ", 100)),
		note("huge", strings.Repeat("hush ", 1<<18)),
		note("zero", "hush"),
		note("invalid", "x"),
	)...)
	validator := bson.M{"$nor": bson.A{bson.M{"_id": "invalid", "embedding": bson.M{"$exists": true}}}}
	command := bson.D{{Key: "collMod", Value: n.class}, {Key: "validator", Value: validator}}
	harness.Check(t, database(t, n.DatabaseURI).RunCommand(t.Context(), command).Err())
	n.provider.Intercept(func(w http.ResponseWriter, request harness.EmbedRequest) bool {
		if strings.Contains(strings.Join(request.Texts, " "), "taboo") {
			w.WriteHeader(http.StatusBadRequest)
			return true
		}
		poisoned := slices.Contains(request.Texts, "hush")
		if poisoned {
			_, _ = w.Write([]byte(`{"data": [{"index": 0, "embedding": [0` + strings.Repeat(",0", 31) + `]}]}`))
		}
		return poisoned
	})
	out := n.embed(t, "Done: 22 written, 2 of them shortened, 3 skipped")
	for _, want := range []string{
		"Shortened.*long", "Shortened.*huge",
		"Skipped.*refused.*status 400", "Skipped.*zero.*all zeros", "Skipped.*invalid.*validator",
	} {
		if !regexp.MustCompile(want).MatchString(out) {
			t.Errorf("no line matches %s in:\n%s", want, out)
		}
	}
	if strings.Contains(out, "hush") || n.embedded(t) != 22 {
		t.Errorf("%d rows have a vector after:\n%s", n.embedded(t), out)
	}
}

func TestMistakesAreNamedAndWriteNothing(t *testing.T) {
	dated := stack.Object{"body": "x", "due": stack.Object{"__type": "Date", "iso": "2025-01-01T00:00:00.000Z"}}
	n := newNotes(t, harness.SharedApp(t), append(manyNotes(10), dated)...)
	usual := n.caddyfile("m1", usualEmbed)
	for _, c := range []struct{ old, new, want string }{
		{"embed title", "embed titel", "Did you mean: title?"},
		{"embed title", "embed due", "due has the type Date"},
		{"into embedding", "into due", "choose another name for into"},
		{"class " + n.class, "class Absent", "no such class"},
		{"dimensions 32", "dimensions 64", "correct dimensions"},
		{harness.ProviderKey, "wrong", "does not accept api_key"},
		{"mongo_uri", "mongo_write_uri " + harness.SharedMongo(t).URI("other") + "\nmongo_uri", "same database"},
		{usualEmbed, "description d", "nothing to embed"},
	} {
		wantFailure(t, strings.Replace(usual, c.old, c.new, 1), c.want)
	}
	wantFailure(t, usual, "choose one of "+n.class, "--class", "Other")

	// A provider that refuses every text is not asked about each.
	asked := len(n.provider.Requests())
	n.provider.Intercept(func(w http.ResponseWriter, _ harness.EmbedRequest) bool {
		w.WriteHeader(http.StatusBadRequest)
		return true
	})
	wantFailure(t, usual, "the model or its settings are wrong")
	if len(n.provider.Requests()) != asked+2 || n.embedded(t) != 0 {
		t.Errorf("%d requests, and %d rows have a vector", len(n.provider.Requests())-asked, n.embedded(t))
	}
}

func TestAProtectedSourceDrawsAWarning(t *testing.T) {
	n := newNotes(t, harness.SharedApp(t), note("a", "text"))
	protect := func(fields ...string) {
		clp := &stack.CLP{ProtectedFields: map[string][]string{"*": fields}}
		harness.Check(t, n.Master().UpdateClass(t.Context(), stack.Class{Name: n.class, CLP: clp}))
	}
	protect("body")
	n.embed(t, "Warning: Parse Server protects body from *")
	protect("body", "embedding", "embeddingDigest")
	if out := n.embed(t, "1 up to date"); strings.Contains(out, "Warning:") {
		t.Error(out)
	}
}
