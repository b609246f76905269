// Package oracle checks the product's promise on generated apps: that a read gives what Parse
// Server gives, and that no reply depends on data outside the caller's view. The guarded files do
// the same on apps with triggers. What it expects comes from Parse Server and from its own code, and
// never from the product's.
package oracle

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var (
	firstSeed   = flag.Uint64("seed", 1, "the seed of the first generated app")
	comparisons = flag.Int("comparisons", defaultComparisons, "how many replies each test compares")
)

const (
	defaultComparisons = 2400
	// maxFindings ends a failing run while its output can still be read.
	maxFindings = 10
)

func TestMain(m *testing.M) { harness.Main(m) }

type object = stack.Object

// serverOptions is what only Parse Server's configuration says about protected fields.
type serverOptions struct {
	protected      map[string]map[string][]string
	protectOwnUser bool
}

// server is a Parse Server that holds one generated app at a time.
type server struct {
	*harness.App
	serverOptions
	db *mongo.Database
}

var servers = []func(testing.TB) *server{
	sharedServer(serverOptions{protected: map[string]map[string][]string{
		"Alpha": {"*": {"score"}},
		"Beta":  {"authenticated": {"name", "code"}, "role:r1": {"code"}},
	}}),
	sharedServer(serverOptions{protectOwnUser: true, protected: map[string]map[string][]string{
		userClass: {"*": {"score"}},
		"Gamma":   {"userField:owner": {}},
	}}),
}

func sharedServer(opts serverOptions) func(testing.TB) *server {
	return harness.Shared(func(tb testing.TB) *server {
		database := "oracle_" + fmt.Sprint(opts.protectOwnUser)
		app := harness.NewApp(tb, stack.ParseOptions{
			DatabaseURI: harness.SharedMongo(tb).URI(database),
			Extra: object{
				"silent":                     true,
				"protectedFields":            opts.protected,
				"protectedFieldsOwnerExempt": !opts.protectOwnUser,
			},
		})
		client, err := mongo.Connect(options.Client().ApplyURI(app.DatabaseURI))
		harness.Check(tb, err)
		tb.Cleanup(func() { _ = client.Disconnect(context.Background()) })
		return &server{app, opts, client.Database(database)}
	})
}

// eachSeed tests enough seeds for the comparisons asked for. A seed decides its server, and the
// servers work side by side.
func eachSeed[S any](
	t *testing.T, servers []func(testing.TB) S, perSeed int, counts *tally, test func(*testing.T, S, uint64),
) {
	end := *firstSeed + uint64(max(*comparisons+perSeed-1, 0)/perSeed) //nolint:gosec // It is not negative.
	t.Run("servers", func(t *testing.T) {
		for i, shared := range servers {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				t.Parallel()
				for seed := *firstSeed; seed < end && counts.of(finding) < maxFindings; seed++ {
					if seed%uint64(len(servers)) == uint64(i) { //nolint:gosec // An index is not negative.
						test(t, shared(t), seed)
					}
				}
			})
		}
	})
	t.Log(counts)
}

// finding counts failed comparisons, and starts their messages, which dev/knockouts looks for.
const finding = "FINDING"

// tally counts outcomes by name.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func newTally() *tally { return &tally{counts: map[string]int{}} }

func (c *tally) add(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts[name]++
}

func (c *tally) of(name string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counts[name]
}

func (c *tally) String() string {
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(c.counts)) {
		fmt.Fprintf(&lines, "\n%7d  %s", c.counts[name], name)
	}
	return lines.String()
}

// atLeast keeps a test from passing on cases that prove nothing. A short run, such as the replay
// of one seed, cannot be held to it.
func (c *tally) atLeast(t *testing.T, name string, want int) {
	t.Helper()
	if got := c.of(name); got < want && *comparisons >= defaultComparisons && c.of(finding) == 0 {
		t.Errorf("the generator is too weak: %q happened %d times, want at least %d", name, got, want)
	}
}
