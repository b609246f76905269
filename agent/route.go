package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/demand"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/pipeline"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// errNeedsREST stops a direct read that turns out to need Parse Server.
var errNeedsREST = errors.New("the read needs Parse Server")

// rest is the only way to Parse Server on a caller's behalf. One who acts as a user or a role has
// no credential to send, and would pass for an anonymous client.
func (c *Call) rest() (parse.Reader, error) {
	scope := c.agent.caller.Scope
	if scope.actsAs() {
		return parse.Reader{}, security.Denied(security.UnenforceableScope,
			"This call needs Parse Server, and you have no Parse session.")
	}
	if scope.kind == masterScope {
		if err := c.agent.app.backend.CheckMasterKey(); err != nil {
			return parse.Reader{}, err
		}
	}
	credential := parse.Credential{Master: scope.kind == masterScope, SessionToken: scope.token}
	return c.agent.app.parse.As(credential).WithMaxScanRows(c.MaxScanRows()), nil
}

// origin says who chooses the rows of a View, or why the caller cannot have them. Whatever would read
// a class from MongoDB asks here first.
func (c *Call) origin(ctx context.Context, view *security.View) (pipeline.Origin, error) {
	origin := c.originOf(ctx, view)
	if origin == pipeline.Stored || c.canUseREST() {
		return origin, nil
	}
	if err := view.CheckDirect(); err != nil {
		return origin, err
	}
	err := security.Denied(security.UnenforceableScope,
		"Parse Server may decide what each user sees of class %s, and you have no Parse session to ask it with.",
		view.Class())
	err.Cause = c.whyNotDirect(ctx, view)
	return origin, err
}

// whyNotDirect tells the operator why a caller with no session is refused a class.
func (c *Call) whyNotDirect(ctx context.Context, view *security.View) error {
	if view.Route() == security.ReadsAuto && c.hasTrigger(ctx, view) {
		return fmt.Errorf("class %s %s, and the agent acts as a user or a role with no session: "+
			"use scope session, or set reads direct on the class if its triggers hide nothing",
			view.Class(), c.agent.app.parse.Triggers(ctx, view.Class()))
	}
	return fmt.Errorf("class %s may have fields that Parse Server protects, and the agent acts as a user or a role "+
		"with no session: use scope session, or list them in protected_fields and set reads direct on the class",
		view.Class())
}

func (c *Call) originOf(ctx context.Context, view *security.View) pipeline.Origin {
	switch {
	case view.Route() == security.ReadsREST:
		return pipeline.OnlyFromParse
	case view.Route() == security.ReadsAuto && c.hasTrigger(ctx, view):
		return pipeline.ChosenByParse
	case c.agent.showsProtected(ctx, view):
		return pipeline.ChosenByParse
	}
	return pipeline.Stored
}

func (c *Call) hasTrigger(ctx context.Context, view *security.View) bool {
	return c.agent.app.parse.Triggers(ctx, view.Class()).Any()
}

func (c *Call) requireDatabase() error {
	if c.agent.app.mongo == nil {
		return security.Denied(security.UnenforceableScope,
			"This call needs the app's database, which this server is not connected to.")
	}
	return nil
}

// direct refuses a View whose class cannot be read from MongoDB. It returns errNeedsREST if Parse
// Server can answer instead.
func (c *Call) direct(ctx context.Context, view *security.View) error {
	if err := c.requireDatabase(); err != nil {
		return err
	}
	origin, err := c.origin(ctx, view)
	if err == nil && origin != pipeline.Stored {
		return errNeedsREST
	}
	return err
}

// readsDirectly chooses the route of a query's rows or count.
func (c *Call) readsDirectly(ctx context.Context, q security.Query) (bool, error) {
	views := q.Views()
	if c.canUseREST() && (slices.ContainsFunc(views, c.prefersREST) || selectsFile(q)) {
		return false, nil
	}
	for _, view := range views {
		err := c.direct(ctx, view)
		if errors.Is(err, errNeedsREST) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
		// A direct read withholds what Parse Server would, so the same policies are unenforceable.
		if err := view.CheckAsClient(); err != nil {
			return false, err
		}
	}
	return true, nil
}

