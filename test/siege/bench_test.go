package siege

import (
	"context"
	"flag"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var (
	duration = flag.Duration("duration", 20*time.Second, "how long each flood lasts alone")
	// A minute takes in the rate limit's window, and a round of the time-outs of bodies and replies.
	together = flag.Duration("together", time.Minute, "how long the floods last together")
	// Caddy sets this itself from a container's limit. The binary's own pages take some 60 MB more.
	memoryLimit = flag.String("memlimit", "200MiB", "Caddy's GOMEMLIMIT, or off")
)

const (
	// pause is the mean time between one ordinary user's errands.
	pause = 100 * time.Millisecond
	// A server that grows by more than its cap is killed, which keeps the machine safe.
	caddyCap, mongoCap       = 1000 * megabyte, 1500 * megabyte
	settleTime               = 5 * time.Second
	parseWarmUp, caddyWarmUp = 20 * time.Second, 3 * time.Second
	// onset is the start of a flood, when its callers have yet to be told from others.
	onset = 10 * time.Second
)

// BenchmarkSiege runs each flood alone, and then all together. It needs Linux, for /proc.
func BenchmarkSiege(b *testing.B) {
	for _, f := range floods() {
		b.Run(f.name, func(b *testing.B) { besiege(b, *duration, f) })
	}
	oneOfEach := slices.DeleteFunc(endpointFloods(), func(f flood) bool { return f.isVariant })
	b.Run("all_together", func(b *testing.B) { besiege(b, *together, oneOfEach...) })
	b.Run("every_variant", func(b *testing.B) { besiege(b, *together, endpointFloods()...) })
	b.Run("sign_in_together", func(b *testing.B) { besiege(b, *together, signInFloods()...) })
	for _, o := range outages {
		b.Run(o.name, func(b *testing.B) {
			b.ReportMetric(float64(logLinesOf(b, o)), "log-lines")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// latencies are the 99th percentiles of ordinary users' errands, and of the app's own requests.
type latencies struct {
	users, app time.Duration
	// usersAtOnset is of the errands that ended within onset.
	usersAtOnset time.Duration
	// slowest is the longest request of either kind.
	slowest time.Duration
}

// warmParse is needed once, since Node.js is slow until it has compiled its hot paths.
var warmParse = harness.Shared(func(tb testing.TB) latencies {
	w := sharedWorld(tb)
	s := w.serve(tb, w.app, "")
	defer s.Kill()
	return s.runCrowd(tb, s.warmClients(tb), parseWarmUp)
})

func besiege(b *testing.B, lasting time.Duration, floods ...flood) {
	b.Helper()
	w := sharedWorld(b)
	warmParse(b)
	s := w.serve(b, w.app, "", "GOMEMLIMIT="+*memoryLimit)
	caddyMemory := watchMemory(b, s.Process, caddyCap)
	mongoMemory := watchMemory(b, w.mongo.Process, mongoCap)
	clients := s.warmClients(b)
	s.runCrowd(b, clients, caddyWarmUp)
	// The quiet values are taken anew for each flood, since a shared machine's speed drifts.
	quiet := s.runCrowd(b, clients, lasting/2)
	plans := make([]plan, len(floods))
	for i, f := range floods {
		plans[i] = s.prepareFlood(b, f)
		plans[i].IsTimed = true
	}

	var running []*runningFlood
	for i, f := range floods {
		running = append(running, startFlood(b, f, plans[i]))
	}
	besieged := s.runCrowd(b, clients, lasting)
	for _, r := range running {
		_ = r.input.Close() // all hang up at once
	}
	ended := time.Now()
	outcomes := map[string]tally{}
	for _, r := range running {
		outcomes[r.name] = r.stop(b)
	}

	time.Sleep(settleTime - time.Second - time.Since(ended))
	busyBefore := cpuTime(b, s.Process) + cpuTime(b, w.mongo.Process)
	time.Sleep(time.Second)
	busy := cpuTime(b, s.Process) + cpuTime(b, w.mongo.Process) - busyBefore
	_, caddyPeak := caddyMemory()
	mongoStart, mongoPeak := mongoMemory()
	figures := map[string]float64{
		"x-users-p99":      float64(besieged.users) / float64(quiet.users),
		"x-app-p99":        float64(besieged.app) / float64(quiet.app),
		"x-users-onset":    float64(besieged.usersAtOnset) / float64(quiet.users),
		"ms-slowest":       float64(besieged.slowest.Milliseconds()),
		"MB-caddy":         float64(caddyPeak) / 1e6,
		"MB-mongod-growth": float64(mongoPeak-mongoStart) / 1e6,
		"%cpu-after":       100 * busy,
	}
	if work := s.remainingWork(b); len(work) > 0 {
		b.Errorf("still at work after %v: %v; figures: %v", settleTime, work, figures)
	}
	b.Logf("refusals: %v; flooders got: %v", s.metrics(b).refusals(), outcomes)
	figures["ms-quiet-users"] = quiet.users.Seconds() * 1000
	figures["ms-quiet-app"] = quiet.app.Seconds() * 1000
	b.ReportMetric(0, "ns/op")
	for unit, figure := range figures {
		b.ReportMetric(figure, unit)
	}
}

// warmClients returns the ordinary users' clients, with their connections and the indexes made.
func (s *server) warmClients(tb testing.TB) []client {
	tb.Helper()
	clients := make([]client, ordinaryUsers)
	for user := range clients {
		clients[user] = s.ordinary(user)
		for _, e := range s.world.errands() {
			harness.Check(tb, e.run(tb.Context(), clients[user]))
		}
	}
	return clients
}

// runCrowd has the ordinary users and the app make requests for a time. Any error fails the benchmark.
func (s *server) runCrowd(tb testing.TB, clients []client, lasting time.Duration) latencies {
	tb.Helper()
	errands := s.world.errands()
	appErrand := errand{"request to Parse Server", func(ctx context.Context, _ client) error {
		return s.world.readAsApp(ctx)
	}}
	var users, app samples
	var crowd sync.WaitGroup
	deadline := time.Now().Add(lasting)
	for user, c := range clients {
		crowd.Go(func() { users.gather(tb, c, errands, user, deadline) })
		if user%2 == 0 {
			crowd.Go(func() { app.gather(tb, c, []errand{appErrand}, user+1, deadline) })
		}
	}
	time.Sleep(min(onset, lasting))
	usersAtOnset := users.p99()
	crowd.Wait()
	slowest := max(slices.Max(users.times), slices.Max(app.times))
	return latencies{users: users.p99(), app: app.p99(), usersAtOnset: usersAtOnset, slowest: slowest}
}

type samples struct {
	mu    sync.Mutex
	times []time.Duration
}

// gather runs the errands in turn, with seeded pauses, until the deadline.
func (s *samples) gather(tb testing.TB, c client, errands []errand, seed int, deadline time.Time) {
	tb.Helper()
	random := rand.New(rand.NewPCG(uint64(max(seed, 0)), 0))
	for i := seed; time.Now().Before(deadline); i++ {
		time.Sleep(time.Duration(random.Int64N(int64(2 * pause))))
		e := errands[i%len(errands)]
		began := time.Now()
		if err := e.run(tb.Context(), c); err != nil {
			tb.Errorf("an ordinary %s: %v", e.name, err)
		}
		took := time.Since(began)
		s.mu.Lock()
		s.times = append(s.times, took)
		s.mu.Unlock()
	}
}

func (s *samples) p99() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	slices.Sort(s.times)
	return s.times[len(s.times)*99/100]
}

func statOf(pid int) (procfs.ProcStat, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return process.Stat()
}

// cpuTime is in seconds.
func cpuTime(tb testing.TB, process *stack.Process) float64 {
	tb.Helper()
	stat, err := statOf(process.PID())
	harness.Check(tb, err)
	return stat.CPUTime()
}

// watchMemory samples a server's resident memory until stop is called, and kills it if it grows by limit.
func watchMemory(tb testing.TB, process *stack.Process, limit int) (stop func() (start, peak int)) {
	tb.Helper()
	pid := process.PID()
	first, err := statOf(pid)
	harness.Check(tb, err)
	start, peak := first.ResidentMemory(), first.ResidentMemory()
	ctx, cancel := context.WithCancel(tb.Context())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for ctx.Err() == nil && peak-start <= limit {
			time.Sleep(20 * time.Millisecond)
			if stat, err := statOf(pid); err == nil {
				peak = max(peak, stat.ResidentMemory())
			}
		}
		if peak-start > limit {
			tb.Errorf("%s grew by %d MiB, and was killed: %v", process.Name, limit/megabyte,
				syscall.Kill(pid, syscall.SIGKILL))
		}
	})
	return func() (int, int) {
		cancel()
		watcher.Wait()
		return start, peak
	}
}
