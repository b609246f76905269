package livequery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/gorilla/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	dialTimeout  = 3 * time.Second
	writeTimeout = 10 * time.Second
	// Each beat sends a ping, and asks again for subscriptions that were refused after a reconnect.
	beatInterval = 5 * time.Second
	// silenceLimit is how long a server may send nothing, not even a pong.
	silenceLimit  = 4 * beatInterval
	firstBackOff  = 100 * time.Millisecond
	longestPause  = 2 * time.Second
	maxFrameBytes = 34 << 20
)

// stayConnected connects again and again, until the socket has no subscriptions.
func (s *socket) stayConnected(ctx context.Context, l *link) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = firstBackOff
	pauses.MaxInterval = longestPause
	reported := false
	for {
		conn, err := s.connect(ctx)
		if err == nil {
			opened := time.Now()
			reported = false
			err = s.serve(ctx, l, conn)
			if time.Since(opened) > longestPause {
				pauses.Reset()
			}
		}
		if ctx.Err() != nil {
			return
		}
		failure, known := errors.AsType[*fault.Error](err)
		if !known {
			failure = fault.LiveQuery.Outage(fmt.Errorf("livequery: %w", err))
		}
		s.disconnected(l, failure)
		if !reported && ctx.Err() == nil {
			s.config.Logger.Warn("LiveQuery is disconnected; trying again", "cause", failure.Cause)
			reported = true
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pauses.NextBackOff()):
		}
	}
}

// connect returns a connection on which LiveQuery has accepted our keys.
func (s *socket) connect(ctx context.Context) (*websocket.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	dialer := websocket.Dialer{Proxy: http.ProxyFromEnvironment}
	conn, _, err := dialer.DialContext(ctx, s.config.URL, nil) //nolint:bodyclose // the dialer owns it
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(maxFrameBytes)
	// The end of the context closes the connection, unless the greeting has succeeded by then.
	cancelClose := context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err := s.greet(conn); err != nil {
		return nil, err
	}
	if !cancelClose() {
		return nil, ctx.Err()
	}
	return conn, nil
}

func (s *socket) greet(conn *websocket.Conn) error {
	if s.hello.MasterKey != "" {
		// A LiveQuery with no keyPairs admits anyone, and shows the master key only public rows.
		// Nothing tells it apart but that it does not ask for a key.
		reply, err := ask(conn, connectFrame{Op: "connect", AppID: s.hello.AppID})
		if err != nil {
			return err
		}
		if reply.code() != codeBadKey {
			return misconfigured("it has no keyPairs, and so ignores master_key: " +
				"list that as masterKey in liveQueryServerOptions.keyPairs")
		}
	}
	reply, err := ask(conn, s.hello)
	if err == nil && reply.Op != "connected" {
		return reply.rejection()
	}
	return err
}

func ask(conn *websocket.Conn, hello connectFrame) (reply serverFrame, err error) {
	if err := conn.WriteJSON(hello); err != nil {
		return reply, err
	}
	err = conn.ReadJSON(&reply)
	return reply, err
}

// serve runs a connection until it breaks. Reading never waits for writing: LiveQuery drops a
// socket that is late with a pong.
func (s *socket) serve(ctx context.Context, l *link, conn *websocket.Conn) error {
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	group.Go(func() error { return s.read(l, conn) })
	group.Go(func() error { return s.write(ctx, l, conn) })
	return group.Wait()
}

func (s *socket) read(l *link, conn *websocket.Conn) error {
	heard := func(string) error { return conn.SetReadDeadline(time.Now().Add(silenceLimit)) }
	conn.SetPongHandler(heard)
	for {
		if err := heard(""); err != nil {
			return err
		}
		_, data, err := conn.ReadMessage()
		if err != nil {
			return err
		}
		var frame serverFrame
		if err := json.Unmarshal(data, &frame); err != nil {
			return errors.New("a frame is not LiveQuery's JSON")
		}
		s.receive(l, frame)
	}
}

func (s *socket) write(ctx context.Context, l *link, conn *websocket.Conn) error {
	beat := time.NewTicker(beatInterval)
	defer beat.Stop()
	resend := true
	for {
		for _, frame := range s.takeOutbox(l, resend) {
			if err := conn.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
				return err
			}
			if err := conn.WriteJSON(frame); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-l.wake:
			resend = false
		case <-beat.C:
			resend = true
			if err := conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(writeTimeout)); err != nil {
				return err
			}
		}
	}
}
