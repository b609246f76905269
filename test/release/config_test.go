package release

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// releasedCaddyfiles says where in a checkout each recorded Caddyfile comes from.
var releasedCaddyfiles = map[string]string{
	"example":      "Caddyfile.example",
	"demo":         "dev/helpdesk/Caddyfile",
	"every_option": "caddymodule/testdata/every_option.caddyfile",
}

// configEnv holds the variables that those name.
var configEnv = []string{
	"PORT=8642",
	"PARSE_SERVER_URL=http://127.0.0.1:1337/parse",
	"PARSE_LIVE_QUERY_URL=ws://127.0.0.1:1337/parse",
	"EMBEDDER_URL=http://127.0.0.1:11434/v1",
	"PARSE_MASTER_KEY=master", "MASTER_KEY=master", "PARSE_CLIENT_KEY=client",
	"EMBED_KEY=embed", "RERANK_KEY=rerank", "REDIS_PASSWORD=redis",
	"SECRET=a-secret-of-more-than-thirty-two-characters",
	"ANALYST_TOKEN=the-token-of-the-analyst",
	"ONE=the-first-token-of-two", "TWO=the-second-token-of-two", "SUPPORT=the-token-of-support",
}

var (
	// testOnlyModules are those that only the tests of caddymodule register.
	testOnlyModules = regexp.MustCompile(`(?m)^\s*(tool|prompt) sample\n`)
	serverAddress   = regexp.MustCompile(`127\.0\.0\.1:(1337|6379|11434)|id\.example\.com`)
)

func TestAReleasesCaddyfilesAdaptToTheSameJSONWhichStillLoads(t *testing.T) {
	forEachRelease(t, func(t *testing.T, folder string) {
		caddyfiles, err := filepath.Glob(filepath.Join(folder, configFolder, "*.caddyfile"))
		if err != nil || len(caddyfiles) == 0 {
			t.Fatalf("%s has no Caddyfiles (%v)", folder, err)
		}
		for _, caddyfile := range caddyfiles {
			t.Run(filepath.Base(caddyfile), func(t *testing.T) {
				released := readFile(t, strings.TrimSuffix(caddyfile, ".caddyfile")+".json")
				if got := adapt(t, harness.CaddyBinary(t), caddyfile); canonical(t, got) != canonical(t, released) {
					t.Errorf("it adapts to other JSON than it did:\n%s", got)
				}
				validate(t, harness.CaddyBinary(t), released)
			})
		}
	})
}

func recordConfigs(t *testing.T, binary, checkout, folder string) {
	t.Helper()
	for name, path := range releasedCaddyfiles {
		caddyfile := filepath.Join(folder, name+".caddyfile")
		writeFile(t, testOnlyModules.ReplaceAll(readFile(t, checkout, path), nil), caddyfile)
		config := adapt(t, binary, caddyfile)
		validate(t, binary, config)
		writeFile(t, config, folder, name+".json")
	}
}

func adapt(t *testing.T, binary, caddyfile string) []byte {
	t.Helper()
	return run(t, binary, configEnv, "adapt", "--pretty", "--adapter", "caddyfile", "--config", caddyfile)
}

// validate provisions a JSON config, with files and an unused port of the test's own for those it names.
func validate(t *testing.T, binary string, config []byte) {
	t.Helper()
	dir := t.TempDir()
	for path, content := range map[string][]byte{"/run/secrets/rest": []byte("rest"), "/etc/ssl/redis.pem": anyCA()} {
		own := filepath.Join(dir, filepath.Base(path))
		writeFile(t, content, own)
		config = bytes.ReplaceAll(config, []byte(path), []byte(filepath.ToSlash(own)))
	}
	unused := fmt.Sprintf("127.0.0.1:%d", harness.Port(t))
	writeFile(t, serverAddress.ReplaceAll(config, []byte(unused)), dir, "caddy.json")

	uri := "mongodb://" + unused + "/app"
	env := append([]string{"PARSE_MONGO_URI=" + uri, "MONGO_URI=" + uri, "MONGO_WRITE_URI=" + uri}, configEnv...)
	run(t, binary, env, "validate", "--config", filepath.Join(dir, "caddy.json"))
}

func anyCA() []byte {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

// canonical sorts the keys of objects, whose order means nothing.
func canonical(t *testing.T, config []byte) string {
	t.Helper()
	var value any
	harness.Check(t, json.Unmarshal(config, &value))
	sorted, err := json.Marshal(value)
	harness.Check(t, err)
	return string(sorted)
}
