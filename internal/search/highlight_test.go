package search

import (
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
)

func highlighted(t *testing.T, query string, texts ...string) []Highlight {
	sought := words.English.Query(query).Words()
	found, err := highlights(t.Context(), "body", slices.Values(texts), words.English, sought)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func completed(t *testing.T, query string, values ...string) []string {
	found, err := completions(t.Context(), slices.Values(values), words.Typed(query).Completer(false))
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestAMemberCostsNoMoreForALongQuery(t *testing.T) {
	long := []rune("zz ")
	for i := range rune(990) {
		long = append(long, '一'+i)
	}
	members := append(slices.Repeat([]string{"b"}, 20_000), "zz")
	cost := func(query string) uint64 {
		return allocatedBy(func() {
			if got := completed(t, query, members...); !slices.Equal(got, []string{"zz"}) {
				t.Errorf("got %d completions", len(got))
			}
		})
	}
	if few, many := cost("zz"), cost(string(long)); many > few+4<<20 {
		t.Errorf("a short query allocates %d bytes, and a long one %d", few, many)
	}
}

func TestWordsJoinedToAGramCountAsPrefixes(t *testing.T) {
	for text, want := range map[string]int{"㊀-a-b-c": 3, "北京 a b": 2, "a-b c": 3} {
		if got := prefixesIn(text); got != want {
			t.Errorf("%q has %d, want %d", text, got, want)
		}
	}
}

func TestHighlightsOfALongTextTakeLittleMemory(t *testing.T) {
	text := strings.Repeat("a ", 500_000) + "zebra"
	var found []Highlight
	if bytes := allocatedBy(func() { found = highlighted(t, "a zebra", text) }); bytes > 256<<10 {
		t.Errorf("allocated %d bytes", bytes)
	}
	if got := bracketed(found); len(found) != maxHighlights || !strings.HasSuffix(got, "[zebra]") {
		t.Errorf("got %s", got)
	}
}

func TestAHitIsWholeAcrossBatches(t *testing.T) {
	run := strings.Repeat("テスト", 4*markBatch)
	if got := bracketed(highlighted(t, "テストテス", "x "+run+" y")); got != "x ["+run+"] y" {
		t.Errorf("got %d hits", strings.Count(got, "["))
	}
}

func TestAnArraysMembersAreNotListed(t *testing.T) {
	row := json.RawMessage(`{"tags":[` + strings.Repeat(`"a",`, 100_000) + `1]}`)
	count := 0
	bytes := allocatedBy(func() {
		for range textsOf(row, "tags") {
			count++
		}
	})
	if count != 100_000 || bytes > 2*uint64(len(row)) {
		t.Errorf("%d members took %d bytes", count, bytes)
	}
}

func TestWorkOnARowEndsWithItsCaller(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	texts := slices.Values([]string{"a", "b"})
	if _, err := completions(ctx, texts, words.Typed("a").Completer(false)); !errors.Is(err, context.Canceled) {
		t.Errorf("completions: %v", err)
	}
	m, err := newMarker(t.Context(), words.English, words.English.Query("a").Words(), texts)
	if err != nil {
		t.Fatal(err)
	}
	marked := 0
	err = m.mark(ctx, strings.Repeat("a ", 10*markBatch), func(markedWord) { marked++ })
	if !errors.Is(err, context.Canceled) || marked > markBatch {
		t.Errorf("marked %d words: %v", marked, err)
	}
}

func TestCompletionsCountTowardsTheCallsMemory(t *testing.T) {
	const limitOfAnUnadmittedCall = 256 << 20
	ctx, end := load.CountMemory(t.Context())
	defer end()
	if err := load.Keep(ctx, load.Rows, limitOfAnUnadmittedCall-10*completionBytes); err != nil {
		t.Fatal(err)
	}
	members := slices.Values(slices.Repeat([]string{"a"}, 20))
	if kept, err := completions(ctx, members, words.Typed("a").Completer(false)); err == nil {
		t.Errorf("kept %d members in room for 10", len(kept))
	}
}
