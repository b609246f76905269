package stack

import (
	"os"
	"syscall"
)

// childAttributes has the kernel kill the child when its parent dies, however that happens.
// Its own process group keeps Ctrl-C from it, so that the parent can stop servers in order.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}

// unprivileged returns the attributes of a child that must not be root, and hands it a folder.
// Under root it is the user nobody, in root's group so that it can read the cache.
func unprivileged(dir string) (*syscall.SysProcAttr, error) {
	const nobody = 65534
	attributes := childAttributes()
	if os.Geteuid() != 0 {
		return attributes, nil
	}
	attributes.Credential = &syscall.Credential{Uid: nobody}
	return attributes, os.Chown(dir, nobody, 0)
}
