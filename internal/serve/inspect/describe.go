package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/prompts"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Caller chooses whom to describe.
type Caller struct {
	// Agent may be left out where there is only one.
	Agent string
	// User is an id or a username, and Role a name, for a scope that takes one from each request.
	User, Role string
}

// Description is what one caller can do and see.
type Description struct {
	agent.Identity
	PromptVersion string        `json:"prompt_version"`
	Tools         []string      `json:"tools"`
	Classes       []OpenClass   `json:"classes"`
	Closed        []ClosedClass `json:"closed_classes"`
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
	Writable []string `json:"writable_fields,omitempty"`
	Methods  []string `json:"methods,omitempty"`
	// Direct is set if rows come from MongoDB, with no trigger run.
	Direct bool `json:"reads_direct"`
	// Unlisted is set if the class can be used only by a caller who knows its name.
	Unlisted bool `json:"unlisted,omitempty"`
}

// ClosedClass is a class of the app that the caller cannot use.
type ClosedClass struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

var (
	readOperations = []security.Operation{security.Find, security.Get, security.Count}
	allOperations  = slices.Concat(readOperations, []security.Operation{security.Create, security.Update, security.Delete})
	writeTools     = map[security.Operation]string{security.Create: "create_object", security.Update: "update_object", security.Delete: "delete_object"}

	closedReasons = map[fault.DenialKind]string{
		fault.HiddenClass:  "hidden",
		fault.ClassFilter:  "not among the agent's classes",
		fault.CLPDenied:    "its class-level permissions refuse this caller",
		fault.TenantDenied: "scoped by tenant, and this caller has none",
	}
)

// Describe returns what a caller can do and see. It needs none of their credentials.
func Describe(ctx context.Context, d *Deployment, caller Caller) (*Description, error) {
	chosen, err := d.agentNamed(caller.Agent)
	if err != nil {
		return nil, err
	}
	l, err := newLive(&d.Config)
	if err != nil {
		return nil, err
	}
	defer l.close()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := l.readSchema(ctx); err != nil {
		return nil, err
	}
	subject, err := chosen.subjectFor(ctx, l, caller)
	if err != nil {
		return nil, err
	}
	app, err := d.newApp()
	if err != nil {
		return nil, err
	}
	defer func() { _ = app.Close() }()
	reach, err := chosen.reach(ctx, app, subject)
	if err != nil {
		return nil, fmt.Errorf("agent %s: %s", chosen.Name, cause(err))
	}
	return describe(reach, l.whole), nil
}

func (d *Deployment) agentNamed(name string) (*Agent, error) {
	var known []string
	for i := range d.Agents {
		if d.Agents[i].Name == name || name == "" && len(d.Agents) == 1 {
			return &d.Agents[i], nil
		}
		known = append(known, d.Agents[i].Name)
	}
	if name == "" {
		return nil, fmt.Errorf("the handler has several agents: choose one of %s with --agent", strings.Join(known, ", "))
	}
	return nil, fmt.Errorf("the handler has no agent %s: choose one of %s", names.Quote(name), strings.Join(known, ", "))
}

// subjectFor refuses a flag that would be ignored, since the answer would then be about someone else.
func (a *Agent) subjectFor(ctx context.Context, l *live, caller Caller) (string, error) {
	takesUser := a.Subject == "" && (a.Scope == SignedIn || a.Scope == ActAsUser)
	takesRole := a.Subject == "" && a.Scope == ActAsRole
	switch {
	case caller.User != "" && !takesUser:
		return "", fmt.Errorf("the scope of agent %s takes no user from a request: leave --user out", a.Name)
	case caller.Role != "" && !takesRole:
		return "", fmt.Errorf("the scope of agent %s takes no role from a request: leave --role out", a.Name)
	case takesRole && caller.Role == "":
		return "", fmt.Errorf("agent %s acts as the role that a request names: give one with --role", a.Name)
	case takesUser && caller.User == "" && a.Scope == ActAsUser:
		return "", fmt.Errorf("agent %s acts as the user that a request names: give one with --user", a.Name)
	case a.Scope == SignedIn && a.Subject != "", caller.User != "":
		return l.findUser(ctx, cmp.Or(a.Subject, caller.User))
	}
	return cmp.Or(a.Subject, caller.Role, newUser), nil
}

func describe(reach *agent.Reach, whole *security.Access) *Description {
	d := &Description{Identity: reach.Identity, PromptVersion: prompts.Version(), Tools: []string{}, Classes: []OpenClass{}, Closed: []ClosedClass{}}
	for _, tool := range reach.Tools {
		d.Tools = append(d.Tools, tool.Name)
	}
	listed := map[string]bool{}
	for _, view := range reach.Access.Listed() {
		listed[view.Class()] = true
	}
	for _, all := range whole.Listed() {
		class, err := d.describeClass(reach, all)
		if err != nil {
			d.Closed = append(d.Closed, ClosedClass{all.Class(), closedReason(err)})
			continue
		}
		class.Unlisted = !listed[class.Name]
		d.Classes = append(d.Classes, class)
	}
	if d.UserID == newUser {
		d.UserID = ""
	}
	return d
}

func (d *Description) describeClass(reach *agent.Reach, all *security.View) (class OpenClass, refusal error) {
	class = OpenClass{Name: all.Class(), Operations: map[security.Operation][]string{}, Fields: []string{}}
	// A call can lift the canonical filter, so it is shown apart from the barriers.
	access := reach.Access.WithoutCanonicalFilters()
	var readable *security.View
	for _, op := range allOperations {
		tool, writes := writeTools[op]
		if writes && !slices.Contains(d.Tools, tool) || op == security.Delete && isParseClass(class.Name) {
			continue
		}
		view, err := access.View(class.Name, op)
		switch {
		case err != nil:
		case security.MatchesNothing(view.Rows()):
			err = errors.New("its pointer permissions need a user")
		case !writes:
			if class.Direct, err = reach.ReadsDirectly(view); err == nil {
				readable = cmp.Or(readable, view)
			}
		case op != security.Delete:
			if class.Writable = view.Writable(); class.Writable == nil && isParseClass(class.Name) {
				continue
			}
		}
		if refusal = cmp.Or(refusal, err); err == nil {
			class.Operations[op] = conditions(view.Rows())
		}
	}
	if slices.Contains(d.Tools, "call_method") {
		class.Methods = each(reach.Methods(class.Name), func(method security.Method) string { return method.Name })
	}
	if len(class.Operations)+len(class.Methods) == 0 {
		return class, refusal
	}
	class.describeFields(readable, all)
	return class, nil
}

// describeFields takes nil for a class that can be written and not read.
func (c *OpenClass) describeFields(readable, all *security.View) {
	for _, field := range all.Columns() {
		if readable == nil || len(readable.Named([]string{field.Name})) == 0 {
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
	return cause(err)
}