func hasDirectReads(policy *security.Policy) bool {
	for _, class := range policy.Classes {
		if class.Reads == security.ReadsDirect {
			return true
		}
	}
	return policy.Reads == security.ReadsDirect
}

func (c *Call) canUseREST() bool { return !c.agent.caller.Scope.actsAs() }

func (c *Call) prefersREST(view *security.View) bool {
	if view.Route() == security.ReadsAuto {
		return !c.isExport
	}
	return view.Route() != security.ReadsDirect
}

// selectsFile reports whether a result may hold a File, whose URL only Parse Server knows.
func selectsFile(q security.Query) bool {
	if q.Select == nil {
		return false
	}
	if showsFile(q.View, q.Select.Keys()) {
		return true
	}
	for _, include := range q.Select.Includes() {
		if include.View != nil && showsFile(include.View, include.Fetch()) {
			return true
		}
	}
	return false
}

// showsFile reports whether one of the columns, or with nil any, is a File that the caller sees.
func showsFile(view *security.View, columns []string) bool {
	for _, field := range view.Schema().Fields {
		if field.Type != security.TypeFile {
			continue
		}
		if columns != nil && !slices.Contains(columns, field.Name) {
			continue
		}
		if _, err := view.Column(field.Name); err == nil {
			return true
		}
	}
	return false
}

// directReader returns the reader of MongoDB. Where an include reaches a class that only a stored
// pointer names, it asks what readsDirectly would.
func (c *Call) directReader(ctx context.Context) mongodb.Reader {
	return c.agent.app.mongo.Reader(func(view *security.View) error {
		if c.canUseREST() && (c.prefersREST(view) || showsFile(view, nil)) {
			return errNeedsREST
		}
		return c.direct(ctx, view)
	})
}

// find yields what Parse Server would give the caller, within the View, by either route.
func (c *Call) find(ctx context.Context, q security.Query, yield func(security.Row) bool) error {
	direct, err := c.readsDirectly(ctx, q)
	if err != nil {
		return err
	}
	if direct {
		given := 0
		err := load.InTurn(ctx, loadOf(q, true), yield, func(ctx context.Context, yield func(security.Row) bool) error {
			return c.directReader(ctx).Find(ctx, q, func(row security.Row) bool {
				given++
				return yield(row)
			})
		})
		if !errors.Is(err, errNeedsREST) {
			return err
		}
		// Parse Server takes over where the direct read stopped.
		q.Skip += given
		q.Limit -= given
	}
	rest, err := c.rest()
	if err != nil {
		return err
	}
	return findInTurn(ctx, rest, q, yield)
}

// Count returns the exact number of rows in a View that match a filter.
func (c *Call) Count(ctx context.Context, view *security.View, where security.Filter) (int64, error) {
	if err := c.checkPaths(ctx, security.Query{View: view, Where: where}); err != nil {
		return 0, err
	}
	return c.count(ctx, view, where)
}

func (c *Call) count(ctx context.Context, view *security.View, where security.Filter) (int64, error) {
	direct, err := c.readsDirectly(ctx, security.Query{View: view, Where: where})
	if err != nil {
		return 0, err
	}
	return answerInTurn(ctx, demand.Of(where, direct), func(ctx context.Context) (int64, error) {
		return c.countBy(ctx, direct, view, where)
	})
}

func (c *Call) countBy(ctx context.Context, direct bool, view *security.View, where security.Filter) (int64, error) {
	if direct {
		return c.directReader(ctx).Count(ctx, view, where)
	}
	rest, err := c.rest()
	if err != nil {
		return 0, err
	}
	return rest.Count(ctx, view, where)
}
