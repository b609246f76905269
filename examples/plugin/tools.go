// Package plugin is an example of extending parse_mcp: two tools, a prompt, a kind of auth and a
// chunker. Copy the folder to start a plugin of your own. Its Caddyfile shows them in use.
package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/caddymodule"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const maxTickets = 10

func init() { caddy.RegisterModule(Tickets{}) }

// Tickets adds the tools oldest_tickets and close_ticket.
type Tickets struct {
	// Class has the columns subject and status. Required.
	Class string `json:"class"`
}

// CaddyModule returns the Caddy module information.
func (Tickets) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{
		ID:  "http.handlers.parse_mcp.tools.tickets",
		New: func() caddy.Module { return new(Tickets) },
	}
}

// UnmarshalCaddyfile reads:
//
//	tickets <class>
func (t *Tickets) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	if !d.AllArgs(&t.Class) {
		return d.ArgErr()
	}
	return nil
}

// Validate holds JSON to what the Caddyfile demands.
func (t *Tickets) Validate() error {
	if t.Class == "" {
		return errors.New("class is required")
	}
	return nil
}

// Tools implements [caddymodule.ToolProvider].
func (t *Tickets) Tools() []*agent.Tool {
	return []*agent.Tool{{
		Name:        "oldest_tickets",
		Description: "The ten open tickets that have waited longest.",
		Timeout:     10 * time.Second,
		Run:         t.oldest,
	}, {
		Name:        "close_ticket",
		Description: "Close one ticket.",
		Tier:        agent.Write,
		Effect:      agent.Overwrites,
		Switches:    []agent.Switch{agent.WriteTools, agent.RawCRUD},
		Needs:       agent.NeedsSchema | agent.NeedsCredential,
		Args:        []agent.Arg{{Name: "id", Required: true}},
		Run:         agent.Handle(t.close),
	}}
}

type ticketList struct {
	Tickets []json.RawMessage `json:"tickets"`
}

// oldest checks no permission: a View that the caller may not have is an error, and one that they
// may have yields only their rows and columns.
func (t *Tickets) oldest(ctx context.Context, call *agent.Call) (any, error) {
	access, err := call.Access(ctx)
	if err != nil {
		return nil, err
	}
	view, err := access.View(t.Class, security.Find)
	if err != nil {
		return nil, err
	}
	where, err := view.Where(json.RawMessage(`{"status": "open"}`))
	if err != nil {
		return nil, err
	}
	order, err := view.Order("createdAt", where)
	if err != nil {
		return nil, err
	}
	selection, err := view.Select([]string{"subject"}, nil)
	if err != nil {
		return nil, err
	}
	query := security.Query{View: view, Where: where, Order: order, Select: selection, Limit: maxTickets}
	list := ticketList{Tickets: []json.RawMessage{}}
	for row, err := range call.Find(ctx, query) {
		if err != nil {
			return nil, fmt.Errorf("reading tickets: %w", err)
		}
		list.Tickets = append(list.Tickets, call.Cite(view.Class(), row))
	}
	return list, nil
}

type closeArgs struct {
	ID string `json:"id"`
}

// close only plans. The change is made after any approval, and after this has run a second time.
func (t *Tickets) close(ctx context.Context, call *agent.Call, args closeArgs) (*agent.Change, error) {
	return call.Update(ctx, t.Class, args.ID, json.RawMessage(`{"status": "closed"}`))
}

var (
	_ caddymodule.ToolProvider = (*Tickets)(nil)
	_ caddy.Validator          = (*Tickets)(nil)
	_ caddyfile.Unmarshaler    = (*Tickets)(nil)
)
