// Package versions tests the releases of Parse Server and MongoDB that are supported, and what is said
// of those that are not. It runs the oldest and the default, or with -all every one.
package versions

import (
	"crypto/rand"
	"flag"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var all = flag.Bool("all", false, "run every version, and not only the oldest and the default")

func TestMain(m *testing.M) { harness.Main(m) }

// pair is a Parse Server on a MongoDB. Its app is started once, for all tests.
type pair struct {
	parse, mongo string
	app          func(testing.TB) *harness.App
}

var (
	oldest = newPair("5.6", "5.0")
	newest = newPair(stack.NewestParse, stack.NewestMongo)
	others = []pair{newPair("6.5", "6.0"), newPair("7.5", "7.0"), newPair("8", "7.0"), newPair("9.12", "8.0")}
)

// maxLimit is the apps' option of that name.
const maxLimit = 70

func newPair(parse, mongo string) pair {
	return pair{parse, mongo, harness.Shared(func(tb testing.TB) *harness.App {
		database := harness.NewMongo(tb, stack.MongoOptions{Version: mongo})
		return newApp(tb, parse, database.URI("app_"+rand.Text()))
	})}
}

func newApp(tb testing.TB, version, databaseURI string) *harness.App {
	tb.Helper()
	return harness.NewApp(tb, stack.ParseOptions{
		Version:          version,
		DatabaseURI:      databaseURI,
		Cloud:            "testdata/triggers.js",
		LiveQueryClasses: []string{"Post"},
		Extra:            map[string]any{"maxLimit": maxLimit},
	})
}

func eachPair(t *testing.T, test func(*testing.T, pair)) {
	t.Helper()
	pairs := []pair{oldest, newest}
	if *all {
		pairs = append(pairs, others...)
	}
	for _, p := range pairs {
		t.Run("parse-"+p.parse+"-mongodb-"+p.mongo, func(t *testing.T) { test(t, p) })
	}
}
