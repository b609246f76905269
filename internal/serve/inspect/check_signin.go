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
		c.note("Sign-in fetches each client's metadata document, which some publishers refuse to data centres. " +
			"If the log says that one could not be read, set client_documents off.")
	}
	for _, rule := range c.endpoint.Rules {
		if rule.Auth.Issuer != nil {
			c.checkRequiredScopes(rule.Name, rule.Auth.Issuer.Required)
		}
	}
}

func (c *checker) checkRequiredScopes(agentName string, required []string) {
	issued := make([]string, len(required))
	for i, scope := range required {
		issued[i] = oauth.ShortScope(scope)
	}
	if !slices.Equal(issued, required) {
		c.warn("Set required_scopes "+strings.Join(issued, " ")+".",
			"agent %s requires a scope that starts with api://, which Microsoft Entra's tokens have without that part.",
			agentName)
	}
}
