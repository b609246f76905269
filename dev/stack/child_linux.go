package stack

import "syscall"

// childAttributes has the kernel kill the child when its parent dies, however that happens.
// Its own process group keeps Ctrl-C from it, so that the parent can stop servers in order.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
