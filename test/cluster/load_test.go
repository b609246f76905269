package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	loadInterval = 25 * time.Millisecond
	maxInFlight  = 24
	retryPause   = 100 * time.Millisecond
)

// A trial runs checks and judges each outcome.
type trial struct {
	*cluster
	t      *testing.T
	writes ledger
	checks []check
	// slack is how long a call may take beyond its tool's timeout.
	slack time.Duration

	mu       sync.Mutex
	right    int
	failures map[string]int
	slowest  time.Duration
}

func (c *cluster) newTrial(t *testing.T, slack time.Duration) *trial {
	tr := &trial{cluster: c, t: t, slack: slack, failures: map[string]int{}}
	tr.checks = allChecks(&tr.writes)
	return tr
}

func (tr *trial) named(name string) check {
	return tr.checks[slices.IndexFunc(tr.checks, func(c check) bool { return c.name == name })]
}

var address = regexp.MustCompile(`127\.0\.0\.1:\d+`)

// try returns the check's error, having failed the test for one that no fault excuses.
func (tr *trial) try(c check, n *tenant, caddy *harness.Caddy) error {
	ctx, cancel := context.WithTimeout(tr.t.Context(), c.timeout+tr.slack)
	defer cancel()
	started := time.Now()
	err := c.run(ctx, n, n.at(caddy))
	switch {
	case err == nil:
	case ctx.Err() != nil:
		tr.t.Errorf("%s had no answer after %v", c.name, c.timeout+tr.slack)
	case !blamesTheFault(err), tr.revealsSomething(err.Error(), n):
		tr.t.Errorf("%s for %s: %v", c.name, n.name, err)
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.slowest = max(tr.slowest, time.Since(started))
	if err == nil {
		tr.right++
	} else {
		tr.failures[address.ReplaceAllString(err.Error(), "…")]++
	}
	return err
}

func (tr *trial) revealsSomething(text string, caller *tenant) bool {
	secrets := []string{hiddenMark, tr.app.MasterKey, tr.valkey.Password, harness.ProviderKey, caller.user.SessionToken}
	for _, n := range tr.tenants {
		if n != caller {
			secrets = append(secrets, n.name)
		}
	}
	return slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(text, secret) })
}

// load sends random checks of random tenants through the balancer. stop waits for those under way.
func (tr *trial) load() (stop func()) {
	ctx, cancel := context.WithCancel(tr.t.Context())
	var calls sync.WaitGroup
	calls.Go(func() {
		random := rand.New(rand.NewPCG(1, 2))
		for slots := make(chan struct{}, maxInFlight); ; time.Sleep(loadInterval) {
			select {
			case <-ctx.Done():
				return
			case slots <- struct{}{}:
			}
			c, n := tr.checks[random.IntN(len(tr.checks))], tr.tenants[random.IntN(len(tr.tenants))]
			calls.Go(func() {
				_ = tr.try(c, n, tr.balancer)
				<-slots
			})
		}
	})
	return func() {
		cancel()
		calls.Wait()
	}
}

// persist repeats something until it succeeds. It may be called from any goroutine.
func (tr *trial) persist(what string, attempt func() error) {
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(retryPause) {
		err := attempt()
		if err == nil || tr.t.Failed() {
			return
		}
		if time.Now().After(deadline) {
			tr.t.Errorf("gave up on %s: %v", what, err)
			return
		}
	}
}

// awaitService returns once every check has succeeded at every entrance, and every watcher has heard
// of a new change. It names what took longest.
func (tr *trial) awaitService(watchers []*watcher) (last string) {
	var mu sync.Mutex
	var pending sync.WaitGroup
	await := func(what string, attempt func() error) {
		pending.Go(func() {
			tr.persist(what, attempt)
			mu.Lock()
			defer mu.Unlock()
			last = what
		})
	}
	for i, caddy := range tr.entrances() {
		for _, c := range tr.checks {
			await(c.name, func() error { return tr.try(c, tr.tenants[i], caddy) })
		}
	}
	for _, w := range watchers {
		await("a stream's update", w.afterPing(tr))
	}
	pending.Wait()
	return last
}

func (tr *trial) summary() string {
	var failed int
	var kinds string
	for _, text := range slices.Sorted(maps.Keys(tr.failures)) {
		failed += tr.failures[text]
		kinds += fmt.Sprintf("\n%6d × %s", tr.failures[text], text)
	}
	return fmt.Sprintf("%d right, %d refused, slowest %.1f s%s", tr.right, failed, tr.slowest.Seconds(), kinds)
}

// A watcher subscribes once, and from then on only reopens its stream, as clients do.
type watcher struct {
	*tenant
	updates atomic.Int64
}

func (c *cluster) watch(t *testing.T, n *tenant) *watcher {
	t.Helper()
	w, session := &watcher{tenant: n}, n.at(c.balancer).InSession(t)
	subscribe(t, session)
	var listening sync.WaitGroup
	t.Cleanup(listening.Wait)
	listening.Go(func() {
		for ctx := t.Context(); ctx.Err() == nil; time.Sleep(retryPause) {
			_, err := send(ctx, session, http.MethodGet, "", func(m harness.Message) {
				if m.Method == updated {
					w.updates.Add(1)
				}
			})
			if !blamesTheFault(err) {
				t.Errorf("the stream of %s was refused: %v", n.name, err)
				return
			}
		}
	})
	return w
}

var errNoUpdate = errors.New("no update came")

// afterPing returns an attempt that makes one change, and succeeds once the watcher has heard since.
func (w *watcher) afterPing(tr *trial) func() error {
	var pinged bool
	var before int64
	return func() error {
		if !pinged {
			before = w.updates.Load()
			if err := w.ping(tr.t.Context(), tr.app); err != nil {
				return err
			}
			pinged = true
		}
		if w.updates.Load() == before {
			return errNoUpdate
		}
		return nil
	}
}
