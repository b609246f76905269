package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// checker runs one check. Its methods report findings as they come, and carry on where they can.
type checker struct {
	*Deployment
	*live
	out              io.Writer
	faults, warnings int
	// sameApp is set once MongoDB has answered, and nothing shows it to hold another app.
	sameApp bool
	// parseWorks is set once Parse Server has accepted the keys.
	parseWorks bool
}

// Check tests a Deployment against the live app, and writes what it finds. With a user's id or
// username, it also compares their direct reads with Parse Server's. Any fault is an error.
func Check(ctx context.Context, w io.Writer, d *Deployment, user string) error {
	l, err := newLive(&d.Config)
	if err != nil {
		return err
	}
	defer l.close()
	c := &checker{Deployment: d, live: l, out: w}
	steps := []func(context.Context){c.checkParse, c.checkMongo, c.checkLiveQuery, c.checkStore, c.checkEmbedders}
	onSchema := []func(context.Context){
		c.checkNames, c.checkScopes, c.checkSecrets, c.checkRoles, c.checkIndexes, c.checkVectors, c.checkTextSearch,
		func(ctx context.Context) { c.compareReads(ctx, user) },
	}
	for i, step := range append(steps, onSchema...) {
		if i == len(steps) && c.schema == nil {
			c.reportNoSchema(user)
			break
		}
		if step(ctx); ctx.Err() != nil {
			return errors.New("the check was interrupted")
		}
	}
	summary := count(c.faults, "fault") + ", " + count(c.warnings, "warning")
	if c.faults > 0 {
		_, _ = fmt.Fprintln(w)
		return errors.New(summary)
	}
	_, err = fmt.Fprintf(w, "\nPassed: %s\n", summary)
	return err
}

func (c *checker) reportNoSchema(user string) {
	switch {
	case c.faults > 0:
		c.skip("Classes, fields and indexes, which need the app's schema.")
	case user != "":
		c.fault("Set mongo_uri, or leave --user out.", "There are no direct reads for --user to compare.")
	default:
		c.warn("Set master_key or mongo_uri.", "The app's schema cannot be read, so classes and fields were not checked, and models get no schema tools.")
	}
}

func (c *checker) ok(format string, args ...any) { c.print("ok", fmt.Sprintf(format, args...), "") }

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

// failed reports a question that got no answer, and so must not pass for a clean result.
func (c *checker) failed(err error, what string) bool {
	if err != nil && !errors.Is(err, context.Canceled) {
		c.fault("Mend that, and run the check again.", "%s: %s.", what, cause(err))
	}
	return err != nil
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

// everyTenant is the grant under which tenants narrow nothing.
var everyTenant = []security.Tenancy{{Bypass: true}}

// exposed returns, for each class that some agent may reach, the most of it that the policy shows.
func (c *checker) exposed() (views []*security.View) {
	widest := c.Policy.For(c.schema, security.Principal{Master: true, Tenancy: everyTenant}).WithoutCanonicalFilters()
	var agents []*security.Access
	for _, a := range c.Agents {
		agents = append(agents, c.Policy.For(c.schema, security.Principal{Master: a.Scope == Master, Classes: a.Classes}))
	}
	for _, all := range c.whole.Listed() {
		view, err := widest.View(all.Class(), security.Find)
		if err == nil && slices.ContainsFunc(agents, func(a *security.Access) bool { return !a.Conceals(all.Class()) }) {
			views = append(views, view)
		}
	}
	return views
}
