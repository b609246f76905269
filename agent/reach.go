package agent

import (
	"context"
	"errors"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Reach is what a caller would be able to do, as the gates decide it. It can read no row.
type Reach struct {
	Identity Identity
	Tools    []*Tool
	Access   *security.Access

	call *Call
}

// Reach returns what a caller would be admitted to. Its errors are those of [Factory.Admit].
func (f *Factory) Reach(ctx context.Context, caller Caller) (*Reach, error) {
	a, err := f.Admit(ctx, caller)
	if err != nil {
		return nil, err
	}
	return a.reach(ctx)
}

// ReachSignedIn is [Factory.Reach] for a user who has signed in, with no need of their session.
// The caller's Scope is ignored. An id that no user has stands for a new user, who has no roles.
func (f *Factory) ReachSignedIn(ctx context.Context, caller Caller, userID string) (*Reach, error) {
	caller.Scope = SessionScope("")
	who := identity{userID: userID}
	var err error
	switch {
	case f.app.asksParse(caller.Scope):
		who.roles, err = f.app.parse.RolesOf(ctx, userID)
	case f.app.mongo != nil:
		who.roles, err = f.app.mongo.RolesOf(ctx, userID)
	}
	if err != nil && !errors.Is(err, mongodb.ErrUnknown) {
		return nil, err
	}
	a, err := f.newAgent(ctx, caller, who)
	if err != nil {
		return nil, err
	}
	return a.reach(ctx)
}

func (a *Agent) reach(ctx context.Context) (*Reach, error) {
	access, err := a.access(ctx)
	if err != nil {
		return nil, err
	}
	return &Reach{Identity: a.Identity(), Tools: a.Tools(), Access: access, call: a.newCall(Request{})}, nil
}

// ReadsDirectly reports whether a View's rows come from MongoDB, or why they can be read by neither route.
func (r *Reach) ReadsDirectly(view *security.View) (bool, error) {
	if err := view.CheckAsClient(); err != nil {
		return false, err
	}
	// One from Access.Listed does not know of the fields that only Parse Server protects.
	view, err := r.Access.View(view.Class(), view.Operation())
	if err != nil {
		return false, err
	}
	// The only requests are probes, which have their own deadline.
	return r.call.readsDirectly(context.Background(), security.Query{View: view})
}

// Methods returns the methods of a class that the caller may call, given the tool for that.
func (r *Reach) Methods(class string) []security.Method {
	// A class that is refused has none.
	declared, _ := r.Access.Methods(class)
	return r.call.callable(r.Access, declared)
}
