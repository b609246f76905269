package parse

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

const (
	// DefaultTriggerTTL is the default of [Config.TriggerTTL].
	DefaultTriggerTTL = time.Minute
	// minIntrusiveTTL spaces out the probes that run the app's own code, whatever TriggerTTL is.
	minIntrusiveTTL = time.Minute
	// probeRetry is how long a failed probe stands before the next is made.
	probeRetry   = 3 * time.Second
	probeTimeout = 5 * time.Second
	// maxProbedClasses bounds the cache. A class that drops out is probed again.
	maxProbedClasses = 4096
	// pageLimitClass is probed to learn maxLimit and the version. Every app has it, with no find trigger.
	pageLimitClass = "_JobStatus"
)

// Triggers says which find triggers a class has, or must be taken to have.
type Triggers struct {
	Before, After bool
	// Doubt is set if a trigger is assumed and was not seen. It says why, in words for the operator.
	Doubt string
}

// Any reports whether only Parse Server can say which rows and values a caller gets.
func (t Triggers) Any() bool { return t.Before || t.After }

// String completes a sentence for the operator that begins with the class.
func (t Triggers) String() string {
	switch {
	case t.Doubt != "":
		return "may have a find trigger (" + t.Doubt + ")"
	case t.Before && t.After:
		return "has a beforeFind and an afterFind trigger"
	case t.Before:
		return "has a beforeFind trigger"
	case t.After:
		return "has an afterFind trigger"
	}
	return "has no find trigger"
}

// Triggers reports the find triggers of a class. It never fails: what cannot be ruled out is present.
// The answer is no older than [Config.TriggerTTL], or a minute where asking runs a trigger.
func (c *Client) Triggers(ctx context.Context, class string) Triggers {
	return c.findings(ctx, class).triggers
}

// PageLimit returns the most rows that Parse Server is known to give in one reply, which is its
// maxLimit and at most 1,000. It returns 0 if that is unknown, as it is on PostgreSQL.
func (c *Client) PageLimit(ctx context.Context) int {
	return c.findings(ctx, pageLimitClass).pageLimit
}

func (c *Client) findings(ctx context.Context, class string) finding {
	if !c.HasMasterKey() {
		return failedProbe("there is no master_key to ask Parse Server with")
	}
	return c.probes.get(ctx, class, c.probe)
}

// probeCache keeps the last finding of each class, and renews it before it expires.
type probeCache struct {
	ttl    time.Duration
	logger *slog.Logger

	mu      sync.Mutex
	classes *simplelru.LRU[string, *probedClass]
}

// probedClass is guarded by the cache's mutex.
type probedClass struct {
	finding        finding
	renew, expires time.Time
	// running is the probe under way, if any.
	running *probeRun
}

// probeRun is one probe. Its finding may be read once done is closed.
type probeRun struct {
	started time.Time
	done    chan struct{}
	finding finding
}

type probeFunc func(ctx context.Context, class string) finding

func newProbeCache(ttl time.Duration, logger *slog.Logger) *probeCache {
	if ttl == 0 {
		ttl = DefaultTriggerTTL
	}
	// It fails only for a size under 1.
	classes, _ := simplelru.NewLRU[string, *probedClass](maxProbedClasses, nil)
	return &probeCache{ttl: max(ttl, 0), logger: cmp.Or(logger, slog.Default()), classes: classes}
}

func (p *probeCache) get(ctx context.Context, class string, probe probeFunc) finding {
	called := time.Now()
	for {
		found, run := p.lookUp(ctx, class, probe)
		if run == nil {
			return found
		}
		select {
		case <-run.done:
		case <-ctx.Done():
			return failedProbe("the call ended before Parse Server answered")
		}
		// A probe that began too long before this call may have missed a deployment.
		if run.finding.failed || called.Sub(run.started) <= p.ttl {
			return run.finding
		}
	}
}

// lookUp returns a finding that still holds, or else the probe to wait for.
func (p *probeCache) lookUp(ctx context.Context, class string, probe probeFunc) (finding, *probeRun) {
	p.mu.Lock()
	defer p.mu.Unlock()
	entry, ok := p.classes.Get(class)
	if !ok {
		entry = &probedClass{}
		p.classes.Add(class, entry)
	}
	now := time.Now()
	if entry.running == nil && !now.Before(entry.renew) {
		entry.running = &probeRun{started: now, done: make(chan struct{})}
		// The probe outlives a caller who gives up, since others may be waiting for it.
		go p.run(load.Detach(context.WithoutCancel(ctx)), class, entry, entry.running, probe)
	}
	if now.Before(entry.expires) {
		return entry.finding, nil
	}
	return finding{}, entry.running
}

func (p *probeCache) run(ctx context.Context, class string, entry *probedClass, run *probeRun, probe probeFunc) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	run.finding = probe(ctx, class)

	p.mu.Lock()
	defer p.mu.Unlock()
	defer close(run.done)
	entry.running = nil
	now := time.Now()
	doubted := entry.finding.triggers.Doubt
	switch {
	case !run.finding.failed:
		ttl := p.ttl
		if run.finding.intrusive {
			ttl = max(ttl, minIntrusiveTTL)
		}
		entry.finding = run.finding
		entry.renew = run.started.Add(ttl - ttl/4)
		entry.expires = run.started.Add(ttl)
	case now.Before(entry.expires):
		// A renewal that fails takes nothing from a finding that still holds.
		entry.renew = now.Add(min(probeRetry, entry.expires.Sub(now)))
	default:
		entry.finding = run.finding
		entry.expires = now.Add(min(probeRetry, p.ttl))
		entry.renew = entry.expires
	}
	if doubt := entry.finding.triggers.Doubt; doubt != "" && doubt != doubted && class != pageLimitClass {
		p.logger.WarnContext(ctx, "cannot rule out a find trigger, so the class is read as if it had one",
			"class", class, "cause", doubt)
	}
}
