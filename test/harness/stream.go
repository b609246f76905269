package harness

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"math"
	"net/http"
	"testing"
	"time"
)

// InSession initializes, and returns a caller that sends the new session's id.
func (c Caller) InSession(tb testing.TB) Caller {
	tb.Helper()
	response := c.RPC(tb, "initialize", `{"protocolVersion": "2025-11-25", "capabilities": {}}`)
	response.Decode(tb, new(struct{}))
	return c.With("Mcp-Session-Id", response.Header.Get("Mcp-Session-Id"))
}

// Stream is an open event stream.
type Stream struct {
	// Messages is closed when the stream ends.
	Messages chan Message
	// Drop closes the connection.
	Drop func()
}

// Listen opens the caller's GET stream.
func (c Caller) Listen(tb testing.TB) Stream {
	tb.Helper()
	return c.Open(tb, http.MethodGet, "")
}

// Open makes a request whose answer must be an event stream, and reads that until the test ends.
func (c Caller) Open(tb testing.TB, method, body string) Stream {
	tb.Helper()
	ctx, drop := context.WithCancel(tb.Context())
	tb.Cleanup(drop)
	client := cmp.Or(c.HTTP, http.DefaultClient)
	resp, err := client.Do(c.Request(ctx, tb, method, body)) //nolint:bodyclose // its reader closes it
	Check(tb, err)
	s := Stream{make(chan Message, 16), drop}
	go func() {
		defer close(s.Messages)
		defer resp.Body.Close()
		lines := bufio.NewScanner(resp.Body)
		// At its usual limit of 64 KiB, a long message would pass for the end of the stream.
		lines.Buffer(nil, math.MaxInt)
		for lines.Scan() {
			var message Message
			data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
			if ok && json.Unmarshal(data, &message) == nil {
				select {
				case s.Messages <- message:
				case <-ctx.Done():
				}
			}
		}
	}()
	if resp.Header.Get("Content-Type") != "text/event-stream" {
		tb.Fatalf("want an event stream, got HTTP %d", resp.StatusCode)
	}
	return s
}

// Next returns the stream's next message, and ends the test if there is none.
func (s Stream) Next(tb testing.TB) Message {
	tb.Helper()
	select {
	case message, open := <-s.Messages:
		if !open {
			tb.Fatal("the stream ended")
		}
		return message
	case <-time.After(Patience):
		tb.Fatal("the stream stayed silent")
		return Message{}
	}
}

// AwaitEnd returns the messages that come before the stream ends, and ends the test if it stays open.
func (s Stream) AwaitEnd(tb testing.TB) (last []Message) {
	tb.Helper()
	for timeout := time.After(Patience); ; {
		select {
		case message, open := <-s.Messages:
			if !open {
				return last
			}
			last = append(last, message)
		case <-timeout:
			tb.Fatal("the stream stayed open")
		}
	}
}
