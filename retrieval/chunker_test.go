package retrieval_test

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

func TestChunkers(t *testing.T) {
	fixed, sentences := retrieval.FixedChunker{}, retrieval.SentenceChunker{}
	chars := func(size, overlap int) retrieval.Window { return retrieval.Window{Size: size, Overlap: overlap} }
	words := func(size, overlap int) retrieval.Window {
		return retrieval.Window{Size: size, Overlap: overlap, Words: true}
	}
	for _, c := range []struct {
		chunker    retrieval.Chunker
		window     retrieval.Window
		text, want string
	}{
		{fixed, chars(4, 1), "abcdefg", "abcd|defg"},
		{fixed, chars(4, 1), "abcdefgh", "abcd|defg|gh"},
		{fixed, chars(4, 3), " ab ", " ab "},
		{fixed, chars(2, 0), "日本語😀é", "日本|語😀|é"},
		{fixed, words(2, 1), " a\tb\r\nc  d\u00a0e ", "a b|b c|c d\u00a0e"},
		{sentences, chars(20, 0), "One two. Three four. Five.", "One two. Three four.|Five."},
		{sentences, chars(20, 12), "One two. Three four. Five.", "One two. Three four.|Three four. Five."},
		{sentences, chars(30, 0), "It costs $3.50 e.g. today. Pay now.", "It costs $3.50 e.g. today.|Pay now."},
		{sentences, chars(6, 0), "Hi. Unbreakable. Bye.", "Hi.|Unbrea|kable.|Bye."},
		{sentences, chars(4, 0), "晴れだ。雨だ。", "晴れだ。|雨だ。"},
		{sentences, words(3, 0), "One two.\r\n\r\nThree. Four five.\r\n", "One two. Three.|Four five."},
	} {
		if got := strings.Join(slices.Collect(c.chunker.Chunks(c.text, c.window)), "|"); got != c.want {
			t.Errorf("%T %+v of %q: got %q, want %q", c.chunker, c.window, c.text, got, c.want)
		}
	}
}

// No chunk is empty or too long, and without overlap the chunks hold the text once.
func FuzzChunkers(f *testing.F) {
	for _, text := range []string{
		"a",
		"One. Two three!  Four\n\nfive? 六。",
		"  x  \r\n",
		"Aaaaaaaaaaaa. b. C.",
		"A.\u00a0B.\u2029C",
	} {
		for size := range uint8(8) {
			f.Add(text, size, size/2, size%3 == 0)
			f.Add(text, size, uint8(0), size%2 == 0)
		}
	}
	f.Fuzz(func(t *testing.T, text string, size, overlap uint8, words bool) {
		if overlap >= size || strings.TrimSpace(text) == "" || !utf8.ValidString(text) {
			return
		}
		squeeze := func(text string) string { return strings.Join(strings.Fields(text), "") }
		for _, chunker := range []retrieval.Chunker{retrieval.FixedChunker{}, retrieval.SentenceChunker{}} {
			chunks := slices.Collect(chunker.Chunks(text,
				retrieval.Window{Size: int(size), Overlap: int(overlap), Words: words}))
			for _, chunk := range chunks {
				units := utf8.RuneCountInString(chunk)
				if words {
					units = strings.Count(chunk, " ") + 1
				}
				if chunk == "" || units > int(size) {
					t.Errorf("%T gives the chunk %q", chunker, chunk)
				}
			}
			if overlap == 0 && squeeze(strings.Join(chunks, "")) != squeeze(text) {
				t.Errorf("%T gives %q", chunker, chunks)
			}
		}
	})
}
