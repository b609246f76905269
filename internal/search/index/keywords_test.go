package index

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
)

func putText(t *testing.T, k *Keywords, id, title, body string) {
	t.Helper()
	stored, err := bson.Marshal(bson.M{"title": title, "body": body})
	if err != nil {
		t.Fatal(err)
	}
	if err := k.Put(t.Context(), id, stored); err != nil {
		t.Fatal(err)
	}
}

// plainBM25 is the formula, over nothing but the given texts.
func plainBM25(texts map[string]string, query string) map[string]float64 {
	stems, total := map[string][]string{}, 0.0
	for id, text := range texts {
		for word := range strings.FieldsSeq(text) {
			stems[id], total = append(stems[id], words.English.Stem(word)), total+1
		}
	}
	scores, rows := map[string]float64{}, float64(len(stems))
	for _, word := range words.English.Query(query).Words() {
		wanted := words.English.Stem(word.Term)
		counts := map[string]float64{}
		for id, has := range stems {
			for _, stem := range has {
				if stem == wanted {
					counts[id]++
				}
			}
		}
		having := float64(len(counts))
		for id, count := range counts {
			rarity := math.Log(1 + (rows-having+0.5)/(having+0.5))
			relativeLength := float64(len(stems[id])) * rows / total
			scores[id] += rarity * count / (count + 1.2*(0.25+0.75*relativeLength))
		}
	}
	return scores
}

func TestScoresAreBM25OverTheSelectionThroughEditsAndDeletes(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	sentence := func(most int) string {
		var text []string
		for range random.IntN(most + 1) {
			choices := []string{"run", "runs", "running", "the", "order", "orders", fmt.Sprint(random.IntN(2000))}
			text = append(text, choices[random.IntN(len(choices))])
		}
		return strings.Join(text, " ")
	}
	k := newKeywords(Source{MaxRows: 1000}, []string{"title", "body"}, words.English)
	bodies := map[string]string{}
	for step := range 4000 {
		switch id := fmt.Sprint("r", random.IntN(150)); random.IntN(6) {
		case 0:
			k.Delete(id)
			delete(bodies, id)
		case 1:
			putText(t, k, id, "", bodies[id])
		default:
			bodies[id] = sentence(12)
			putText(t, k, id, sentence(3), bodies[id])
		}
		if step%40 != 0 {
			continue
		}
		selected, ids := map[string]string{}, []string{}
		for id, body := range bodies {
			if id[len(id)-1]%3 != 0 {
				selected[id], ids = body, append(ids, id)
			}
		}
		query := sentence(4)
		want := plainBM25(selected, query)
		got, _ := k.Search(t.Context(), query, body, Only(ids), 1000)
		isOff := func(m Match) bool { return math.Abs(m.Score-want[m.ID]) > 1e-5 }
		if len(got) != len(want) || slices.ContainsFunc(got, isOff) {
			t.Fatalf("step %d, %q: got %v, want %v", step, query, got, want)
		}
		best, _ := k.Search(t.Context(), query, body, Only(ids), 3)
		if !slices.Equal(best, got[:min(3, len(got))]) {
			t.Fatalf("step %d, %q: the best are %v, of %v", step, query, best, got)
		}
	}
	if versions, vocabulary := len(k.slotOf), len(k.fields[1].byText); versions > 150+minDead+1 || vocabulary > 600 {
		t.Errorf("150 rows left %d versions and %d words", versions, vocabulary)
	}
}

func TestTiesGoByID(t *testing.T) {
	k, ids := newKeywords(Source{MaxRows: 100}, []string{"title"}, words.English), strings.Fields("g f e d c b a")
	for _, id := range ids {
		putText(t, k, id, "same", "")
	}
	got, _ := k.Search(t.Context(), "same", []string{"title"}, Only(ids), 2)
	if len(got) != 2 || got[0].ID != "a" || got[1].ID != "b" {
		t.Errorf("got %v", got)
	}
}

// leaving is a method whose caller goes at the first term.
type leaving struct {
	bm25
	leave func()
}

func (l leaving) find(*weighedField, string, role, *sums) { l.leave() }

func TestASearchEndsWithItsCaller(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	terms := 0
	m := leaving{leave: func() {
		terms++
		cancel()
	}}
	_, err := newKeywords(unsized, body, "none").search(ctx, words.Typed("a b c_d"), m, body, Only(nil), 1)
	if terms != 1 || !errors.Is(err, context.Canceled) {
		t.Errorf("sought %d terms: %v", terms, err)
	}
}
