//go:build unix

package stack

import "syscall"

// Pause freezes the running server. Its ports still take connections, and nothing answers them.
func (p *Process) Pause() error { return p.child.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (p *Process) Resume() error { return p.child.Signal(syscall.SIGCONT) }
