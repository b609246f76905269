package livequery

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// A rig is a socket with one listener, whose frames the test carries in place of a connection.
type rig struct {
	socket   *socket
	link     *link
	listener *Subscription
	events   []Event
}

func newRig() *rig {
	r := &rig{socket: newSocket(Config{}, connectFrame{})}
	r.link = &link{stop: func() {}, outbox: map[int64]requestFrame{}}
	r.socket.link = r.link
	r.listener = &Subscription{socket: r.socket, handle: func(e Event) { r.events = append(r.events, e) }}
	r.socket.join(Query{trimmed: `"trimmed"`, whole: `"whole"`}, r.listener)
	return r
}

// play takes a frame on each line, and anything else for a broken connection.
func (r *rig) play(script string) {
	for line := range strings.Lines(script) {
		var frame serverFrame
		if json.Unmarshal([]byte(line), &frame) == nil {
			r.socket.receive(r.link, frame)
		} else {
			r.socket.disconnected(r.link, errors.New("broken"))
		}
	}
}

const (
	accepted = `{"op":"subscribed","requestId":1}` + "\n"
	created  = `{"op":"create","requestId":1,"object":{"n":1},"original":null}` + "\n"
	failed   = `{"op":"error","requestId":1,"code":141}` + "\n"
	broken   = "\n"
)

var scripts = []struct {
	name, script string
	events       []Event
	refused      bool
	// owed is the query that has yet to be accepted.
	owed string
}{
	{name: "a row", script: accepted + created, events: []Event{{After: `{"n":1}`}}},
	{name: "another's row", script: accepted + `{"op":"create","requestId":2,"object":{}}`},
	{name: "two answers", script: accepted + accepted},
	{name: "a gap under way", script: accepted + broken, owed: `"trimmed"`},
	{name: "a gap that is over", script: accepted + broken + accepted + accepted, events: []Event{{}}},
	{name: "no connection", script: broken, refused: true},
	{name: "a refusal", script: `{"op":"error","requestId":1,"code":119}`, refused: true},
	{name: "an error of the protocol", script: accepted + `{"op":"error","requestId":null,"code":2}`},
	{name: "errors on events", script: accepted + failed + `{"op":"error","requestId":1,"code":"text"}`},
	{name: "a trigger", script: failed + failed, owed: `"whole"`},
	{name: "a trigger that refuses", script: failed + `{"op":"error","requestId":2,"code":141}`, refused: true},
}

func TestFrames(t *testing.T) {
	for _, test := range scripts {
		r, owed := newRig(), ""
		r.socket.takeOutbox(r.link, false)
		r.play(test.script)
		for _, frame := range r.socket.takeOutbox(r.link, true) {
			owed += string(frame.Query)
		}
		refusal := r.listener.shared.refusal
		if !slices.Equal(r.events, test.events) || (refusal != nil) != test.refused || owed != test.owed {
			t.Errorf("%s: events %v, refusal %v, owed %s", test.name, r.events, refusal, owed)
		}
	}
}

func TestARetiredSubscriptionHandlesWhatWasOnItsWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig()
		r.play(accepted)
		r.listener.Retire()
		r.play(created)
		time.Sleep(overlap)
		synctest.Wait()
		r.play(created)
		if len(r.events) != 1 || r.socket.link != nil {
			t.Errorf("events %v, link %v", r.events, r.socket.link)
		}
	})
}

func FuzzFrames(f *testing.F) {
	for _, test := range scripts {
		f.Add(test.script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		r := newRig()
		r.play(script)
		r.listener.Close()
		if s := r.socket; s.link != nil || len(s.byID)+len(s.byQuery) > 0 {
			t.Errorf("left behind: %v, %v, %v", s.link, s.byID, s.byQuery)
		}
	})
}
