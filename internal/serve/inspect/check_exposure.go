package inspect

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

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

// checkRoles finds the ways in which a user could choose their own tenant.
func (c *checker) checkRoles(ctx context.Context) {
	if !c.anyAgent(func(rule *admit.Rule) bool { return len(rule.TenantRoles) > 0 }) {
		return
	}
	view, err := c.whole.View(roleClass, security.Find)
	if err != nil {
		c.unanswered("tenant_from_role", err)
		return
	}
	before := c.findings()
	access := new(security.Policy).For(c.schema, security.Principal{UserID: newUser})
	if _, err := access.View(roleClass, security.Create); err == nil {
		c.warn("In the class-level permissions of _Role, "+
			"take create away from the public and from authenticated users.",
			"tenant_from_role: any user can create a role, and so claim a tenant that has no role yet.")
	}
	roles, err := firstRows(ctx, c.master(), view, nil, security.MaxRoles)
	if err != nil {
		c.unanswered("The roles cannot be read", err)
		return
	}
	c.checkRoleEdits(access, roles)
	if len(roles) < security.MaxRoles {
		c.checkRolePrefixes(each(roles, roleName))
	}
	if c.findings() == before {
		c.ok("Users can neither create roles nor edit them at will, so tenant_from_role is safe.")
	}
}

func (c *checker) checkRoleEdits(access *security.Access, roles []security.Row) {
	view, err := access.View(roleClass, security.Update)
	if err != nil || security.MatchesNothing(view.Rows()) {
		return
	}
	var open []string
	for _, role := range roles {
		if !isWriteProtected(role) {
			open = append(open, roleName(role))
		}
	}
	if len(open) > 0 {
		c.warn("Remove public write from their ACLs, or take update away in the class-level permissions of _Role.",
			"tenant_from_role: any user can edit %s (%s), and so join its tenants.",
			count(len(open), "role"), examples(open))
	}
}

// checkRolePrefixes takes the names of all the app's roles.
func (c *checker) checkRolePrefixes(roles []string) {
	for _, rule := range c.endpoint.Rules {
		for _, source := range rule.TenantRoles {
			hasPrefix := func(role string) bool { return strings.HasPrefix(role, source.Prefix) }
			if !slices.ContainsFunc(roles, hasPrefix) {
				c.warn("Correct the prefix, or create the roles.",
					"agent %s: tenant_from_role: no role's name starts with %s, so no user has a tenant.",
					rule.Name, source.Prefix)
			}
		}
	}
}

func roleName(row security.Row) string { return gjson.Get(string(row), "name").Str }

func isWriteProtected(row security.Row) bool {
	acl := gjson.Get(string(row), "ACL")
	return acl.Exists() && !acl.Get(`\*.write`).Bool()
}
