package inspect

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/internal/switches"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file checks functions and methods. It must call none: even one that says readonly may send mail.

// A callable is a function or a method.
type callable struct {
	security.Method
	// in is where the configuration has it.
	in       string
	isMethod bool
}

func (c *checker) callables() []callable {
	var all []callable
	for _, function := range c.policy.Functions {
		all = append(all, callable{Method: function, in: "function " + function.Name})
	}
	for _, class := range slices.Sorted(maps.Keys(c.policy.Classes)) {
		for _, method := range c.policy.Classes[class].Methods {
			in := "class " + class + ": method " + method.Name
			all = append(all, callable{Method: method, in: in, isMethod: true})
		}
	}
	return all
}

// isCovered reports whether a policy says what a model is shown of a function's result.
func isCovered(function security.Method) bool {
	return len(function.Returns) > 0 || len(function.ResultFields) > 0
}

func (c *checker) checkFunctionNames(function callable) {
	c.checkParamClasses(function.in, function.Params)
	for _, returned := range function.Returns {
		if c.class(function.in+": returns", returned.Class) != nil && c.widest().Conceals(returned.Class) {
			c.warn("Open the class, or use result_fields.",
				"%s: returns: %s is hidden, so no model is shown those rows.", function.in, returned.Class)
		}
	}
	bound := option.BoundFields(function.Method)
	for _, class := range slices.Sorted(maps.Keys(bound)) {
		c.checkBoundFields(function.in+": bind", class, bound[class])
	}
}

func (c *checker) checkParamClasses(in string, params []security.Param) {
	for _, param := range params {
		class := param.Class()
		if class != "" && c.class(in+": param "+param.Name, class) != nil && c.widest().Conceals(class) {
			c.fault("Open the class, or give the parameter another type.",
				"%s: param %s: %s is hidden, so no caller can name a row of it.", in, param.Name, class)
		}
	}
}

// checkBoundFields leaves a class that is missing or hidden to checkParamClasses.
func (c *checker) checkBoundFields(in, class string, fields []string) {
	all, missing := c.whole.View(class, security.Find)
	shown, hidden := c.widest().View(class, security.Find)
	if missing != nil || hidden != nil {
		return
	}
	for _, field := range fields {
		c.fields(in, all, field)
		if hasField(all, field) && !shows(shown, field) {
			c.fault("Add it to the class's fields.",
				"%s: %s.%s is withheld, and a bind reads only what the caller can.", in, class, field)
		}
	}
}

func (c *checker) checkResults(ctx context.Context) {
	for _, function := range c.callables() {
		if !isCovered(function.Method) {
			c.warn("Add returns <class> if it gives rows, or result_fields with the keys that a model may see. "+
				`A lone value has no key: have the code return {status: "ok"} rather than "ok".`,
				"%s: no policy covers its result, so rows that it gives as plain JSON reach the model.", function.in)
		}
		for _, returned := range function.Returns {
			if c.isGuardedOnlyByTrigger(ctx, returned.Class) {
				c.warn("Give the class a tenant_scope, or make sure that the function checks who calls it.",
					"%s: returns: the find trigger of %s does not run on a function's result.",
					function.in, returned.Class)
			}
		}
	}
}

func (c *checker) isGuardedOnlyByTrigger(ctx context.Context, class string) bool {
	if !c.parseWorks || c.schema == nil {
		return false
	}
	view, err := c.widest().View(class, security.Find)
	if err != nil || view.Policy().TenantScope != "" {
		return false
	}
	triggers := c.triggers(ctx, view.Class())
	return triggers.Any() && triggers.Doubt == ""
}

// findBlockedFunctions sends a GET with an unknown token, which no function can answer.
func (c *checker) findBlockedFunctions(ctx context.Context) error {
	if !c.anyAgent(callsAsClient) {
		return nil
	}
	for _, function := range c.callables() {
		blocked, err := c.backend.Parse.BlocksRoute(ctx, parse.FunctionRoute(function.CloudName()))
		if err != nil {
			return err
		}
		if blocked {
			c.warn("Add functions/"+function.CloudName()+" to it.",
				"%s: Parse Server's routeAllowList keeps callers from it.", function.in)
		}
	}
	return nil
}

