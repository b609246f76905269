package oracle

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/prompts"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// caller is one person, as the product and as Parse Server know them.
type caller struct {
	*world
	agent  *agent.Agent
	client stack.Client

	userID  string
	master  bool
	actsAs  bool
	tenants []string
	bypass  bool
}

// product starts the product on the world. The caller closes the App.
func (w *world) product(t *testing.T) (*agent.App, *agent.Factory) {
	policy := security.Policy{
		Reads:           "direct",
		ProtectedFields: w.protected,
		ProtectOwnUser:  w.protectOwnUser,
		Classes:         map[string]security.ClassPolicy{},
	}
	for name, c := range w.classes {
		rules := security.ClassPolicy{Fields: c.allowlist, Hidden: security.HideNever}
		if c.scoped {
			rules.TenantScope = tenantColumn
		}
		if name == hiddenClass {
			rules.Hidden = security.HideAlways
		}
		policy.Classes[name] = rules
	}
	app, err := agent.NewApp(agent.Config{
		ServerURL: w.URL, AppID: w.AppID, MasterKey: w.MasterKey, MongoURI: w.DatabaseURI,
		Policy: policy, Tools: tools.Builtin(), Prompts: prompts.Builtin(), MaxResultTokens: 1 << 20,
		RateLimit: agent.RateLimit{Off: true}, Logger: slog.New(slog.DiscardHandler),
	})
	harness.Check(t, err)
	factory, err := app.Define(agent.Definition{Name: "oracle"})
	harness.Check(t, err)
	return app, factory
}

// admit returns a user, or now and then the public or the master key.
func (w *world) admit(t *testing.T, factory *agent.Factory) *caller {
	c := &caller{world: w, bypass: w.chance(10), tenants: pick(w.dice, tenants[:1], tenants[:2], tenants[1:])}
	if w.chance(5) {
		c.tenants = nil
	}
	var scope agent.Scope
	roll := w.IntN(100)
	switch {
	case roll < 8:
		c.master = true
		c.client = w.Master()
		scope = agent.MasterScope()
	case roll < 20:
		c.client = w.Anonymous()
		scope = agent.PublicScope()
	default:
		c.userID = w.id(userClass)
		c.client = w.As(w.tokens[c.userID])
		scope = agent.SessionScope(w.tokens[c.userID])
		disowned := c.tokenIsDisowned(t)
		c.actsAs = w.chance(60) || disowned
		if c.actsAs {
			scope = agent.UserScope(c.userID)
		}
	}
	tenancy := []security.Tenancy{{Tenants: c.tenants, Bypass: c.bypass}}
	admitted, err := factory.Admit(t.Context(), agent.Caller{Scope: scope, Tenancy: tenancy})
	harness.Check(t, err)
	c.agent = admitted
	return c
}

// tokenIsDisowned reports whether /users/me refuses the user's token, as it does where pointer
// permissions keep users from their own row.
func (c *caller) tokenIsDisowned(t *testing.T) bool {
	err := c.client.Do(t.Context(), http.MethodGet, "/users/me", nil, nil)
	refusal, ok := errors.AsType[*stack.APIError](err)
	return ok && refusal.Code == invalidSessionToken
}

func (c *caller) String() string {
	return fmt.Sprintf("%v (master %t, act-as %t, tenants %v, bypass %t)",
		c.subjects(), c.master, c.actsAs, c.tenants, c.bypass)
}

// execute returns a tool's result, or its refusal.
func (c *caller) execute(t *testing.T, tool string, arguments any) (json.RawMessage, *security.Error) {
	request := agent.Request{Tool: tool, Arguments: json.RawMessage(text(arguments))}
	result, err := c.agent.Execute(t.Context(), request)
	if err == nil {
		return result, nil
	}
	refusal := security.AsError(err)
	switch refusal.Code {
	case security.InternalError, security.Unavailable, security.Timeout:
		t.Errorf("seed %d: %s %s broke: %v: %v", c.seed, tool, text(arguments), refusal, refusal.Cause)
	}
	return nil, refusal
}

