package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/prompts"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/endpoint"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Caller chooses whom to describe, or to act as.
type Caller struct {
	// Agent may be left out where there is only one.
	Agent string
	// User is an id or a username, and Role a name, for a scope that takes one from each request.
	User, Role string
}

// Description is what one caller can do and see.
type Description struct {
	agent.Identity
	PromptVersion string         `json:"prompt_version"`
	Tools         []string       `json:"tools"`
	Classes       []OpenClass    `json:"classes"`
	Closed        []ClosedClass  `json:"closed_classes"`
	Functions     []OpenFunction `json:"functions,omitempty"`
	Queries       []OpenQuery    `json:"queries,omitempty"`

	scope admit.Scope
}

// OpenClass is a class that the caller can use.
type OpenClass struct {
	Name string `json:"name"`
	// Operations holds, for each that is allowed, the conditions that a row must meet.
	Operations      map[security.Operation][]string `json:"operations"`
	CanonicalFilter json.RawMessage                 `json:"canonical_filter,omitempty"`
	Fields          []string                        `json:"fields"`
	// SomeRows are those of Fields that Parse Server shows only on the caller's own rows.
	SomeRows []string `json:"fields_on_some_rows,omitempty"`
	Withheld []string `json:"withheld_fields,omitempty"`
	// Protected are those of Fields that Parse Server's protectedFields option hides from the public.
	Protected []string `json:"fields_protected_by_parse,omitempty"`
	Writable  []string `json:"writable_fields,omitempty"`
	Methods   []string `json:"methods,omitempty"`
	// Uncovered are those of Methods whose results no policy covers.
	Uncovered []string `json:"methods_with_uncovered_results,omitempty"`
	// Direct is set if rows come from MongoDB, with no trigger run.
	Direct bool `json:"reads_direct"`
	// Totals says whose rows the totals, pipelines and searches are over. It is empty with no MongoDB.
	Totals Source `json:"totals_from,omitempty"`
	// Triggers completes a sentence about the class, if it has a find trigger or may have one.
	Triggers string `json:"find_triggers,omitempty"`
	// Unlisted is set if the class can be used only by a caller who knows its name.
	Unlisted bool `json:"unlisted,omitempty"`
}

// Source is where rows come from.
type Source string

// The values of Source.
const (
	FromParse   Source = "parse_server"
	FromMongoDB Source = "mongodb"
)

// ClosedClass is a class of the app that the caller cannot use.
type ClosedClass struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

var (
	readOperations  = []security.Operation{security.Find, security.Get, security.Count}
	writeOperations = []security.Operation{security.Create, security.Update, security.Delete}
	allOperations   = slices.Concat(readOperations, writeOperations)

	writeTools = map[security.Operation]string{
		security.Create: "create_object",
		security.Update: "update_object",
		security.Delete: "delete_object",
	}

	errNeedsUser = errors.New("its pointer permissions need a user")

	closedReasons = map[fault.DenialKind]string{
		fault.HiddenClass:  "hidden",
		fault.ClassFilter:  "not among the agent's classes",
		fault.CLPDenied:    "its class-level permissions refuse this caller",
		fault.NoUser:       "filtered by user, and this caller is none",
		fault.TenantDenied: "scoped by tenant, and this caller has none",
	}
)

// Describe returns what a caller can do and see. It needs none of their credentials.
func Describe(ctx context.Context, e *endpoint.Endpoint, caller Caller) (*Description, error) {
	rule, err := chooseAgent(e.Rules, caller.Agent)
	if err != nil {
		return nil, err
	}
	p := probe{backend: e.Backend}
	if err := p.readSchema(ctx, parse.OptionNames); err != nil {
		return nil, err
	}
	if err := caller.checkFits(rule); err != nil {
		return nil, err
	}
	subject, err := p.subjectOf(ctx, rule.Scope, caller)
	if err != nil {
		return nil, err
	}
	reach, err := reachOf(ctx, rule, subject)
	if err != nil {
		return nil, fmt.Errorf("agent %s: %s", rule.Name, explain(err))
	}
	d := describe(reach, rule.Scope, p.whole)
	d.describeOwnTools(&e.Spec.App.Policy, reach.Access)
	for i := range d.Classes {
		p.describeRoute(ctx, rule, reach, &d.Classes[i])
	}
	// A question that was cut short would pass for a class that may have a trigger.
	if ctx.Err() != nil {
		return nil, errors.New("the description was interrupted")
	}
	return d, nil
}

