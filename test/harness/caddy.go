package harness

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

// caddyBinary is the one that make test built for all packages, or else a build for this package.
var caddyBinary = Shared(func(tb testing.TB) string {
	if binary := os.Getenv("PARSE_MCP_CADDY"); binary != "" {
		DependOnCheckout(tb)
		return binary
	}
	return BuildCaddy(tb, "./cmd/caddy")
})

// CaddyBinary returns the path of this checkout's Caddy.
func CaddyBinary(tb testing.TB) string {
	tb.Helper()
	return caddyBinary(tb)
}

// BuildCaddy builds a main package of the checkout, with the race detector if the test has it.
func BuildCaddy(tb testing.TB, main string) string {
	tb.Helper()
	info, ok := debug.ReadBuildInfo()
	race := ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	binary, err := stack.BuildCaddyFrom(tb.Context(), main, race)
	Check(tb, err)
	DependOnCheckout(tb)
	return binary
}

// DependOnCheckout makes go test run the package again after any change to the checkout. It caches
// results by the files and folders that a test opens, and cannot see those that a child process does.
func DependOnCheckout(tb testing.TB) {
	tb.Helper()
	root, err := stack.Root()
	Check(tb, err)
	Check(tb, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != root && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return err
	}))
}

// QuickRaceExit is a variable without which the race runtime sleeps for a second at every exit.
const QuickRaceExit = "GORACE=atexit_sleep_ms=0"

// Caddy is a Caddy process. Log, Reload, Stop, Kill and Start come from the embedded type.
type Caddy struct {
	*stack.Caddy
	// Port is what {$PORT} stands for in the Caddyfile.
	Port int
	// URL is http://127.0.0.1:{$PORT}.
	URL string
}

// StartCaddy runs this checkout's Caddy until the test ends, with further variables as NAME=value.
// The Caddyfile's site is usually http://127.0.0.1:{$PORT}. A data race in Caddy fails the test.
func StartCaddy(tb testing.TB, caddyfile string, env ...string) *Caddy {
	tb.Helper()
	return StartCaddyBinary(tb, caddyBinary(tb), caddyfile, env...)
}

// StartCaddyBinary is StartCaddy for another build of Caddy.
func StartCaddyBinary(tb testing.TB, binary, caddyfile string, env ...string) *Caddy {
	tb.Helper()
	port := Port(tb)
	caddy, err := stack.StartCaddy(tb.Context(), stack.CaddyOptions{
		Binary: binary, Caddyfile: caddyfile,
		Env: append([]string{"PORT=" + strconv.Itoa(port), QuickRaceExit}, env...),
	})
	Check(tb, err)
	closeWith(tb, caddy.Process)
	tb.Cleanup(func() {
		caddy.Kill()
		inspectLog(tb, caddy.Log())
	})
	return &Caddy{Caddy: caddy, Port: port, URL: fmt.Sprintf("http://127.0.0.1:%d", port)}
}

func inspectLog(tb testing.TB, log string) {
	for _, sign := range []string{"WARNING: DATA RACE", "panic serving", "\npanic: ", "\nfatal error: "} {
		if at := strings.Index(log, sign); at >= 0 {
			tb.Errorf("Caddy's log reports a fault:\n%.8000s", log[at:])
			return
		}
	}
	if tb.Failed() {
		tb.Logf("Caddy's log ends:\n%s", stack.Tail(log))
	}
}

// Handler returns a parse_mcp directive for the app: its URL, id and master key, then body.
func Handler(app *App, body string) string {
	return fmt.Sprintf("parse_mcp {\nserver_url %s\napp_id %s\nmaster_key %s\n%s\n}\n",
		app.URL, app.AppID, app.MasterKey, body)
}

// Site returns a Caddyfile that serves these directives on http://127.0.0.1:{$PORT}.
func Site(directives ...string) string {
	return "http://127.0.0.1:{$PORT} {\n" + strings.Join(directives, "\n") + "\n}\n"
}

// Serve starts Caddy with one handler for the app, and returns the URL of its MCP endpoint.
// The body is the inside of the parse_mcp block, less server_url, app_id and master_key.
func Serve(tb testing.TB, app *App, body string, env ...string) string {
	tb.Helper()
	return StartCaddy(tb, Site(Handler(app, body)), env...).URL + "/mcp"
}

// RunCaddy runs a Caddy command that ends by itself, such as adapt or validate, and returns all that it printed.
func RunCaddy(tb testing.TB, env []string, args ...string) (string, error) {
	tb.Helper()
	return stack.Run(CaddyCommand(tb, env, args...))
}

// CaddyCommand is RunCaddy's command, for a test that sets its folder or reads its two outputs apart.
func CaddyCommand(tb testing.TB, env []string, args ...string) *exec.Cmd {
	tb.Helper()
	cmd := exec.CommandContext(tb.Context(), caddyBinary(tb), args...)
	cmd.Env = slices.Concat(stack.CaddyEnv(tb.TempDir()), []string{QuickRaceExit}, env)
	return cmd
}