// text returns JSON with sorted keys.
func text(value any) string {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(encoded)
}

// The rest of this file restates the rules, to foresee the product's deliberate refusals. Which
// rows and fields a caller gets is for Parse Server to say.

func (c *caller) subjects() []string {
	subjects := []string{"*"}
	if c.userID == "" {
		return subjects
	}
	subjects = append(subjects, c.userID)
	held := map[string]bool{}
	isHeld := func(id string) bool { return held[id] }
	// Each pass finds the roles one step further up.
	for range c.roles {
		for _, r := range c.roles {
			member := slices.Contains(r.Users, c.userID) || slices.ContainsFunc(r.Roles, isHeld)
			if member && !r.deleted && !held[r.ID] {
				held[r.ID] = true
				subjects = append(subjects, "role:"+r.Name)
			}
		}
	}
	return subjects
}

// permission names the row of Parse's table of class-level permissions that decides an operation.
func (c *caller) permission(of *class, op string) (rule string, allowed bool) {
	if c.master || of.clp == nil {
		return "none apply", true
	}
	grant := map[string]stack.Grant{"get": of.clp.Get, "find": of.clp.Find, "count": of.clp.Count}[op]
	byPointer := grant["pointerFields"] != nil || of.clp.ReadUserFields != nil
	switch {
	case slices.ContainsFunc(c.subjects(), func(subject string) bool { return grant[subject] != nil }):
		return "a subject is named", true
	case grant["requiresAuthentication"] != nil && byPointer:
		return "authentication and pointers", c.userID != ""
	case grant["requiresAuthentication"] != nil:
		return "authentication", c.userID != ""
	case byPointer:
		return "pointers", true
	}
	return "closed", false
}

func (c *caller) protectedSets(of *class) map[string][]string {
	sets := map[string][]string{}
	// A class with no permissions of its own has an empty set for everyone.
	sources := []map[string][]string{{"*": {}}, c.protected[of.name]}
	if of.clp != nil {
		sources[0] = of.clp.ProtectedFields
	}
	if of.name == userClass && !c.protectOwnUser {
		sources = append(sources, map[string][]string{"*": {"email"}})
	}
	for _, source := range sources {
		for key, fields := range source {
			sets[key] = append(sets[key], fields...)
		}
	}
	return sets
}

// protects reports whether Parse Server hides a column on some rows, and whether on all.
func (c *caller) protects(of *class, name string) (onSome, onAll bool) {
	sets := c.protectedSets(of)
	keys := c.subjects()
	if c.userID != "" {
		keys = append(keys, "authenticated")
	}
	lifts := func(key string) bool {
		set, exists := sets[key]
		return exists && !slices.Contains(set, name)
	}
	lists := func(key string) bool { return slices.Contains(sets[key], name) }
	onSome = !c.master && slices.ContainsFunc(keys, lists) && !slices.ContainsFunc(keys, lifts)
	onOwnRow := of.name == userClass && !c.protectOwnUser
	byRow := lifts("userField:owner") || lifts("userField:readers") || onOwnRow
	return onSome, onSome && (c.userID == "" || !byRow)
}

func (c *class) allows(name string) bool {
	return c.allowlist == nil || slices.Contains(c.allowlist, name) || isDefault(name)
}

func isDefault(name string) bool {
	return slices.ContainsFunc(defaultColumns, func(col column) bool { return col.name == name })
}

// inTenant reports whether the tenant scope lets the caller reach a row.
func (c *caller) inTenant(of *class, id string) bool {
	return !of.scoped || c.bypass || c.isTenant(of.rows[id][tenantColumn])
}

func (c *caller) isTenant(value any) bool {
	if p, ok := value.(pointer); ok {
		value = p.ID
	}
	tenant, _ := value.(string)
	return slices.Contains(c.tenants, tenant)
}
