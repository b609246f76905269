//go:build unix

package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestReadsSearchAndWatchesOutlastElectionsOverTLS(t *testing.T) {
	set, err := stack.StartMongoSet(t.Context())
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, set.Close()) })
	c := &cluster{valkey: harness.NewValkey(t, stack.ValkeyOptions{})}
	c.start(t, set.URI("app"), set.URI("app"))
	var watchers []*watcher
	for _, n := range c.tenants {
		watchers = append(watchers, c.watch(t, n))
	}
	c.newTrial(t, harness.Patience).awaitService(watchers)

	killPrimary := func(ctx context.Context) error {
		primary, err := set.Primary(ctx)
		if err == nil {
			primary.Kill()
		}
		return err
	}
	awaitPrimary := func(ctx context.Context) error {
		_, err := set.Primary(ctx)
		return err
	}
	for _, f := range []fault{
		{"step down", "", set.StepDown, awaitPrimary},
		{"kill", "", killPrimary, awaitPrimary},
	} {
		t.Run(f.name, func(t *testing.T) {
			f.inject(t, c, watchers)
			c.wantNewRowFound(t)
		})
	}
	for _, node := range c.nodes {
		if strings.Contains(node.Log(), "loaded again") {
			t.Error("a change stream was not resumed")
		}
	}
}

// wantNewRowFound needs two change streams: one has the row embedded, and one puts it in each node's index.
func (c *cluster) wantNewRowFound(t *testing.T) {
	title, n := rand.Text(), c.tenants[0]
	id := c.app.Create(t, "Auto", stack.Object{"org": n.name, "title": title, "band": "new"})[0]
	args := fmt.Sprintf(`{"class_name":"Auto","query":%q,"filter":{"band":"new"}}`, title)
	for _, node := range c.nodes {
		harness.Eventually(t, "the new row to be found", func() bool {
			return strings.Contains(n.at(node).Call(t, "semantic_search", args).Text, id)
		})
	}
	harness.Check(t, c.app.Master().Do(t.Context(), "DELETE", "/classes/Auto/"+id, nil, nil))
}
