package harness

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

// JSPackages is the folder of the checkout whose package.json lists the JavaScript clients.
const JSPackages = "test/clients/js"

// The JavaScript clients.
const (
	TypeScriptV2 = "v2" // @modelcontextprotocol/client
	TypeScriptV1 = "v1" // @modelcontextprotocol/sdk
	MCPRemote    = "mcp-remote"
)

// JSOptions configures ConnectJS.
type JSOptions struct {
	// Client is TypeScriptV2, TypeScriptV1 or MCPRemote.
	Client string `json:"client"`
	URL    string `json:"url"`
	Token  string `json:"token"`
	// Version, if set, is the protocol version that the client must arrive at.
	// TypeScriptV2 tries 2026-07-28 only if it is named here. MCPRemote does not tell its version.
	Version string `json:"version,omitempty"`
	// Elicit is the answer to every elicitation: accept, decline or cancel. Empty offers none.
	Elicit string `json:"elicit,omitempty"`
	// SignIn, with no Token, is called with the address that the client would open in a browser.
	SignIn func(url string) `json:"-"`
}

// JSClient is a connected JavaScript MCP client, in a process of its own.
type JSClient struct {
	// Events are the notifications and elicitations that the client has received.
	Events chan Message

	stdin   io.Writer
	replies chan driverLine
}

type driverLine struct {
	Result json.RawMessage
	Error  string
	Event  *Message
}

// ConnectJS connects a JavaScript client to an MCP endpoint until the test ends.
func ConnectJS(tb testing.TB, opts JSOptions) *JSClient {
	tb.Helper()
	c := StartJS(tb, stack.Node, "driver.mjs", opts)
	if opts.SignIn != nil {
		opts.SignIn(c.awaitAddress(tb))
	}
	var connected struct{ Version string }
	c.await(tb, "connect", &connected)
	if opts.Version != "" && connected.Version != opts.Version {
		tb.Fatalf("want protocol %s, got %q", opts.Version, connected.Version)
	}
	return c
}

func (c *JSClient) awaitAddress(tb testing.TB) string {
	tb.Helper()
	var open struct{ URL string }
	select {
	case event := <-c.Events:
		Check(tb, json.Unmarshal(event.Params, &open))
	case reply := <-c.replies:
		tb.Fatalf("the client asked for no sign-in: %s%s", reply.Result, reply.Error)
	case <-time.After(Patience):
		tb.Fatal("the client asked for no sign-in")
	}
	return open.URL
}

// StartJS runs a script of JSPackages that takes calls through lines.mjs, until the test ends.
func StartJS(tb testing.TB, node stack.Program, script string, opts any) *JSClient {
	tb.Helper()
	cmd := driverCommand(tb, node, script, opts)
	stdin, err := cmd.StdinPipe()
	Check(tb, err)
	stdout, stdoutWriter := io.Pipe()
	log, err := os.Create(filepath.Join(cmd.Dir, "driver.log"))
	Check(tb, err)
	cmd.Stdout, cmd.Stderr = stdoutWriter, log
	cmd.Cancel, cmd.WaitDelay = stdin.Close, 10*time.Second // The driver closes its client when its input ends.
	driver, err := stack.Spawn(cmd)
	Check(tb, err)

	c := &JSClient{Events: make(chan Message, 1000), stdin: stdin, replies: make(chan driverLine, 1)}
	go func() {
		<-driver.Exited
		_ = stdoutWriter.Close()
	}()
	go c.read(stdout)
	tb.Cleanup(func() {
		<-driver.Exited
		_ = log.Close()
		if text, _ := os.ReadFile(log.Name()); tb.Failed() && len(text) > 0 {
			tb.Logf("the client's log ends:\n%s", stack.Tail(string(text)))
		}
	})
	return c
}

// driverCommand puts the driver beside a link to the cached packages, where its imports find them.
func driverCommand(tb testing.TB, program stack.Program, script string, opts any) *exec.Cmd {
	tb.Helper()
	node, err := program.Path(tb.Context())
	Check(tb, err)
	modules, err := stack.NodeModules(tb.Context(), JSPackages)
	Check(tb, err)
	root, err := stack.Root()
	Check(tb, err)
	dir := tb.TempDir()
	Check(tb, os.Symlink(modules, filepath.Join(dir, "node_modules")))
	for _, name := range []string{script, "lines.mjs", "signin.mjs"} {
		text, err := os.ReadFile(filepath.Join(root, JSPackages, name))
		Check(tb, err)
		Check(tb, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}

	cmd := exec.CommandContext(tb.Context(), node, script, string(toJSON(tb, opts)))
	cmd.Dir = dir
	return cmd
}

func (c *JSClient) read(stdout *io.PipeReader) {
	defer close(c.replies)
	defer stdout.Close()
	for decoder := json.NewDecoder(stdout); ; {
		var line driverLine
		if decoder.Decode(&line) != nil {
			return
		}
		if line.Event != nil {
			c.Events <- *line.Event
		} else {
			c.replies <- line
		}
	}
}

func (c *JSClient) await(tb testing.TB, method string, into any) {
	tb.Helper()
	select {
	case reply, ok := <-c.replies:
		if !ok {
			tb.Fatalf("%s: the client exited", method)
		}
		if reply.Error != "" {
			tb.Fatalf("%s: %s", method, reply.Error)
		}
		if into != nil {
			Check(tb, json.Unmarshal(reply.Result, into))
		}
	case <-time.After(Patience):
		tb.Fatalf("%s: the client did not answer", method)
	}
}

// Invoke calls any method of the client, such as listTools, and decodes its result unless into is nil.
// An exception ends the test.
func (c *JSClient) Invoke(tb testing.TB, into any, method string, args ...any) {
	tb.Helper()
	Check(tb, json.NewEncoder(c.stdin).Encode(struct {
		Method string `json:"method"`
		Args   []any  `json:"args"`
	}{method, args}))
	c.await(tb, method, into)
}

// Tools returns the names of the listed tools.
func (c *JSClient) Tools(tb testing.TB) []string {
	tb.Helper()
	var list toolList
	c.Invoke(tb, &list, "listTools")
	return list.names()
}

// Call calls a tool, with arguments as for Caller.RPC.
func (c *JSClient) Call(tb testing.TB, tool string, args any) Result {
	tb.Helper()
	var result Result
	c.Invoke(tb, &result, "callTool", toolCall{tool, toJSON(tb, args)})
	return result
}
