package retrieval

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/sentences"
)

// SentenceChunker fills each chunk with whole sentences, as Unicode defines them, and starts the
// next with as many of the last ones as fit in the overlap. A sentence that is longer than the
// size is cut as [FixedChunker] would.
type SentenceChunker struct{}

// A sentence is a span of the text, and its size in a Window's units.
type sentence struct{ start, end, size int }

// Chunks implements [Chunker].
func (SentenceChunker) Chunks(text string, w Window) iter.Seq[string] {
	return func(yield func(string) bool) {
		var held []sentence
		size := 0
		flush := func() bool {
			if len(held) == 0 {
				return true
			}
			chunk := strings.TrimSpace(w.prepare(text[held[0].start:held[len(held)-1].end]))
			return chunk == "" || yield(chunk)
		}
		for found := sentences.FromString(text); found.Next(); {
			next := sentence{found.Start(), found.End(), w.count(found.Value())}
			// The space after a chunk's last sentence is trimmed, and so takes no room.
			trimmed := strings.TrimSpace(found.Value())
			needs := w.count(strings.TrimRightFunc(found.Value(), unicode.IsSpace))
			if trimmed != "" && size+needs > w.Size {
				if !flush() {
					return
				}
				for len(held) > 0 && (size > w.Overlap || size+needs > w.Size) {
					held, size = held[1:], size-held[0].size
				}
			}
			if needs <= w.Size {
				held, size = append(held, next), size+next.size
				continue
			}
			for part := range (FixedChunker{}).Chunks(trimmed, w) {
				if !yield(part) {
					return
				}
			}
		}
		flush()
	}
}

func (w Window) count(text string) int {
	if !w.Words {
		return utf8.RuneCountInString(text)
	}
	if text = w.prepare(text); text == "" {
		return 0
	}
	return strings.Count(text, " ") + 1
}
