package quietlog

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// recorder keeps each line as its message and its attributes.
type recorder struct {
	slog.Handler
	mu    sync.Mutex
	lines []string
}

func (*recorder) Enabled(context.Context, slog.Level) bool { return true }

func (r *recorder) Handle(_ context.Context, record slog.Record) error {
	line := record.Message
	for attr := range record.Attrs {
		line += " " + attr.String()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, line)
	return nil
}

func TestRepeatsBecomeOneLineWithACount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		written := &recorder{}
		logger := slog.New(New(written))
		for port := range 100 {
			logger.Error("failed", "cause", fmt.Sprintf("read tcp 127.0.0.1:%d: reset", port))
		}
		logger.Error("failed", "cause", "another")
		logger.Info("fine")
		logger.Info("fine")
		time.Sleep(3 * interval)
		logger.Error("failed", "cause", "another")
		time.Sleep(3 * interval)
		synctest.Wait()

		want := []string{
			"failed cause=read tcp 127.0.0.1:0: reset",
			"failed cause=another",
			"fine",
			"fine",
			"failed cause=read tcp 127.0.0.1:99: reset count=99",
			"failed cause=another",
		}
		if !slices.Equal(written.lines, want) {
			t.Errorf("got %q", written.lines)
		}
	})
}

func TestEndlessCausesAreBoundedAndStillCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		written := &recorder{}
		logger := slog.New(New(written))
		for n := range 1000 {
			logger.Warn("refused", "n", n)
		}
		time.Sleep(3 * interval)
		synctest.Wait()
		last := written.lines[len(written.lines)-1]
		if len(written.lines) != maxLines+2 || last != "refused n=999 count=799" {
			t.Errorf("got %d lines, and last %q", len(written.lines), last)
		}
	})
}
