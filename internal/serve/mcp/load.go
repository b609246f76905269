package mcp

import "sync/atomic"

// Calls returns how many requests count towards MaxConcurrentCalls on this node.
func (s *Server) Calls() int { return int(s.calls.held.Load()) }

// Streams returns how many listening streams are open on this node.
func (s *Server) Streams() int { return s.streams.Len() }

// Subscriptions returns how many resources those streams watch.
func (s *Server) Subscriptions() int { return int(s.subscriptions.Load()) }

// A semaphore never waits, and takes its limit with each use because a reload can change it.
type semaphore struct{ held atomic.Int64 }

// tryAcquire reports whether there is room. If so, the caller must release.
func (s *semaphore) tryAcquire(limit int) bool {
	held := s.held.Add(1)
	if held > int64(limit) {
		s.release()
		return false
	}
	return true
}

// reacquire takes a slot back whatever the limit, for work that was admitted before.
func (s *semaphore) reacquire() { s.held.Add(1) }

func (s *semaphore) release() { s.held.Add(-1) }
