package inspect

import (
	"context"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/oauth"
)

func fetchesClientDocuments(rule *admit.Rule) bool {
	return rule.Auth.Login != nil && !rule.Auth.Login.NoClientDocuments
}

// checkSignIn contacts nobody: which clients will come, and so whose documents are needed, is not known.
func (c *checker) checkSignIn(context.Context) {
	if c.anyAgent(fetchesClientDocuments) {
		c.note("Once this is hosted in a data centre, sign-in may be refused a client's metadata document. " +
			"Only if the log says so, set client_documents off.")
	}
	for _, rule := range c.endpoint.Rules {
		if rule.Auth.Issuer != nil {
			c.checkRequiredScopes(rule.Name, rule.Auth.Issuer)
		}
	}
}

func (c *checker) checkRequiredScopes(agentName string, authority *oauth.Authority) {
	issued := authority.AsIssued()
	if slices.Equal(issued, authority.Required) {
		return
	}
	advice := "Set required_scopes " + strings.Join(issued, " ") + "."
	// Entra is asked for these two, and puts neither in a token.
	if slices.Contains(issued, ".default") || slices.Contains(issued, "offline_access") {
		advice = "Set required_scopes to the short names of your API's own scopes."
	}
	c.warn(advice, "agent %s requires a scope by its full name, but Microsoft Entra's tokens have only its last part.",
		agentName)
}
