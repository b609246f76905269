package inspect

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file says what guards each exposed class, and what could.

func (c *checker) checkTriggers(ctx context.Context) {
	if !c.parseWorks {
		return
	}
	doubted := map[string][]string{}
	found := false
	for _, view := range c.exposed() {
		class := view.Class()
		triggers := c.triggers(ctx, class)
		found = found || triggers.Any()
		switch {
		case !triggers.Any():
		case view.Route() == security.ReadsDirect:
			c.fault(autoFix(class), "class %s %s, which reads direct bypasses.", class, triggers)
		case triggers.Doubt != "":
			doubted[triggers.Doubt] = append(doubted[triggers.Doubt], class)
		default:
			c.note("class %s %s, so every tool reads it through Parse Server.", class, triggers)
		}
	}
	for _, doubt := range slices.Sorted(maps.Keys(doubted)) {
		c.note("A find trigger cannot be ruled out, so every tool reads these through Parse Server: %s. Cause: %s.",
			strings.Join(doubted[doubt], ", "), doubt)
	}
	if !found {
		c.ok("No exposed class has a find trigger.")
	}
}

func autoFix(class string) string {
	return fmt.Sprintf("Put reads auto in class %s, under which every tool honours its triggers.", class)
}

// checkProtection names the fields that only Parse Server's protectedFields option hides.
func (c *checker) checkProtection(ctx context.Context) {
	if !c.parseWorks {
		return
	}
	for _, view := range c.exposed() {
		class := view.Class()
		if c.blocked[class] {
			continue
		}
		fields, err := c.protectedFromPublic(ctx, view)
		switch {
		case err != nil && !c.triggers(ctx, class).Any():
			c.note("class %s: which fields Parse Server protects is unknown: %s.", class, explain(err))
		case len(fields) > 0:
			c.noteProtected(class, "the public", fields)
		}
	}
}

func (c *checker) noteProtected(class, from string, fields []string) {
	c.protected[class] = true
	text := fmt.Sprintf("class %s: Parse Server's protectedFields hides %s from %s.",
		class, strings.Join(fields, ", "), from)
	if c.backend.Mongo != nil {
		text += fmt.Sprintf(" Users get the class through Parse Server until you repeat the whole option, "+
			"as in: protected_fields %s * %s", class, joinWords(fields))
	}
	c.note("%s", text)
}

// checkAudiences finds the classes that nothing narrows. One whose rows seem to belong to nobody may
// well be meant for all, so it gets no warning.
func (c *checker) checkAudiences(ctx context.Context) {
	if !c.parseWorks {
		return
	}
	profile := likelyProfile(c.whole)
	for _, view := range c.exposed() {
		class := view.Class()
		triggers := c.triggers(ctx, class)
		agents := c.agentsWithAllOf(class)
		if len(agents) == 0 || triggers.Before && triggers.Doubt == "" {
			continue
		}
		who, err := c.audienceOf(ctx, class)
		if err != nil && !triggers.Any() {
			c.unanswered("The ACLs of class "+class+" cannot be sampled", err)
		}
		if who == fewerThanAll {
			continue
		}
		finding := fmt.Sprintf("class %s: %s can read all of it. No ACL, trigger or policy narrows it.", class, who)
		if triggers.Any() {
			finding = fmt.Sprintf("class %s: %s can read all of it, unless a trigger drops rows. "+
				"No ACL or policy narrows it.", class, who)
		}
		if fix := c.narrowingFix(view, agents, profile); fix != "" {
			c.warn(fix, "%s", finding)
		} else {
			c.note("%s", finding)
		}
	}
}

// agentsWithAllOf names the agents, the master key's apart, for which policy lets every row of a class through.
func (c *checker) agentsWithAllOf(class string) []string {
	var agents []string
	for _, rule := range c.endpoint.Rules {
		client := security.Principal{UserID: newUser}
		if rule.Scope.Kind == admit.ScopePublic {
			client = security.Principal{}
		}
		view, err := c.accessOf(rule, client).View(class, security.Find)
		if !isMaster(rule) && err == nil && view.Narrowing() == nil && view.Policy().TenantScope == "" {
			agents = append(agents, rule.Name)
		}
	}
	return agents
}

// narrowingFix returns "" if no column seems to say whose a row is.
func (c *checker) narrowingFix(view *security.View, agents []string, profile *profile) string {
	var ways []string
	if column := profile.scopeOf(view.Class()); column != "" {
		way := fmt.Sprintf("To give users their tenant's rows, put tenant_scope %s in the class", column)
		if !c.anyAgent(hasTenants) {
			way += ", and in the agent: " + profile.Line()
		}
		ways = append(ways, way)
	}
	if filter := ownerFilter(view.Schema()); filter != "" {
		ways = append(ways,
			fmt.Sprintf("To give users their own rows, put in agent %s: %s", strings.Join(agents, " and "), filter))
	}
	return strings.Join(ways, "\n          Or: ")
}

// suggestProfile speaks only to a configuration that has no tenants yet.
func (c *checker) suggestProfile(context.Context) {
	profile := likelyProfile(c.whole)
	if profile == nil || c.anyAgent(hasTenants) {
		return
	}
	var scopes []string
	for _, view := range c.exposed() {
		if column := profile.scopeOf(view.Class()); column != "" {
			scopes = append(scopes, view.Class()+"."+column)
		}
	}
	if scopes != nil {
		c.note("%s seems to say which tenant a user belongs to, and these would suit tenant_scope: %s. "+
			"The agent's line is: %s", profile.Class, strings.Join(scopes, ", "), profile.Line())
	}
}

func hasTenants(rule *admit.Rule) bool {
	return len(rule.Tenants)+len(rule.TenantRoles)+len(rule.TenantSources)+len(rule.UserTenants) > 0
}
