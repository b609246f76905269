package inspect

import (
	"context"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const maxExamples = 3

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
	return c.showsToClients(class, field) || slices.ContainsFunc(c.Agents, func(a Agent) bool {
		return a.Scope == Master && !c.Policy.For(c.schema, security.Principal{Master: true, Classes: a.Classes}).Conceals(class)
	})
}

// showsToClients reports whether Parse Server gives a field to any client without the master key,
// on the rows whose ACL admits them.
func (c *checker) showsToClients(class, field string) bool {
	all, err := c.whole.View(class, security.Find)
	if err != nil {
		return false
	}
	clients := []security.Principal{{}, {UserID: newUser}}
	permissions := all.Permissions()
	for _, who := range slices.Concat(permissions[security.Find], permissions[security.Get]) {
		if role, ok := strings.CutPrefix(who, "role:"); ok {
			clients = append(clients, security.Principal{UserID: newUser, Roles: []string{role}})
		} else if id, ok := strings.CutPrefix(who, "user:"); ok {
			clients = append(clients, security.Principal{UserID: id})
		}
	}
	parseAlone := security.Policy{ProtectedFields: c.Policy.ProtectedFields, ProtectOwnUser: c.Policy.ProtectOwnUser}
	return slices.ContainsFunc(clients, func(client security.Principal) bool {
		view, err := parseAlone.For(c.schema, client).Readable(class)
		return err == nil && view.Operation() != security.Count && !security.MatchesNothing(view.Rows()) && len(view.Named([]string{field})) > 0
	})
}

// checkRoles finds the ways in which a user could choose their own tenant.
func (c *checker) checkRoles(ctx context.Context) {
	roles, err := c.whole.View(roleClass, security.Find)
	if !slices.ContainsFunc(c.Agents, func(a Agent) bool { return len(a.TenantRoles) > 0 }) || c.failed(err, "tenant_from_role") {
		return
	}
	anyUser, before := new(security.Policy).For(c.schema, security.Principal{UserID: newUser}), c.findings()
	if _, err := anyUser.View(roleClass, security.Create); err == nil {
		c.warn("In the class-level permissions of _Role, take create away from the public and from authenticated users.",
			"tenant_from_role: any user can create a role, and so claim a tenant that has no role yet.")
	}
	rows, err := firstRows(ctx, c.master(), roles, nil, security.MaxRoles)
	if c.failed(err, "The roles cannot be read") {
		return
	}
	if view, err := anyUser.View(roleClass, security.Update); err == nil && !security.MatchesNothing(view.Rows()) {
		if open := slices.DeleteFunc(slices.Clone(rows), isWriteProtected); len(open) > 0 {
			c.warn("Remove public write from their ACLs, or take update away in the class-level permissions of _Role.",
				"tenant_from_role: any user can edit %s (%s), and so join its tenants.", count(len(open), "role"), examples(each(open, roleName)))
		}
	}
	for _, a := range c.Agents {
		for _, source := range a.TenantRoles {
			if len(rows) < security.MaxRoles && !slices.ContainsFunc(rows, func(row security.Row) bool { return strings.HasPrefix(roleName(row), source.Prefix) }) {
				c.warn("Correct the prefix, or create the roles.", "agent %s: tenant_from_role: no role's name starts with %s, so no user has a tenant.", a.Name, source.Prefix)
			}
		}
	}
	if c.findings() == before {
		c.ok("Users can neither create roles nor edit them at will, so tenant_from_role is safe.")
	}
}

func roleName(row security.Row) string { return gjson.Get(string(row), "name").Str }

func isWriteProtected(row security.Row) bool {
	acl := gjson.Get(string(row), "ACL")
	return acl.Exists() && !acl.Get(`\*.write`).Bool()
}

func examples(names []string) string {
	if len(names) > maxExamples {
		return strings.Join(names[:maxExamples], ", ") + " and others"
	}
	return strings.Join(names, ", ")
}
