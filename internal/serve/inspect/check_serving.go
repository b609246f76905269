package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file finds what would leave an agent with nobody, or nothing, to serve.

var (
	errBlocked = errors.New("not in routeAllowList")
	errTrigger = errors.New("a find trigger needs a session")
)

func takesSessions(rule *admit.Rule) bool { return hasSession(rule.Scope) }

func asksForPassword(rule *admit.Rule) bool {
	return rule.Auth.Login != nil && rule.Auth.Login.URL == ""
}

// checkSessions tries what every signed-in caller depends on.
func (c *checker) checkSessions(ctx context.Context) {
	if !c.parseWorks {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	client := c.backend.Parse
	// A failure of these two fails the later questions as well.
	if hides, _ := client.HidesErrors(ctx); hides {
		c.warn("Turn off its enableExpressErrorHandler.",
			"Parse Server's refusals come without their codes. A missing row, a denied query and a wrong password "+
				"all look like an outage, and a refused write has an unknown outcome.")
	}
	if !c.anyAgent(takesSessions) {
		return
	}
	if err := client.CheckSessions(ctx); err != nil {
		c.unanswered("No user can be served", err)
	}
	if shared, _ := client.SharesRateLimit(ctx); shared {
		c.warn("Set Parse Server's trustProxy to this machine's address, or 'trust proxy' on its Express app.",
			"Parse Server's rateLimit counts all users as one, so one of them can use it up for the rest.")
	}
}

// checkRoutes finds the routes that routeAllowList keeps from clients.
func (c *checker) checkRoutes(ctx context.Context) {
	if !c.parseWorks {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	limited, err := c.backend.Parse.LimitsRoutes(ctx)
	if err == nil && limited {
		err = c.findBlockedRoutes(ctx)
	}
	if err != nil {
		c.unanswered("Parse Server's routes cannot be tried", err)
	}
}

func (c *checker) findBlockedRoutes(ctx context.Context) error {
	client := c.backend.Parse
	if c.anyAgent(asksForPassword) {
		blocked, err := client.BlocksRoute(ctx, parse.LoginRoute)
		if err != nil {
			return err
		}
		if blocked {
			c.fault("Add login to it.", "Nobody can sign in: Parse Server's routeAllowList leaves out login.")
		}
	}
	var classes, missing []string
	for _, rule := range c.endpoint.Rules {
		if callsAsClient(rule) {
			classes = append(classes, c.classesOf(rule)...)
		}
	}
	slices.Sort(classes)
	for _, class := range slices.Compact(classes) {
		blocked, err := client.BlocksRoute(ctx, parse.ClassRoute(class))
		if err != nil {
			return err
		}
		if blocked {
			c.blocked[class] = true
			missing = append(missing, class)
		}
	}
	if missing != nil {
		c.warn(fmt.Sprintf("Add classes/(%s)(/.*)? to it, or take them out of the agents' classes.",
			strings.Join(missing, "|")),
			"Parse Server's routeAllowList keeps callers from %s.", strings.Join(missing, ", "))
	}
	return c.findBlockedFunctions(ctx)
}

// classesOf returns those that an agent may reach or, with no schema, those that it names.
func (c *checker) classesOf(rule *admit.Rule) []string {
	if c.schema == nil {
		return rule.Classes.Only
	}
	return slices.DeleteFunc(c.classNames(), func(class string) bool { return !c.mayReach(rule, class) })
}

// checkAgents finds the agents that could give none of their callers any class.
func (c *checker) checkAgents(ctx context.Context) {
	if !c.parseWorks {
		return
	}
	for _, rule := range c.endpoint.Rules {
		classes := c.classesOf(rule)
		if c.schema == nil && len(classes) == 0 {
			continue
		}
		var closed, triggered []string
		for _, class := range classes {
			err := c.whyUnusable(ctx, rule, class)
			if err != nil {
				closed = append(closed, class+" ("+closedReason(err)+")")
			}
			if errors.Is(err, errTrigger) {
				triggered = append(triggered, class)
			}
		}
		if triggered != nil {
			c.warn("Use scope session or scope impersonate, or take them out of the agent's classes.",
				"agent %s has no Parse session, so it is refused the classes that have or may have a find trigger: %s.",
				rule.Name, strings.Join(triggered, ", "))
		}
		// An agent whose classes are all misspelt has been reported.
		if len(closed) == len(classes) && (len(classes) > 0 || c.faults == 0) && !c.hasFunctions(ctx, rule) {
			c.reportIdle(rule, closed)
		}
	}
}

func (c *checker) reportIdle(rule *admit.Rule, closed []string) {
	report := c.fault
	known := len(tools.Builtin()) + len(tools.ForLinks(c.policy)) + len(c.policy.Functions) + len(c.policy.Queries)
	if len(c.endpoint.Spec.App.Tools) > known {
		// A guest module's tools may need no class.
		report = c.warn
	}
	if closed == nil {
		closed = []string{"all are hidden, or left out"}
	}
	report("Open a class to it, or remove the agent.",
		"agent %s can give no caller any class: %s.", rule.Name, strings.Join(closed, "; "))
}

// whyUnusable returns nil if some caller of an agent could do something with a class.
func (c *checker) whyUnusable(ctx context.Context, rule *admit.Rule, class string) error {
	if c.schema == nil && c.blocked[class] && callsAsClient(rule) {
		return errBlocked
	}
	if c.schema == nil {
		return nil
	}
	view, err := c.widestView(rule, class)
	switch {
	case err != nil && c.hasMethods(rule, class):
		return nil
	case err != nil:
		return err
	case view.Route() == security.ReadsDirect:
		return nil
	case callsAsClient(rule) && c.blocked[class]:
		return errBlocked
	case !actsAs(rule):
		return nil
	case view.Route() == security.ReadsAuto && c.triggers(ctx, class).Any():
		return errTrigger
	}
	return view.CheckDirect()
}

func (c *checker) hasMethods(rule *admit.Rule, class string) bool {
	// A class that is refused has none.
	methods, _ := c.accessOf(rule, security.Principal{Master: isMaster(rule), UserID: newUser}).Methods(class)
	return len(methods) > 0
}

// widestView returns the first View that any kind of caller of an agent gets, or else the first refusal.
func (c *checker) widestView(rule *admit.Rule, class string) (*security.View, error) {
	all, err := c.whole.View(class, security.Find)
	if err != nil {
		return nil, err
	}
	operations := readOperations
	if rule.Permissions.Includes(agent.Write) {
		operations = allOperations
	}
	var refusals []error
	for _, caller := range callersOf(rule, all) {
		access := c.accessOf(rule, caller)
		for _, op := range operations {
			view, err := usableView(access, class, op)
			if err == nil {
				return view, nil
			}
			refusals = append(refusals, err)
		}
	}
	return nil, refusals[0]
}

// callersOf returns one caller of an agent of each kind that a class's permissions tell apart.
func callersOf(rule *admit.Rule, all *security.View) []security.Principal {
	switch rule.Scope.Kind {
	case admit.ScopeMaster:
		return []security.Principal{{Master: true}}
	case admit.ScopePublic:
		return []security.Principal{{}}
	}
	return append([]security.Principal{{UserID: newUser}}, clientsOf(all)...)
}

// accessOf puts a caller under an agent's limits, with every tenant if the agent has any.
func (c *checker) accessOf(rule *admit.Rule, caller security.Principal) *security.Access {
	caller.Classes = rule.Classes
	caller.Methods = rule.Methods
	caller.Filters = rule.Filters
	if hasTenants(rule) {
		caller.Tenancy = everyTenant
	}
	return c.policy.For(c.schema, caller).WithoutCanonicalFilters()
}

// checkLookUps makes the look-ups of roles and tenants that admit each signed-in caller.
func (c *checker) checkLookUps(ctx context.Context) {
	if c.faults > 0 {
		return // Any of them may be the cause.
	}
	for _, rule := range c.endpoint.Rules {
		if !isSignedIn(rule.Scope) {
			continue
		}
		if _, err := reachOf(ctx, rule, newUser); err != nil {
			c.unanswered("agent "+rule.Name+" can admit no user", err)
		}
	}
}
