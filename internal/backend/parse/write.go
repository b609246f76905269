package parse

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// Write sends a request that changes data, exactly once, and decodes its reply. With a nil body it
// sends none. The path must hold only checked names and ids.
func (r Reader) Write(ctx context.Context, method, path string, body, reply any) error {
	err := r.write(ctx, method, path, body, reply)
	// Cloud Code may have changed anything before it threw.
	hasThrown := strings.HasPrefix(path, "/functions/") && isRefusal(err) && !hasCode(err, codeInvalidSession)
	EffectsOf(ctx).note(err == nil || IsUnknown(err) || hasThrown)
	return err
}

func (r Reader) write(ctx context.Context, method, path string, body, reply any) error {
	var sent atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }})
	request, err := r.client.newWithBody(ctx, method, path, body)
	if err != nil {
		return err
	}
	// Over HTTP/2, Go repeats any request whose stream the peer resets with a protocol error, unless
	// it has a body that cannot be rewound.
	request.Body = io.NopCloser(request.Body)
	request.GetBody = nil
	answer, err := r.client.exchange(request, r.as, intoCharged(ctx, reply))
	switch {
	case err == nil:
		return nil
	case fault.LimitOf(err) == fault.LimitMemory:
		// Only a method that changes nothing can be refused its reply.
		return err
	case answer == nil && !sent.Load(), answer != nil && answer.provesRefusal():
		return err
	case answer != nil && answer.status < http.StatusInternalServerError:
		// What the status would mean from Parse Server, such as that trying again is safe, does not hold.
		err = fault.ParseServer.Outage(
			fmt.Errorf("parse server: HTTP %d to a write, and not as one of its own refusals", answer.status))
	}
	return unknownOutcome(err)
}

// errUnknown is among the causes of a write that may or may not have been made.
var errUnknown = errors.New("the outcome of a write is unknown")

func unknownOutcome(err error) error {
	unknown := *fault.AsError(err)
	unknown.Message = "No answer came from Parse Server, so the outcome is unknown: " +
		"the change may or may not have been made. It was not retried. Read the data before you try again."
	unknown.Cause = fmt.Errorf("%w: %w", errUnknown, fault.Cause(err))
	return &unknown
}

// IsUnknown reports whether a write that failed may have been made all the same. Any other has not.
func IsUnknown(err error) bool { return errors.Is(err, errUnknown) }

// Effects is what the writes of one context have done. It is safe for concurrent use, and the nil
// Effects notes nothing.
type Effects struct{ wasRefused, mayHaveChanged atomic.Bool }

type effectsKey struct{}

// WatchEffects returns a context whose writes are noted.
func WatchEffects(ctx context.Context) (context.Context, *Effects) {
	effects := new(Effects)
	return context.WithValue(ctx, effectsKey{}, effects), effects
}

// EffectsOf returns nil if ctx is not watched.
func EffectsOf(ctx context.Context) *Effects {
	effects, _ := ctx.Value(effectsKey{}).(*Effects)
	return effects
}

func (e *Effects) note(mayHaveChanged bool) {
	switch {
	case e == nil:
	case mayHaveChanged:
		e.mayHaveChanged.Store(true)
	default:
		e.wasRefused.Store(true)
	}
}

// NoteRefusal is for a write that was stopped before it was sent.
func (e *Effects) NoteRefusal() { e.note(false) }

// AllRefused reports whether a write was tried, and none can have changed anything.
func (e *Effects) AllRefused() bool {
	return e != nil && e.wasRefused.Load() && !e.mayHaveChanged.Load()
}
