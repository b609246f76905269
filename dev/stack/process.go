package stack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// The limits are generous because a loaded machine must not fail a test.
const (
	startTimeout = 3 * time.Minute
	stopTimeout  = time.Minute
	probeTimeout = 5 * time.Second
	probePause   = 50 * time.Millisecond
)

// Process is a server with a temporary folder of its own. It can be stopped and started again, with
// the same port and data. Only Log may be called concurrently with other methods.
type Process struct {
	// Name is what messages call the server.
	Name string
	// Dir is the working directory, which Close removes.
	Dir string
	// Command is the program and its arguments.
	Command []string
	// Env is the whole environment. Nil inherits ours.
	Env []string
	// Ready returns nil once the server answers.
	Ready func(context.Context) error

	// attributes and killSignal, if set, replace the usual ones.
	attributes *syscall.SysProcAttr
	killSignal os.Signal

	child *Child
}

// NewProcess returns a Process with a new folder. Set Command and Ready, then call Start.
func NewProcess(name string) (*Process, error) {
	dir, err := os.MkdirTemp("", "parse-mcp-"+name+"-")
	return &Process{Name: name, Dir: dir}, err
}

// Start starts the server and waits until it is ready. The context bounds only that wait.
func (p *Process) Start(ctx context.Context) error {
	if p.child != nil {
		return fmt.Errorf("%s is already running", p.Name)
	}
	log, err := os.OpenFile(p.LogPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.CommandContext(context.WithoutCancel(ctx), p.Command[0], p.Command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.Dir, p.Env, log, log
	cmd.SysProcAttr = p.attributes
	p.child, err = Spawn(cmd)
	if err != nil {
		return fmt.Errorf("starting %s: %w", p.Name, err)
	}
	if err := p.awaitReady(ctx); err != nil {
		p.Kill()
		return fmt.Errorf("starting %s: %w; its log ends:\n%s", p.Name, err, Tail(p.Log()))
	}
	return nil
}

// launch is the first Start, which leaves nothing behind if it fails.
func (p *Process) launch(ctx context.Context, files map[string][]byte) error {
	for name, content := range files {
		if err := writeFile(filepath.Join(p.Dir, name), content); err != nil {
			return errors.Join(err, p.Close())
		}
	}
	if err := p.Start(ctx); err != nil {
		return errors.Join(err, p.Close())
	}
	return nil
}

func (p *Process) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		probe, endProbe := context.WithTimeout(ctx, probeTimeout)
		err := p.Ready(probe)
		endProbe()
		if err == nil {
			return nil
		}
		select {
		case <-p.child.Exited:
			return errors.New("it exited")
		case <-ctx.Done():
			return fmt.Errorf("%w (%w)", ctx.Err(), err)
		case <-time.After(probePause):
		}
	}
}

// PID returns the id of the running server.
func (p *Process) PID() int { return p.child.Pid }

// Exited is closed once the running server has ended.
func (p *Process) Exited() <-chan struct{} { return p.child.Exited }

// Stop asks the server to shut down and waits for it. One that hangs is killed, which is an error.
func (p *Process) Stop() error { return p.StopWithin(stopTimeout) }

// StopWithin is Stop with another patience.
func (p *Process) StopWithin(grace time.Duration) error {
	if p.child == nil {
		return nil
	}
	defer p.Kill()
	if p.child.Signal(syscall.SIGTERM) == nil { // Windows has no such signal.
		select {
		case <-p.child.Exited:
		case <-time.After(grace):
			return fmt.Errorf("%s did not stop within %s; its log ends:\n%s", p.Name, grace, Tail(p.Log()))
		}
	}
	return nil
}

// Kill ends the server at once, as a crash would.
func (p *Process) Kill() {
	if p.child == nil {
		return
	}
	if p.killSignal == nil || p.child.Signal(p.killSignal) != nil {
		_ = p.child.Kill() // It fails only if the server has already ended.
	}
	<-p.child.Exited
	p.child = nil
}

// Close kills the server and removes its folder.
func (p *Process) Close() error {
	p.Kill()
	return os.RemoveAll(p.Dir)
}

// Log returns all that the server has printed, over all its runs.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.LogPath())
	if err != nil {
		return err.Error()
	}
	return string(log)
}

// LogPath returns the file that Log reads.
func (p *Process) LogPath() string { return filepath.Join(p.Dir, p.Name+".log") }
