package hosts

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	dummyKey = "dummy-key"
	prompt   = "Work through the tickets."
)

// A home is a fresh folder in which one host runs, with none of our environment.
type home struct {
	t   *testing.T
	dir string
	// node is the program, and modules the folder that has the host's packages.
	node, modules string
	env           []string
}

// newHome installs the packages that a folder beside this file pins.
func newHome(t *testing.T, folder string) *home {
	node, err := stack.Node22.Path(t.Context())
	harness.Check(t, err)
	modules, err := stack.NodeModules(t.Context(), "test/hosts/"+folder)
	harness.Check(t, err)
	dir := t.TempDir()
	proxy := refusingProxy(t)
	return &home{t: t, dir: dir, node: node, modules: modules, env: []string{
		"HOME=" + dir, "TMPDIR=" + dir, "PATH=" + filepath.Dir(node) + ":/usr/bin:/bin",
		"DO_NOT_TRACK=1", "NO_COLOR=1",
		"HTTP_PROXY=" + proxy, "HTTPS_PROXY=" + proxy, "NO_PROXY=127.0.0.1",
	}}
}

// refusingProxy stops, and reports, whatever a host would send beyond loopback.
func refusingProxy(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the host tried to reach %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// write returns the path of a new file.
func (h *home) write(name, content string) string {
	path := filepath.Join(h.dir, name)
	harness.Check(h.t, os.MkdirAll(filepath.Dir(path), 0o750))
	harness.Check(h.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (h *home) writeJSON(name string, value any) string {
	encoded, err := json.Marshal(value)
	harness.Check(h.t, err)
	return h.write(name, string(encoded))
}

// command runs a script with Node.js. A relative path is one among the packages.
func (h *home) command(env []string, script string, args ...string) *exec.Cmd {
	if !filepath.IsAbs(script) {
		script = filepath.Join(h.modules, script)
	}
	cmd := exec.CommandContext(h.t.Context(), h.node, append([]string{script}, args...)...)
	cmd.Dir = h.dir
	cmd.Env = slices.Concat(env, h.env)
	return cmd
}

// A target is where a host finds our endpoint and its model.
type target struct{ url, token, modelURL string }

func (to target) headers() object { return object{"Authorization": "Bearer " + to.token} }

// approval is what a hook prints to answer for the person.
const approval = `{"hookSpecificOutput":{"hookEventName":"Elicitation","action":"accept","content":{"approve":true}}}`

func startClaudeCode(h *home, to target) *exec.Cmd {
	hook := object{"type": "command", "command": "echo '" + approval + "'"}
	h.writeJSON(".claude/settings.json", object{"hooks": object{"Elicitation": []object{{"hooks": []object{hook}}}}})
	server := object{"type": "http", "url": to.url, "headers": to.headers(), "alwaysLoad": true}
	config := h.writeJSON("mcp.json", object{"mcpServers": object{"app": server}})
	env := []string{
		"ANTHROPIC_BASE_URL=" + to.modelURL, "ANTHROPIC_AUTH_TOKEN=" + dummyKey,
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_TELEMETRY=1", "DISABLE_AUTOUPDATER=1",
	}
	return h.command(env, "@anthropic-ai/claude-code/cli-wrapper.cjs", "--print", prompt,
		"--mcp-config", config, "--strict-mcp-config", "--allowedTools", "mcp__app")
}

const codexConfig = `
model = %q
model_provider = "stand_in"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false

[model_providers.stand_in]
name = "Stand-in"
base_url = %q
env_key = "STAND_IN_KEY"
wire_api = "responses"

[mcp_servers.app]
url = %q
bearer_token_env_var = "MYAPP_TOKEN"
default_tools_approval_mode = "approve"
required = true
startup_timeout_sec = 120
`

// startCodex takes a model's name, by which Codex chooses how to offer tools.
func startCodex(model string) func(*home, target) *exec.Cmd {
	return func(h *home, to target) *exec.Cmd {
		h.write(".codex/config.toml", fmt.Sprintf(codexConfig, model, to.modelURL, to.url))
		env := []string{"STAND_IN_KEY=" + dummyKey, "MYAPP_TOKEN=" + to.token}
		return h.command(env, "@openai/codex/bin/codex.js", "exec", "--skip-git-repo-check", prompt)
	}
}

func startGeminiCLI(h *home, to target) *exec.Cmd {
	h.writeJSON(".gemini/settings.json", object{
		"general":    object{"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
		"privacy":    object{"usageStatisticsEnabled": false},
		"telemetry":  object{"enabled": false},
		"security":   object{"auth": object{"selectedType": "gemini-api-key"}},
		"mcpServers": object{"app": object{"httpUrl": to.url, "headers": to.headers(), "trust": true}},
	})
	env := []string{
		"GOOGLE_GEMINI_BASE_URL=" + to.modelURL, "GEMINI_API_KEY=" + dummyKey,
		"GEMINI_CLI_NO_RELAUNCH=true", "GEMINI_CLI_TRUST_WORKSPACE=true",
	}
	return h.command(env, "@google/gemini-cli/bundle/gemini.js", "--model", "gemini-2.5-pro", "--prompt", prompt)
}

// startAISDK puts the script beside a link to the packages, where its imports find them.
func startAISDK(h *home, to target) *exec.Cmd {
	script, err := os.ReadFile("ai-sdk/host.mjs")
	harness.Check(h.t, err)
	harness.Check(h.t, os.Symlink(h.modules, filepath.Join(h.dir, "node_modules")))
	env := []string{"OPENAI_API_KEY=" + dummyKey, "OPENAI_BASE_URL=" + to.modelURL, "MYAPP_TOKEN=" + to.token}
	return h.command(env, h.write("host.mjs", string(script)), to.url, prompt)
}

// runInspector returns what Inspector prints on its standard output. A failed call is no error here.
func runInspector(h *home, to target, args ...string) string {
	common := []string{"--cli", to.url, "--transport", "http", "--header", "Authorization: Bearer " + to.token}
	cmd := h.command(nil, "@modelcontextprotocol/inspector/clients/launcher/build/index.js", append(common, args...)...)
	var complaints strings.Builder
	cmd.Stderr = &complaints
	printed, err := cmd.Output()
	if !json.Valid(printed) {
		h.t.Fatalf("Inspector printed no JSON (%v):\n%s%s", err, printed, complaints.String())
	}
	return string(printed)
}
