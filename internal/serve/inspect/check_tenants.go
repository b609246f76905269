package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file finds the ways in which a user could choose their own tenant.

// checkTenantSources finds each tenant_from that cannot work, or whose rows let a user choose their tenant.
func (c *checker) checkTenantSources(ctx context.Context) {
	checked := map[string]bool{}
	for _, rule := range c.endpoint.Rules {
		for _, source := range rule.TenantSources {
			lookup, err := c.schema.ResolveTenantSource(source.Class, source.UserField, source.TenantField)
			if err != nil {
				c.fault("Correct the line.", "agent %s: tenant_from: %s, so it serves no user.", rule.Name, err)
				continue
			}
			columns := joinWords([]string{lookup.Class, lookup.User.Name, lookup.Tenant.Name})
			if !checked[columns] {
				c.checkTenantWrites(ctx, lookup)
			}
			checked[columns] = true
		}
	}
}

func (c *checker) checkTenantWrites(ctx context.Context, lookup security.TenantLookup) {
	class := lookup.Class
	user := unhiding(class).For(c.schema, security.Principal{UserID: newUser})
	var writes []string
	if _, err := usableView(user, class, security.Create); err == nil {
		writes = append(writes, "create")
	}
	rows := noneWritable
	if _, err := usableView(user, class, security.Update); err == nil {
		rows = c.writabilityOf(ctx, class)
	}
	if rows == mayBeWritable {
		writes = append(writes, "update")
	}
	if writes == nil && rows == noneWritableInSample {
		c.note("tenant_from: only ACLs keep users from updating %s, and only those of %d rows were read. "+
			"A user who can update another row can choose their tenant.", class, sampledRows)
		return
	}
	if writes == nil {
		c.ok("Users cannot write to %s, so tenant_from is safe.", class)
		return
	}
	operations := strings.Join(writes, " and ")
	fix := fmt.Sprintf("Take %s away from users in the class-level permissions of %s, "+
		"or see that a beforeSave, which no API reveals, guards %s and %s.",
		operations, class, lookup.User.Name, lookup.Tenant.Name)
	if class == userClass {
		fix = fmt.Sprintf("See that a beforeSave on _User, which no API reveals, keeps users from setting %s.",
			lookup.Tenant.Name)
	}
	c.warn(fix, "tenant_from: users can %s rows of %s, and so choose their tenant.", operations, class)
}

// A writability is what a sample shows of whether ACLs let users update the rows of a class.
type writability int

const (
	mayBeWritable writability = iota
	noneWritableInSample
	noneWritable
)

func (c *checker) writabilityOf(ctx context.Context, class string) writability {
	if class == userClass {
		return mayBeWritable // A user can always write their own row.
	}
	rows, err := c.sample(ctx, class)
	switch {
	case err != nil || len(rows) == 0 || slices.ContainsFunc(rows, isWritableByAUser):
		return mayBeWritable
	case len(rows) == sampledRows:
		return noneWritableInSample
	}
	return noneWritable
}

// isWritableByAUser leaves out roles, whose members the app has chosen.
func isWritableByAUser(row security.Row) bool {
	acl := gjson.Get(string(row), "ACL")
	for who, rights := range acl.ForEach {
		if rights.Get("write").Bool() && !strings.HasPrefix(who.Str, "role:") {
			return true
		}
	}
	return !acl.Exists()
}

// checkRoles does the same for tenant_from_role.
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
	if len(roles) == security.MaxRoles {
		c.warn("Take update away in the class-level permissions of _Role.",
			"tenant_from_role: only ACLs keep users from editing roles, and only those of %d were read.", len(roles))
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
