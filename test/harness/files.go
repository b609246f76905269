package harness

import (
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

// Upload stores a file, and returns the value that a File column takes for it.
func (a *App) Upload(tb testing.TB, name string, data []byte) stack.Object {
	tb.Helper()
	file, err := a.Master().Upload(tb.Context(), name, data)
	Check(tb, err)
	return file
}
