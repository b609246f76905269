package mcp

import (
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

const (
	headerSession = "Mcp-Session-Id"
	headerVersion = "Mcp-Protocol-Version"
	headerMethod  = "Mcp-Method"
	headerName    = "Mcp-Name"

	allowedMethods = "GET, POST, DELETE, OPTIONS"
)

// An exchange is one HTTP request and its reply. An error from one of its steps refuses the
// whole request, so a step returns one only while nothing has been written.
type exchange struct {
	server   *Server
	settings *settings
	request  *http.Request
	reply    reply

	agent     *agent.Agent
	version   string  // the version header; may be empty
	session   session // zero without one
	refusalID string  // the request id that a refusal answers; empty for null

	owner           Owner
	ticket          *load.Ticket // nil until the caller is known, or refused for load
	readingBody     atomic.Bool
	refusalReported bool
}

func (x *exchange) serve() error {
	if x.settings == nil {
		return busy("The server is starting or stopping. Try again shortly.")
	}
	header := x.reply.w.Header()
	if err := x.settings.origins.admit(header, x.request); err != nil {
		return err
	}
	var handle func(*exchange) error
	switch x.request.Method {
	case http.MethodPost:
		handle = (*exchange).post
	case http.MethodGet:
		handle = (*exchange).stream
	case http.MethodDelete:
		handle = (*exchange).endSession
	case http.MethodOptions:
		preflight(x.reply.w, x.request)
		return nil
	default:
		header.Set("Allow", allowedMethods)
		return refusal(http.StatusMethodNotAllowed, "This is an MCP endpoint. Send JSON-RPC with POST.")
	}
	if err := x.authenticate(); err != nil {
		return err
	}
	x.openTicket()
	x.version = x.request.Header.Get(headerVersion)
	x.reply.accepts = parseAccept(x.request.Header["Accept"])
	return handle(x)
}

// refuse answers a request that never reached a method.
func (x *exchange) refuse(err error) {
	failure := x.explain(x.causeOf(err))
	if failure.limit != "" {
		x.ticket.DelayRefusal()
	}
	// Over HTTP/1, net/http waits for the rest of the body before it sends a refusal, unless it may close.
	awaitsBody := x.readingBody.Load() && x.request.ProtoMajor == 1
	if awaitsBody && failure.limit != "" {
		x.reply.w.Header().Set("Connection", "close")
		x.setReadDeadline(time.Now().Add(lastWriteGrace))
		awaitsBody = false
	}
	if !awaitsBody {
		x.reply.hurried.Store(true)
	}
	x.reply.refuse(x.refusalID, failure)
}

func (x *exchange) authenticate() error {
	admitted, err := x.settings.Authenticate(x.request)
	if fault.LimitOf(err) != "" {
		// A stranger's refusals are slowed down and logged like anybody's.
		x.openTicket()
	}
	if err != nil {
		return x.authenticationError(err)
	}
	x.agent = admitted
	return nil
}

// authenticationError decides what a caller who was not admitted may learn.
func (x *exchange) authenticationError(err error) error {
	if challenge := x.scopeChallenge(err); challenge != "" {
		x.reply.w.Header().Set("WWW-Authenticate", challenge)
		return errorf(http.StatusForbidden, codeUnauthorized,
			"Forbidden: insufficient_scope. Get a token with the scope that the WWW-Authenticate header names.")
	}
	if errors.Is(err, agent.ErrUnauthenticated) {
		if challenge := x.settings.Challenge; challenge != nil {
			x.reply.w.Header().Set("WWW-Authenticate", challenge(x.request))
		}
		return errorf(http.StatusUnauthorized, codeUnauthorized,
			`Unauthorized. Send a valid credential as "Authorization: Bearer <token>".`)
	}
	switch failure := fault.AsError(err); failure.Code {
	case fault.RateLimited, fault.Unavailable:
		return failure
	case fault.Timeout, fault.Cancelled:
		return fault.Authenticator.Outage(err)
	default:
		// The fault is the operator's to mend and the caller is still a stranger, so the error
		// is flattened: its message goes to the log alone.
		return fmt.Errorf("authenticating: %s", err.Error())
	}
}

func (x *exchange) scopeChallenge(err error) string {
	if x.settings.ScopeChallenge == nil {
		return ""
	}
	return x.settings.ScopeChallenge(x.request, err)
}

// explain turns err into what the caller is told, and logs what the caller is not. The cause of
// a [fault.Error] was logged where it arose.
func (x *exchange) explain(err error) *rpcError {
	x.reportRefusal(err)
	if known, ok := errors.AsType[*rpcError](err); ok {
		return known
	}
	if failure, ok := errors.AsType[*fault.Error](err); ok {
		return fromFailure(failure)
	}
	if ctx := x.request.Context(); ctx.Err() == nil {
		x.settings.Logger.ErrorContext(ctx, "an MCP request failed", "cause", err.Error())
	}
	if errors.Is(err, errStore) {
		return fromFailure(fault.SessionStore.Outage(err))
	}
	return fromFailure(fault.AsError(err))
}

func (x *exchange) post() error {
	body, err := x.readBody()
	if err != nil {
		return err
	}
	if !x.reply.accepts.json && !x.reply.accepts.stream {
		return refusal(http.StatusNotAcceptable, "Accept must list application/json or text/event-stream.")
	}
	messages, isBatch, err := parseMessages(body)
	if err != nil {
		return err
	}
	if isBatch {
		return x.postBatch(messages)
	}
	m := &messages[0]
	if m.isRequest() {
		x.refusalID = m.id
	}
	// A client that initializes again, or has moved on to the stateless version, may still
	// send the id of a session that is over.
	ownerOnly := m.method == methodInitialize || isStateless(x.version)
	if err := x.resumeSession(ownerOnly); err != nil {
		return err
	}
	if err := x.validate(m); err != nil {
		return err
	}
	if !m.isRequest() {
		return x.acknowledge(messages)
	}
	if m.method == methodListen && isStateless(x.version) {
		return x.postListen(m)
	}
	if err := x.ticket.StartCall(); err != nil {
		return err
	}
	x.answer(m)
	return nil
}

// acknowledge serves a POST that holds no request. It takes no call slot, so that a
// cancellation gets through to a server that is full.
func (x *exchange) acknowledge(messages []message) error {
	if err := x.receive(messages); err != nil {
		return err
	}
	x.reply.w.WriteHeader(http.StatusAccepted)
	return nil
}

// receive acts on the notifications and replies among messages. Unknown ones are dropped.
func (x *exchange) receive(messages []message) error {
	for i := range messages {
		var err error
		switch m := &messages[i]; m.method {
		case notifyCancelled:
			err = x.cancelRequest(m)
		case "":
			err = x.relayAnswer(m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
