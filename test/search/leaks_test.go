package search

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestNearerRowsOfOthersNeitherShowNorCrowdOut(t *testing.T) {
	onBoth(t, func(t *testing.T, b *backEnd) {
		ann := b.as(b.ann.SessionToken)
		wantIDs(t, search(t, ann, "Article", "reset password", inBody, `"k": 2`), "reset change")
		wantIDs(t, search(t, ann, "Diary", "dear diary"), "anns")
		wantOnlyAnnsArticles(t, ann)
	})
}

func wantOnlyAnnsArticles(t *testing.T, ann harness.Caller) {
	t.Helper()
	found := search(t, ann, "Article", "reset password", inBody, `"k": 20`)
	text := fmt.Sprintf("%+v %s", found.Chunks, found.Documents)
	if len(found.Documents) != 4 || strings.Contains(text, secret) {
		t.Errorf("got %s", text)
	}
}

func TestALaggingAtlasIndexLeaksNothing(t *testing.T) {
	b := atlas(t)
	b.atlas.SetLagging(true)
	defer b.atlas.SetLagging(false)
	wantOnlyAnnsArticles(t, b.as(b.ann.SessionToken))
}

func TestClassesThatCannotBeSearched(t *testing.T) {
	onBoth(t, func(t *testing.T, b *backEnd) {
		wantClosedClasses(t, b.as(b.ann.SessionToken))
		stray := call(t, b.as(b.app.User(t, "stray"+t.Name()).SessionToken), "Post", "anything")
		wantError(t, stray, "access_denied")
		if stray.Details.Kind != "tenant" {
			t.Errorf("a user of no tenant gets the kind %q", stray.Details.Kind)
		}
	})
}

func wantClosedClasses(t *testing.T, ann harness.Caller) {
	t.Helper()
	for class, kind := range map[string]string{
		"Card": "hidden_class", "Vault": "clp_denied",
		"Notice": "missing_tenant_scope",
		// Their source is protected on the rows of others, and outside the allowlist.
		"Memo": "field_denied", "Draft": "field_denied",
	} {
		result := call(t, ann, class, "anything")
		wantError(t, result, "access_denied")
		if result.Details.Kind != kind {
			t.Errorf("%s: the kind is %q, want %s", class, result.Details.Kind, kind)
		}
	}
}

func TestFiltersAreNoOracle(t *testing.T) {
	onBoth(t, func(t *testing.T, b *backEnd) { wantNoOracle(t, b.as(b.ann.SessionToken)) })
}

func wantNoOracle(t *testing.T, ann harness.Caller) {
	t.Helper()
	for filter, code := range map[string]string{
		`{"cost": {"$gt": 0}}`:                              "invalid_argument",
		`{"$nor": [{"$and": [{"note": "x"}]}]}`:             "invalid_argument",
		`{"embedding.0": {"$gt": 0}}`:                       "invalid_argument",
		`{"embeddingDigest": {"$regex": "^a"}}`:             "invalid_argument",
		`{"_p_card": "x"}`:                                  "invalid_argument",
		`{"org": "b"}`:                                      "access_denied",
		`{"$where": "true"}`:                                "security_blocked",
		`{"$or": [{"__type": "Date", "$where": "1"}]}`:      "invalid_argument",
		`{"topic": {"$text": {"$search": {"$term": "x"}}}}`: "invalid_query",
		`{"topic": {"$select": {"key": "org", "query": {"className": "Draft", "where": {}}}}}`: "invalid_argument",
	} {
		for _, argument := range []string{"filter", "vector_filter"} {
			wantError(t, call(t, ann, "Article", "reset password", inBody, fmt.Sprintf("%q: %s", argument, filter)),
				code)
		}
	}
	hidden := call(t, ann, "Article", "x", inBody, `"filter": {"cost": 1}`).Text
	absent := call(t, ann, "Article", "x", inBody, `"filter": {"nope": 1}`).Text
	if strings.Replace(hidden, "cost", "nope", 1) != absent {
		t.Errorf("a hidden column gives %q, and one that does not exist %q", hidden, absent)
	}
	rows := ann.Call(t, "query_class", `{"class_name": "Post", "limit": 1}`)
	if rows.IsError || strings.Contains(rows.Text, "embedding") {
		t.Errorf("query_class gives %s", rows.Text)
	}
}

// Parse Server says which rows match for the user, and arithmetic says which of those are nearest.
func TestSearchEqualsExactSearchOverParseServersAnswer(t *testing.T) {
	filters := []string{
		`{}`, `{"rank": {"$lt": 100}}`, `{"rank": {"$gte": 196}}`, `{"rank": {"$in": [1, 2, 3.5]}}`,
		`{"rank": {"$in": []}}`,
		`{"topic": "t1"}`, `{"topic": {"$ne": "t1"}}`, `{"topic": {"$nin": ["t1", "t2"]}}`, `{"topic": null}`,
		`{"topic": {"$in": [null, "t3"]}}`,
		`{"topic": {"$exists": false}}`, `{"topic": {"$regex": "^t2"}}`, `{"tags": 3}`, `{"tags": {"$all": [1, 2]}}`,
		`{"tags": {"$in": [1, "two"]}}`,
		`{"pinned": true, "rank": {"$gt": 20, "$lte": 90}}`, `{"pinned": {"$ne": false}}`,
		`{"due": {"$gte": {"__type": "Date", "iso": "2025-08-27T00:00:00.000Z"}}}`,
		`{"author": {"__type": "Pointer", "className": "Author", "objectId": "u3"}}`,
		`{"$or": [{"rank": 7}, {"topic": {"$regex": "3$"}}]}`, `{"$nor": [{"pinned": true}, {"topic": "t2"}]}`,
	}
	onBoth(t, func(t *testing.T, b *backEnd) {
		for teams, user := range map[string]stack.User{"a": b.ann, "b": b.bob, "ab": b.both} {
			for i, filter := range filters {
				query, k := fmt.Sprint("word", i, " of ", teams), 1+i%20
				argument := []string{"filter", "vector_filter"}[i%2]
				found := search(t, b.as(user.SessionToken), "Post", query,
					fmt.Sprintf(`"k": %d, %q: %s`, k, argument, filter))
				want := b.nearestPosts(t, user, teams, filter, query, k)
				if found.ids() != want || found.Incomplete != "" {
					t.Errorf("%s in %s: got %q (%s), want %q", filter, teams, found.ids(), found.Incomplete, want)
				}
			}
		}
	})
}

func (b *backEnd) nearestPosts(t *testing.T, user stack.User, teams, filter, query string, k int) string {
	rows, err := b.app.As(user.SessionToken).Find(t.Context(), "Post",
		stack.Query{Where: json.RawMessage(filter), Limit: 1000})
	harness.Check(t, err)
	type post struct {
		ObjectID  string
		Archived  bool
		Team      struct{ ObjectID string }
		Embedding []float64
	}
	var posts []post
	encoded, err := json.Marshal(rows)
	harness.Check(t, err)
	harness.Check(t, json.Unmarshal(encoded, &posts))
	posts = slices.DeleteFunc(posts, func(p post) bool {
		return p.Archived || !strings.Contains(teams, p.Team.ObjectID)
	})
	vector := vectorOf(query)
	slices.SortFunc(posts, func(a, b post) int {
		return cmp.Compare(harness.VectorScore("cosine", vector, b.Embedding),
			harness.VectorScore("cosine", vector, a.Embedding))
	})
	var ids []string
	for _, p := range posts[:min(k, len(posts))] {
		ids = append(ids, p.ObjectID)
	}
	return strings.Join(ids, " ")
}
