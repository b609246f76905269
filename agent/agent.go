package agent

import (
	"context"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Agent is one authenticated caller. It holds the roles that the caller had when admitted, so
// make a new one for each request. It is safe for concurrent use.
type Agent struct {
	app       *App
	factory   *Factory
	caller    Caller
	owner     string
	principal security.Principal
}

// Principal identifies who owns the caller's sessions and rate limit. It holds no secret.
func (a *Agent) Principal() string { return a.owner }

func (a *Agent) tier() Tier {
	if a.caller.Readonly {
		return Readonly
	}
	return a.factory.definition.Permissions
}

// Identity is what a caller may know about itself.
type Identity struct {
	Agent       string   `json:"agent"`
	Permissions Tier     `json:"permissions"`
	AuthType    string   `json:"auth_type"`
	UserID      string   `json:"user_id,omitempty"`
	Roles       []string `json:"roles,omitempty"`
	Tenants     []string `json:"tenants,omitempty"`
	// Timezone is that of the caller's dates that name none. Empty is UTC.
	Timezone string `json:"timezone,omitempty"`
	// Note says how to get the tools that write, if only the user's consent is missing.
	Note string `json:"note,omitempty"`
}

// Identity describes the caller.
func (a *Agent) Identity() Identity {
	return Identity{
		Agent:       a.factory.definition.Name,
		Permissions: a.tier(),
		AuthType:    a.caller.Scope.String(),
		UserID:      a.principal.UserID,
		Roles:       slices.Clone(a.principal.Roles),
		Tenants:     a.tenants(),
		Timezone:    a.timezone(),
		Note:        a.consentNote(),
	}
}

// consentNote is for a model that would otherwise only find the tools missing. It is short because
// it goes into the instructions, which hosts cut.
func (a *Agent) consentNote() string {
	if !a.caller.Readonly {
		return ""
	}
	for _, tier := range []Tier{Write, Admin} {
		if a.factory.definition.Permissions.Includes(tier) && a.app.allOpen(switchesFor(tier)) {
			return "Sign in again to allow changes."
		}
	}
	return ""
}

func (a *Agent) tenants() []string { return tenantsIn(a.principal.Tenancy) }

func tenantsIn(tenancy []security.Tenancy) []string {
	var tenants []string
	for _, grant := range tenancy {
		tenants = append(tenants, grant.Tenants...)
	}
	slices.Sort(tenants)
	tenants = slices.Compact(tenants)
	return slices.DeleteFunc(tenants, func(tenant string) bool { return tenant == "" })
}

// Tools returns the tools that this caller can use on this deployment, in a fixed order.
func (a *Agent) Tools() []*Tool {
	tools := slices.Clone(a.app.config.Tools)
	return slices.DeleteFunc(tools, func(tool *Tool) bool { return a.permit(tool) != nil })
}

// CanUse reports whether [Agent.Tools] lists the tool.
func (a *Agent) CanUse(name string) bool {
	tool := a.app.tools[name]
	return tool != nil && a.permit(tool) == nil
}

// permit holds the gates that do not depend on a call's arguments. Listing and running share it.
func (a *Agent) permit(tool *Tool) error {
	if err := a.permitTier(tool.Name, tool.Tier, tool.Switches); err != nil {
		return err
	}
	switch {
	case !a.factory.tools.Allows(tool.Name):
		return security.Errorf(security.ToolFiltered, "%s is not among the tools that you may use.", tool.Name)
	case tool.Needs&NeedsMaster != 0 && !a.principal.Master:
		return security.Errorf(security.PermissionDenied, "%s is only for callers with master scope.", tool.Name)
	case tool.Needs&NeedsCredential != 0 && a.caller.Scope.actsAs():
		return security.Denied(security.UnenforceableScope,
			"%s goes through Parse Server, and you have no Parse session.", tool.Name)
	case tool.Needs&NeedsSchema != 0 && !a.app.readsSchema():
		return security.Errorf(security.InvalidArgument,
			"%s is not available: this server cannot read the app's schema.", tool.Name)
	case tool.Needs&NeedsTextSearch != 0 && !a.app.anyClass(hasTextSearch):
		return errNoTextSearch()
	case tool.Needs&NeedsSearch != 0 && !a.app.anyClass(isSearchable):
		return errNothingSearchable()
	case tool.Needs&NeedsJournal != 0 && a.app.config.UndoWindow == 0:
		return errNoUndoWindow()
	case tool.Needs&NeedsFiles != 0 && a.app.files == nil:
		return errNoFiles()
	case tool.Needs&NeedsMongo != 0 && a.app.mongo == nil:
		return security.Errorf(security.InvalidArgument,
			"%s is not available: this server is not connected to the app's database.", tool.Name)
	}
	return a.permitClasses(tool)
}

// Classes returns the classes that lists show this caller, the app's own first. Where the schema
// cannot be read, those are the classes that the policy names.
func (a *Agent) Classes(ctx context.Context) ([]string, error) {
	access, err := a.access(ctx)
	if err != nil {
		return nil, a.app.report(ctx, err)
	}
	classes := []string{}
	for _, view := range access.Listed() {
		classes = append(classes, view.Class())
	}
	return classes, nil
}

func (a *Agent) access(ctx context.Context) (*security.Access, error) {
	schema, err := a.app.schemaForCall(ctx, a.caller.Scope)
	if err != nil {
		return nil, err
	}
	access := a.app.config.Policy.For(schema, a.principal).InZone(a.factory.briefing.zone)
	a.factory.reviewSchema(ctx, schema, access)
	return a.withServerProtection(ctx, access), nil
}
