package embed

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// wordyNotes have 100 tokens each.
func wordyNotes(count int) []stack.Object {
	rows := manyNotes(count)
	for _, row := range rows {
		row["body"] = fmt.Sprint(row["body"], strings.Repeat(" word", 98))
	}
	return rows
}

func limitedNotes(t *testing.T, kind string, limits harness.ProviderLimits, rows ...stack.Object) *notes {
	n := newNotes(t, harness.SharedApp(t), rows...)
	n.provider = harness.NewProvider(t, kind)
	n.provider.Limit(limits)
	return n
}

func (n *notes) wantEachPaidOnce(t *testing.T, rows int) {
	t.Helper()
	paid := n.provider.Paid()
	distinct := slices.Compact(slices.Sorted(slices.Values(paid)))
	if len(paid) != rows || len(distinct) != rows || n.embedded(t) != rows {
		t.Errorf("%d texts were paid for, %d of them distinct, and %d rows of %d have a vector",
			len(paid), len(distinct), n.embedded(t), rows)
	}
}

func TestABatchShrinksUntilItPasses(t *testing.T) {
	t.Parallel()
	for kind, limits := range map[string]harness.ProviderLimits{
		"openai": {Tokens: 3000, Window: time.Second},
		"azure":  {Tokens: 3000, Window: time.Second},
		"voyage": {Tokens: 5000, Requests: 3, Window: time.Second},
		"cohere": {Texts: 50, Window: time.Second},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			n := limitedNotes(t, kind, limits, wordyNotes(96)...)
			n.embed(t, "Done: 96 written")
			n.wantEachPaidOnce(t, 96)
			if requests := len(n.provider.Requests()); requests > 20 {
				t.Errorf("it took %d requests", requests)
			}
		})
	}
}

func (n *notes) inBatchesOf(size int) string {
	return strings.Replace(n.caddyfile("m1", usualEmbed), "model m1", fmt.Sprint("model m1\nbatch_size ", size), 1)
}

func TestWhatWasPaidForIsKept(t *testing.T) {
	t.Parallel()
	limits := harness.ProviderLimits{Requests: 3, Window: 2 * time.Second}
	t.Run("Command", func(t *testing.T) {
		t.Parallel()
		n := limitedNotes(t, "openai", limits, manyNotes(60)...)
		wantSuccess(t, n.inBatchesOf(8), "Done: 60 written\nCost: 8 provider calls")
		n.wantEachPaidOnce(t, 60)
	})
	t.Run("KeepFresh", func(t *testing.T) {
		t.Parallel()
		n := limitedNotes(t, "azure", limits, manyNotes(60)...)
		caddy := harness.StartCaddy(t, n.inBatchesOf(8))
		harness.Eventually(t, "a wait", func() bool { return strings.Contains(caddy.Log(), "limiting requests") })
		// These edits reach the other lane while the backlog's waits with the same texts.
		for _, row := range manyNotes(60)[24:32] {
			n.edit(t, row.ID(), stack.Object{"views": 1})
		}
		harness.Eventually(t, "every vector", func() bool { return n.embedded(t) == 60 })
		n.wantEachPaidOnce(t, 60)
	})
	t.Run("Failure", func(t *testing.T) {
		t.Parallel()
		n := newNotes(t, harness.SharedApp(t), manyNotes(60)...)
		n.provider.Intercept(func(w http.ResponseWriter, _ harness.EmbedRequest) bool {
			spent := len(n.provider.Paid()) >= 24
			if spent {
				w.Header().Set("Retry-After", "3600")
				w.WriteHeader(http.StatusTooManyRequests)
			}
			return spent
		})
		wantFailure(t, n.inBatchesOf(8), "status 429")
		n.provider.Intercept(nil)
		wantSuccess(t, n.inBatchesOf(8), "24 up to date")
		n.wantEachPaidOnce(t, 60)
	})
}

func TestARowOverALimitIsShortened(t *testing.T) {
	t.Parallel()
	aMinutesWorth := harness.ProviderLimits{Tokens: 2000, Window: time.Second}
	for name, c := range map[string]struct {
		kind   string
		limits harness.ProviderLimits
		// least is the most that fits, less one step of shortening.
		least int
	}{
		"OfTheModel":   {"openai", harness.ProviderLimits{}, harness.ProviderMaxText * 3 / 4},
		"OfTheAccount": {"openai", aMinutesWorth, 1500 * len("größe ")},
		// Voyage does not say that the text is too large, so this takes a minute to find out.
		"OfVoyage": {"voyage", aMinutesWorth, 1500 * len("größe ")},
		"OfAzure":  {"azure", aMinutesWorth, 1500 * len("größe ")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			long := strings.Repeat("größe ", 10_000)
			n := limitedNotes(t, c.kind, c.limits, append(manyNotes(3), note("long", long))...)
			n.embed(t, "Done: 4 written, 1 of them shortened\n  Shortened \"long\"")
			kept, _ := n.get(t, "long")["embeddingMeta"].(map[string]any)["shortened_to"].(float64)
			if int(kept) < c.least || !slices.Contains(n.provider.Paid(), long[:int(kept)]) {
				t.Errorf("%v bytes were kept", kept)
			}
			n.embed(t, "Found: 4 up to date\nCost: 0 provider calls")
		})
	}
}

// Rows that have used up the window cost a long one time, and none of its text.
func TestARowIsShortenedNoMoreThanItsAccountNeeds(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"openai", "azure"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			limits := harness.ProviderLimits{Tokens: 2000, Window: 3 * time.Second}
			n := limitedNotes(t, kind, limits,
				note("first", strings.Repeat("w ", 1800)), note("long", strings.Repeat("word ", 2400)))
			wantSuccess(t, n.inBatchesOf(1), "Done: 2 written, 1 of them shortened")
			kept := n.get(t, "long")["embeddingMeta"].(map[string]any)["shortened_to"]
			if kept != float64(1800*len("word ")) {
				t.Errorf("%v bytes were kept", kept)
			}
		})
	}
}

func TestAHandlerOnTwoPortsPaysOnce(t *testing.T) {
	t.Parallel()
	n := newNotes(t, harness.SharedApp(t), note("a", "a"))
	second := fmt.Sprintf("{$PORT}, http://127.0.0.1:%d {", harness.Port(t))
	caddyfile := strings.Replace(n.caddyfile("m1", usualEmbed), "{$PORT} {", second, 1)
	caddy := harness.StartCaddy(t, caddyfile)
	n.await(t, "a", "a")
	n.edit(t, "a", stack.Object{"body": "b"})
	n.await(t, "a", "b")
	if leaders := strings.Count(caddy.Log(), "keeps the vectors fresh"); leaders != 1 {
		t.Errorf("%d handlers do the work", leaders)
	}
	harness.Check(t, caddy.Reload(t.Context(), strings.Replace(caddyfile, "tokens 100", "tokens 200", 1)))
	n.edit(t, "a", stack.Object{"body": "c"})
	n.await(t, "a", "c")
	if sent := n.sent(); !slices.Equal(sent, []string{"a", "b", "c"}) {
		t.Errorf("the provider got %q", sent)
	}
}