// ownTools returns the names of the functions and queries that an agent's callers are offered.
func (c *checker) ownTools(ctx context.Context, rule *admit.Rule) ([]string, error) {
	if len(c.policy.Functions)+len(c.policy.Queries) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	reach, err := sampleReach(ctx, rule)
	if err != nil {
		return nil, err
	}
	var declared []string
	for _, query := range c.policy.Queries {
		declared = append(declared, query.Name)
	}
	// A function takes a Parse credential.
	if !actsAs(rule) {
		declared = append(declared, each(c.policy.Functions, func(f security.Method) string { return f.Name })...)
	}
	listed := each(reach.Tools, func(tool *agent.Tool) string { return tool.Name })
	return slices.DeleteFunc(declared, func(name string) bool { return !slices.Contains(listed, name) }), nil
}

// sampleReach lets a new user stand for every caller but the master key.
func sampleReach(ctx context.Context, rule *admit.Rule) (*agent.Reach, error) {
	if isMaster(rule) {
		return reachOf(ctx, rule, "")
	}
	return rule.Factory.ReachSignedIn(ctx, agent.Caller{Tenancy: rule.WrittenTenancy()}, newUser)
}

// hasFunctions reports whether an agent has something to do with no class.
func (c *checker) hasFunctions(ctx context.Context, rule *admit.Rule) bool {
	offered, _ := c.ownTools(ctx, rule) // checkOffers reports a failure.
	isOffered := func(function security.Method) bool { return slices.Contains(offered, function.Name) }
	return slices.ContainsFunc(c.policy.Functions, isOffered)
}

// checkOffers finds the functions and queries that no agent has, or that an agent has and cannot use.
func (c *checker) checkOffers(ctx context.Context) {
	if !c.parseWorks {
		return
	}
	var offered []string
	for _, rule := range c.endpoint.Rules {
		own, err := c.ownTools(ctx, rule)
		if err != nil {
			c.unanswered("The tools of agent "+rule.Name+" cannot be listed", err)
			return
		}
		offered = append(offered, own...)
		c.checkNeededClasses(ctx, rule, own)
	}
	for _, function := range c.policy.Functions {
		if !slices.Contains(offered, function.Name) {
			c.warn(offerFix(function), "function %s is no agent's tool.", function.Name)
		}
	}
	for _, query := range c.policy.Queries {
		if !slices.Contains(offered, query.Name) {
			c.warn("It takes an agent whose tools include it, and whose classes include those that it reads.",
				"query %s is no agent's tool.", query.Name)
		}
	}
}

func offerFix(function security.Method) string {
	const fix = "It takes an agent with a Parse credential whose tools and classes admit it"
	needed := switches.ForTier[string](function.Permission)
	if needed == nil {
		return fix + "."
	}
	return fmt.Sprintf("%s, with permissions %s, and allow %s in the handler.",
		fix, function.Permission, joinWords(needed))
}

// checkNeededClasses finds the tools that an agent is offered, and that read a class which is closed to it.
func (c *checker) checkNeededClasses(ctx context.Context, rule *admit.Rule, offered []string) {
	if c.schema == nil {
		return
	}
	needs := func(kind, name string, classes []string) {
		for _, class := range classes {
			// A class that is missing, or hidden from all, has been reported.
			if _, err := c.widest().View(class, security.Find); err != nil || !slices.Contains(offered, name) {
				continue
			}
			if err := c.whyUnusable(ctx, rule, class); err != nil {
				c.warn("Open the class to the agent, or put the tool in its except_tools.",
					"agent %s has %s %s, which needs %s: %s.", rule.Name, kind, name, class, closedReason(err))
			}
		}
	}
	for _, function := range c.policy.Functions {
		needs("function", function.Name, requiredClasses(function.Params))
	}
	for _, query := range c.policy.Queries {
		needs("query", query.Name, append(requiredClasses(query.Params), query.Class))
	}
}

// requiredClasses returns those of which every call must name a row.
func requiredClasses(params []security.Param) []string {
	var classes []string
	for _, param := range params {
		if param.Required && param.Class() != "" {
			classes = append(classes, param.Class())
		}
	}
	return classes
}
