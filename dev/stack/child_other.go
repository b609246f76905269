//go:build !linux

package stack

import "syscall"

// childAttributes leaves the child in its parent's process group, where Ctrl-C reaches it.
func childAttributes() *syscall.SysProcAttr { return nil }

// unprivileged leaves the child our own user, so that a server which refuses root says so itself.
func unprivileged(string) (*syscall.SysProcAttr, error) { return nil, nil }
