package search

import (
	"net/http"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestAQueryOverTheModelsLimitIsShortened(t *testing.T) {
	b := *plain(t)
	b.provider = harness.NewProvider(t, "azure")
	b.provider.Intercept(func(w http.ResponseWriter, request harness.EmbedRequest) bool {
		isTooLong := len(request.Texts[0]) > 2000
		if isTooLong {
			http.Error(w, "input is too large to process", http.StatusInternalServerError)
		}
		return isTooLong
	})
	b.app.Create(t, "Wordy", row("apple", "apple"), row("pear", "pear"))
	found := search(t, b.serve(t, searchable("Wordy")).operator, "Wordy", strings.Repeat("pear ", 1500), `"k": 1`)
	if found.ids() != "pear" || !strings.Contains(found.Incomplete, "only its start") || len(b.provider.Paid()) != 1 {
		t.Errorf("got %+v, after %d payments", found, len(b.provider.Paid()))
	}
}

func TestARerankerGetsNoMoreTextThanItTakes(t *testing.T) {
	b := plain(t)
	b.app.Create(t, "Saga", row("long", strings.Repeat("apple ", 2000)), row("short", "pear"))
	for _, status := range []int{http.StatusBadRequest, http.StatusTooManyRequests} {
		j := newJudge(t, "voyage")
		j.limit(2000, status)
		found := search(t, b.serve(t, j.option("")+searchable("Saga", "rerank judge")).operator, "Saga", "apple")
		if found.ids() != "short long" || found.NotReranked != "" {
			t.Errorf("after a %d: got the rows %s, and %q", status, found.ids(), found.NotReranked)
		}
	}
}

func TestSearchGoesOnWhileItsAtlasIndexIsEdited(t *testing.T) {
	b := atlas(t)
	b.app.Create(t, "Edited", with(row("one", "apple"), "topic", "fruit"), with(row("two", "apple"), "topic", "firm"))
	b.createIndex(t, "Edited", "cosine")
	b.atlas.HoldEdits(database, "Edited")
	b.createIndex(t, "Edited", "cosine", "topic")
	s := b.serve(t, searchable("Edited", "filter_fields topic"))
	searches := func() {
		t.Helper()
		wantIDs(t, search(t, s.ann, "Edited", "apple", `"filter": {"topic": "firm"}`), "two")
	}
	searches()
	if refused := b.atlas.Refusals(database, "Edited"); refused > 0 {
		t.Errorf("Atlas refused %d searches", refused)
	}

	// A path that was there when the index was last looked at has gone.
	b.atlas.FinishEdits(database, "Edited")
	s = b.serve(t, searchable("Edited"))
	wantIDs(t, search(t, s.ann, "Edited", "apple"), "one two")
	b.atlas.CreateIndex(t, database, "Edited", "vectors", "vectorSearch",
		`{"fields": [{"type": "vector", "path": "embedding", "numDimensions": 32, "similarity": "cosine"}]}`)
	wantIDs(t, search(t, s.ann, "Edited", "apple"), "one two")
}
