package commands

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	curl       = stack.Program{
		Name: "curl", Needs: "curl 7.82 or later", Package: "curl",
		Accepts: func(major, minor int) bool { return major > 7 || major == 7 && minor >= 82 },
	}
)

// claudeStandIn prints the address and the header that Claude Code would be given.
const claudeStandIn = `claude() { printf '\n%s %s' "$6" "$8"; }` + "\n"

// The guide's first commands run as printed, with only the reader's own values filled in. The exceptions
// are building Caddy and starting it: the harness does both, on ports of its own.
func TestTheGuideLeadsToAWorkingClient(t *testing.T) {
	l, dir := sharedLibrary(t), t.TempDir()
	guide, err := os.ReadFile("../../docs/guide.md")
	harness.Check(t, err)
	_, section, _ := strings.Cut(string(guide), "### Write a Caddyfile")
	ownValues := strings.NewReplacer(
		"your-master-key", l.MasterKey,
		"http://127.0.0.1:1337/parse", l.URL,
		"myapp", l.AppID,
		"sample-password", password,
	)
	blocks := shellBlock.FindAllStringSubmatch(ownValues.Replace(section), 5)
	setUp, start, ask := blocks[0][1]+blocks[1][1], blocks[2][1], blocks[3][1]+blocks[4][1]
	if !strings.HasPrefix(start, "caddy start") {
		t.Fatalf("the third block does not start Caddy:\n%s", start)
	}
	caddy := harness.CaddyCommand(t, nil)
	harness.Check(t, os.Mkdir(filepath.Join(dir, "bin"), 0o750))
	harness.Check(t, os.Symlink(caddy.Path, filepath.Join(dir, "bin", "caddy")))
	curlPath, err := curl.Path(t.Context())
	harness.Check(t, err)
	path := strings.Join([]string{filepath.Join(dir, "bin"), filepath.Dir(curlPath), os.Getenv("PATH")}, ":")
	shell := func(script string) outcome {
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
		cmd.Dir = dir
		cmd.Env = slices.Concat(caddy.Env, []string{"PATH=" + path})
		printed, err := stack.Run(cmd)
		harness.Check(t, err)
		return outcome{stdout: printed}
	}

	shell(setUp).want(t, 0, "0 faults, 0 warnings", "withheld embedding, supplierApiKey").
		lacks(t, "warn\"", l.MasterKey)
	caddyfile, err := os.ReadFile(filepath.Join(dir, "Caddyfile"))
	harness.Check(t, err)
	onOwnPort := strings.ReplaceAll(string(caddyfile), ":8642", ":{$PORT}")
	running := harness.StartCaddy(t, onOwnPort, "PARSE_MASTER_KEY="+l.MasterKey)
	script := strings.ReplaceAll(claudeStandIn+ask, ":8642", fmt.Sprint(":", running.Port))
	asked := shell(script).want(t, 0, `"name":"Loan"`)
	asked.lacks(t, "AccessToken", "Fine")

	lastLine := asked.stdout[strings.LastIndex(asked.stdout, "\n")+1:]
	url, token, _ := strings.Cut(lastLine, " Authorization: Bearer ")
	for _, kind := range []string{harness.TypeScriptV1, harness.MCPRemote} {
		client := harness.ConnectJS(t, harness.JSOptions{Client: kind, URL: url, Token: token})
		var loans, books struct{ Results []stack.Object }
		client.Call(t, "query_class", `{"class_name": "Loan", "where": {"member": "`+l.ada.ID+`"}}`).Decode(t, &loans)
		client.Call(t, "query_class", `{"class_name": "Book", "limit": 1}`).Decode(t, &books)
		if len(loans.Results) != 1 || len(books.Results) != 1 ||
			books.Results[0]["title"] == nil || books.Results[0]["supplierApiKey"] != nil {
			t.Errorf("%s got the loans %v and the books %v", kind, loans, books)
		}
	}
}
