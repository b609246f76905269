package search

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

// createTextIndex gives a class an Atlas Search index of all its words.
func (b *backEnd) createTextIndex(tb testing.TB, class string) {
	if b.atlas != nil {
		b.atlas.CreateIndex(tb, database, class, "words", "search", `{"mappings": {"dynamic": true}}`)
	}
}

func TestHybridFusesRanks(t *testing.T) {
	onBoth(t, func(t *testing.T, b *backEnd) {
		near := func(text string) []float32 { return vectorOf("e404 error " + text) }
		b.app.Create(t, "Fault",
			with(row("byVector", "page not found"), "embedding", near("")),
			with(row("byBoth", "an error on a page"), "embedding", near("pear"), "kind", "x"),
			stack.Object{"objectId": "byWords", "body": "e404 error", "kind": "x"},
			with(row("byNeither", "all is well"), "embedding", near("pear plum fig"), "code", "e404"))
		b.createIndex(t, "Fault", "cosine", "kind")
		b.createTextIndex(t, "Fault")
		policy := searchable("Fault", "hybrid", "filter_fields kind")
		s := b.serve(t, policy)

		found := search(t, s.operator, "Fault", "e404 error")
		wantIDs(t, found, "byBoth byVector byWords byNeither")
		for i, sum := range []float64{1.0/3 + 1.0/3, 1.0 / 2, 1.0 / 2, 1.0 / 4} {
			if got, want := found.Chunks[i].Score, sum; math.Abs(got-want) > 1e-9 {
				t.Errorf("%s scores %v, want %v", found.Chunks[i].ID, got, want)
			}
		}
		wantIDs(t, search(t, s.ann, "Fault", "e404 error", `"k": 1`), "byBoth")
		wantIDs(t, search(t, s.ann, "Fault", "e404 error", `"filter": {"kind": "x"}`), "byBoth byWords")
		for _, query := range []string{`"*" -( $where`, "?!", strings.Repeat("many words ", 700)} {
			if found := search(t, s.ann, "Fault", query); len(found.Documents) != 3 {
				t.Errorf("%.20q gives %q, want the rows that have vectors", query, found.ids())
			}
		}
		wantError(t, s.ann.Call(t, "atlas_text_search", `{"class_name": "Fault", "query": "e404"}`), "invalid_argument")

		flat := search(t, b.serve(t, searchable("Fault", "hybrid", "rank_constant 60")).operator, "Fault", "e404 error")
		for i, sum := range []float64{1.0/62 + 1.0/62, 1.0 / 61, 1.0 / 61, 1.0 / 63} {
			if got, want := flat.Chunks[i].Score, sum/(2.0/61); math.Abs(got-want) > 1e-9 {
				t.Errorf("with rank_constant 60, %s scores %v, want %v", flat.Chunks[i].ID, got, want)
			}
		}

		// A field of text_search counts only for those who can see it.
		for fields, want := range map[string]string{"body code": "byNeither", "body": "byVector"} {
			s := b.serve(t, strings.Replace(policy, "{", fmt.Sprintf("{\ntext_search body code\nfields %s", fields), 1))
			wantIDs(t, search(t, s.ann, "Fault", "e404", `"k": 1`), want)
		}
	})
}

func TestHybridFindsAttachedWordsAndPutsAnExactTokenFirst(t *testing.T) {
	b := plain(t)
	b.app.Create(t, "Parcel",
		stack.Object{"objectId": "exact", "body": "ORD-20931 배송이 늦어요"},
		with(row("alike", "ORD-20932"), "embedding", vectorOf("ORD-20931")))
	s := b.serve(t, searchable("Parcel", "hybrid"))
	wantIDs(t, search(t, s.ann, "Parcel", "ORD-20931"), "exact alike")
	wantIDs(t, search(t, s.ann, "Parcel", "배송 pear"), "alike exact")
	wantIDs(t, search(t, b.serve(t, searchable("Parcel", "hybrid", "rank_constant 1")).ann, "Parcel", "ORD-20931"),
		"alike exact")
}

func TestHybridAndRerankedSearchesKeepToTheView(t *testing.T) {
	onBoth(t, func(t *testing.T, b *backEnd) {
		b.createTextIndex(t, "Article")
		b.createTextIndex(t, "Diary")
		j := newJudge(t, "cohere")
		for _, policy := range []string{libraryPolicy, j.policy("")} {
			policy = strings.NewReplacer("searchable {", "searchable {\nhybrid", "searchable\n",
				"searchable {\nhybrid\n}\n").Replace(policy)
			s := b.serve(t, policy)
			wantOnlyAnnsArticles(t, s.ann)
			wantIDs(t, search(t, s.ann, "Diary", "dear diary"), "anns")
			wantClosedClasses(t, s.ann)
			wantNoOracle(t, s.ann)
			// Only rows that she cannot read have this word, so the keyword branch adds nothing.
			if found := search(t, s.ann, "Diary", "diary"); found.Chunks[0].Score != 0.5 {
				t.Errorf("got %+v", found.Chunks)
			}
			if b.atlas != nil {
				b.atlas.SetLagging(true)
				wantOnlyAnnsArticles(t, s.ann)
				b.atlas.SetLagging(false)
			}
		}
		if sent := j.sent(); len(sent) != 4 {
			t.Errorf("the reranker was sent %q", sent)
		}
	})
}
