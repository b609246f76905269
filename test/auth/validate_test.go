package auth_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^[ \t]*```(\\w*)\n(.*?)^[ \t]*```")
	variable    = regexp.MustCompile(`\{(?:env\.|\$)(\w+)\}`)
	secretFile  = regexp.MustCompile(`\{file\.[^}]+\}`)
	firstWord   = regexp.MustCompile(`(?m)^\s*([^#\s]+)`)
	optionName  = regexp.MustCompile(`^[a-z_]+$`)
)

// validate runs "caddy validate", which provisions a config and starts nothing, so that it
// contacts no certificate authority. The config gets sample values for its variables and files.
func validate(t *testing.T, name, config string) (string, error) {
	t.Helper()
	dir, sample := t.TempDir(), strings.Repeat("s", 32)
	var env []string
	for _, match := range variable.FindAllStringSubmatch(config, -1) {
		value := sample
		switch key := match[1]; {
		case strings.Contains(key, "REDIS"):
			value = "redis://127.0.0.1:6379"
		case strings.HasSuffix(key, "_URI"), strings.Contains(key, "MONGO"):
			value = "mongodb://127.0.0.1:27017/app"
		case strings.HasSuffix(key, "_URL"):
			value = "http://127.0.0.1:1337/parse"
		}
		env = append(env, match[1]+"="+value)
	}
	config = secretFile.ReplaceAllLiteralString(config, "{file."+filepath.Join(dir, "secret")+"}")
	harness.Check(t, os.WriteFile(filepath.Join(dir, "secret"), []byte(sample), 0o600))
	harness.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(config), 0o600))
	return harness.RunCaddy(t, env, "validate", "--config", filepath.Join(dir, name))
}

// whole puts a sample that shows only a directive, or only some options, into a site.
func whole(sample string) string {
	if strings.HasPrefix(sample, "# function ") {
		// It is meant to be uncommented.
		sample = strings.ReplaceAll(sample[len("# "):], "\n# ", "\n")
	}
	first := firstWord.FindStringSubmatch(sample)[1]
	if !optionName.MatchString(first) || first == "localhost" {
		return sample
	}
	if !strings.Contains(strings.ReplaceAll(sample, "{parse_mcp.", ""), "parse_mcp") {
		sample = "parse_mcp {\nserver_url http://127.0.0.1:1337/parse\napp_id a\nmaster_key k\n" + sample +
			agent("sample", "auth token sample", "scope public") + "}\n"
	}
	return "mcp.example.com {\n" + sample + "}\n"
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	harness.Check(t, err)
	return string(data)
}

func TestEveryPrintedConfigLoads(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	harness.Check(t, err)
	top, err := filepath.Glob("../../*.md")
	harness.Check(t, err)
	checked := 0
	check := func(source, name, config string) {
		checked++
		if _, err := validate(t, name, config); err != nil {
			t.Errorf("%s:\n%s\n%v", source, config, err)
		}
	}
	check("Caddyfile.example", "Caddyfile", read(t, "../../Caddyfile.example"))
	for _, page := range append(pages, top...) {
		for _, block := range fencedBlock.FindAllStringSubmatch(read(t, page), -1) {
			switch language, text := strings.ToLower(block[1]), block[2]; {
			case language == "caddyfile" || strings.Contains(text, "\tserver_url "):
				check(page, "Caddyfile", whole(text))
			case strings.Contains(text, `"handler": "parse_mcp"`):
				check(page, "caddy.json",
					`{"apps": {"http": {"servers": {"s": {"listen": ["127.0.0.1:8080"], "routes": [{"handle": [`+text+
						`]}]}}}}}`)
			}
		}
	}
	if checked < 5 {
		t.Errorf("found only %d configs", checked)
	}
}

func TestABadCaddyfileFailsWithItsLine(t *testing.T) {
	example := read(t, "../../Caddyfile.example")
	before, after, _ := strings.Cut(example, "tools lean")
	line := fmt.Sprintf("Caddyfile:%d", strings.Count(before, "\n")+1)
	out, err := validate(t, "Caddyfile", before+"tools leen"+after)
	if err == nil || !strings.Contains(out, line) || !strings.Contains(out, "lean") {
		t.Errorf("want a failure that names %s and suggests lean, got: %s", line, out)
	}
}

func TestTheExampleServesAndLogsNoCredential(t *testing.T) {
	const token = "the-analyst-of-the-example"
	d := sharedDesk(t)
	caddy := harness.StartCaddy(t, strings.NewReplacer(
		"mcp.example.com {", "http://127.0.0.1:{$PORT} {", "http://127.0.0.1:1337/parse", d.URL, "helpdesk", d.AppID,
		"fields subject status org assignee", "fields title org", "canonical_filter", "# canonical_filter",
	).Replace(read(t, "../../Caddyfile.example")), "PARSE_MASTER_KEY="+d.MasterKey, "ANALYST_TOKEN="+token)
	c := harness.Caller{URL: caddy.URL + "/mcp"}

	wantTitles(t, c.With("X-Parse-Session-Token", d.ann.SessionToken), "Ticket", "acme")
	c.With("X-MCP-API-Key", token).WantStatus(t, http.StatusOK)
	harness.Eventually(t, "the access log", func() bool { return strings.Count(caddy.Log(), "handled request") == 2 })
	wantAbsent(t, "the log", caddy.Log(), token, d.ann.SessionToken, d.MasterKey)
}
