//go:build unix

package clients

import (
	"bufio"
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var demoBinary = harness.Shared(func(tb testing.TB) string {
	binary := filepath.Join(tb.TempDir(), "demo")
	_, err := stack.Run(exec.CommandContext(tb.Context(), "go", "build", "-o", binary, "../../dev/demo"))
	harness.Check(tb, err)
	return binary
})

func TestDemoPrintsWorkingTokensAndStopsOnInterrupt(t *testing.T) {
	port, temp := harness.Port(t), t.TempDir()
	cmd := exec.CommandContext(t.Context(), demoBinary(t), "-port", strconv.Itoa(port))
	cmd.Env = append(os.Environ(), "TMPDIR="+temp)
	page, child := startDemo(t, cmd)

	url := printed(t, page, `MCP endpoint: (\S+)`)
	for _, account := range []string{"acme-staff", "acme-customer1", "globex-staff", "globex-customer1", "analyst"} {
		var who struct {
			Agent  string
			UserID string `json:"user_id"`
		}
		caller := harness.Caller{URL: url, Token: printed(t, page, `\n  `+account+` +(\S+)`)}
		caller.Call(t, "whoami", nil).Decode(t, &who)
		if who.UserID != account && who.Agent != account {
			t.Errorf("the token of %s belongs to %+v", account, who)
		}
	}
	printed(t, page, `Result: .*"count":([1-9]\d*)`)
	for _, client := range []string{"Cursor", "VS Code", "mcp-remote"} {
		if config := printed(t, page, client+`.*:\n\n(.*)`); !json.Valid([]byte(config)) {
			t.Errorf("the set-up for %s is not JSON: %s", client, config)
		}
	}

	parsePort, err := strconv.Atoi(printed(t, page, `Parse Server: +http://127.0.0.1:(\d+)`))
	harness.Check(t, err)
	harness.Check(t, child.Signal(os.Interrupt))
	harness.Check(t, child.Wait())
	harness.Check(t, stack.CheckPort(t.Context(), port))
	harness.Check(t, stack.CheckPort(t.Context(), parsePort))
	if left, _ := filepath.Glob(filepath.Join(temp, "parse-mcp-*")); len(left) > 0 {
		t.Errorf("the demo left %v", left)
	}
}

// startDemo returns what the demo prints until it is ready.
func startDemo(t *testing.T, cmd *exec.Cmd) (string, *stack.Child) {
	output, input, err := os.Pipe()
	harness.Check(t, err)
	t.Cleanup(func() { _ = output.Close() })
	cmd.Stdout, cmd.Stderr = input, input
	child, err := stack.Spawn(cmd)
	harness.Check(t, err)
	harness.Check(t, input.Close())
	t.Cleanup(func() { <-child.Exited })

	var page strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		page.WriteString(lines.Text() + "\n")
		if strings.HasPrefix(lines.Text(), "Ready.") {
			return page.String(), child
		}
	}
	t.Fatalf("the demo ended early:\n%s", &page)
	return "", nil
}

func printed(t *testing.T, page, pattern string) string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(page)
	if match == nil {
		t.Fatalf("nothing matches %s in:\n%s", pattern, page)
	}
	return match[1]
}

func TestDemoSaysWhatToDoAboutAPortInUse(t *testing.T) {
	port := strconv.Itoa(harness.Port(t))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:"+port)
	harness.Check(t, err)
	defer listener.Close()

	out, err := stack.Run(exec.CommandContext(t.Context(), demoBinary(t), "-port", port))
	if err == nil || !strings.Contains(out, "port "+port+" is not free") || !strings.Contains(out, "DEMO_PORT=") {
		t.Errorf("got %v and:\n%s", err, out)
	}
}
