package clients

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// The suite's other scenarios call tools, prompts and resources that only its sample server has.
var fixtureFreeScenarios = []string{
	"server-initialize", "ping", "logging-set-level", "tools-list", "resources-list", "prompts-list",
	"server-sse-multiple-streams", "dns-rebinding-protection",
}

// A scenario that makes no check also exits with 0.
var someChecksPassed = regexp.MustCompile(`Passed: [1-9]\d*/\d+, 0 failed`)

func TestConformanceSuite(t *testing.T) {
	node, err := stack.Node22.Path(t.Context())
	harness.Check(t, err)
	modules, err := stack.NodeModules(t.Context(), harness.JSPackages)
	harness.Check(t, err)
	suite := filepath.Join(modules, "@modelcontextprotocol", "conformance", "dist", "index.js")

	// The suite cannot send a token, so Caddy adds one. The site takes any Host, so that it is the
	// handler that has to refuse a rebound one.
	d := sharedDemo(t)
	caddyfile := caddyfileWithSite(t,
		"http://:{$PORT} {\nrequest_header Authorization `Bearer "+d.Acme.Staff.SessionToken+"`")
	caddyfile = strings.Replace(caddyfile, "parse_mcp /mcp {",
		"parse_mcp /mcp {\npublic_url http://127.0.0.1:{$PORT}/mcp", 1)
	url := d.serve(t, caddyfile).URL + "/mcp"

	for _, scenario := range fixtureFreeScenarios {
		t.Run(scenario, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), node, suite, "server", "--url", url, "--scenario", scenario)
			cmd.Dir = t.TempDir()
			out, err := stack.Run(cmd)
			harness.Check(t, err)
			if !someChecksPassed.MatchString(out) {
				t.Errorf("no check passed:\n%s", out)
			}
		})
	}
}
