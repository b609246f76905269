package agent

import (
	"context"
	"sync/atomic"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/livequery"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// WatchRequest asks to be told when a tool's answer about a class may have changed.
type WatchRequest struct {
	// Tool is what the caller would read the class with, and Operation what that takes.
	Tool      string
	Operation security.Operation
	Class     string
	// Changed is called for each change within the caller's view, and once after any time in which
	// one may have been missed. It must not block.
	Changed func()
	// Resumed marks a watch that the caller asked for earlier, which is no new call to the rate limit.
	Resumed bool
}

// Watch is a running [WatchRequest]. Renew and Stop must not be called concurrently.
type Watch struct {
	request      WatchRequest
	view         atomic.Pointer[security.View]
	sieve        atomic.Pointer[sieve] // nil unless the class has a find trigger
	client       *livequery.Client
	query        livequery.Query
	subscription *livequery.Subscription
}

// CanWatch reports whether this deployment has LiveQuery.
func (a *Agent) CanWatch() bool { return a.app.liveQuery != nil }

// Watch passes the gates of a call and starts watching. The Watch keeps the rights that the caller
// has now, so renew it at intervals. The error is always a [*security.Error].
func (a *Agent) Watch(ctx context.Context, request WatchRequest) (*Watch, error) {
	if !request.Resumed {
		if err := a.spendCall(ctx); err != nil {
			return nil, a.app.report(ctx, err)
		}
	}
	w := &Watch{request: request}
	if err := w.Renew(ctx, a); err != nil {
		return nil, err
	}
	return w, nil
}

// Renew puts the Watch under the rights and the policy of a newly admitted Agent, missing no
// change. After an error the Watch is stopped, and a later Renew may start it again.
func (w *Watch) Renew(ctx context.Context, a *Agent) error {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	if err := w.renew(ctx, a); err != nil {
		w.Stop()
		return a.app.report(ctx, err)
	}
	return nil
}

func (w *Watch) renew(ctx context.Context, a *Agent) error {
	view, err := a.watchable(ctx, w.request)
	if err != nil {
		return err
	}
	query, err := livequery.NewQuery(view, a.principal.Master, a.caller.Scope.token)
	if err != nil {
		return err
	}
	source, err := a.sieveSource(ctx, view)
	if err != nil {
		return err
	}
	sieve := w.sieve.Load()
	switch {
	case source == nil:
		w.dropSieve()
	case sieve != nil:
		sieve.renew(*source, w.query != query)
	default:
		return w.subscribeSieved(ctx, a, view, query, newSieve(*source, w.request.Changed))
	}
	return w.subscribe(ctx, a, view, query)
}

// sieveSource returns nil if LiveQuery's events can be taken as they come.
func (a *Agent) sieveSource(ctx context.Context, view *security.View) (*sieveSource, error) {
	call := a.newCall(Request{})
	if view.Route() == security.ReadsDirect || !call.hasTrigger(ctx, view) {
		return nil, nil
	}
	rest, err := call.rest()
	if err != nil {
		return nil, err
	}
	found, err := view.Access().View(view.Class(), security.Find)
	return &sieveSource{app: a.app, reader: rest, view: found, roles: a.principal.Roles}, err
}

// subscribeSieved reads the caller's rows only once events come, so that no change falls in between.
func (w *Watch) subscribeSieved(
	ctx context.Context, a *Agent, view *security.View, query livequery.Query, sieve *sieve,
) error {
	wasRunning := w.subscription != nil
	w.sieve.Store(sieve)
	if err := w.subscribe(ctx, a, view, query); err != nil {
		return err
	}
	if err := sieve.start(ctx); err != nil {
		return err
	}
	if wasRunning {
		w.request.Changed()
	}
	return nil
}

// dropSieve reports a change if the Watch goes on, since the sieve may have held one.
func (w *Watch) dropSieve() {
	sieve := w.sieve.Swap(nil)
	if sieve == nil || sieve.stop == nil {
		return
	}
	sieve.stop()
	if w.view.Load() != nil {
		w.request.Changed()
	}
}

func (w *Watch) subscribe(ctx context.Context, a *Agent, view *security.View, query livequery.Query) error {
	w.view.Store(view)
	if w.subscription != nil && w.client == a.app.liveQuery && w.query == query {
		return nil
	}
	next, err := a.app.liveQuery.Subscribe(ctx, query, w.handle)
	if err != nil {
		return err
	}
	if w.subscription != nil {
		w.endSubscription(query)
	}
	w.client = a.app.liveQuery
	w.query = query
	w.subscription = next
	return nil
}

// endSubscription ends the current subscription, once one to the next query has started.
func (w *Watch) endSubscription(next livequery.Query) {
	if w.query == next {
		w.subscription.Retire()
		return
	}
	// The caller's tenants or session changed some time ago, so the old query may have missed changes.
	w.subscription.Close()
	w.request.Changed()
}

func (w *Watch) handle(event livequery.Event) {
	// Stop clears the View first, so an event never finds a View that has lost its sieve.
	sieve := w.sieve.Load()
	view := w.view.Load()
	if view == nil || !event.Within(view) {
		return
	}
	if sieve != nil {
		sieve.take(event)
	}
	// That there was a gap reveals nothing.
	if sieve == nil || event == (livequery.Event{}) {
		w.request.Changed()
	}
}

// Stop ends the Watch.
func (w *Watch) Stop() {
	w.view.Store(nil)
	w.dropSieve()
	if w.subscription != nil {
		w.subscription.Close()
		w.subscription = nil
	}
}

func (a *Agent) watchable(ctx context.Context, request WatchRequest) (*security.View, error) {
	tool := a.app.tools[request.Tool]
	switch {
	case !a.CanWatch() || tool == nil:
		return nil, security.Errorf(security.InvalidArgument, "This server cannot watch for changes.")
	case a.caller.Scope.actsAs():
		return nil, security.Denied(security.UnenforceableScope,
			"Watching goes through LiveQuery, and you have no Parse session.")
	}
	if err := a.permit(tool); err != nil {
		return nil, err
	}
	access, err := a.access(ctx)
	if err != nil {
		return nil, err
	}
	view, err := access.View(request.Class, request.Operation)
	if err != nil {
		return nil, err
	}
	if view.Class() == "_Session" {
		// Parse keeps users to their own sessions by a rule that is no ACL,
		// and LiveQuery refuses the master key here.
		return nil, security.Denied(security.UnenforceableScope, "Sessions cannot be watched.")
	}
	return view, view.CheckAsClient()
}