// describeRoute adds what only Parse Server can say of a class. With no session to ask with, the
// fields that it protects from the public stand for those that it protects from the caller.
func (p *probe) describeRoute(ctx context.Context, rule *admit.Rule, reach *agent.Reach, class *OpenClass) {
	view, refusal := reach.Access.Readable(class.Name)
	if refusal != nil {
		return
	}
	triggers := p.triggers(ctx, class.Name)
	if triggers.Any() {
		class.Triggers = triggers.String()
	}
	var protected []string
	var err error
	if callsAsClient(rule) {
		protected, err = p.protectedFromPublic(ctx, view)
	}
	class.Protected = slices.DeleteFunc(protected, func(field string) bool { return !shows(view, field) })
	if p.backend.Mongo == nil {
		return
	}
	class.Totals = FromMongoDB
	mayBeGuarded := view.Route() == security.ReadsAuto && (triggers.Any() || err != nil)
	if view.Route() == security.ReadsREST || mayBeGuarded || len(class.Protected) > 0 {
		class.Totals = FromParse
		class.Direct = false
	}
}

func chooseAgent(rules []*admit.Rule, name string) (*admit.Rule, error) {
	if name == "" && len(rules) == 1 {
		return rules[0], nil
	}
	for _, rule := range rules {
		if rule.Name == name {
			return rule, nil
		}
	}
	choices := strings.Join(each(rules, func(rule *admit.Rule) string { return rule.Name }), ", ")
	if name == "" {
		return nil, fmt.Errorf("the handler has several agents: choose one of %s with --agent", choices)
	}
	return nil, fmt.Errorf("the handler has no agent %s: choose one of %s", names.Quote(name), choices)
}

// checkFits refuses a flag that would be ignored, since the answer would then be about someone else.
func (c Caller) checkFits(rule *admit.Rule) error {
	scope := rule.Scope
	perRequest := scope.Value.Fixed == ""
	needsUser := perRequest && scope.Kind == admit.ScopeUser
	needsRole := perRequest && scope.Kind == admit.ScopeRole
	takesUser := needsUser || perRequest && isSignedIn(scope)
	switch {
	case c.User != "" && !takesUser:
		return fmt.Errorf("the scope of agent %s takes no user from a request: leave --user out", rule.Name)
	case c.Role != "" && !needsRole:
		return fmt.Errorf("the scope of agent %s takes no role from a request: leave --role out", rule.Name)
	case c.Role == "" && needsRole:
		return fmt.Errorf("agent %s acts as the role that a request names: give one with --role", rule.Name)
	case c.User == "" && needsUser:
		return fmt.Errorf("agent %s acts as the user that a request names: give one with --user", rule.Name)
	}
	return nil
}

// subjectOf returns the token, user id or role name for a scope that the caller fits.
func (p *probe) subjectOf(ctx context.Context, scope admit.Scope, caller Caller) (string, error) {
	fixed := scope.Value.Fixed
	switch {
	case fixed != "" && scope.Kind == admit.ScopeImpersonate:
		return p.findUser(ctx, fixed)
	case fixed != "":
		return fixed, nil
	case caller.User != "":
		return p.findUser(ctx, caller.User)
	case caller.Role != "":
		return caller.Role, nil
	}
	return newUser, nil
}

