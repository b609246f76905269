package mcp

import (
	"io"
	"math"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	// writeTimeout is how long a client has to read a message.
	writeTimeout = 30 * time.Second
	// hurriedTimeout takes its place for a refusal, and wherever the server has no room to wait.
	hurriedTimeout = 2 * time.Second
)

type replyForm int

const (
	formUndecided replyForm = iota
	formStream
	formArray      // a batch's answers, before the first
	formArrayBegun // and after it
)

// A reply writes an HTTP response. It is plain JSON unless something must go ahead of the
// answer, which makes it an event stream. It is not safe for concurrent use.
type reply struct {
	w       http.ResponseWriter
	accepts accepts
	form    replyForm
	err     error // the first failed write; later ones are skipped
	// Any goroutine may set hurried, and read writing.
	hurried, writing atomic.Bool
}

// refuse answers a request that never reached a method.
func (r *reply) refuse(id string, failure *rpcError) {
	if failure.retryAfter > 0 {
		r.w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(failure.retryAfter.Seconds()))))
	}
	if failure.status == http.StatusUnauthorized && r.w.Header().Get("WWW-Authenticate") == "" {
		r.w.Header().Set("WWW-Authenticate", `Bearer realm="`+serverName+`"`)
	}
	buffer := takeBuffer()
	defer releaseBuffer(buffer)
	writeError(buffer, id, failure)
	r.whole(failure.status, buffer.Bytes())
}

// respond sends the response to a request. The status counts only if nothing went before.
func (r *reply) respond(status int, response []byte) {
	switch {
	case r.form == formArray:
		r.form = formArrayBegun
		r.write("[", response, "")
	case r.form == formArrayBegun:
		r.write(",", response, "")
	case r.form == formStream, status == http.StatusOK && !r.accepts.json:
		r.event(response)
	default:
		r.whole(status, response)
	}
}

// notify sends a notification ahead of the response, if the client can take one.
func (r *reply) notify(method string, params any) {
	if !r.accepts.stream {
		return
	}
	buffer := takeBuffer()
	defer releaseBuffer(buffer)
	writeServerMessage(buffer, "", method, params)
	r.event(buffer.Bytes())
}

func (r *reply) beginBatch(hasNotifications bool) {
	if !r.accepts.json || (hasNotifications && r.accepts.stream) {
		r.beginStream()
		return
	}
	r.form = formArray
	r.setType(typeJSON, "no-store")
}

func (r *reply) endBatch() {
	if r.form == formArrayBegun {
		r.write("]", nil, "")
	}
}

func (r *reply) whole(status int, body []byte) {
	r.setType(typeJSON, "no-store")
	r.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	r.w.WriteHeader(status)
	r.write("", body, "")
}

func (r *reply) beginStream() {
	if r.form == formStream {
		return
	}
	r.form = formStream
	// Neither a compressor nor a proxy may sit on an event.
	r.setType(typeStream, "no-store, no-transform")
	r.w.Header().Set("X-Accel-Buffering", "no")
}

func (r *reply) event(message []byte) {
	r.beginStream()
	r.write("event: message\ndata: ", message, "\n\n")
}

func (r *reply) keepAlive() {
	r.beginStream()
	r.write(": keep-alive\n\n", nil, "")
}

func (r *reply) setType(contentType, cacheControl string) {
	header := r.w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Cache-Control", cacheControl)
}

// write sends its parts under a deadline, which it lifts again so that a stream can be quiet.
// A connection that has no deadlines is still worth answering.
func (r *reply) write(prefix string, body []byte, suffix string) {
	r.writing.Store(true)
	defer r.writing.Store(false)
	control := http.NewResponseController(r.w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
	// Looked at second, so that the deadline of whoever has just set it is not undone.
	if r.hurried.Load() {
		_ = control.SetWriteDeadline(time.Now().Add(hurriedTimeout))
	}
	r.writeString(prefix)
	if r.err == nil && len(body) > 0 {
		_, r.err = r.w.Write(body)
	}
	r.writeString(suffix)
	if r.err == nil && r.form == formStream {
		r.err = control.Flush()
	}
	if r.err == nil && r.form != formUndecided {
		_ = control.SetWriteDeadline(time.Time{})
	}
}

func (r *reply) writeString(s string) {
	if r.err == nil && s != "" {
		_, r.err = io.WriteString(r.w, s)
	}
}
