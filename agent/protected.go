package agent

import (
	"context"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file honours Parse Server's protectedFields option where the policy does not repeat it. A
// caller with a session gets such a class through Parse Server, which alone knows whom the option
// exempts. Any other loses the fields that are protected from the public.

// withServerProtection has the Views of a caller with no session hide what the option hides.
func (a *Agent) withServerProtection(ctx context.Context, access *security.Access) *security.Access {
	if a.principal.Master || a.caller.Scope.token != "" || a.app.mongo == nil {
		return access
	}
	// An Access outlives the context that it was made under, and a probe has its own deadline.
	ctx = load.Detach(context.WithoutCancel(ctx))
	return access.Protecting(func(view *security.View) []string {
		if !a.dependsOnView(ctx, view) {
			return nil
		}
		return a.protectedFromPublic(ctx, view).Fields
	})
}

// dependsOnView reports whether the caller's plain reads of a class come from MongoDB.
func (a *Agent) dependsOnView(ctx context.Context, view *security.View) bool {
	if a.caller.Scope.actsAs() && view.Route() == security.ReadsAuto {
		return !a.app.parse.Triggers(ctx, view.Class()).Any()
	}
	hasNoSession := a.caller.Scope.actsAs() || a.caller.Scope.kind == publicScope
	return hasNoSession && view.Route() == security.ReadsDirect
}

// showsProtected reports whether a read from MongoDB could show the caller a field that Parse Server would not.
func (a *Agent) showsProtected(ctx context.Context, view *security.View) bool {
	if a.principal.Master {
		return false
	}
	if a.caller.Scope.token != "" {
		return a.protectedFromSession(ctx, view).Unnamed
	}
	found := a.protectedFromPublic(ctx, view)
	return found.Unnamed || slices.ContainsFunc(found.Fields, comparableIn(view))
}

func (a *Agent) protectedFromPublic(ctx context.Context, view *security.View) parse.Protected {
	return a.findProtected(ctx, view, parse.ProtectedQuery{Fields: view.PublicColumns()})
}

func (a *Agent) protectedFromSession(ctx context.Context, view *security.View) parse.Protected {
	session := &parse.ProbedSession{Token: a.caller.Scope.token, UserID: a.principal.UserID, Roles: a.principal.Roles}
	columns := view.Columns()
	query := parse.ProtectedQuery{Session: session, Fields: make([]string, 0, len(columns))}
	for _, column := range columns {
		reveal, isProtected := view.RevealedOn(column.Name)
		switch {
		case !isProtected && column.Name != "objectId":
			query.Fields = append(query.Fields, column.Name)
		case isProtected && reveal.OwnRow:
			session.OwnFields = append(session.OwnFields, column.Name)
		}
	}
	return a.findProtected(ctx, view, query)
}

func (a *Agent) findProtected(ctx context.Context, view *security.View, query parse.ProtectedQuery) parse.Protected {
	query.Class = view.Class()
	query.Lenient = view.Route() == security.ReadsDirect
	found := a.app.parse.Protected(ctx, query)
	if ctx.Err() == nil {
		a.app.warnOfProtected(ctx, query.Class, found)
	}
	return found
}

// warnOfProtected tells the operator, once, what the configuration leaves out or what could not be found out.
func (app *App) warnOfProtected(ctx context.Context, class string, found parse.Protected) {
	var message string
	attrs := []any{"class_name", class}
	switch {
	case found.Doubt != "" && found.Unnamed:
		message = "cannot tell which fields Parse Server protects in this class, so it is not read from MongoDB"
		attrs = append(attrs, "cause", found.Doubt)
	case found.Doubt != "":
		message = "cannot tell which fields Parse Server protects in this class, which has reads direct: " +
			"only those found earlier and those in protected_fields are hidden"
		attrs = append(attrs, "cause", found.Doubt)
	case found.Unnamed:
		message = "Parse Server protects fields of this class that protected_fields does not list, so users get it " +
			"through Parse Server: run caddy parse-mcp check to see which"
	case len(found.Fields) > 0:
		message = "Parse Server protects these fields from the public, so callers with no session never see them: " +
			"to exempt a role or an owner, repeat its option in protected_fields"
		attrs = append(attrs, "fields", found.Fields)
	default:
		return
	}
	subject := strings.Join(append([]string{message, class}, found.Fields...), " ")
	if app.warned.remember([]string{subject}) != nil {
		app.config.Logger.WarnContext(ctx, message, attrs...)
	}
}
