package mcp

// Calls returns how many requests count towards MaxConcurrentCalls on this node.
func (s *Server) Calls() int { return int(s.calls.users.Load()) }

// Streams returns how many listening streams are open on this node.
func (s *Server) Streams() int {
	s.streams.mu.Lock()
	defer s.streams.mu.Unlock()
	return s.streams.total
}

// Subscriptions returns how many resources those streams watch.
func (s *Server) Subscriptions() int { return int(s.subscriptions.Load()) }
