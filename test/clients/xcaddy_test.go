package clients

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/helpdesk"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// The clone holds what is committed, so this also finds a file that was never added.
func TestXcaddyBuildsAWorkingCaddyFromAFreshClone(t *testing.T) {
	root, err := stack.Root()
	harness.Check(t, err)
	clone, elsewhere := t.TempDir(), t.TempDir()
	run(t, root, "git", "clone", "--quiet", ".", clone)
	xcaddy := filepath.Join(elsewhere, stack.Executable("xcaddy"))
	run(t, root, "go", "build", "-trimpath", "-o", xcaddy, "github.com/caddyserver/xcaddy/cmd/xcaddy")
	caddyVersion := run(t, root, "go", "list", "-m", "-f", "{{.Version}}", "github.com/caddyserver/caddy/v2")

	run(t, elsewhere, xcaddy, "build", caddyVersion, "--with", "github.com/parse-mcp/caddy-parse-mcp@v0.0.0="+clone)

	d := sharedDemo(t)
	binary := filepath.Join(elsewhere, stack.Executable("caddy"))
	url := harness.StartCaddyBinary(t, binary, helpdesk.Caddyfile, d.Env...).URL + "/mcp"
	for _, version := range bothEras {
		t.Run("Go "+version, func(t *testing.T) {
			d.checkTwoTenants(t, connectGo(url, harness.SDKOptions{Version: version}))
		})
		t.Run("TypeScript "+version, func(t *testing.T) {
			d.checkTwoTenants(t, connectJS(url, harness.JSOptions{Client: harness.TypeScriptV2, Version: version}))
		})
	}
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	// With -trimpath, this lets the build tools share the compiled packages of what they build.
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := stack.Run(cmd)
	harness.Check(t, err)
	return strings.TrimSpace(out)
}
