package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
)

const (
	// connections is how many calls are in flight, each followed at once by the next.
	connections = 16
	// warmUp is the length of a first turn, which only warms caches and compilers.
	warmUp = 3 * time.Second
)

// A turn is what one contender did with one work in one stretch of time.
type turn struct {
	perSecond   float64
	median, p99 time.Duration
	// stackCPU is that of every server and the client for one call, and serverCPU the contender's part.
	stackCPU, serverCPU time.Duration
}

// A trial is one contender at one work.
type trial struct {
	work      work
	contender *contender
	questions []question
	asked     atomic.Int64
	turns     []turn
}

func (l *lab) measure(ctx context.Context, s settings, contenders []*contender) (all results, err error) {
	for _, w := range works {
		var trials results
		for _, c := range contenders {
			if c.calls[w] != nil && s.selects(w, c.name) {
				trials = append(trials, &trial{work: w, contender: c, questions: c.app.questions(w, c.seesAll)})
			}
		}
		if err := l.rotate(ctx, s, trials); err != nil {
			return nil, err
		}
		all = append(all, trials...)
	}
	for _, t := range all {
		if s.profile != "" && t.contender.adminURL != "" {
			if err := t.profile(ctx, s.profile); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// rotate gives the trials of one work their turns in rotation, so that a busy moment on the machine
// hits all alike.
func (l *lab) rotate(ctx context.Context, s settings, trials results) error {
	for round := range s.turns + 1 {
		length := s.turn
		if round == 0 {
			length = warmUp
		}
		for i, t := range trials {
			if i == 0 && round%10 == 0 {
				progress("%s: round %d of %d", t.work, round, s.turns)
			}
			done, err := l.takeTurn(ctx, t, length)
			if err != nil {
				return fmt.Errorf("%s, %s: %w", t.contender.name, t.work, err)
			}
			if round > 0 {
				t.turns = append(t.turns, done)
			}
		}
	}
	return nil
}

func (l *lab) takeTurn(ctx context.Context, t *trial, length time.Duration) (turn, error) {
	stackBefore, serverBefore, err := l.usedCPU(t.contender)
	if err != nil {
		return turn{}, err
	}
	started := time.Now()
	latencies, err := t.ask(ctx, length)
	if err != nil {
		return turn{}, err
	}
	elapsed, calls := time.Since(started), time.Duration(len(latencies))
	stack, server, err := l.usedCPU(t.contender)
	slices.Sort(latencies)
	return turn{
		perSecond: float64(calls) / elapsed.Seconds(), median: latencies[calls/2], p99: latencies[calls*99/100],
		stackCPU: (stack - stackBefore) / calls, serverCPU: (server - serverBefore) / calls,
	}, err
}

// ask returns the latency of each call, or the first wrong answer.
func (t *trial) ask(ctx context.Context, length time.Duration) ([]time.Duration, error) {
	group, ctx := errgroup.WithContext(ctx)
	call, end := t.contender.calls[t.work], time.Now().Add(length)
	var latencies [connections][]time.Duration
	for i := range latencies {
		group.Go(func() error {
			var reply bytes.Buffer
			for len(latencies[i]) == 0 || time.Now().Before(end) {
				n := int(t.asked.Add(1))
				q, started := t.questions[n%len(t.questions)], time.Now()
				reply.Reset()
				if err := call(ctx, n%len(t.contender.app.tokens), q.key, &reply); err != nil {
					return err
				}
				latencies[i] = append(latencies[i], time.Since(started))
				if err := q.check(reply.Bytes()); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.Concat(latencies[:]...), err
}

func (l *lab) usedCPU(c *contender) (stack, server time.Duration, err error) {
	pids := []int{os.Getpid()}
	for _, process := range l.servers {
		pids = append(pids, process.PID())
	}
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return 0, 0, err
		}
		stat, err := process.Stat()
		if err != nil {
			return 0, 0, err
		}
		used := time.Duration(stat.CPUTime() * float64(time.Second))
		stack += used
		if pid == c.pid() {
			server = used
		}
	}
	return stack, server, nil
}

func (c *contender) pid() int {
	if c.server == nil {
		return os.Getpid()
	}
	return c.server.PID()
}

// memory returns the bytes that the server has resident, and the most that it has had.
func (c *contender) memory() (resident, peak uint64, err error) {
	process, err := procfs.NewProc(c.pid())
	if err != nil {
		return 0, 0, err
	}
	status, err := process.NewStatus()
	return status.VmRSS, status.VmHWM, err
}

const profileSeconds = 15

// profile takes an extra turn, which counts for nothing, under Caddy's profiler.
func (t *trial) profile(ctx context.Context, folder string) error {
	return t.contender.profile(ctx, folder, string(t.work)+" "+t.contender.name, func(ctx context.Context) error {
		_, err := t.ask(ctx, profileSeconds*time.Second)
		return err
	})
}

// profile saves profiles of Caddy's CPU time and allocations under a load.
func (c *contender) profile(ctx context.Context, folder, title string, load func(context.Context) error) error {
	if err := os.MkdirAll(folder, 0o750); err != nil {
		return err
	}
	name := strings.NewReplacer(",", "", " ", "-").Replace(title)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return load(ctx) })
	for kind, suffix := range map[string]string{"profile": ".pprof", "allocs": ".allocs.pprof"} {
		group.Go(func() error {
			var profile bytes.Buffer
			address := fmt.Sprintf("%s/debug/pprof/%s?seconds=%d", c.adminURL, kind, profileSeconds)
			if _, err := send(ctx, http.MethodGet, address, http.Header{}, "", &profile); err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(folder, name+suffix), profile.Bytes(), 0o600)
		})
	}
	return group.Wait()
}
