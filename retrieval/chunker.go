package retrieval

import (
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Chunker cuts a document's text into passages. It must be safe for concurrent use.
type Chunker interface {
	// Chunks yields the passages in order. The text is not blank, and the Window is valid.
	Chunks(text string, window Window) iter.Seq[string]
}

// Window is the size of chunks, and how much of each the next repeats.
type Window struct {
	Size    int
	Overlap int
	// Words counts runs between ASCII white space, which come out one space apart. Otherwise the
	// unit is the Unicode code point.
	Words bool
}

func (w Window) validate() error {
	if w.Size <= 0 || w.Overlap < 0 || w.Overlap >= w.Size {
		return security.Errorf(security.InvalidArgument,
			"A chunk's size must be above 0, and its overlap from 0 to less than the size: got %d and %d.",
			w.Size, w.Overlap)
	}
	return nil
}

// prepare returns the text that chunks are parts of.
func (w Window) prepare(text string) string {
	if !w.Words {
		return text
	}
	return strings.Join(strings.FieldsFunc(text, isASCIISpace), " ")
}

func isASCIISpace(r rune) bool { return r == ' ' || ('\t' <= r && r <= '\r') }

// advance returns the offset of a prepared text's unit n, or its length if it has no more.
func (w Window) advance(text string, n int) (offset int) {
	for ; n > 0 && offset < len(text); n-- {
		if !w.Words {
			_, size := utf8.DecodeRuneInString(text[offset:])
			offset += size
		} else if space := strings.IndexByte(text[offset:], ' '); space >= 0 {
			offset += space + 1
		} else {
			offset = len(text)
		}
	}
	return offset
}

// FixedChunker cuts windows of the full size, each starting Size − Overlap after the one before.
// The last is the first that reaches the end.
type FixedChunker struct{}

// Chunks implements [Chunker].
func (FixedChunker) Chunks(text string, w Window) iter.Seq[string] {
	return func(yield func(string) bool) {
		text := w.prepare(text)
		stride := w.Size - w.Overlap
		start := 0
		end := w.advance(text, w.Size)
		for {
			chunk := text[start:end]
			if w.Words {
				chunk = strings.TrimSuffix(chunk, " ")
			}
			wantsMore := yield(chunk)
			if !wantsMore || end == len(text) {
				return
			}
			start += w.advance(text[start:], stride)
			end += w.advance(text[end:], stride)
		}
	}
}
