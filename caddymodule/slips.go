package caddymodule

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// A slip is a request for nearly one of our paths, such as /mcp/. The site's other handlers get it
// first. If they have no answer, it goes through the whole site again under the path that was meant,
// so that whatever guards that path, such as basic_auth /mcp, guards the slip too.

const (
	// maxReplayBytes bounds what is kept of a body that another handler has read.
	maxReplayBytes = 256 << 10
	// slipVar marks a request that an earlier endpoint of the site will take if no one else does.
	slipVar = "parse_mcp.slip"
)

// retriedKey marks the context of a request whose path was corrected.
type retriedKey struct{}

// passOn hands a request that the endpoint does not serve to the next handler.
func (h *Handler) passOn(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	retry, isSlip := h.corrected(r)
	if !isSlip && h.endpoint.AsksForMetadata(r) {
		return notFoundUnlessAnswered(w, r, next)
	}
	if !isSlip {
		return next.ServeHTTP(w, r)
	}
	caddyhttp.SetVar(r.Context(), slipVar, true)
	header := w.Header().Clone()
	body := &replayableBody{source: r.Body}
	if r.Body != http.NoBody {
		r.Body = body
	}
	recorder := caddyhttp.NewResponseRecorder(w, new(bytes.Buffer), func(status int, _ http.Header) bool {
		return meansNoRoute(status)
	})
	err := next.ServeHTTP(recorder, r)
	if !recorder.Buffered() || err != nil && !isNoRoute(err) {
		return err
	}
	replay, isWhole := body.replay()
	if !isWhole && err != nil {
		return err
	}
	if !isWhole {
		return recorder.WriteResponse()
	}
	retry.Body = replay
	clear(w.Header())
	maps.Copy(w.Header(), header)
	h.server.ServeHTTP(w, retry)
	return nil
}

// notFoundUnlessAnswered replaces Caddy's empty 200, which a client would take for broken metadata.
func notFoundUnlessAnswered(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	recorder := caddyhttp.NewResponseRecorder(w, nil, nil)
	err := next.ServeHTTP(recorder, r)
	if err == nil && recorder.Status() == 0 {
		http.NotFound(w, r)
	}
	return err
}

// corrected returns a slip as the client should have sent it.
func (h *Handler) corrected(r *http.Request) (*http.Request, bool) {
	intended, isSlip := h.endpoint.Intended(r)
	ctx := r.Context()
	if !isSlip || h.server == nil || ctx.Value(retriedKey{}) != nil || caddyhttp.GetVar(ctx, slipVar) != nil {
		return nil, false
	}
	original, ok := ctx.Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	if !ok {
		return nil, false
	}
	// The prefix is what a handle_path has cut. After any other rewrite, the path to send is unknown.
	prefix, ok := strings.CutSuffix(original.URL.Path, r.URL.Path)
	if !ok {
		return nil, false
	}
	retry := r.Clone(context.WithValue(ctx, retriedKey{}, true))
	retry.URL.Path = prefix + intended
	retry.URL.RawPath = ""
	retry.RequestURI = retry.URL.RequestURI()
	return retry, true
}

func meansNoRoute(status int) bool {
	return status == http.StatusNotFound || status == http.StatusMethodNotAllowed
}

func isNoRoute(err error) bool {
	failure, ok := errors.AsType[caddyhttp.HandlerError](err)
	return ok && meansNoRoute(failure.StatusCode)
}

// replayableBody keeps what is read of a body. It has a lock because a reverse proxy's transport
// may read on after its handler has returned.
type replayableBody struct {
	mutex      sync.Mutex
	source     io.ReadCloser
	read       bytes.Buffer
	overflowed bool
	replayed   bool
}

func (b *replayableBody) Read(into []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.replayed {
		return 0, http.ErrBodyReadAfterClose
	}
	size, err := b.source.Read(into)
	b.overflowed = b.overflowed || b.read.Len()+size > maxReplayBytes
	if !b.overflowed {
		b.read.Write(into[:size])
	}
	return size, err
}

// Close leaves the body open for a replay. The server closes it in the end.
func (b *replayableBody) Close() error { return nil }

// replay returns the body from its start, unless too much of it was read.
func (b *replayableBody) replay() (io.ReadCloser, bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.replayed = true
	return io.NopCloser(io.MultiReader(&b.read, b.source)), !b.overflowed
}
