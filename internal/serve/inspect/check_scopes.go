package inspect

import (
	"context"
	"fmt"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
)

// checkScopes tries each user, role and session that the configuration itself names.
func (c *checker) checkScopes(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	for _, rule := range c.endpoint.Rules {
		if !c.canTry(rule.Scope) {
			continue
		}
		if err := c.tryScope(ctx, rule); err != nil {
			c.fault("Correct its scope.", "agent %s admits nobody: %s.", rule.Name, explain(err))
		}
	}
}

// canTry reports whether a scope is fixed, and the service that knows its subject works.
func (c *checker) canTry(scope admit.Scope) bool {
	switch {
	case scope.Value.Fixed == "":
		return false
	case hasSession(scope):
		return c.parseWorks
	}
	return c.sameApp
}

func (c *checker) tryScope(ctx context.Context, rule *admit.Rule) error {
	if rule.Scope.Kind == admit.ScopeImpersonate {
		return c.tryImpersonating(ctx, rule.Scope)
	}
	_, err := reachOf(ctx, rule, rule.Scope.Value.Fixed)
	return err
}

// tryImpersonating makes no session.
func (c *checker) tryImpersonating(ctx context.Context, scope admit.Scope) error {
	user := scope.Value.Fixed
	id, err := c.findUser(ctx, user)
	if err != nil {
		return err
	}
	if id != user {
		return fmt.Errorf("impersonate takes an id, and that of %s is %s", user, id)
	}
	if scope.Mint {
		return nil
	}
	_, err = c.backend.Parse.SessionOf(ctx, id, time.Now())
	return err
}
