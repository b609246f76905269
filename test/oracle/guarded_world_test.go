package oracle

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// The kinds of step that the triggers in testdata/cloud.js run.
const (
	narrow    = "narrow"
	overwrite = "overwrite"
	replace   = "replace"
	widen     = "widen"
	capLimit  = "cap"
	clamp     = "clamp"
	reorder   = "reorder"
	drop      = "drop"
	blankOut  = "blank"
	mask      = "mask"
	change    = "change"
)

const (
	orgClass = "Org"
	// unreadableOrg is a tenant whose own row no user can read, so that an include removes the pointer.
	unreadableOrg = "orgb"
	masked        = "***"
)

var (
	stepKinds = []string{narrow, overwrite, replace, widen, capLimit, clamp, reorder, drop, blankOut, mask, change}
	rowKinds  = []any{"x", "y", "z"}
	userIDs   = []string{"ann", "bob"}
)

// shape is what is fixed about a class, since Cloud Code registers its triggers once.
type shape struct {
	name          string
	before, after bool
	// orgIsPointer gives the tenant column's type, and noCount denies users the count permission.
	orgIsPointer, noCount bool
}

var shapes = []shape{
	{name: "Plain"},
	{name: "Early", before: true, orgIsPointer: true},
	{name: "Late", after: true},
	{name: "Both", before: true, after: true, orgIsPointer: true},
	{name: "BlindLate", after: true, orgIsPointer: true, noCount: true},
	{name: "Twin", before: true, after: true},
	{name: "Blind", before: true, after: true, noCount: true},
}

// target returns the class that a Pointer or Relation leads to. No two hops lead back.
func target(class, column string) string {
	at := slices.IndexFunc(shapes, func(s shape) bool { return s.name == class })
	hop := map[string]int{"parent": 1, "peers": 2, "link": 4}[column]
	return shapes[(at+hop)%len(shapes)].name
}

func (s shape) schema() stack.Class {
	fields := stack.Fields{
		"name": {Type: "String"}, "kind": {Type: "String"}, "score": {Type: "Number"}, "rank": {Type: "Number"},
		"flag": {Type: "Boolean"}, tenantColumn: {Type: "String"}, "owner": stack.PointerTo(userClass),
		"parent": stack.PointerTo(target(s.name, "parent")), "link": stack.PointerTo(target(s.name, "link")),
		"peers": stack.RelationTo(target(s.name, "peers")),
	}
	if s.orgIsPointer {
		fields[tenantColumn] = stack.PointerTo(orgClass)
	}
	permissions := stack.ReadOnly("*")
	if s.noCount {
		permissions.Count = nil
	}
	return stack.Class{Name: s.name, Fields: fields, CLP: permissions}
}

// cloudServer is a Parse Server that runs testdata/cloud.js.
type cloudServer struct {
	*harness.App
	db       *mongo.Database
	maxLimit int
	tokens   map[string]string
}

var cloudServers = []func(testing.TB) *cloudServer{sharedCloudServer(1000), sharedCloudServer(11)}

func sharedCloudServer(maxLimit int) func(testing.TB) *cloudServer {
	return harness.Shared(func(tb testing.TB) *cloudServer {
		database := fmt.Sprint("oracle_cloud_", maxLimit)
		app := harness.NewApp(tb, stack.ParseOptions{
			DatabaseURI: harness.SharedMongo(tb).URI(database),
			Cloud:       "testdata/cloud.js",
			Extra:       object{"silent": true, "logLevel": "error", "maxLimit": maxLimit},
		})
		client, err := mongo.Connect(options.Client().ApplyURI(app.DatabaseURI))
		harness.Check(tb, err)
		tb.Cleanup(func() { _ = client.Disconnect(context.Background()) })
		s := &cloudServer{app, client.Database(database), maxLimit, map[string]string{}}
		app.Create(tb, orgClass,
			object{"objectId": "orga"}, object{"objectId": "orgc"},
			object{"objectId": unreadableOrg, "ACL": stack.ACL{}})
		for _, class := range shapes {
			app.CreateClass(tb, class.schema())
		}
		for _, id := range userIDs {
			user, err := app.Master().NewUser(tb.Context(), id, object{"objectId": id})
			harness.Check(tb, err)
			s.tokens[id] = user.SessionToken
		}
		return s
	})
}

