package load

import (
	"context"
	"time"

	"golang.org/x/time/rate"
)

// No rate limit counts the start of a session, so a loop of them would keep a core busy.
const (
	sessionsPerSecond = 20
	sessionsAtOnce    = 10
)

// PaceSession returns when the owner may start another session. One who is alone need not wait, and nor
// need a credential that many people share. The request must count as a call, which bounds those that wait.
func (t *Ticket) PaceSession(ctx context.Context) error {
	if t == nil || t.isTrusted {
		return nil
	}
	pace := t.controller.queries.sessionPace(t)
	if pace == nil {
		return nil
	}
	return pace.Wait(ctx)
}

// sessionPace returns nil for an owner who is alone.
func (s *scheduler) sessionPace(t *Ticket) *rate.Limiter {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	r := s.recordOf(t, now)
	if now.Sub(s.lastUsedByAnother) > aloneAfter {
		return nil
	}
	if r.sessions == nil {
		r.sessions = rate.NewLimiter(sessionsPerSecond, sessionsAtOnce)
	}
	return r.sessions
}
