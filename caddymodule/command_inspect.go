package caddymodule

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/inspect"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Tests the configuration against the live app",
		Long: `Tries the keys and every service, and looks for classes, fields and indexes that are missing.
It changes nothing in the app. A fault gives the exit status 1; a warning does not.`,
	}
	user := cmd.Flags().String("user", "", "Also compare direct reads with Parse Server's for this user id or username")
	return onEndpoint(cmd, func(ctx context.Context, e *endpoint) error {
		return inspect.Check(ctx, cmd.OutOrStdout(), e.deployment(), *user)
	})
}

func describeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe",
		Short: "Shows what one caller can do and see",
		Long:  "Lists the tools, classes, fields and row filters of one caller. It needs none of their credentials.",
	}
	var caller inspect.Caller
	cmd.Flags().StringVar(&caller.Agent, "agent", "", "The agent, if the handler has several")
	cmd.Flags().StringVar(&caller.User, "user", "", "The user's id or username (default: a new user, with no roles)")
	cmd.Flags().StringVar(&caller.Role, "role", "", "The role, for a scope that takes one from each request")
	asJSON := cmd.Flags().Bool("json", false, "Print JSON")
	return onEndpoint(cmd, func(ctx context.Context, e *endpoint) error {
		description, err := inspect.Describe(ctx, e.deployment(), caller)
		if err != nil {
			return err
		}
		if !*asJSON {
			return description.WriteTable(cmd.OutOrStdout())
		}
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(description)
	})
}

// inspectedScopes leaves out the scopes of a signed-in user.
var inspectedScopes = map[string]inspect.ScopeKind{
	scopeMaster: inspect.Master, scopePublic: inspect.Public, scopeUser: inspect.ActAsUser, scopeRole: inspect.ActAsRole,
}

func (e *endpoint) deployment() *inspect.Deployment {
	d := &inspect.Deployment{Config: e.appConfig(), MongoWriteURI: e.settings.MongoWriteURI}
	if e.redis != nil {
		d.Redis = &e.redis.config
	}
	for i, c := range e.agents {
		a := inspect.Agent{Definition: e.settings.Agents[i].definition(), Scope: inspectedScopes[c.scope], Mint: c.mint}
		if !c.scopeValue.perRequest() {
			if a.Subject = c.scopeValue.expand(nil); c.scope == scopeSession {
				a.Scope = inspect.Session
			}
		}
		for _, grant := range c.tenants {
			tenant := grant.Value // A tenant that comes with each request is shown as its placeholder.
			if !grant.value.perRequest() {
				tenant = grant.value.expand(nil)
			}
			a.Tenancy = append(a.Tenancy, security.Tenancy{Tenants: []string{tenant}, Bypass: grant.Bypass, Classes: grant.Classes})
		}
		d.Agents = append(d.Agents, a)
	}
	return d
}
