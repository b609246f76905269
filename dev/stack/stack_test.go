package stack_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

func TestInstallRunsOnceAndForgetsAnInterruptedAttempt(t *testing.T) {
	t.Setenv("PARSE_MCP_CACHE", t.TempDir())
	_, err := stack.Install(t.Context(), "tool", func(dir string) error {
		return errors.Join(os.MkdirAll(filepath.Join(dir, "half"), 0o750), context.Canceled)
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want the interruption", err)
	}

	var fills atomic.Int32
	var installers sync.WaitGroup
	for range 4 {
		installers.Go(func() {
			// Mkdir fails on what an earlier attempt left.
			if _, err := stack.Install(t.Context(), "tool", func(dir string) error {
				fills.Add(1)
				return os.Mkdir(dir, 0o750)
			}); err != nil {
				t.Error(err)
			}
		})
	}
	installers.Wait()
	if fills.Load() != 1 {
		t.Errorf("installed %d times, want once", fills.Load())
	}
}

func TestAMissingProgramSaysWhatToInstall(t *testing.T) {
	t.Setenv("PARSE_MCP_CACHE", t.TempDir())
	t.Setenv("PATH", t.TempDir())
	_, err := stack.Mongod.Path(t.Context())
	if err == nil || !strings.Contains(err.Error(), "MongoDB 8") || !strings.Contains(err.Error(), "micromamba") {
		t.Errorf("got %v, want advice on MongoDB 8 and micromamba", err)
	}
}

func TestAFailedStartQuotesTheLog(t *testing.T) {
	_, err := stack.StartMongo(t.Context(), stack.MongoOptions{Flags: []string{"--no-such-flag"}})
	if err == nil || !strings.Contains(err.Error(), "no-such-flag") {
		t.Errorf("got %v, want mongod's complaint", err)
	}
}
