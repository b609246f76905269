package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/cloudcode"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/endpoint"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// checker runs one check. Its methods report findings as they come, and carry on where they can.
type checker struct {
	probe
	endpoint *endpoint.Endpoint
	policy   *security.Policy
	// user is the id or username as whom each class is read, or "".
	user string
	// cloud is what the Cloud Code's source shows, or nil.
	cloud *cloudcode.Findings

	out              io.Writer
	faults, warnings int
	// sameApp is set once MongoDB has answered, and nothing shows it to hold another app.
	sameApp bool
	// parseWorks is set once Parse Server has accepted the keys.
	parseWorks bool
	// blocked holds the classes that routeAllowList keeps from clients.
	blocked map[string]bool
	// protected holds the classes whose protected fields have been reported.
	protected map[string]bool
}

// Check tests an Endpoint against the live app, and writes what it finds. With a user's id or
// username, it also reads each class as them, by both routes. With the Cloud Code, it compares
// functions and methods with it. Any fault is an error.
func Check(ctx context.Context, w io.Writer, e *endpoint.Endpoint, user string, cloud *cloudcode.Findings) error {
	c := &checker{probe: probe{backend: e.Backend}, endpoint: e, policy: &e.Spec.App.Policy, user: user, out: w}
	c.cloud = cloud
	c.blocked = map[string]bool{}
	c.protected = map[string]bool{}
	if err := c.run(ctx); err != nil {
		return err
	}
	summary := count(c.faults, "fault") + ", " + count(c.warnings, "warning")
	if c.faults > 0 {
		_, _ = fmt.Fprintln(w)
		return errors.New(summary)
	}
	_, err := fmt.Fprintf(w, "\nPassed: %s\n", summary)
	return err
}

// run fails only if it is interrupted.
func (c *checker) run(ctx context.Context) error {
	err := runSteps(ctx,
		c.checkParse, c.checkParseVersion, c.checkBatch, c.checkMongo, c.checkPipelines,
		c.checkLiveQuery, c.checkStore, c.checkEmbedders, c.checkSessions, c.checkRoutes,
		c.checkSignIn, c.checkCloudCode, c.checkResults, c.checkWriters,
	)
	if err != nil {
		return err
	}
	if c.schema == nil {
		c.checkAgents(ctx)
		c.checkOffers(ctx)
		c.reportNoSchema()
		return nil
	}
	return runSteps(ctx,
		c.checkNames, c.checkQueries, c.checkScopes, c.checkTenantSources,
		c.checkAgents, c.checkLookUps, c.checkOffers,
		c.checkTriggers, c.checkProtection, c.checkAudiences, c.suggestProfile, c.checkSecrets, c.checkRoles,
		c.checkIndexes, c.checkVectors, c.checkTextSearch, c.checkAsUser,
	)
}

func runSteps(ctx context.Context, steps ...func(context.Context)) error {
	for _, step := range steps {
		step(ctx)
		if ctx.Err() != nil {
			return errors.New("the check was interrupted")
		}
	}
	return nil
}

func (c *checker) reportNoSchema() {
	switch {
	case c.faults > 0:
		c.skip("Classes, fields and indexes, which need the app's schema.")
	case c.user != "":
		c.fault("Set master_key or mongo_uri, or leave --user out.", "There is no way to find a session for --user.")
	default:
		c.warn("Set master_key or mongo_uri.",
			"The app's schema cannot be read, so classes and fields were not checked, and models get no schema tools.")
	}
}

func (c *checker) ok(format string, args ...any) { c.print("ok", fmt.Sprintf(format, args...), "") }

// note reports a fact about the app that needs no change.
func (c *checker) note(format string, args ...any) { c.print("note", fmt.Sprintf(format, args...), "") }

func (c *checker) warn(fix, format string, args ...any) {
	c.warnings++
	c.print("warning", fmt.Sprintf(format, args...), fix)
}

func (c *checker) fault(fix, format string, args ...any) {
	c.faults++
	c.print("FAULT", fmt.Sprintf(format, args...), fix)
}

func (c *checker) skip(format string, args ...any) {
	c.print("skipped", fmt.Sprintf(format, args...), "")
}

// unanswered reports a question that got no answer, and so must not pass for a clean result.
func (c *checker) unanswered(what string, err error) {
	if !errors.Is(err, context.Canceled) {
		c.fault("Mend that, and run the check again.", "%s: %s.", what, explain(err))
	}
}

// print wraps no line, so that a finding can be searched for and a fix pasted.
func (c *checker) print(verdict, finding, fix string) {
	if fix != "" {
		finding += "\n         Fix: " + fix
	}
	_, _ = fmt.Fprintf(c.out, "%-8s %s\n", verdict, finding) // The exit status still tells.
}

// findings lets a step say "ok" only if it has said nothing else.
func (c *checker) findings() int { return c.faults + c.warnings }

func (c *checker) anyAgent(has func(*admit.Rule) bool) bool {
	return slices.ContainsFunc(c.endpoint.Rules, has)
}

// everyTenant is the grant under which tenants narrow nothing.
var everyTenant = []security.Tenancy{{Bypass: true}}

// widest is the most that the policy shows anyone.
func (c *checker) widest() *security.Access {
	principal := security.Principal{Master: true, UserID: anyUserID, Tenancy: everyTenant}
	return c.policy.For(c.schema, principal).WithoutCanonicalFilters()
}

// exposed returns, for each class that some agent may reach, the most of it that the policy shows.
func (c *checker) exposed() []*security.View {
	widest := c.widest()
	var views []*security.View
	for _, class := range c.classNames() {
		view, err := widest.View(class, security.Find)
		if err == nil && c.anyAgent(func(rule *admit.Rule) bool { return c.mayReach(rule, class) }) {
			views = append(views, view)
		}
	}
	return views
}

// mayReach reports whether a class is neither hidden from an agent nor left out of its classes.
func (c *checker) mayReach(rule *admit.Rule, class string) bool {
	principal := security.Principal{Master: isMaster(rule), Classes: rule.Classes}
	return !c.policy.For(c.schema, principal).Conceals(class)
}
