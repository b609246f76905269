package stack

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// Ports come from below every system's ephemeral range, so that no outgoing connection takes one
// while its server is starting or stopped.
const (
	firstPort = 10000
	portCount = 8000
)

// claims holds a listener on port+portCount for each port handed out. That tells other processes
// which ports are spoken for, and ends with this one.
var claims struct {
	sync.Mutex
	held []net.Listener
}

// FreePort returns a free loopback port that no other call returns, in any process, while this one runs.
func FreePort(ctx context.Context) (int, error) {
	for range 200 {
		port := firstPort + rand.IntN(portCount)
		claim, err := listen(ctx, port+portCount)
		if err != nil {
			continue
		}
		if CheckPort(ctx, port) != nil {
			_ = claim.Close()
			continue
		}
		claims.Lock()
		claims.held = append(claims.held, claim)
		claims.Unlock()
		return port, nil
	}
	return 0, errors.New("found no free port on 127.0.0.1")
}

// CheckPort reports why a server could not listen on that loopback port, if so.
func CheckPort(ctx context.Context, port int) error {
	listener, err := listen(ctx, port)
	if err != nil {
		return err
	}
	return listener.Close()
}

func listen(ctx context.Context, port int) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", loopback(port))
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
