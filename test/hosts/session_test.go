package hosts

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// A session is a running host, seen from where its model sits.
type session interface {
	// first returns what the model is given before it has said anything.
	first() turn
	// call has the host call a tool, and returns the result as the model gets it.
	call(tool, arguments string) string
	// end lets the host finish, and checks that it does so cleanly.
	end()
}

// A conversation is the session of a host that talks to a model.
type conversation struct {
	t       *testing.T
	model   *model
	host    *stack.Child
	opening turn
	calls   int
}

func converse(api dialect, start func(*home, target) *exec.Cmd) func(*home, target) session {
	return func(h *home, to target) session {
		c := &conversation{t: h.t, model: newModel(h.t, api)}
		to.modelURL = c.model.url
		c.host = spawn(h, start(h, to))
		c.opening = c.await()
		return c
	}
}

func spawn(h *home, cmd *exec.Cmd) *stack.Child {
	log, err := os.Create(filepath.Join(h.dir, "host.log"))
	harness.Check(h.t, err)
	cmd.Stdout, cmd.Stderr = log, log
	// A launcher passes an interrupt on to the program that it started.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 10 * time.Second
	host, err := stack.Spawn(cmd)
	harness.Check(h.t, err)
	h.t.Cleanup(func() {
		<-host.Exited
		_ = log.Close()
		if text, _ := os.ReadFile(log.Name()); h.t.Failed() {
			h.t.Logf("the host's output ends:\n%s", stack.Tail(string(text)))
		}
	})
	return host
}

func (c *conversation) await() turn {
	c.t.Helper()
	select {
	case sent := <-c.model.turns:
		return sent
	case <-c.host.Exited:
		c.t.Fatalf("the host ended before the model had finished: %v", c.host.Wait())
	case <-time.After(harness.Patience):
		c.t.Fatal("the host sent its model no request that has our tools")
	}
	return turn{}
}

func (c *conversation) first() turn { return c.opening }

func (c *conversation) call(tool, arguments string) string {
	c.t.Helper()
	c.calls++
	c.model.moves <- move{id: "call_" + strconv.Itoa(c.calls), tool: tool, arguments: arguments}
	return c.await().result
}

func (c *conversation) end() {
	c.model.moves <- move{}
	select {
	case <-c.host.Exited:
		harness.Check(c.t, c.host.Wait())
	case <-time.After(harness.Patience):
		c.t.Fatal("the host did not end")
	}
}

// A scripting is the session of Codex with one of its own models, which reach tools by writing scripts.
type scripting struct{ session }

func script(h *home, to target) session {
	return scripting{converse(openAIScripts{}, startCodex("gpt-6-sol"))(h, to)}
}

func (s scripting) first() turn {
	const find = `text(ALL_TOOLS.filter((tool) => /^mcp__app__(query_class|update_object|add_up)$/.test(tool.name))` +
		`.map((tool) => tool.description).join("\n"))`
	declared := s.session.call("exec", find)
	return turn{body: declared, typeScript: declared}
}

// call prints the whole reply, with both copies of the result, as a careless script would.
func (s scripting) call(tool, arguments string) string {
	printed := s.session.call("exec", "text(await tools.mcp__app__"+tool+"("+arguments+"))")
	reply := jsonIn(printed)
	if !reply.Exists() {
		return printed
	}
	return textOf(reply.Get("content"))
}

// jsonIn returns the object inside what a host puts around a result, or nothing unless it is whole.
func jsonIn(text string) gjson.Result {
	start, end := strings.Index(text, "{"), strings.LastIndex(text, "}")
	if start < 0 || end < start || !gjson.Valid(text[start:end+1]) {
		return gjson.Result{}
	}
	return gjson.Parse(text[start : end+1])
}

// An inspection is the session of Inspector, which has no model and prints what one would get.
type inspection struct {
	home *home
	to   target
}

func inspect(h *home, to target) session { return inspection{h, to} }

func (i inspection) first() turn {
	sent := turn{schemas: map[string]gjson.Result{}}
	for _, tool := range gjson.Get(runInspector(i.home, i.to, "--method", "tools/list"), "tools").Array() {
		sent.schemas[tool.Get("name").Str] = tool.Get("inputSchema")
	}
	sent.body = runInspector(i.home, i.to, "--method", "initialize")
	return sent
}

func (i inspection) call(tool, arguments string) string {
	printed := runInspector(i.home, i.to, "--method", "tools/call", "--tool-name", tool, "--tool-args-json", arguments)
	return textOf(gjson.Get(printed, "content"))
}

func (inspection) end() {}
