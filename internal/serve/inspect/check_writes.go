package inspect

import (
	"context"
	"errors"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
)

// brokenBatch returns what is wrong with Parse Server's /batch, or nil. One that is blocked or does
// not answer is reported by the steps that need it.
func (p *probe) brokenBatch(ctx context.Context) *parse.Misconfiguration {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	mistake, _ := errors.AsType[*parse.Misconfiguration](p.backend.Parse.CheckBatch(ctx))
	return mistake
}

func (c *checker) checkBatch(ctx context.Context) {
	if !c.parseWorks {
		return
	}
	if mistake := c.brokenBatch(ctx); mistake != nil {
		c.fault(mistake.Fix, "%s", mistake.Problem)
	}
}

// checkWriters finds changes that are allowed, and that no agent has the tier to make.
func (c *checker) checkWriters(context.Context) {
	writes := func(rule *admit.Rule) bool { return rule.Permissions.Includes(agent.Write) }
	if len(c.endpoint.Spec.App.Allow) > 0 && !c.anyAgent(writes) {
		c.note("allow opens nothing while every agent is readonly. To let one write, give it permissions write.")
	}
}
