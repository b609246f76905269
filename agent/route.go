package agent

import (
	"context"
	"errors"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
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
	return c.agent.app.parse.As(parse.Credential{Master: scope.kind == masterScope, SessionToken: scope.token}), nil
}

// direct refuses a View whose class cannot be read from MongoDB.
func (c *Call) direct(view *security.View) error {
	if c.agent.app.mongo == nil {
		return security.Denied(security.UnenforceableScope,
			"This call needs the app's database, which this server is not connected to.")
	}
	return view.CheckDirect()
}

// readsDirectly chooses the route of a query's rows or count.
func (c *Call) readsDirectly(q security.Query) (bool, error) {
	views := q.Views()
	if c.canUseREST() && (slices.ContainsFunc(views, prefersREST) || selectsFile(q)) {
		return false, nil
	}
	for _, view := range views {
		// A direct read withholds what Parse Server would, so the same policies are unenforceable.
		if err := errors.Join(c.direct(view), view.CheckAsClient()); err != nil {
			return false, security.AsError(err)
		}
	}
	return true, nil
}

func (c *Call) canUseREST() bool { return !c.agent.caller.Scope.actsAs() }

func prefersREST(view *security.View) bool { return view.Route() != security.ReadsDirect }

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

// vetIncluded is readsDirectly for a class that only a stored pointer names.
func (c *Call) vetIncluded(view *security.View) error {
	if c.canUseREST() && (prefersREST(view) || showsFile(view, nil)) {
		return errNeedsREST
	}
	return c.direct(view)
}

// find yields what Parse Server would give the caller, within the View, by either route.
func (c *Call) find(ctx context.Context, q security.Query, yield func(security.Row) bool) error {
	direct, err := c.readsDirectly(q)
	if err != nil {
		return err
	}
	if direct {
		given := 0
		err := c.agent.app.mongo.Reader(c.vetIncluded).Find(ctx, q, func(row security.Row) bool {
			given++
			return yield(row)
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
	return rest.Find(ctx, q, yield)
}

// Count returns the exact number of rows in a View that match a filter.
func (c *Call) Count(ctx context.Context, view *security.View, where security.Filter) (int64, error) {
	direct, err := c.readsDirectly(security.Query{View: view, Where: where})
	if err != nil {
		return 0, err
	}
	if direct {
		return c.agent.app.mongo.Reader(c.vetIncluded).Count(ctx, view, where)
	}
	rest, err := c.rest()
	if err != nil {
		return 0, err
	}
	return rest.Count(ctx, view, where)
}
