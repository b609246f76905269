package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// heartbeat is how often an idle connection is shown to work.
	heartbeat      = time.Second
	reconnectPause = 250 * time.Millisecond
	channelsAtOnce = 1000
)

var (
	errSilent       = errors.New("no answer on the connection for messages")
	errOtherPrimary = errors.New("another server has become the primary")
)

// A bus carries all of one node's subscriptions on one connection. One goroutine tells the server
// of changes in rounds, so a caller never waits on the network while it holds a lock.
type bus struct {
	client              *redis.Client
	start               func()
	reconnected, failed func()
	wake, leave         chan struct{}

	mu          sync.RWMutex
	channels    map[string][]*subscriber // a slice in it is never changed in place
	subscribers int
	next        *round
}

// A round is the channels that have gained their first subscriber, or lost their last.
type round struct {
	changed map[string]struct{}
	done    chan struct{}
	err     error // set before done is closed
}

func newRound() *round { return &round{changed: map[string]struct{}{}, done: make(chan struct{})} }

func (r *round) finish(err error) {
	r.err = err
	close(r.done)
}

func newBus(running context.Context, client *redis.Client, reconnected, failed func()) *bus {
	b := &bus{
		client:      client,
		reconnected: reconnected,
		failed:      failed,
		wake:        make(chan struct{}, 1),
		leave:       make(chan struct{}, 1),
		channels:    map[string][]*subscriber{},
		next:        newRound(),
	}
	b.start = sync.OnceFunc(func() { go b.run(running) })
	return b
}

// subscribe returns once the server is known to send the channel's messages here.
func (b *bus) subscribe(ctx context.Context, channel string, deliver func([]byte)) (stop func(), err error) {
	s := &subscriber{deliver}
	confirming, err := b.add(channel, s)
	if err != nil {
		return nil, err
	}
	stop = sync.OnceFunc(func() { b.remove(channel, s) })
	select {
	case <-confirming.done:
		err = confirming.err
	case <-ctx.Done():
		err = errSilent
	}
	if err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

func (b *bus) add(channel string, s *subscriber) (*round, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.subscribers >= maxSubscribers {
		return nil, ErrFull
	}
	b.subscribers++
	b.channels[channel] = append(b.channels[channel], s)
	b.markChanged(channel)
	return b.next, nil
}

func (b *bus) remove(channel string, s *subscriber) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.subscribers--
	b.channels[channel] = without(b.channels[channel], s)
	if len(b.channels[channel]) == 0 {
		delete(b.channels, channel)
		b.markChanged(channel)
	}
}

// markChanged must be called with the lock held.
func (b *bus) markChanged(channel string) {
	b.next.changed[channel] = struct{}{}
	notify(b.wake)
}

// reconnect gives up the connection, and makes a new one.
func (b *bus) reconnect() { notify(b.leave) }

// notify leaves a signal in a channel that has room for one, unless one is there.
func notify(signals chan<- struct{}) {
	select {
	case signals <- struct{}{}:
	default:
	}
}

// takeRound starts the next round, and sorts its channels by whether they are wanted now.
func (b *bus) takeRound() (r *round, join, leave []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r = b.next
	b.next = newRound()
	for channel := range r.changed {
		if _, wanted := b.channels[channel]; wanted {
			join = append(join, channel)
		} else {
			leave = append(leave, channel)
		}
	}
	return r, join, leave
}

func (b *bus) run(ctx context.Context) {
	connected := func() {} // the first connection follows no outage
	for ctx.Err() == nil {
		err := b.serve(ctx, connected)
		b.failed()
		connected = b.reconnected
		waiting, _, _ := b.takeRound()
		waiting.finish(err)
		select {
		case <-ctx.Done():
		case <-time.After(reconnectPause):
		}
	}
}

// serve keeps one connection until it fails.
func (b *bus) serve(ctx context.Context, connected func()) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	select {
	case <-b.leave: // It was meant for an earlier connection.
	default:
	}
	conn := busConn{b.client.Subscribe(ctx), make(chan struct{}, 1)}
	defer conn.Close()
	if err := conn.Ping(ctx); err != nil { // connects
		return err
	}
	go func() { fail(b.listen(ctx, conn)) }()

	b.mu.RLock()
	all := slices.Collect(maps.Keys(b.channels))
	b.mu.RUnlock()
	if err := conn.awaitPong(ctx); err != nil {
		return err
	}
	connected()
	if err := conn.confirm(ctx, conn.Subscribe, all); err != nil {
		return err
	}
	return b.applyRounds(ctx, conn)
}

// applyRounds tells the server of each round, until the connection fails.
func (b *bus) applyRounds(ctx context.Context, conn busConn) error {
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-b.leave:
			return errOtherPrimary
		case <-b.wake:
		case <-time.After(heartbeat):
		}
		r, join, leave := b.takeRound()
		err := conn.apply(ctx, join, leave)
		r.finish(err)
		if err != nil {
			return err
		}
	}
}

func (b *bus) listen(ctx context.Context, conn busConn) error {
	for {
		received, err := conn.Receive(ctx)
		if err != nil {
			return err
		}
		switch received := received.(type) {
		case *redis.Pong:
			conn.pongs <- struct{}{} // one ping is under way at a time
		case *redis.Message:
			b.mu.RLock()
			subscribers := b.channels[received.Channel]
			b.mu.RUnlock()
			message := []byte(received.Payload)
			for _, s := range subscribers {
				s.deliver(message)
			}
		}
	}
}

// A busConn is one connection in subscriber mode. The server answers in order, so a pong confirms
// all that was sent before its ping.
type busConn struct {
	*redis.PubSub
	pongs chan struct{}
}

func (c busConn) apply(ctx context.Context, join, leave []string) error {
	if len(join)+len(leave) == 0 {
		return c.roundTrip(ctx)
	}
	if err := c.confirm(ctx, c.Subscribe, join); err != nil {
		return err
	}
	return c.confirm(ctx, c.Unsubscribe, leave)
}

func (c busConn) confirm(ctx context.Context, command func(context.Context, ...string) error, channels []string) error {
	for some := range slices.Chunk(channels, channelsAtOnce) {
		if err := command(ctx, some...); err != nil {
			return err
		}
		if err := c.roundTrip(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c busConn) roundTrip(ctx context.Context) error {
	if err := c.Ping(ctx); err != nil {
		return err
	}
	return c.awaitPong(ctx)
}

func (c busConn) awaitPong(ctx context.Context) error {
	select {
	case <-c.pongs:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(redisTimeout):
		return errSilent
	}
}
