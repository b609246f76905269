package plugin

import (
	"context"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/caddymodule"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func init() { caddy.RegisterModule(Handover{}) }

// Handover adds the prompt handover.
type Handover struct{}

// CaddyModule returns the Caddy module information.
func (Handover) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{
		ID:  "http.handlers.parse_mcp.prompts.handover",
		New: func() caddy.Module { return new(Handover) },
	}
}

// UnmarshalCaddyfile reads:
//
//	handover
func (*Handover) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	if d.NextArg() {
		return d.ArgErr()
	}
	return nil
}

// Prompts implements [caddymodule.PromptProvider].
func (*Handover) Prompts() []*agent.Prompt {
	return []*agent.Prompt{{
		Name:        "handover",
		Description: "A note for the next shift",
		// An argument of this kind arrives as a class that the caller can read.
		Args: []agent.PromptArg{{Name: "class_name", Required: true, Kind: agent.ClassName}},
		Render: func(_ context.Context, _ *security.Access, args map[string]string) (string, error) {
			return "Find the rows of " + args["class_name"] + " that changed in the last eight hours, " +
				"and sum them up for the next shift.", nil
		},
	}}
}

var (
	_ caddymodule.PromptProvider = (*Handover)(nil)
	_ caddyfile.Unmarshaler      = (*Handover)(nil)
)
