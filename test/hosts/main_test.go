// Package hosts tests what hosts and their models are told. It runs real hosts against an endpoint,
// each with a scripted stand-in for its model.
package hosts

import (
	"flag"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var all = flag.Bool("all", false, "run every host, and not only those that are quick to install")

func TestMain(m *testing.M) { harness.Main(m) }

var sharedApp = harness.Shared(func(tb testing.TB) *harness.App {
	cloud, err := filepath.Abs("testdata/cloud.js")
	harness.Check(tb, err)
	return harness.NewApp(tb, stack.ParseOptions{Cloud: cloud})
})

// ask returns the result of a call that must succeed.
func ask(t *testing.T, c harness.Caller, tool, arguments string) gjson.Result {
	t.Helper()
	got := c.Call(t, tool, arguments)
	if got.IsError {
		t.Fatalf("%s %s: %s", tool, arguments, got.Text)
	}
	return gjson.Parse(got.Text)
}

// want compares a part of a result with JSON text.
func want(t *testing.T, result gjson.Result, path, expected string) {
	t.Helper()
	if got := result.Get(path).Raw; got != expected {
		t.Errorf("%s is %s, want %s, in %.1000s", path, got, expected, result.Raw)
	}
}
