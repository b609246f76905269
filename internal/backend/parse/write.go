package parse

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// Write sends a request that changes data, exactly once, and decodes its reply. With a nil body it
// sends none. The path must hold only checked names and ids.
func (r Reader) Write(ctx context.Context, method, path string, body, reply any) error {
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
	unknown := *fault.AsError(err)
	unknown.Message = "No answer came from Parse Server, so the outcome is unknown: " +
		"the change may or may not have been made. It was not retried. Read the data before you try again."
	return &unknown
}
