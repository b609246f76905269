package oracle

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var canonicalFilters = map[string]json.RawMessage{
	"flag": json.RawMessage(`{"flag": {"$ne": true}}`),
	"kind": json.RawMessage(`{"kind": {"$in": ["x", "y"]}}`),
}

// product starts the product with no word about triggers. The caller closes the App.
func (w *guardedWorld) product(t *testing.T) (*agent.App, *agent.Factory) {
	policy := security.Policy{Classes: map[string]security.ClassPolicy{}}
	if w.chance(15) {
		policy.Reads = security.ReadsREST
	}
	for name, c := range w.classes {
		rules := security.ClassPolicy{CanonicalFilter: canonicalFilters[c.canonical]}
		if c.scoped {
			rules.TenantScope = tenantColumn
		}
		policy.Classes[name] = rules
	}
	app, err := agent.NewApp(agent.Config{
		ServerURL: w.URL, AppID: w.AppID, MasterKey: w.MasterKey, MongoURI: w.DatabaseURI,
		Policy: policy, Tools: tools.Builtin(), MaxResultTokens: 1 << 20,
		RateLimit: agent.RateLimit{Off: true}, Logger: slog.New(slog.DiscardHandler),
	})
	harness.Check(t, err)
	factory, err := app.Define(agent.Definition{Name: "oracle"})
	harness.Check(t, err)
	return app, factory
}

// viewer is a caller in a guardedWorld.
type viewer struct {
	*guardedWorld
	agent  *agent.Agent
	client stack.Client
	// who is a user id, "public" or "master".
	who     string
	tenants []string
	// shown holds the rows that Parse Server gives the caller, before any policy.
	shown sight
	// shunsBlanked keeps filters and orders off the values that an afterFind blanks.
	shunsBlanked bool
}

func (w *guardedWorld) someone() string {
	return pick(w.dice, "ann", "ann", "ann", "bob", "bob", "bob", "public", "master")
}

func (w *guardedWorld) admit(t *testing.T, factory *agent.Factory, who string) *viewer {
	v := &viewer{guardedWorld: w, who: who}
	v.tenants = pick(w.dice, tenants[:1], tenants[:2], tenants[:2], tenants[1:])
	scope := agent.SessionScope(w.tokens[v.who])
	v.client = w.As(w.tokens[v.who])
	switch v.who {
	case "master":
		scope = agent.MasterScope()
		v.client = w.Master()
	case "public":
		scope = agent.PublicScope()
		v.client = w.Anonymous()
	}
	caller := agent.Caller{Scope: scope, Tenancy: []security.Tenancy{{Tenants: v.tenants}}}
	admitted, err := factory.Admit(t.Context(), caller)
	harness.Check(t, err)
	v.agent = admitted
	v.shown = v.survey(t)
	return v
}

// survey asks Parse Server for every row. It knows how many are stored, and so needs no sign of the end.
func (v *viewer) survey(t *testing.T) sight {
	shown := sight{}
	for name, c := range v.classes {
		shown[name] = map[string]object{}
		for skip := 0; skip < len(c.ids); skip += v.maxLimit {
			rows, err := v.client.Find(t.Context(), name, stack.Query{Order: "objectId,updatedAt", Skip: skip})
			harness.Check(t, err)
			for _, row := range rows {
				shown[name][row.ID()] = withPointers(row)
			}
		}
	}
	return shown
}

// withPointers returns a row of Parse Server's in the form of a stored one, less what is no value.
func withPointers(row object) object {
	for column, value := range row {
		if node, ok := value.(map[string]any); ok {
			row[column] = pointer{"Pointer", fmt.Sprint(node["className"]), fmt.Sprint(node["objectId"])}
		}
	}
	for _, column := range []string{"peers", "ACL", "className", "__type"} {
		delete(row, column)
	}
	return row
}

// stepsOn returns the class with only the steps that apply to the caller.
func (v *viewer) stepsOn(c *guardedClass) *guardedClass {
	applied := *c
	spares := func(s step) bool { return slices.Contains(s.Spares, v.who) }
	applied.steps = slices.DeleteFunc(slices.Clone(c.steps), spares)
	return &applied
}

func (v *viewer) isTenant(org any) bool {
	if p, ok := org.(pointer); ok {
		org = p.ID
	}
	tenant, _ := org.(string)
	return slices.Contains(v.tenants, tenant)
}

// sees reports whether Parse Server shows a row, and policy admits it as it is stored.
func (v *viewer) sees(c *guardedClass, id string) bool {
	stored := c.rows[id]
	switch {
	case v.shown[c.name][id] == nil:
		return false
	case c.scoped && !v.isTenant(stored[tenantColumn]):
		return false
	case c.canonical == "flag":
		return stored["flag"] != true
	}
	return c.canonical != "kind" || stored["kind"] != "z"
}

// gets is sees for a get or an include, where a row must also show that it is the tenant's.
func (v *viewer) gets(c *guardedClass, id string) bool {
	return v.sees(c, id) && (!c.scoped || v.isTenant(v.shown[c.name][id][tenantColumn]))
}

// find returns the rows that the caller sees and whose stored values pass a filter, by id.
func (v *viewer) find(c *guardedClass, where filter) []object {
	var rows []object
	for _, id := range slices.Sorted(maps.Keys(c.rows)) {
		if v.sees(c, id) && where.holds(c.rows[id]) {
			rows = append(rows, v.shown[c.name][id])
		}
	}
	return rows
}

// compareValues orders two values of one column as MongoDB does, with a missing one first.
func compareValues(a, b any) int {
	x, isNumber := a.(float64)
	y, bothNumbers := b.(float64)
	switch {
	case isNumber && bothNumbers:
		return cmp.Compare(x, y)
	case a == b:
		return 0
	case a == nil:
		return -1
	case b == nil:
		return 1
	}
	return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
}

// printed returns a row as the product prints it, with the pointers on one path included.
func (v *viewer) printed(row object, include []string) object {
	out := object{}
	for column, value := range row {
		p, isPointer := value.(pointer)
		switch {
		case !isPointer:
			out[column] = value
		case len(include) == 0 || include[0] != column:
			out[column] = object{"_type": "Pointer", "class": p.Class, "id": p.ID}
		case p.Class == orgClass && (p.ID != unreadableOrg || v.who == "master"):
			out[column] = object{"objectId": p.ID}
		case p.Class != orgClass && v.gets(v.classes[p.Class], p.ID):
			out[column] = v.printed(v.shown[p.Class][p.ID], include[1:])
		}
	}
	return out
}

// stripped takes out of a printed row what the reference leaves out: its type, and the Relation's stub.
func stripped(row object) object {
	if row["className"] == orgClass {
		return object{"objectId": row["objectId"]}
	}
	for _, column := range []string{"peers", "className", "__type"} {
		delete(row, column)
	}
	for column, value := range row {
		if included, ok := value.(map[string]any); ok {
			row[column] = stripped(included)
		}
	}
	return row
}

func (v *viewer) execute(t *testing.T, tool string, arguments any) (json.RawMessage, *security.Error) {
	request := agent.Request{Tool: tool, Arguments: json.RawMessage(text(arguments))}
	result, err := v.agent.Execute(t.Context(), request)
	if err != nil {
		return nil, security.AsError(err)
	}
	return result, nil
}