func describe(reach *agent.Reach, scope admit.Scope, whole *security.Access) *Description {
	d := &Description{
		Identity:      reach.Identity,
		PromptVersion: prompts.Version(),
		Tools:         each(reach.Tools, func(tool *agent.Tool) string { return tool.Name }),
		Classes:       []OpenClass{},
		Closed:        []ClosedClass{},
		scope:         scope,
	}
	if d.UserID == newUser {
		d.UserID = ""
	}
	listed := map[string]bool{}
	for _, view := range reach.Access.Listed() {
		listed[view.Class()] = true
	}
	for _, all := range whole.Listed() {
		class, err := d.describeClass(reach, all)
		if err != nil {
			d.Closed = append(d.Closed, ClosedClass{Name: all.Class(), Reason: closedReason(err)})
			continue
		}
		class.Unlisted = !listed[class.Name]
		d.Classes = append(d.Classes, class)
	}
	return d
}

// describeClass returns the first refusal if the caller can do nothing with the class.
func (d *Description) describeClass(reach *agent.Reach, all *security.View) (OpenClass, error) {
	class := OpenClass{Name: all.Class(), Operations: map[security.Operation][]string{}, Fields: []string{}}
	// A call can lift the canonical filter, so it is shown apart from the barriers.
	access := reach.Access.WithoutCanonicalFilters()
	readable, refusal := class.describeReads(reach, access)
	class.describeWrites(access, d.Tools)
	if slices.Contains(d.Tools, "call_method") {
		class.describeMethods(reach.Methods(class.Name))
	}
	if len(class.Operations) == 0 && len(class.Methods) == 0 {
		return class, refusal
	}
	class.describeFields(readable, all)
	return class, nil
}

func (c *OpenClass) describeMethods(methods []security.Method) {
	for _, method := range methods {
		c.Methods = append(c.Methods, method.Name)
		if !isCovered(method) {
			c.Uncovered = append(c.Uncovered, method.Name)
		}
	}
}

// describeReads returns the View of the first read that is allowed, or else the first refusal.
func (c *OpenClass) describeReads(reach *agent.Reach, access *security.Access) (*security.View, error) {
	var allowed []*security.View
	var refusals []error
	for _, op := range readOperations {
		view, err := usableView(access, c.Name, op)
		if err == nil {
			c.Direct, err = reach.ReadsDirectly(view)
		}
		if err != nil {
			refusals = append(refusals, err)
			continue
		}
		allowed = append(allowed, view)
		c.Operations[op] = conditions(view.Rows())
	}
	if len(allowed) == 0 {
		return nil, refusals[0]
	}
	return allowed[0], nil
}

func (c *OpenClass) describeWrites(access *security.Access, tools []string) {
	for _, op := range writeOperations {
		if !slices.Contains(tools, writeTools[op]) {
			continue
		}
		view, err := usableView(access, c.Name, op)
		if err != nil {
			continue
		}
		if op != security.Delete {
			c.Writable = view.Writable()
		}
		// Rows of Parse's own classes are never deleted, and only their writable fields are set.
		if isParseClass(c.Name) && (op == security.Delete || c.Writable == nil) {
			continue
		}
		c.Operations[op] = conditions(view.Rows())
	}
}

// usableView also refuses a View that no row can be in.
func usableView(access *security.Access, class string, op security.Operation) (*security.View, error) {
	view, err := access.View(class, op)
	if err != nil {
		return nil, err
	}
	if security.MatchesNothing(view.Rows()) {
		return nil, errNeedsUser
	}
	return view, nil
}

// describeFields takes nil for a class that can be written and not read.
func (c *OpenClass) describeFields(readable, all *security.View) {
	for _, field := range all.Columns() {
		if readable == nil || !shows(readable, field.Name) {
			c.Withheld = append(c.Withheld, field.Name)
			continue
		}
		c.Fields = append(c.Fields, field.Name)
		if _, err := readable.Comparable(field.Name); err != nil {
			c.SomeRows = append(c.SomeRows, field.Name)
		}
	}
	if readable != nil {
		c.CanonicalFilter = readable.Policy().CanonicalFilter
	}
}

func closedReason(err error) string {
	if details := fault.AsError(err).Details; details != nil && closedReasons[details.Kind] != "" {
		return closedReasons[details.Kind]
	}
	return explain(err)
}
