// Package quietlog keeps an outage or a flood from filling the log. A warning or error is written at
// once, and its repeats are then written as one line with their count.
package quietlog

import (
	"context"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"time"
)

const (
	// interval is how long repeats are gathered.
	interval = 10 * time.Second
	// maxLines bounds the distinct lines that are gathered. Further ones are told apart by message alone.
	maxLines = 200
)

// ports vary from one connection to the next, while the cause stays the same.
var ports = regexp.MustCompile(`:\d+|\[-\d+\]`)

// Handler is a [slog.Handler] that gathers the repeats of warnings and errors.
type Handler struct {
	next    slog.Handler
	repeats *repeats
}

type repeats struct {
	mu    sync.Mutex
	lines map[string]*line
}

// A line is one that was written within the last interval.
type line struct {
	count int
	last  slog.Record
}

// New returns a Handler that writes to next.
func New(next slog.Handler) Handler {
	return Handler{next: next, repeats: &repeats{lines: map[string]*line{}}}
}

// Enabled implements [slog.Handler].
func (h Handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

// WithAttrs implements [slog.Handler].
func (h Handler) WithAttrs(attrs []slog.Attr) slog.Handler { return New(h.next.WithAttrs(attrs)) }

// WithGroup implements [slog.Handler].
func (h Handler) WithGroup(name string) slog.Handler { return New(h.next.WithGroup(name)) }

// Handle implements [slog.Handler].
func (h Handler) Handle(ctx context.Context, record slog.Record) error {
	if record.Level < slog.LevelWarn {
		return h.next.Handle(ctx, record)
	}
	isRepeat := h.note(record)
	if isRepeat {
		return nil
	}
	return h.next.Handle(ctx, record)
}

// note counts a record that is a repeat, and reports whether it is.
func (h Handler) note(record slog.Record) bool {
	key := keyOf(record)
	h.repeats.mu.Lock()
	defer h.repeats.mu.Unlock()
	lines := h.repeats.lines
	if lines[key] == nil && len(lines) >= maxLines {
		key = record.Message
	}
	if known := lines[key]; known != nil {
		known.count++
		known.last = record.Clone()
		return true
	}
	lines[key] = &line{}
	time.AfterFunc(interval, func() { h.flush(key) })
	return false
}

func keyOf(record slog.Record) string {
	var key strings.Builder
	key.WriteString(record.Message)
	for attr := range record.Attrs {
		key.WriteString("\x00" + attr.String())
	}
	return ports.ReplaceAllString(key.String(), "")
}

// flush writes the repeats of one interval. A line that had none is forgotten.
func (h Handler) flush(key string) {
	h.repeats.mu.Lock()
	gathered := *h.repeats.lines[key]
	if gathered.count == 0 {
		delete(h.repeats.lines, key)
		h.repeats.mu.Unlock()
		return
	}
	h.repeats.lines[key] = &line{}
	h.repeats.mu.Unlock()

	time.AfterFunc(interval, func() { h.flush(key) })
	gathered.last.AddAttrs(slog.Int("count", gathered.count))
	// A log that cannot be written has nowhere to say so.
	_ = h.next.Handle(context.Background(), gathered.last)
}
