package stack

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// Spawn starts cmd as a child that, on Linux, cannot outlive this process.
// The channel gives the result of cmd.Wait, and is then closed.
func Spawn(cmd *exec.Cmd) (<-chan error, error) {
	cmd.SysProcAttr = childAttributes()
	started, exited := make(chan error), make(chan error, 1)
	go func() {
		// Linux ties a child to the thread that started it, so that thread must last as long.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			exited <- cmd.Wait()
		}
	}()
	return exited, <-started
}

// Run runs cmd to its end and returns all that it printed. An error quotes the last lines.
func Run(cmd *exec.Cmd) (string, error) {
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	exited, err := Spawn(cmd)
	if err == nil {
		err = <-exited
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