// step is one thing that a trigger does.
type step struct {
	Kind   string `json:"kind"`
	Column string `json:"column,omitempty"`
	Values []any  `json:"values,omitempty"`
	// Spares names the callers to whom it does not apply: user ids, "public" or "master".
	Spares []string `json:"spares"`
	// UnlessOwn spares the rows that the caller owns.
	UnlessOwn bool `json:"unlessOwn,omitempty"`
}

// guardedClass is a class of a guardedWorld.
type guardedClass struct {
	shape
	steps []step
	ids   []string
	// rows hold the stored values, with a pointer for each Pointer and a list of ids for the Relation.
	rows map[string]object
	// scoped and canonical are the operator's policy. Canonical is "", or the column that it filters on.
	scoped    bool
	canonical string
}

func (c *guardedClass) has(kinds ...string) bool {
	return slices.ContainsFunc(c.steps, func(s step) bool { return slices.Contains(kinds, s.Kind) })
}

func (c *guardedClass) does(column string, kinds ...string) bool {
	fits := func(s step) bool { return s.Column == column && slices.Contains(kinds, s.Kind) }
	return slices.ContainsFunc(c.steps, fits)
}

// guardedWorld is a generated app whose classes have triggers.
type guardedWorld struct {
	dice
	*cloudServer
	seed    uint64
	classes map[string]*guardedClass
}

func newGuardedWorld(s *cloudServer, seed uint64) *guardedWorld {
	w := &guardedWorld{dice{rand.New(rand.NewPCG(seed, 1))}, s, seed, map[string]*guardedClass{}}
	for _, fixed := range shapes {
		c := &guardedClass{shape: fixed, rows: map[string]object{}}
		for i := range pick(w.dice, 8, 12, 12, 16, 26) {
			c.ids = append(c.ids, fmt.Sprintf("r%02d", i))
		}
		c.scoped = w.chance(55)
		c.canonical = pick(w.dice, "", "", "", "", "flag", "kind")
		w.classes[c.name] = c
	}
	for _, fixed := range shapes {
		w.addRows(w.classes[fixed.name])
		w.addSteps(w.classes[fixed.name])
	}
	return w
}

func (w *guardedWorld) addRows(c *guardedClass) {
	ranks := w.Perm(len(c.ids))
	for i, id := range c.ids {
		row := object{
			"objectId": id, "rank": float64(ranks[i]), "kind": pick(w.dice, rowKinds...),
			"createdAt": time.Date(2025, time.Month(1+w.IntN(4)), 3, 0, 0, 0, 0, time.UTC),
			"peers":     some(w.dice, 35, w.classes[target(c.name, "peers")].ids),
		}
		for _, column := range []string{"name", "score", "flag", "owner", "parent", "link", tenantColumn} {
			if w.chance(92) {
				row[column] = w.value(c, column)
			}
		}
		if w.chance(15) {
			row["_rperm"] = some(w.dice, 50, userIDs)
		}
		c.rows[id] = row
	}
}

// value returns one that a column may hold.
func (w *guardedWorld) value(c *guardedClass, column string) any {
	switch column {
	case "objectId":
		return pick(w.dice, c.ids...)
	case "name":
		return pick(w.dice, "ant", "bee", "cat", "dog")
	case "kind":
		return pick(w.dice, rowKinds...)
	case "score":
		return float64(1 + w.IntN(5))
	case "rank":
		return float64(w.IntN(len(c.ids)))
	case "flag":
		return w.chance(30)
	case "owner":
		return pointer{"Pointer", userClass, pick(w.dice, userIDs...)}
	case tenantColumn:
		return c.org(pick(w.dice, "orga", "orga", "orga", "orgb", "orgb", "orgc"))
	}
	to := w.classes[target(c.name, column)]
	return pointer{"Pointer", to.name, pick(w.dice, to.ids...)}
}

func (c *guardedClass) org(tenant string) any {
	if c.orgIsPointer {
		return pointer{"Pointer", orgClass, tenant}
	}
	return tenant
}

func (w *guardedWorld) addSteps(c *guardedClass) {
	var kinds []string
	if c.before {
		kinds = slices.Concat(
			some(w.dice, 12, []string{replace}), some(w.dice, 30, []string{narrow, overwrite}),
			some(w.dice, 8, []string{widen}), some(w.dice, 30, []string{pick(w.dice, capLimit, clamp)}),
			some(w.dice, 20, []string{reorder}),
		)
	}
	// With no count, nothing tells a capped page whose rows were all dropped from the end of the class.
	isCapped := slices.Contains(kinds, capLimit) || slices.Contains(kinds, clamp)
	if c.after && (!c.noCount || !isCapped) && w.chance(55) {
		kinds = append(kinds, drop)
	}
	if c.after {
		kinds = append(kinds, some(w.dice, 28, []string{change, blankOut, blankOut, mask})...)
	}
	for _, kind := range kinds {
		c.steps = append(c.steps, w.newStep(c, kind))
	}
}

