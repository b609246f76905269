package mongodb

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"net"
	"os"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/ocsp"
	"golang.org/x/sync/semaphore"
)

// MongoDB sizes a batch by its rows alone, and the driver allocates the whole reply, of up to 16 MiB,
// before its call can be charged for it. It learns the size from the reply's first four bytes. So a
// connection holds those back until there is room, and large replies arrive a few at a time.
const (
	lengthBytes = 4
	// A reply needs room from largeReply on. Those from hugeReply on have their own, so that a flood of
	// them holds up no long page.
	largeReply = 256 << 10
	hugeReply  = 2 << 20
	// roomBytes is the size of either room. A larger reply takes all of it.
	roomBytes = 6 << 20
)

// rooms count the bytes of the replies that are arriving.
type rooms struct{ large, huge *semaphore.Weighted }

// A dialer makes the connections of one pool.
type dialer struct {
	rooms rooms
	// tls is nil for a URI without TLS, and revocation for one that checks for no revoked certificate.
	tls        *tls.Config
	revocation *ocsp.VerifyOptions
}

// paceReplies gives the driver a dialer. That has to read the replies, so it takes TLS over too.
func paceReplies(settings *options.ClientOptions) {
	d := &dialer{tls: settings.TLSConfig}
	d.rooms = rooms{large: semaphore.NewWeighted(roomBytes), huge: semaphore.NewWeighted(roomBytes)}
	if d.tls != nil && !d.tls.InsecureSkipVerify && !isTrue(settings.DisableCertificateRevocationCheck) {
		d.revocation = &ocsp.VerifyOptions{
			Cache:                   ocsp.NewCache(),
			DisableEndpointChecking: isTrue(settings.DisableOCSPEndpointCheck),
			HTTPClient:              settings.HTTPClient,
		}
	}
	settings.TLSConfig = nil
	settings.SetDialer(d)
}

func isTrue(option *bool) bool { return option != nil && *option }

// DialContext implements [options.ContextDialer].
func (d *dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := d.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	paced := &pacedConn{Conn: conn, buffered: bufio.NewReader(conn), rooms: d.rooms}
	paced.open, paced.markClosed = context.WithCancel(context.Background())
	return paced, nil
}

func (d *dialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if d.tls == nil {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	conn, err := (&tls.Dialer{Config: d.tls}).DialContext(ctx, network, address)
	if err != nil || d.revocation == nil {
		return conn, err
	}
	secured, _ := conn.(*tls.Conn) // A tls.Dialer gives no other kind.
	if err := ocsp.Verify(ctx, secured.ConnectionState(), d.revocation); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// A pacedConn follows the replies on a connection, and starts a large one only when it has room.
type pacedConn struct {
	net.Conn
	// buffered lets the length and a small reply come in one system call.
	buffered *bufio.Reader
	rooms    rooms
	// open ends when the connection is closed.
	open       context.Context
	markClosed context.CancelFunc

	// length gathers the start of the next reply, and lengthRead says how much of it has come.
	length     [lengthBytes]byte
	lengthRead int
	// Of the reply under way, head is the part of length that is still to be given, and left the rest.
	head []byte
	left int

	mu       sync.Mutex
	deadline time.Time
	// room is where the reply under way has taken so many bytes, or nil.
	room  *semaphore.Weighted
	taken int64
}

func (c *pacedConn) Read(p []byte) (int, error) {
	if len(c.head) == 0 && c.left == 0 {
		if err := c.startReply(); err != nil {
			return 0, err
		}
	}
	if len(c.head) > 0 {
		n := copy(p, c.head)
		c.head = c.head[n:]
		return n, nil
	}
	n, err := c.buffered.Read(p[:min(len(p), c.left)])
	c.left -= n
	if c.left == 0 {
		c.giveRoomBack()
	}
	return n, err
}

// startReply can be called again after a timeout, as the driver does to save the connection.
func (c *pacedConn) startReply() error {
	for c.lengthRead < lengthBytes {
		n, err := c.buffered.Read(c.length[c.lengthRead:])
		c.lengthRead += n
		if err != nil && c.lengthRead < lengthBytes {
			return err
		}
	}
	size := int(binary.LittleEndian.Uint32(c.length[:]))
	if size >= largeReply {
		if err := c.awaitRoom(size); err != nil {
			return err
		}
	}
	c.lengthRead = 0
	c.head = c.length[:]
	c.left = max(size-lengthBytes, 0)
	return nil
}

func (c *pacedConn) awaitRoom(size int) error {
	room := c.rooms.large
	if size >= hugeReply {
		room = c.rooms.huge
	}
	taken := int64(min(size, roomBytes))
	ctx, cancel := c.untilDeadline()
	defer cancel()
	err := room.Acquire(ctx, taken)
	if err == nil {
		c.mu.Lock()
		c.room = room
		c.taken = taken
		c.mu.Unlock()
	}
	if c.open.Err() != nil {
		c.giveRoomBack()
		return net.ErrClosed
	}
	if err != nil {
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (c *pacedConn) untilDeadline() (context.Context, context.CancelFunc) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.deadline.IsZero() {
		return context.WithCancel(c.open)
	}
	return context.WithDeadline(c.open, c.deadline)
}

func (c *pacedConn) giveRoomBack() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.room != nil {
		c.room.Release(c.taken)
		c.room = nil
	}
}

func (c *pacedConn) SetReadDeadline(deadline time.Time) error {
	c.mu.Lock()
	c.deadline = deadline
	c.mu.Unlock()
	return c.Conn.SetReadDeadline(deadline)
}

func (c *pacedConn) Close() error {
	c.markClosed()
	c.giveRoomBack()
	return c.Conn.Close()
}
