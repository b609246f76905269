// Package release tests that this checkout still reads what each release wrote, and still takes what
// it took. Each folder of testdata was recorded from a release's own code, and is never edited.
//
// It knows the product only as a Caddy binary, so that no change of internal names can alter it.
package release

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// The files of a recording.
const (
	deploymentFile = "deployment.caddyfile"
	storageFolder  = "storage"
	databaseFolder = "mongodb"
	storeFile      = "store.json"
	clientsFile    = "clients.json"
	surfaceFile    = "surface.json"
	configFolder   = "config"
)

func TestMain(m *testing.M) { harness.Main(m) }

// forEachRelease runs a subtest with the folder of each recording.
func forEachRelease(t *testing.T, test func(t *testing.T, folder string)) {
	t.Helper()
	releases, err := os.ReadDir("testdata")
	harness.Check(t, err)
	for _, release := range releases {
		t.Run(release.Name(), func(t *testing.T) { test(t, filepath.Join("testdata", release.Name())) })
	}
}

func readFile(tb testing.TB, path ...string) []byte {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	harness.Check(tb, err)
	return data
}

func writeFile(tb testing.TB, data []byte, path ...string) {
	tb.Helper()
	file := filepath.Join(path...)
	harness.Check(tb, os.MkdirAll(filepath.Dir(file), 0o750))
	harness.Check(tb, os.WriteFile(file, data, 0o600))
}

func readJSON[T any](tb testing.TB, path ...string) T {
	tb.Helper()
	var value T
	harness.Check(tb, json.Unmarshal(readFile(tb, path...), &value))
	return value
}

func writeJSON(tb testing.TB, value any, path ...string) {
	tb.Helper()
	data, err := json.MarshalIndent(value, "", "\t")
	harness.Check(tb, err)
	writeFile(tb, append(data, '\n'), path...)
}
