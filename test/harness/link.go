package harness

import (
	"math/rand/v2"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"
)

// LinkState is what a Link does with traffic.
type LinkState int

const (
	// LinkUp passes everything on.
	LinkUp LinkState = iota
	// LinkDown closes every connection, as a server that has died does.
	LinkDown
	// LinkCut loses everything in silence, as a partition does. When that is over, the connections
	// that lost something are closed.
	LinkCut
	// LinkTearing passes requests on, and closes the connection halfway through one in eight pieces
	// of their replies.
	LinkTearing
)

// Link is a TCP proxy on loopback that stands for the network between two servers.
type Link struct {
	// Addr is where to connect in place of the target.
	Addr   string
	target string

	mu    sync.Mutex
	state LinkState
	conns map[net.Conn]bool // true for those that have lost something
}

// NewLink starts a link to a host and port, which ends with the test.
func NewLink(tb testing.TB, target string) *Link {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	Check(tb, err)
	l := &Link{Addr: listener.Addr().String(), target: target, conns: map[net.Conn]bool{}}
	tb.Cleanup(func() {
		_ = listener.Close()
		l.Set(LinkDown)
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.serve(client)
		}
	}()
	return l
}

// LinkTo starts a link to the server that a URL names, and returns the URL that goes through it.
func LinkTo(tb testing.TB, rawURL string) (*Link, string) {
	tb.Helper()
	target, err := url.Parse(rawURL)
	Check(tb, err)
	l := NewLink(tb, target.Host)
	return l, strings.Replace(rawURL, target.Host, l.Addr, 1)
}

// Set changes the link's state.
func (l *Link) Set(state LinkState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = state
	for conn, broken := range l.conns {
		if broken || state == LinkDown {
			_ = conn.Close()
		}
	}
}

// use returns the state for one piece of a connection's traffic.
func (l *Link) use(client net.Conn) LinkState {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns[client] = l.conns[client] || l.state == LinkCut
	return l.state
}

func (l *Link) serve(client net.Conn) {
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.conns, client)
		_ = client.Close()
	}()
	if l.use(client) == LinkDown {
		return
	}
	server, err := net.Dial("tcp", l.target) //nolint:noctx // loopback answers at once
	if err != nil {
		return
	}
	var replies sync.WaitGroup
	replies.Go(func() {
		if l.carry(client, server, client) != LinkCut {
			_ = client.Close()
		}
	})
	l.carry(client, client, server)
	_ = server.Close()
	replies.Wait()
}

// carry copies one direction until it ends, and returns the state in which it did.
func (l *Link) carry(client, from, to net.Conn) LinkState {
	for piece := make([]byte, 16<<10); ; {
		n, err := from.Read(piece)
		state := l.use(client)
		switch {
		case err != nil:
			return state
		case state == LinkCut:
			continue
		case state == LinkTearing && to == client && rand.IntN(8) == 0:
			_, _ = to.Write(piece[:n/2])
			return state
		}
		if _, err := to.Write(piece[:n]); err != nil {
			return state
		}
	}
}
