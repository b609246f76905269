package embed

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// answerWith has the provider give what vectorOf makes of each text.
func (n *notes) answerWith(vectorOf func(text string) []float32) {
	type item struct {
		Index     int       `json:"index"`
		Embedding []float32 `json:"embedding"`
	}
	n.provider.Intercept(func(w http.ResponseWriter, request harness.EmbedRequest) bool {
		var data []item
		for i, text := range request.Texts {
			data = append(data, item{Index: i, Embedding: vectorOf(text)})
		}
		_ = json.NewEncoder(w).Encode(map[string][]item{"data": data}) // The test fails without it.
		return true
	})
}

func TestOneBadVectorDoesNotHaveItsBatchPaidForAgain(t *testing.T) {
	const sound = 40
	rows := append(manyNotes(sound), note("zero", "zero"), note("narrow", "narrow"), note("flaky", "flaky"))
	n := newNotes(t, harness.SharedApp(t), rows...)
	var flakyAsked atomic.Int32
	n.answerWith(func(text string) []float32 {
		switch text {
		case "zero":
			return make([]float32, harness.ProviderDimensions)
		case "narrow":
			return []float32{1}
		case "flaky":
			if flakyAsked.Add(1) == 1 {
				return nil
			}
		}
		return harness.WordVector(text, harness.ProviderDimensions)
	})
	out := n.embed(t, "Done: 41 written")
	for _, want := range []string{"Skipped.*zero.*all zeros", "Skipped.*narrow.*has 1 dimensions"} {
		if !regexp.MustCompile(want).MatchString(out) {
			t.Errorf("no line matches %s in:\n%s", want, out)
		}
	}
	paid := 0
	for _, text := range n.sent() {
		if strings.HasPrefix(text, "note ") {
			paid++
		}
	}
	if paid != sound {
		t.Errorf("%d sound texts were sent %d times", sound, paid)
	}
	if !n.holds(t, "n039", "note 39") || !n.holds(t, "flaky", "flaky") || n.embedded(t) != sound+1 {
		t.Errorf("the rows lack their own vectors after:\n%s", out)
	}
}
