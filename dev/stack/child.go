package stack

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// Child is a process that, on Linux, cannot outlive this one.
type Child struct {
	*os.Process
	// Exited is closed once the process has ended.
	Exited <-chan struct{}

	err error
}

// Spawn starts cmd as a Child.
func Spawn(cmd *exec.Cmd) (*Child, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = childAttributes()
	}
	started, exited := make(chan error), make(chan struct{})
	child := &Child{Exited: exited}
	go func() {
		// Linux ties a child to the thread that started it, so that thread must last as long.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			child.err = cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	child.Process = cmd.Process
	return child, nil
}

// Wait waits for the process to end, and returns what exec.Cmd.Wait would.
func (c *Child) Wait() error {
	<-c.Exited
	return c.err
}

// Run runs cmd to its end and returns all that it printed. An error quotes the last lines.
func Run(cmd *exec.Cmd) (string, error) {
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	child, err := Spawn(cmd)
	if err == nil {
		err = child.Wait()
	}
	if err != nil {
		return out.String(), fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, Tail(out.String()))
	}
	return out.String(), nil
}

// Tail returns the end of a log, short enough for an error message.
func Tail(log string) string {
	const maxLines = 40
	lines := strings.Split(strings.TrimSpace(log), "\n")
	return strings.Join(lines[max(0, len(lines)-maxLines):], "\n")
}
