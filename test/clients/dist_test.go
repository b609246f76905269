package clients

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/helpdesk"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestTheReleaseArchiveServesFromAnotherFolder(t *testing.T) {
	const version = "v9.8.7"
	root, err := stack.Root()
	harness.Check(t, err)
	dist, elsewhere := t.TempDir(), t.TempDir()
	target := runtime.GOOS + "/" + runtime.GOARCH
	run(t, root, "go", "run", "-trimpath", "./dev/dist", "-version", version, "-output", dist, target)

	folder := "caddy-parse-mcp_" + version + "_" + runtime.GOOS + "_" + runtime.GOARCH
	archive, err := os.ReadFile(filepath.Join(dist, folder+".tar.gz"))
	harness.Check(t, err)
	checksums, _ := os.ReadFile(filepath.Join(dist, "checksums.txt"))
	if string(checksums) != fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), folder) {
		t.Errorf("checksums.txt is not that of the archive: %s", checksums)
	}
	run(t, elsewhere, "tar", "-xzf", filepath.Join(dist, folder+".tar.gz"))

	d := sharedDemo(t)
	binary := filepath.Join(elsewhere, folder, "caddy")
	url := harness.StartCaddyBinary(t, binary, helpdesk.Caddyfile, d.Env...).URL + "/mcp"
	d.checkTwoTenants(t, connectGo(url, harness.SDKOptions{}))
	got := harness.Connect(t, url, harness.SDKOptions{Token: d.AnalystToken}).InitializeResult().ServerInfo.Version
	if got != version {
		t.Errorf("serverInfo has the version %q, want %s", got, version)
	}
}
