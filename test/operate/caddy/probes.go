package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/caddymodule"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func init() {
	caddy.RegisterModule(probe{id: "events.handlers.probe"})
	for _, namespace := range []string{"tools", "prompts", "auth", "embedders"} {
		caddy.RegisterModule(probe{id: caddy.ModuleID("http.handlers.parse_mcp." + namespace + ".probe")})
	}
}

// probe is a guest of each namespace. As a tool or a prompt, it takes the name that it is given.
type probe struct {
	Name string `json:"name,omitempty"`

	id caddy.ModuleID
}

var (
	_ caddyfile.Unmarshaler     = (*probe)(nil)
	_ caddymodule.Authenticator = (*probe)(nil)
)

func (p probe) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: p.id, New: func() caddy.Module { return &probe{id: p.id} }}
}

func (p *probe) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	d.Args(&p.Name)
	return nil
}

// Handle prints a Caddy event as a line that looks like the log's.
func (*probe) Handle(_ context.Context, event caddy.Event) error {
	data, err := json.Marshal(event.Data)
	if err == nil && len(event.Data) > 0 {
		fmt.Printf(`{"logger":"probe","msg":%q,%s`+"\n", event.Name(), data[1:])
	}
	return err
}

func (p *probe) Tools() []*agent.Tool {
	tool := &agent.Tool{Name: p.Name, Run: func(context.Context, *agent.Call) (any, error) { panic("in a tool") }}
	switch p.Name {
	case "unprovisioned":
		panic("at load")
	case "undeclared":
		tool.Tier = agent.Write
	case "outside":
		tool.Tier, tool.Effect = agent.Admin, agent.Unknown
		tool.Run = func(context.Context, *agent.Call) (any, error) {
			return &agent.Change{
				Summary: "Reach outside", Apply: func(context.Context) (any, error) { return struct{}{}, nil },
			}, nil
		}
	}
	return []*agent.Tool{tool}
}

func (p *probe) Prompts() []*agent.Prompt {
	render := func(context.Context, *security.Access, map[string]string) (string, error) { panic("in a prompt") }
	return []*agent.Prompt{{Name: p.Name, Render: render}}
}

func (*probe) Authenticate(r *http.Request) (caddymodule.Identity, bool, error) {
	if r.Header.Get("X-Panic") != "" {
		panic("in auth")
	}
	return caddymodule.Identity{}, false, nil
}

func (*probe) Endpoint() string { return "" }

func (*probe) Model() retrieval.Model {
	return retrieval.Model{Provider: "probe", Name: "probe", Dimensions: 2}
}

func (*probe) Embed(context.Context, retrieval.Purpose, []string) ([][]float32, error) {
	panic("in an embedder")
}
