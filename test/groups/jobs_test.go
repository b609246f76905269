package groups

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// jobTriggers has Parse Server hide the rows that only the class GuardedJob has, and stand between
// a caller and Person.
const jobTriggers = `
	Parse.Cloud.afterFind("GuardedJob", (request) => request.objects.filter((row) => !row.get("dropped")));
	Parse.Cloud.beforeFind("Person", (request) => request.query);`

// reach says whether ann, of tenant a, can read a generated row, or why not.
type reach int

const (
	readable reach = iota
	private
	foreign
	deleted
)

// A field of type any is nil where the row lacks it.
type (
	person struct {
		id        string
		reach     reach
		name, age any
	}
	client struct {
		id                   string
		reach                reach
		country, size, since any
		owner                *person
	}
	line struct{ sku, qty any }
	job  struct {
		id               string
		reach            reach
		state, cost, due any
		kind, ref        any
		client           *client
		team             []*person
		lines            []line
		tags             []any
	}
)

// firm is generated rows, as the reckoning reads them.
type firm struct {
	people  []*person
	clients []*client
	jobs    []*job
}

type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0))} }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

func (d dice) reach() reach {
	return pick(d, readable, readable, readable, readable, readable, private, foreign, deleted)
}

// amount gives quarters, which add up without rounding.
func (d dice) amount() any {
	if d.chance(15) {
		return nil
	}
	return float64(d.IntN(200)-20) / 4
}

// date gives the days around the first of a month, where zones matter.
func (d dice) date() any {
	if d.chance(10) {
		return nil
	}
	return time.Date(2024, time.Month(10+d.IntN(10)), 1, d.IntN(48)-24, 0, 0, 0, time.UTC)
}

func newFirm(seed uint64) firm {
	d := newDice(seed)
	var f firm
	for i := range 10 {
		name := pick[any](d, "Al", "Bo", "Cy", "Di", nil)
		f.people = append(f.people, &person{id: fmt.Sprint("p", i), reach: d.reach(), name: name, age: d.amount()})
	}
	for i := range 14 {
		f.clients = append(f.clients, &client{
			id: fmt.Sprint("c", i), reach: d.reach(), country: pick[any](d, "FR", "DE", "JP", nil),
			size: d.amount(), since: d.date(), owner: pick(d, f.people...),
		})
	}
	for i := range 90 {
		f.jobs = append(f.jobs, f.newJob(d, fmt.Sprint("j", i)))
	}
	return f
}

func (f firm) newJob(d dice, id string) *job {
	j := &job{
		id: id, reach: d.reach(), state: pick[any](d, "open", "done", "late", nil), cost: d.amount(), due: d.date(),
		kind: pick[any](d, "x", "y", 3.0, nil), ref: pick[any](d, "r1", "r2", nil),
	}
	if d.chance(85) {
		j.client = pick(d, f.clients...)
	}
	for range d.IntN(3) {
		j.team = append(j.team, pick(d, f.people...))
	}
	for range d.IntN(4) {
		j.lines = append(j.lines, line{sku: pick[any](d, "s1", "s2", "s3", nil), qty: d.amount()})
	}
	for range d.IntN(3) {
		j.tags = append(j.tags, pick[any](d, "t1", "t2", "t3"))
	}
	return j
}

// stored spells the members as Parse takes them, and leaves out those that are nil.
func stored(members stack.Object) stack.Object {
	for name, value := range members {
		switch value := value.(type) {
		case nil:
			delete(members, name)
		case time.Time:
			members[name] = stack.Date(value)
		}
	}
	return members
}

// appendRow adds a row under the ACL and the tenant that give it its reach.
func appendRow(rows []stack.Object, id string, r reach, columns stack.Object) []stack.Object {
	columns["objectId"] = id
	columns["org"] = "a"
	columns["ACL"] = stack.ReadableBy("role:staff")
	switch r {
	case private:
		columns["ACL"] = stack.ReadableBy("someone")
	case foreign:
		columns["org"] = "b"
	case deleted:
		return rows
	}
	return append(rows, stored(columns))
}

func (j *job) columns() stack.Object {
	columns := stack.Object{
		"state": j.state, "cost": j.cost, "due": j.due,
		"info": stored(stack.Object{"kind": j.kind, "ref no-é": j.ref}),
	}
	if j.client != nil {
		columns["client"] = stack.Pointer("Client", j.client.id)
	}
	if j.tags != nil {
		columns["tags"] = j.tags
	}
	team, lines := []any{}, []any{}
	for _, member := range j.team {
		team = append(team, stack.Pointer("Person", member.id))
	}
	for i, l := range j.lines {
		lines = append(lines, stored(stack.Object{"sku": l.sku, "qty": l.qty, "note": j.id + fmt.Sprint(i)}))
	}
	columns["team"] = team
	columns["lines"] = lines
	return columns
}

