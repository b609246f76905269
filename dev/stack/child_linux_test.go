package stack_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// The test runs itself again, as the parent to be killed.
func TestAServerDiesWithItsKilledParent(t *testing.T) {
	if os.Getenv("STACK_TEST_PARENT") != "" {
		mongo, err := stack.StartMongo(t.Context(), stack.MongoOptions{})
		harness.Check(t, err)
		fmt.Println(mongo.Addr)
		<-mongo.Exited()
		return
	}
	cache, err := stack.CacheDir()
	harness.Check(t, err)
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "STACK_TEST_PARENT=1", "TMPDIR="+t.TempDir(), "PARSE_MCP_CACHE="+cache)
	stdout, err := parent.StdoutPipe()
	harness.Check(t, err)
	child, err := stack.Spawn(parent)
	harness.Check(t, err)
	addr, err := bufio.NewReader(stdout).ReadString('\n')
	harness.Check(t, err)
	port, err := strconv.Atoi(strings.TrimSpace(strings.TrimPrefix(addr, "127.0.0.1:")))
	harness.Check(t, err)
	if stack.CheckPort(t.Context(), port) == nil {
		t.Fatal("the server is not listening")
	}

	harness.Check(t, child.Kill())
	<-child.Exited
	harness.Eventually(t, "the server to release its port", func() bool {
		return stack.CheckPort(t.Context(), port) == nil
	})
}