// newStep never alters kind, rank or owner, by which other steps choose rows.
func (w *guardedWorld) newStep(c *guardedClass, kind string) step {
	everyone := append([]string{"master", "public"}, userIDs...)
	s := step{Kind: kind, Spares: some(w.dice, pick(w.dice, 0, 0, 40), everyone)}
	switch kind {
	case narrow:
		s.Column = pick(w.dice, "owner", "rank", "kind")
		s.Values = []any{pick(w.dice, rowKinds...)}
		if s.Column == "rank" {
			s.Values = []any{w.IntN(5)}
		}
	case overwrite:
		s.Column = pick(w.dice, tenantColumn, tenantColumn, "objectId", "kind")
		s.Values = w.allowed(c, s.Column)
	case replace, widen:
		s.Column = pick(w.dice, "objectId", "kind")
		s.Values = w.allowed(c, s.Column)
	case capLimit, clamp:
		s.Values = []any{pick(w.dice, 2, 5, 5, 9, 100)}
	case reorder:
		s.Column = pick(w.dice, "rank", "objectId", "kind")
	case drop:
		s.Column = pick(w.dice, "objectId", "objectId", "kind", "owner")
		s.Values = w.allowed(c, s.Column)
	case blankOut:
		s.Column = pick(w.dice, "name", "score", "score", "flag", "flag", "parent")
		s.UnlessOwn = w.chance(50)
		if !c.has(replace, widen) && w.chance(4) {
			s.Column = tenantColumn
		}
	case mask:
		s.Column = "name"
		s.UnlessOwn = w.chance(50)
	case change:
		s.Column = pick(w.dice, "name", "score")
	}
	return s
}

// allowed returns the values of a column that a step lets through.
func (w *guardedWorld) allowed(c *guardedClass, column string) []any {
	values := []any{w.value(c, column)}
	if column != "objectId" {
		return append(values, several(pick(w.dice, 0, 2, 4), func() any { return w.value(c, column) })...)
	}
	// A late start leaves a run of rows out.
	from := pick(w.dice, 0, 0, len(c.ids)/2)
	for _, id := range some(w.dice, pick(w.dice, 25, 70, 90), c.ids[from:]) {
		values = append(values, id)
	}
	return values
}

func (w *guardedWorld) install(t *testing.T) {
	rules := map[string][]step{}
	for _, c := range w.classes {
		rules[c.name] = c.steps
		w.store(t, c)
	}
	err := w.Master().Do(t.Context(), http.MethodPost, "/functions/setRules", object{"rules": text(rules)}, nil)
	harness.Check(t, err)
}

// store writes a class's rows to MongoDB, which is quick and keeps their timestamps.
func (w *guardedWorld) store(t *testing.T, c *guardedClass) {
	var rows, members []any
	for _, id := range c.ids {
		stored := bson.M{"_id": id}
		for column, value := range c.rows[id] {
			switch value := value.(type) {
			case pointer:
				stored["_p_"+column] = value.Class + "$" + value.ID
			case time.Time:
				stored["_created_at"] = value
				stored["_updated_at"] = value
			default:
				stored[column] = value
			}
		}
		delete(stored, "objectId")
		delete(stored, "peers")
		rows = append(rows, inKeyOrder(stored))
		for _, peer := range peersOf(c.rows[id]) {
			members = append(members, bson.M{"owningId": id, "relatedId": peer})
		}
	}
	for name, documents := range map[string][]any{c.name: rows, "_Join:peers:" + c.name: members} {
		_, err := w.db.Collection(name).DeleteMany(t.Context(), bson.M{})
		harness.Check(t, err)
		if documents != nil {
			_, err = w.db.Collection(name).InsertMany(t.Context(), documents)
			harness.Check(t, err)
		}
	}
}

// inKeyOrder keeps the order of a row's columns, which replies follow, the same each time it is stored.
func inKeyOrder(row bson.M) bson.D {
	var ordered bson.D
	for _, key := range slices.Sorted(maps.Keys(row)) {
		ordered = append(ordered, bson.E{Key: key, Value: row[key]})
	}
	return ordered
}

func peersOf(row object) []string {
	peers, _ := row["peers"].([]string)
	return peers
}
