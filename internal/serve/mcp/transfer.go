package mcp

import (
	"context"
	"net/http"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	// maxDownloads is how many one caller has under way on a node, and maxSharedDownloads the same for a
	// credential with many people behind it.
	maxDownloads       = 4
	maxSharedDownloads = 16
)

// A Transfer is a download. It is no MCP request, but takes its caller's share of the server as one does.
type Transfer struct {
	x *exchange
}

// Authenticate returns the caller of a request under the settings in force.
func (s *Server) Authenticate(r *http.Request) (*agent.Agent, error) {
	settings := s.current()
	if settings == nil {
		return nil, errNotServing()
	}
	return settings.Authenticate(r)
}

func errNotServing() error {
	return fault.Errorf(fault.Unavailable, "The server is starting or stopping. Try again shortly.")
}

// ShareWithOrigin lets a page read the response, if its origin is allowed.
func (s *Server) ShareWithOrigin(w http.ResponseWriter, r *http.Request) {
	if settings := s.current(); settings != nil {
		_ = settings.origins.admit(w.Header(), r) // the browser withholds the response from any other page
	}
}

// StartTransfer admits a download that buffers so many bytes. Unless it fails, the caller must call
// [Transfer.Close].
func (s *Server) StartTransfer(
	w http.ResponseWriter, r *http.Request, caller *agent.Agent, bytes int,
) (*Transfer, error) {
	x := &exchange{server: s, settings: s.current(), request: r, reply: reply{w: w}, agent: caller}
	if x.settings == nil {
		return nil, errNotServing()
	}
	x.openTicket()
	limit := maxDownloads
	if x.owner.IsShared {
		limit = maxSharedDownloads
	}
	t := &Transfer{x}
	err := x.ticket.StartDownload(limit)
	if err == nil {
		err = x.ticket.Charge(requestBytes + bytes)
	}
	if err != nil {
		t.Close(err)
		return nil, err
	}
	t.liftDeadline()
	return t, nil
}

// Context carries the download's ticket, and ends if it has to give way.
func (t *Transfer) Context() context.Context { return t.x.request.Context() }

// Send writes a part of the body, which the client has as long to read as it has for a message.
func (t *Transfer) Send(part []byte) error {
	reply := &t.x.reply
	reply.write("", part, "")
	if reply.err == nil {
		t.liftDeadline()
	}
	return reply.err
}

// liftDeadline keeps the time that the database takes from counting against the client.
func (t *Transfer) liftDeadline() {
	_ = http.NewResponseController(t.x.reply.w).SetWriteDeadline(time.Time{}) // not every writer has one
}

// Close gives back what the download holds. It takes the error that ended it, if any.
func (t *Transfer) Close(err error) {
	// What is still buffered, or a refusal, is written after this.
	_ = http.NewResponseController(t.x.reply.w).SetWriteDeadline(time.Now().Add(writeTimeout))
	t.x.reportRefusal(err)
	if fault.LimitOf(err) != "" {
		t.x.ticket.DelayRefusal()
	}
	t.x.closeTicket()
}
