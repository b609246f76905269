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
		pending := pendingChunk{text: text, window: w}
		found := sentences.FromString(text)
		for found.Next() {
			trimmed := strings.TrimSpace(found.Value())
			// The space after a chunk's last sentence is trimmed, and so takes no room.
			needs := w.count(strings.TrimRightFunc(found.Value(), unicode.IsSpace))
			if trimmed != "" && pending.size+needs > w.Size {
				if !pending.flush(yield) {
					return
				}
				pending.keepOverlap(needs)
			}
			if needs <= w.Size {
				pending.add(sentence{start: found.Start(), end: found.End(), size: w.count(found.Value())})
				continue
			}
			for part := range (FixedChunker{}).Chunks(trimmed, w) {
				if !yield(part) {
					return
				}
			}
		}
		pending.flush(yield)
	}
}

// A pendingChunk is the run of sentences that the next chunk starts with.
type pendingChunk struct {
	text      string
	window    Window
	sentences []sentence
	size      int
}

func (p *pendingChunk) add(next sentence) {
	p.sentences = append(p.sentences, next)
	p.size += next.size
}

// flush yields the chunk unless it is blank, and reports whether more are wanted.
func (p *pendingChunk) flush(yield func(string) bool) bool {
	if len(p.sentences) == 0 {
		return true
	}
	start := p.sentences[0].start
	end := p.sentences[len(p.sentences)-1].end
	chunk := strings.TrimSpace(p.window.prepare(p.text[start:end]))
	if chunk == "" {
		return true
	}
	return yield(chunk)
}

// keepOverlap drops the first sentences until the rest fit in the overlap, and leave room for the next.
func (p *pendingChunk) keepOverlap(nextSize int) {
	for len(p.sentences) > 0 && (p.size > p.window.Overlap || p.size+nextSize > p.window.Size) {
		p.size -= p.sentences[0].size
		p.sentences = p.sentences[1:]
	}
}

func (w Window) count(text string) int {
	if !w.Words {
		return utf8.RuneCountInString(text)
	}
	text = w.prepare(text)
	if text == "" {
		return 0
	}
	return strings.Count(text, " ") + 1
}
