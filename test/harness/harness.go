// Package harness gives end-to-end tests real servers and MCP clients. What cannot be started fails
// the test. It must not import the product, which it knows only as a Caddy binary.
//
//	func TestMain(m *testing.M) { harness.Main(m) }
//
//	func TestCount(t *testing.T) {
//		app := harness.SharedApp(t)
//		user := app.User(t, "count-user")
//		app.Create(t, "Note", stack.Object{"ACL": stack.ReadableBy(user.ID)})
//		url := harness.Serve(t, app, "agent users {\n auth parse_session\n}")
//
//		var got struct{ Count int }
//		caller := harness.Caller{URL: url, Token: user.SessionToken}
//		caller.Call(t, "count_objects", `{"class_name": "Note"}`).Decode(t, &got)
//	}
package harness

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

// Patience is how long a test waits for something that should happen at once.
const Patience = 2 * time.Minute

// packageScope holds what must be undone after the package's last test.
var packageScope struct {
	sync.Mutex
	active   bool
	cleanups []func()
	failed   bool
}

// Main runs a package's tests, then stops the servers that they shared. Call it from TestMain.
func Main(m *testing.M) {
	packageScope.active = true
	code := m.Run()
	for _, cleanup := range slices.Backward(packageScope.cleanups) {
		cleanup()
	}
	if packageScope.failed {
		code = 1
	}
	os.Exit(code)
}

// Shared returns a function that gives every test of the package the same fixture, built on first
// use. What build starts through its testing.TB lasts until the package's tests are over.
func Shared[T any](build func(testing.TB) T) func(testing.TB) T {
	var (
		once    sync.Once
		fixture T
		built   bool
	)
	return func(tb testing.TB) T {
		tb.Helper()
		if !packageScope.active {
			tb.Fatal("this package needs: func TestMain(m *testing.M) { harness.Main(m) }")
		}
		once.Do(func() {
			fixture = build(packageTB{tb})
			built = true
		})
		if !built {
			tb.Fatal("a shared fixture could not be built: see the first failure")
		}
		return fixture
	}
}

// packageTB is the test that builds a shared fixture, with the lifetime of the package.
// Its clean-ups run when that test is long over, so they may only call Errorf and Logf.
type packageTB struct{ testing.TB }

func (packageTB) Cleanup(cleanup func()) {
	packageScope.Lock()
	defer packageScope.Unlock()
	packageScope.cleanups = append(packageScope.cleanups, cleanup)
}

func (p packageTB) TempDir() string {
	dir, err := os.MkdirTemp("", "parse-mcp-test-")
	Check(p.TB, err)
	p.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (packageTB) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (p packageTB) Errorf(format string, args ...any) {
	p.Logf("FAIL: "+format, args...)
	packageScope.Lock()
	defer packageScope.Unlock()
	packageScope.failed = true
}

// Check ends the test if err is not nil.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Eventually waits until done returns true, and ends the test if it never does.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Port returns a free loopback port.
func Port(tb testing.TB) int {
	tb.Helper()
	port, err := stack.FreePort(tb.Context())
	Check(tb, err)
	return port
}

// closeWith ends a server with the test.
func closeWith(tb testing.TB, server *stack.Process) {
	tb.Cleanup(func() {
		if err := server.Close(); err != nil {
			tb.Errorf("closing %s: %v", server.Name, err)
		}
	})
}
