package oracle

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

const (
	userClass         = "_User"
	roleClass         = "_Role"
	sessionClass      = "_Session"
	installationClass = "_Installation"
	// hiddenClass is open to all in Parse Server, and hidden by policy.
	hiddenClass  = "Vault"
	tenantColumn = "org"
	rowsPerClass = 14
	userCount    = 4
	roleCount    = 7
)

var (
	appClasses = []string{"Alpha", "Beta", "Gamma"}
	tenants    = []string{"orga", "orgb", "orgc"}
	// userColumns can name a user, for pointer permissions and userField sets.
	userColumns    = []string{"owner", "editor", "readers"}
	defaultColumns = []column{{"objectId", "String", ""}, {"createdAt", "Date", ""}, {"updatedAt", "Date", ""}}
)

// dice is the only source of chance, so that a seed gives the same app and calls every time.
type dice struct{ *rand.Rand }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

func some[T any](d dice, percent int, from []T) []T {
	return slices.DeleteFunc(append([]T{}, from...), func(T) bool { return !d.chance(percent) })
}

func several[T any](count int, one func() T) []T {
	all := make([]T, count)
	for i := range all {
		all[i] = one()
	}
	return all
}

// column has a target if it is a Pointer or Relation, or an Array or Object that holds pointers.
type column struct{ name, kind, target string }

type class struct {
	name    string
	columns []column
	clp     *stack.CLP
	ids     []string
	rows    map[string]object
	// allowlist and scoped are the operator's policy, of which Parse Server knows nothing.
	allowlist []string
	scoped    bool
}

func (c *class) columnNames() []string {
	var names []string
	for _, col := range c.columns {
		names = append(names, col.name)
	}
	return names
}

type role struct {
	stack.Role
	deleted bool
}

// world is a generated app.
type world struct {
	dice
	*server
	seed    uint64
	classes map[string]*class
	roles   []role
	// tokens holds each user's session token, once the world is installed.
	tokens map[string]string
}

// newWorld gives each class a File column with the given chance, in percent.
func newWorld(s *server, seed uint64, files int) *world {
	w := &world{
		dice:    dice{rand.New(rand.NewPCG(seed, 0))},
		server:  s,
		seed:    seed,
		classes: map[string]*class{},
		tokens:  map[string]string{},
	}
	for _, name := range appClasses {
		w.addClass(name, rowsPerClass, w.someColumns(files))
	}
	w.addClass(userClass, userCount, w.someColumns(files))
	w.addClass(hiddenClass, 3, []column{{"name", "String", ""}, {"code", "String", ""}})
	w.addClass(roleClass, roleCount, []column{
		{"name", "String", ""}, {"users", "Relation", userClass}, {"roles", "Relation", roleClass},
	})
	w.addClass(installationClass, 2, []column{{"deviceType", "String", ""}})
	w.addClass(sessionClass, 0, []column{{"user", "Pointer", userClass}, {"expiresAt", "Date", ""}})
	w.addRoles()
	for _, name := range append([]string{userClass}, appClasses...) {
		w.addRules(w.classes[name])
		w.addRows(w.classes[name])
	}
	w.addRows(w.classes[hiddenClass])
	return w
}

// addClass puts the seed in the ids, since Parse Server caches roles by user id.
func (w *world) addClass(name string, rows int, columns []column) {
	c := &class{name: name, columns: columns, rows: map[string]object{}}
	for i := range rows {
		c.ids = append(c.ids, fmt.Sprintf("%s%dx%d", name[1:3], i, w.seed))
	}
	w.classes[name] = c
}

func (w *world) someColumns(files int) []column {
	target := func() string { return pick(w.dice, "Alpha", "Beta", "Gamma", userClass) }
	columns := []column{
		{"name", "String", ""}, {"code", "String", ""}, {"score", "Number", ""},
		{"owner", "Pointer", userClass}, {"editor", "Pointer", userClass}, {"readers", "Array", userClass},
		{"parent", "Pointer", target()},
		pick(w.dice, column{tenantColumn, "String", ""}, column{tenantColumn, "Pointer", "Org"}),
	}
	columns = append(columns, some(w.dice, 80, []column{
		{"flag", "Boolean", ""}, {"due", "Date", ""}, {"tags", "Array", ""}, {"links", "Array", target()},
		{"meta", "Object", target()}, {"card", "Pointer", hiddenClass}, {"peers", "Relation", target()},
	})...)
	columns = append(columns, some(w.dice, 40, []column{
		{"place", "GeoPoint", ""}, {"area", "Polygon", ""}, {"blob", "Bytes", ""},
	})...)
	return append(columns, some(w.dice, files, []column{{"doc", "File", ""}})...)
}

// addRoles draws edges freely, so that roles nest, loop and hold themselves.
func (w *world) addRoles() {
	ids := w.classes[roleClass].ids
	for i, id := range ids {
		w.roles = append(w.roles, role{deleted: w.chance(15), Role: stack.Role{
			Name: fmt.Sprint("r", i), ID: id, ACL: stack.ReadableBy(w.subjects(2)...),
			Users: some(w.dice, 20, w.classes[userClass].ids), Roles: some(w.dice, 18, ids),
		}})
	}
}

func (w *world) subject() string {
	return pick(w.dice, "*", w.id(userClass), w.id(userClass), w.roleSubject(), w.roleSubject(), w.roleSubject())
}

func (w *world) roleSubject() string { return fmt.Sprint("role:r", w.IntN(roleCount)) }

func (w *world) subjects(most int) []string { return several(1+w.IntN(most), w.subject) }

func (w *world) id(class string) string {
	if c := w.classes[class]; c != nil && len(c.ids) > 0 {
		return pick(w.dice, c.ids...)
	}
	return "missing"
}

func (w *world) addRules(c *class) {
	c.scoped = w.chance(40)
	if w.chance(35) {
		c.allowlist = append(some(w.dice, 80, c.columnNames()[1:]), "name", "username", "email")
	}
	if w.chance(12) {
		return
	}
	c.clp = &stack.CLP{Get: w.grant(), Find: w.grant(), Count: w.grant(), ProtectedFields: map[string][]string{}}
	if w.chance(20) {
		c.clp.ReadUserFields = []string{pick(w.dice, userColumns...)}
	}
	// Sets that overlap, or else their intersection would nearly always be empty.
	secrets := append(some(w.dice, 20, c.columnNames()), pick(w.dice, "name", "code", "score"))
	keys := slices.Concat(some(w.dice, 70, []string{"*"}), some(w.dice, 35, []string{
		"authenticated", w.roleSubject(), w.roleSubject(), w.id(userClass), "userField:owner", "userField:readers",
	}))
	for _, key := range keys {
		c.clp.ProtectedFields[key] = some(w.dice, pick(w.dice, 0, 50, 80, 100, 100), secrets)
	}
}

func (w *world) grant() stack.Grant {
	grant := stack.Grant{}
	roll := w.IntN(100)
	switch {
	case roll < 3:
		return nil
	case roll < 50:
		grant["*"] = true
	case roll < 75:
		grant["requiresAuthentication"] = true
	case roll < 88:
		grant["pointerFields"] = userColumns
	default:
		grant = stack.Allow(w.subjects(4)...)
	}
	if w.chance(25) {
		// With a field listed twice, Parse Server drops the caller's own $or.
		grant["pointerFields"] = []string{pick(w.dice, "owner", "editor"), "readers"}
		grant[w.roleSubject()] = true
	}
	return grant
}
