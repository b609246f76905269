package main

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"
)

const (
	crowdTurn = 3 * time.Second
	// crowdTurns run with no break, for longer than it takes until each caller's probe is renewed.
	crowdTurns = 16
	// fewTurns come before the crowd's, and again after them.
	fewTurns = 4

	crowd work = "Crowd"
)

// crowdServers returns the servers that are to meet the crowd.
func crowdServers(s settings) []string {
	servers := []string{direct, throughREST, parseREST}
	return slices.DeleteFunc(servers, func(server string) bool { return s.scale || !s.selects(crowd, server) })
}

// measureCrowd compares gets by id from all of an app's callers with those from a few.
func (l *lab) measureCrowd(ctx context.Context, s settings, servers []string) (string, error) {
	everyone, err := l.usualApp(ctx)
	if err != nil {
		return "", err
	}
	starts := map[string]func(context.Context, *contender) error{
		direct: l.startDirect, throughREST: l.startThroughREST, parseREST: startParseREST,
	}
	var text markdown
	text.table("Server", "Seconds to serve all, new and at once", "Calls a second: few", "Crowd", "Ratio",
		"Crowd's p99 ms", "Resident MB", "Peak")
	for _, server := range servers {
		progress("%s: %s", crowd, server)
		few, many := &contender{name: server, app: everyone.few()}, &contender{name: server, app: everyone}
		if err := starts[server](ctx, few); err != nil {
			return "", err
		}
		if err := starts[server](ctx, many); err != nil {
			return "", err
		}
		if err := l.compareCrowd(ctx, s, few, many, &text); err != nil {
			return "", fmt.Errorf("%s, %s: %w", server, crowd, err)
		}
	}
	return text.String(), nil
}

func (l *lab) compareCrowd(ctx context.Context, s settings, few, many *contender, text *markdown) error {
	questions := few.app.questions(get, false)
	quiet := &trial{work: get, contender: few, questions: questions}
	crowded := &trial{work: get, contender: many, questions: questions}
	if err := l.takeTurns(ctx, quiet, fewTurns); err != nil {
		return err
	}
	arrival, err := many.callAllAtOnce(ctx, questions[0])
	if err != nil {
		return err
	}
	if err := l.takeTurns(ctx, crowded, crowdTurns); err != nil {
		return err
	}
	resident, peak, err := many.memory()
	if err != nil {
		return err
	}
	if s.profile != "" && many.adminURL != "" {
		many.name += ", crowd"
		if err := crowded.profile(ctx, s.profile); err != nil {
			return err
		}
	}
	if err := l.takeTurns(ctx, quiet, fewTurns); err != nil {
		return err
	}
	text.row("%s | %.1f | %.0f | %.0f | %.2f | %.1f | %d | %d", few.name, arrival.Seconds(), quiet.mean(),
		crowded.mean(), crowded.mean()/quiet.mean(), crowded.typical().p99.Seconds()*1000, resident/1e6, peak/1e6)
	return nil
}

// takeTurns begins with one that only warms up.
func (l *lab) takeTurns(ctx context.Context, t *trial, turns int) error {
	for n := range turns + 1 {
		done, err := l.takeTurn(ctx, t, crowdTurn)
		if err != nil {
			return err
		}
		if n > 0 {
			t.turns = append(t.turns, done)
		}
	}
	return nil
}

// mean returns the calls a second. A median would leave out work that comes in waves.
func (t *trial) mean() float64 {
	var sum float64
	for _, done := range t.turns {
		sum += done.perSecond
	}
	return sum / float64(len(t.turns))
}

// callAllAtOnce has each caller make their first call, and fails unless all get the right answer.
func (c *contender) callAllAtOnce(ctx context.Context, q question) (time.Duration, error) {
	started := time.Now()
	errs := make(chan error, len(c.app.tokens))
	for caller := range c.app.tokens {
		go func() {
			var reply bytes.Buffer
			err := c.calls[get](ctx, caller, q.key, &reply)
			if err == nil {
				err = q.check(reply.Bytes())
			}
			errs <- err
		}()
	}
	for range c.app.tokens {
		if err := <-errs; err != nil {
			return 0, err
		}
	}
	return time.Since(started), nil
}