var jobFields = stack.Fields{
	"org": stack.String, "state": stack.String, "cost": stack.Number, "due": stack.DateField,
	"client": stack.PointerTo("Client"), "info": stack.ObjectField, "dropped": stack.Boolean,
	"team": stack.Array, "lines": stack.Array, "tags": stack.Array,
}

func (f firm) store(tb testing.TB, s shop) shop {
	s.CreateClass(tb,
		stack.Class{Name: "Person", Fields: stack.Fields{
			"org": stack.String, "name": stack.String, "age": stack.Number, "wage": stack.Number,
		}},
		stack.Class{Name: "Client", Fields: stack.Fields{
			"org": stack.String, "country": stack.String, "size": stack.Number, "since": stack.DateField,
			"owner": stack.PointerTo("Person"), "card": stack.PointerTo("Card"),
		}},
		stack.Class{Name: "Job", Fields: jobFields},
		stack.Class{Name: "GuardedJob", Fields: jobFields},
	)
	var people, clients, jobs []stack.Object
	for _, p := range f.people {
		people = appendRow(people, p.id, p.reach, stack.Object{"name": p.name, "age": p.age, "wage": 1})
	}
	for _, c := range f.clients {
		clients = appendRow(clients, c.id, c.reach, stack.Object{
			"country": c.country, "size": c.size, "since": c.since, "owner": stack.Pointer("Person", c.owner.id),
		})
	}
	for _, j := range f.jobs {
		jobs = appendRow(jobs, j.id, j.reach, j.columns())
	}
	s.Create(tb, "Person", people...)
	s.Create(tb, "Client", clients...)
	s.Create(tb, "Job", jobs...)
	s.Create(tb, "GuardedJob", appendRow(jobs, "dropped", readable, stack.Object{"dropped": true, "cost": 1e6})...)
	return s
}

var (
	theFirm      = newFirm(1)
	mongoFirm    = harness.Shared(func(tb testing.TB) shop { return theFirm.store(tb, mongoShop(tb)) })
	postgresFirm = harness.Shared(func(tb testing.TB) shop { return theFirm.store(tb, postgresShop(tb)) })
)

// route is ann's way to a class of jobs, through the product as a library.
type route struct {
	name, jobs string
	ann        *agent.Agent
}

func (s shop) admit(tb testing.TB, config agent.Config) *agent.Agent {
	config.ServerURL = s.URL
	config.AppID = s.AppID
	config.MasterKey = s.MasterKey
	config.Tools = tools.Builtin()
	config.MaxResultTokens = 1 << 20
	config.RateLimit = agent.RateLimit{Off: true}
	config.Logger = slog.New(slog.DiscardHandler)
	scoped := security.ClassPolicy{TenantScope: "org"}
	config.Policy.Classes = map[string]security.ClassPolicy{
		"Job": scoped, "GuardedJob": scoped, "Client": scoped, "Card": {Hidden: security.HideAlways},
		"Person": {TenantScope: "org", Fields: []string{"org", "name", "age"}},
	}
	if config.MongoURI != "" {
		scoped.TextSearch = &security.TextSearch{Fields: []string{"word"}}
		config.Policy.Classes["Odd"] = scoped
	}
	app, err := agent.NewApp(config)
	harness.Check(tb, err)
	tb.Cleanup(func() { app.Close() })
	factory, err := app.Define(agent.Definition{Name: "user"})
	harness.Check(tb, err)
	ann, err := factory.Admit(tb.Context(), agent.Caller{
		Scope: agent.SessionScope(s.ann.SessionToken), Tenancy: []security.Tenancy{{Tenants: []string{"a"}}},
	})
	harness.Check(tb, err)
	return ann
}

// The direct route can page through no class.
var routes = harness.Shared(func(tb testing.TB) []route {
	s := mongoFirm(tb)
	direct := agent.Config{MongoURI: s.DatabaseURI, MaxScanRows: 1, Policy: security.Policy{Reads: "direct"}}
	auto := s.admit(tb, agent.Config{MongoURI: s.DatabaseURI})
	return []route{
		{"direct", "Job", s.admit(tb, direct)},
		{"REST", "Job", s.admit(tb, agent.Config{})},
		{"a trigger on a related class", "Job", auto},
		{"a trigger on the class", "GuardedJob", auto},
		{"PostgreSQL", "Job", postgresFirm(tb).admit(tb, agent.Config{})},
	}
})

// call returns a tool's result on a class, or the message of its refusal. The arguments lack their braces.
func (r route) call(t *testing.T, tool, class, arguments string) string {
	t.Helper()
	raw := json.RawMessage(`{"class_name": "` + class + `", ` + arguments + `}`)
	result, err := r.ann.Execute(t.Context(), agent.Request{Tool: tool, Arguments: raw})
	if err == nil {
		return string(result)
	}
	refusal := security.AsError(err)
	if refusal.Code == security.InternalError {
		t.Errorf("%s: %s %s broke: %v", r.name, tool, raw, refusal.Cause)
	}
	return string(refusal.Code) + ": " + refusal.Message
}
