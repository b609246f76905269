//go:build unix

package stack

import (
	"context"
	"syscall"
)

// Pause freezes the running server. Its ports still take connections, and nothing answers them.
func (p *Process) Pause() error { return p.child.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (p *Process) Resume() error { return p.child.Signal(syscall.SIGCONT) }

// LeaveBehind freezes a replica and cuts its link, so that it never gets what the primary writes from
// here on. Freezing alone would leave those writes in its socket. Resume it once the primary is dead.
func (v *Valkey) LeaveBehind(ctx context.Context, replica *Valkey) error {
	if err := replica.Pause(); err != nil {
		return err
	}
	_, err := v.Do(ctx, "client", "kill", "type", "replica")
	return err
}
