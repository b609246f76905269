package parse

import (
	"context"
	"net/http"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

// maxOutlast is how long the answer to a request that was given up is waited for.
const maxOutlast = 6 * time.Hour

type answer struct {
	response *http.Response
	err      error
}

// do sends a request. Parse Server has no deadline for one, and goes on with it when it is closed.
func (c *Client) do(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	ticket := load.From(ctx)
	// A read may take many requests before its first row.
	if err := ticket.Pace(ctx); err != nil {
		return nil, err
	}
	if !ticket.MayOutlast() || ctx.Err() != nil {
		return c.http.Do(request)
	}
	return c.doToTheEnd(request, ticket)
}

// doToTheEnd keeps a request open if its call ends, since only the answer says that the database is done.
func (c *Client) doToTheEnd(request *http.Request, ticket *load.Ticket) (*http.Response, error) {
	call := request.Context()
	open, closeRequest := context.WithTimeout(context.WithoutCancel(call), maxOutlast)
	answered := make(chan answer, 1)
	go func() {
		response, err := c.http.Do(request.WithContext(open)) //nolint:bodyclose // whoever takes the answer does
		answered <- answer{response, err}
	}()
	select {
	case got := <-answered:
		context.AfterFunc(call, closeRequest)
		return got.response, got.err
	case <-call.Done():
		done := ticket.Linger()
		go func() {
			defer done()
			defer closeRequest()
			if late := <-answered; late.err == nil {
				// Hanging up is no way round the rest that a large reply earns.
				ticket.CountReply(late.response.ContentLength)
				_ = late.response.Body.Close()
			}
		}()
		return nil, call.Err()
	}
}
