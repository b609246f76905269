package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/deadline"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

const (
	// requestBytes is what a request takes beside its body and its reply: a goroutine, headers and buffers.
	requestBytes = 32 << 10
	// maxPersonalSlots is the most streams, and sessions, of one [Owner] who is a person, unless the
	// operator has chosen the limit.
	maxPersonalSlots = 250
)

// Owner is whose share of the server a request takes.
type Owner struct {
	Name string
	// IsPerson marks someone who signed in, as anyone may be able to.
	IsPerson bool
	// IsShared marks a credential of the operator's own, which can have many people behind it.
	IsShared bool
}

// Usage returns how much of what callers share is in use on this node.
func (s *Server) Usage() load.Usage { return s.load.Usage() }

// Subscriptions returns how many resources the open streams watch.
func (s *Server) Subscriptions() int { return int(s.subscriptions.Load()) }

// Execute runs a call that did not come over MCP, within its caller's share of the server.
func (s *Server) Execute(ctx context.Context, caller *agent.Agent, request agent.Request) (json.RawMessage, error) {
	ctx, ticket := s.load.Open(s.reporting(ctx, caller.Principal()), caller.Principal(), func() {})
	defer ticket.Close()
	var result json.RawMessage
	err := ticket.StartCall()
	if err == nil {
		result, err = caller.Execute(ctx, request)
		ticket.EndCall()
	}
	if fault.LimitOf(err) != "" {
		load.Report(ctx, err)
		ticket.DelayRefusal()
	}
	return result, err
}

// RefuseUnknown takes the error of admitting a request that is no MCP request. If that is a refusal for load,
// it reports it, and returns when the sender should be told.
func (s *Server) RefuseUnknown(r *http.Request, err error) {
	x := &exchange{server: s, settings: s.current(), request: r}
	if x.settings == nil || fault.LimitOf(err) == "" {
		return
	}
	x.openTicket()
	defer x.closeTicket()
	x.owner.Name = cmp.Or(fault.PrincipalOf(err), x.owner.Name)
	x.reportRefusal(err)
	// One that advises no wait was broken off, and is best let go.
	if fault.AsError(err).RetryAfter > 0 {
		x.ticket.HoldRefusal(x.request.Context())
	}
}

// openTicket starts counting what the request holds. The caller must call closeTicket.
func (x *exchange) openTicket() {
	switch {
	case x.settings.OwnerOf != nil:
		x.owner = x.settings.OwnerOf(x.request, x.agent)
	case x.agent != nil:
		x.owner = Owner{Name: x.agent.Principal()}
	}
	ctx, ticket := x.server.load.Open(x.request.Context(), x.owner.Name, x.interrupt)
	if x.owner.IsShared {
		ticket.Trust()
	}
	x.request = x.request.WithContext(x.server.reporting(ctx, x.owner.Name))
	x.ticket = ticket
}

// reporting returns a context in which [load.Report] reaches the log and the metric.
func (s *Server) reporting(ctx context.Context, owner string) context.Context {
	return load.WithReport(ctx, func(ctx context.Context, limit fault.Limit) {
		settings := s.current()
		if settings != nil {
			settings.reportLimit(ctx, limit, owner)
		}
	})
}

func (x *exchange) closeTicket() {
	if x.ticket == nil {
		return
	}
	x.ticket.Close()
	if !x.refusalReported {
		x.reportRefusal(x.ticket.Evicted())
	}
}

// interrupt ends the read or write of a request that has to give way. It runs on another goroutine.
func (x *exchange) interrupt() {
	control := deadline.Control(x.reply.w)
	x.reply.hurried.Store(true)
	if x.readingBody.Load() {
		_ = control.SetReadDeadline(time.Now())
	}
	if x.reply.writing.Load() {
		_ = control.SetWriteDeadline(time.Now().Add(lastWriteGrace))
	}
}

// causeOf puts the refusal of a request that had to give way in place of the error that ended it.
func (x *exchange) causeOf(err error) error {
	if refusal := x.ticket.Evicted(); refusal != nil {
		return refusal
	}
	return err
}

// reportRefusal tells the operator of an error that is a refusal for load. Any other is ignored.
func (x *exchange) reportRefusal(err error) {
	limit := fault.LimitOf(err)
	if refused, ok := errors.AsType[*rpcError](err); ok {
		limit = refused.limit
	}
	if limit != "" {
		x.reportLimit(limit)
	}
}

func (x *exchange) reportLimit(limit fault.Limit) {
	x.refusalReported = true
	x.settings.reportLimit(x.request.Context(), limit, x.owner.Name)
}

func (s *settings) reportLimit(ctx context.Context, limit fault.Limit, principal string) {
	s.Logger.WarnContext(ctx, "refused a request for load", "limit", string(limit), "principal", principal)
	if s.Refused != nil {
		s.Refused(limit)
	}
}

// ownerLimit returns the most that the caller may hold of a limit, which the operator may have chosen.
func (x *exchange) ownerLimit(limit int, isChosen bool) int {
	if x.owner.IsPerson && !isChosen {
		return maxPersonalSlots
	}
	return load.Share(limit)
}

// sessionQuota is the caller's part of a pool of MaxSessions.
func (x *exchange) sessionQuota(pool string) store.Quota {
	return store.Quota{
		Pool:       pool,
		Limit:      x.settings.MaxSessions,
		Owner:      x.agent.Principal(),
		OwnerLimit: x.ownerLimit(x.settings.MaxSessions, x.settings.choseSessions),
	}
}
