package inspect

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func (c *checker) checkSecrets(context.Context) {
	for _, view := range c.exposed() {
		if len(view.Policy().Fields) > 0 {
			continue // The operator chose each of them.
		}
		var secrets []string
		for _, field := range view.Columns() {
			if looksSecret(field) && c.showsToAnAgent(view.Class(), field.Name) {
				secrets = append(secrets, field.Name)
			}
		}
		if secrets != nil {
			c.warn("Give the class a fields line with only what models may see, or hide it.",
				"class %s shows models what may be secrets: %s.", view.Class(), strings.Join(secrets, ", "))
		}
	}
}

func (c *checker) showsToAnAgent(class, field string) bool {
	if c.showsToClients(class, field) {
		return true
	}
	return c.anyAgent(func(rule *admit.Rule) bool { return isMaster(rule) && c.mayReach(rule, class) })
}

// showsToClients reports whether Parse Server gives a field to any client without the master key,
// on the rows whose ACL admits them.
func (c *checker) showsToClients(class, field string) bool {
	all, err := c.whole.View(class, security.Find)
	if err != nil {
		return false
	}
	parseAlone := security.Policy{ProtectedFields: c.policy.ProtectedFields, ProtectOwnUser: c.policy.ProtectOwnUser}
	for _, client := range clientsOf(all) {
		view, err := parseAlone.For(c.schema, client).Readable(class)
		if err != nil || view.Operation() == security.Count || security.MatchesNothing(view.Rows()) {
			continue
		}
		if shows(view, field) {
			return true
		}
	}
	return false
}

// clientsOf returns one client of each kind that a class's permissions tell apart.
func clientsOf(view *security.View) []security.Principal {
	clients := []security.Principal{{}, {UserID: newUser}}
	for _, who := range slices.Concat(slices.Collect(maps.Values(view.Permissions()))...) {
		if role, ok := strings.CutPrefix(who, "role:"); ok {
			clients = append(clients, security.Principal{UserID: newUser, Roles: []string{role}})
		} else if id, ok := strings.CutPrefix(who, "user:"); ok {
			clients = append(clients, security.Principal{UserID: id})
		}
	}
	return clients
}
