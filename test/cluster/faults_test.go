//go:build unix

package cluster

import (
	"context"
	"errors"
	"flag"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var (
	full = flag.Bool("full", false,
		"inject every fault, and hold calls and recovery to their time limits; needs an idle machine")
	outage = flag.Duration("outage", 2*time.Second, "the least time that each fault lasts")
)

const (
	recoveryLimit = 5 * time.Second
	// admissionLimit is for what comes before a tool's timeout starts: the credential and the rate limit.
	admissionLimit = 10 * time.Second
	// balancerLimit is the manual's read_timeout, which ends a call to a node that has gone silent.
	balancerLimit = 90 * time.Second
	// supervisorGrace ends a restart with a kill, since Parse Server under load may never finish stopping.
	supervisorGrace = 5 * time.Second
)

var shortForm = []string{
	"parse/kill", "parse/tear", "livequery/drop", "mongodb/stall", "mongodb/tear",
	"valkey/kill", "valkey/cut", "embedder/drop", "node/kill", "config/reload",
}

type fault struct {
	name string
	// witness is a check that the fault must break. A node's faults have none.
	witness    string
	begin, end func(context.Context) error
}

func instantly(step func()) func(context.Context) error {
	return func(context.Context) error {
		step()
		return nil
	}
}

func processFaults(name, witness string, p *stack.Process) []fault {
	return []fault{
		{name + "/kill", witness, instantly(p.Kill), p.Start},
		{name + "/restart", witness, instantly(func() { _ = p.StopWithin(supervisorGrace) }), p.Start},
		{
			name + "/stall", witness, func(context.Context) error { return p.Pause() },
			func(context.Context) error { return p.Resume() },
		},
	}
}

func linkFaults(name, witness string, link *harness.Link) []fault {
	set := func(state harness.LinkState) func(context.Context) error {
		return instantly(func() { link.Set(state) })
	}
	return []fault{
		{name + "/drop", witness, set(harness.LinkDown), set(harness.LinkUp)},
		{name + "/cut", witness, set(harness.LinkCut), set(harness.LinkUp)},
		{name + "/tear", "", set(harness.LinkTearing), set(harness.LinkUp)},
	}
}

// LiveQuery runs in Parse Server's process, and so is killed and stalled with it.
func (c *cluster) faults() []fault {
	reload := func(caddyfile string) func(context.Context) error {
		return func(ctx context.Context) error {
			return errors.Join(c.nodes[0].Reload(ctx, caddyfile), c.nodes[1].Reload(ctx, caddyfile))
		}
	}
	release := make(chan struct{})
	holdEmbeddings := func(http.ResponseWriter, harness.EmbedRequest) bool {
		<-release
		return false
	}
	return slices.Concat(
		processFaults("parse", "get_object Rest", c.app.Process), linkFaults("parse", "get_object Rest", c.toParse),
		linkFaults("livequery", "subscribe", c.toLiveQuery),
		processFaults("mongodb", "get_object Direct", c.mongo.Process),
		linkFaults("mongodb", "get_object Direct", c.toMongo),
		processFaults("valkey", "accept with no session", c.valkey.Process),
		linkFaults("valkey", "accept with no session", c.toValkey),
		linkFaults("embedder", "semantic_search Auto", c.toEmbedder),
		processFaults("node", "", c.nodes[0].Process), linkFaults("node", "", c.toFirstNode),
		[]fault{
			{
				"embedder/stall", "semantic_search Auto",
				instantly(func() { c.embedder.Intercept(holdEmbeddings) }),
				instantly(func() { close(release) }),
			},
			{
				"config/reload", "", reload(strings.Replace(c.caddyfile, "rate_limit 100000", "rate_limit 200000", 1)),
				reload(c.caddyfile),
			},
		})
}

// Without -full, a time limit is only what tells a hang from a slow machine.
func TestFaults(t *testing.T) {
	c := sharedCluster(t)
	var watchers []*watcher
	for _, n := range c.tenants {
		watchers = append(watchers, c.watch(t, n))
	}
	c.newTrial(t, harness.Patience).awaitService(watchers)
	if t.Failed() {
		t.Fatal("the checks fail with no fault")
	}
	for _, f := range c.faults() {
		if *full || slices.Contains(shortForm, f.name) {
			t.Run(f.name, func(t *testing.T) { f.inject(t, c, watchers) })
		}
	}
	for _, node := range c.nodes {
		for _, secret := range []string{
			c.app.MasterKey, c.valkey.Password, harness.ProviderKey, c.tenants[0].user.SessionToken,
		} {
			if strings.Contains(node.Log(), secret) {
				t.Errorf("a node's log has the secret %s", secret)
			}
		}
	}
}

func (f fault) slack() time.Duration {
	switch {
	case !*full:
		return harness.Patience
	case f.name == "node/stall", f.name == "node/cut":
		return balancerLimit
	}
	return admissionLimit
}

func (f fault) inject(t *testing.T, c *cluster, watchers []*watcher) {
	tr := c.newTrial(t, f.slack())
	stopLoad := tr.load()
	defer stopLoad()
	time.Sleep(10 * loadInterval)

	harness.Check(t, f.begin(t.Context()))
	began := time.Now()
	f.observe(tr)
	time.Sleep(*outage - time.Since(began))
	harness.Check(t, f.end(t.Context()))

	ended := time.Now()
	last := tr.awaitService(watchers)
	recovery := time.Since(ended)
	if *full && recovery > recoveryLimit {
		t.Errorf("service resumed after %v", recovery)
	}
	stopLoad()
	made := tr.writes.audit(t, tr.entries(t))
	t.Logf("%s: out for %.0f s; all back in %.1f s, last %s; %d changes made of %d proposed; %s",
		f.name, ended.Sub(began).Seconds(), recovery.Seconds(), last, made, len(tr.writes.writes), tr.summary())
}

var errUnharmed = errors.New("it still succeeds")

// observe shows that a fault bites, and that a caller learns of it while it lasts. A node's fault
// must instead leave the balancer serving.
func (f fault) observe(tr *trial) {
	if strings.HasPrefix(f.name, "node/") {
		tr.persist("service from the other node", func() error {
			ctx, cancel := context.WithTimeout(tr.t.Context(), admissionLimit)
			defer cancel()
			return tr.named("count_objects Auto").run(ctx, tr.tenants[0], tr.tenants[0].at(tr.balancer))
		})
	}
	if f.witness != "" {
		tr.persist(f.witness+" failing", func() error {
			if tr.try(tr.named(f.witness), tr.tenants[0], tr.nodes[1]) == nil {
				return errUnharmed
			}
			return nil
		})
	}
}
