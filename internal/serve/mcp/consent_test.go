package mcp

import (
	"net/http"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
)

func TestAClientThatMayOnlyReadIsToldHowToWrite(t *testing.T) {
	open := []agent.Switch{agent.WriteTools}
	for name, test := range map[string]struct {
		tier           agent.Tier
		allow          []agent.Switch
		readonly, told bool
	}{
		"the user allowed only reading": {agent.Write, open, true, true},
		"only admin changes are open":   {agent.Admin, []agent.Switch{agent.SchemaOps}, true, true},
		"the user allowed changes":      {agent.Write, open, false, false},
		"the agent only reads":          {agent.Readonly, open, true, false},
		"no change is open":             {agent.Write, nil, true, false},
		"what is open is above it":      {agent.Write, []agent.Switch{agent.SchemaOps}, true, false},
	} {
		f := newFixture(t, withTools(&agent.Tool{Name: "whoami", Run: sayBudget}), func(f *fixture) {
			f.app.Allow = test.allow
			f.app.Briefing = agent.Briefing{
				Instructions: strings.Repeat("g", 4000), Timezone: "America/Argentina/ComodRivadavia",
			}
			f.limits.Permissions = test.tier
		})
		app, err := agent.NewApp(f.app)
		must(t, err)
		factory, err := app.Define(f.limits)
		must(t, err)
		caller := agent.Caller{Scope: agent.PublicScope(), Readonly: test.readonly}
		f.config.Authenticate = func(r *http.Request) (*agent.Agent, error) {
			return factory.Admit(r.Context(), caller)
		}
		hello := f.client().on(f.newNode()).rpc(methodInitialize, `{"protocolVersion":"2025-11-25","capabilities":{}}`)
		ours, _, _ := strings.Cut(hello.get("result.instructions").Str, "\n\n")
		if len(ours) > 512 || strings.Contains(ours, "Sign in again") != test.told {
			t.Errorf("%s: ours have %d characters: %s", name, len(ours), ours)
		}
	}
}
