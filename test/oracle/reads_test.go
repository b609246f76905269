package oracle

import (
	"slices"
	"strings"
)

// Where the product refuses what Parse Server may answer. No other refusal is accepted.
const (
	outsideAllowlist  = "a field outside the allowlist is named"
	protectedSelected = "keys or include names a field that is protected on every row"
	protectedCompared = "a protected field is compared in a count, as a $select key or on one's own user"
	hiddenPointer     = "a pointer to a hidden class is compared, sorted by or followed"
	sortedInside      = "the order reaches inside an Object, where a pointer to a hidden class may sit"
	protectedTenant   = "Parse Server protects the tenant column from the caller"
	noTenant          = "the caller has no tenant"
	foreignTenant     = "the filter names another tenant"
	closedClass       = "a second class is closed to the caller, though no row leads there"
)

// read is one generated call of a row tool.
type read struct {
	*caller
	tool          string
	class         *class
	where         object
	order         string
	keys, include []string
	ids           []string
	skip, limit   int
	// stricter holds the reasons for which the product must refuse.
	stricter []string
	// plain keeps the filter to what is also a pipeline's $match.
	plain bool
}

func (c *caller) someClass() *class {
	if c.chance(8) {
		return c.classes[pick(c.dice, roleClass, roleClass, sessionClass, installationClass)]
	}
	return c.classes[pick(c.dice, "Alpha", "Alpha", "Beta", "Beta", "Gamma", "Gamma", userClass)]
}

func (c *caller) newRead(tool string) *read {
	r := &read{caller: c, tool: tool, class: c.someClass(), plain: tool == "aggregate"}
	r.enter(r.class)
	switch tool {
	case "get_object":
		r.ids = []string{r.id(r.class.name)}
		r.include = r.someIncludes()
	case "get_objects":
		r.ids = append(some(r.dice, 60, r.class.ids), "missing")
		r.include = r.someIncludes()
	case "query_class":
		r.where = r.someWhere()
		r.order = r.someOrder()
		r.skip = pick(r.dice, 0, 0, 0, 0, 1, 2)
		r.limit = pick(r.dice, 1, 3, 50, 50, 50)
		r.include = r.someIncludes()
		if r.chance(30) {
			r.keys = r.someKeys()
		}
	default:
		r.where = r.someWhere()
	}
	return r
}

func (r *read) arguments() object {
	switch r.tool {
	case "get_object":
		return object{"class_name": r.class.name, "object_id": r.ids[0], "include": r.include}
	case "get_objects":
		return object{"class_name": r.class.name, "ids": r.ids, "include": r.include}
	case "query_class":
		return object{
			"class_name": r.class.name, "where": r.where, "order": r.order,
			"keys": r.keys, "include": r.include, "skip": r.skip, "limit": r.limit,
		}
	}
	return object{"class_name": r.class.name, "where": r.where}
}

func (r *read) refuseIf(applies bool, reason string) {
	if applies {
		r.stricter = append(r.stricter, reason)
	}
}

func (r *read) enter(of *class) {
	r.refuseIf(of.scoped && !r.bypass && r.tenants == nil, noTenant)
	r.refuseIf(r.tenantIsProtected(of) && r.tool != "aggregate", protectedTenant)
}

func (r *read) tenantIsProtected(of *class) bool {
	protected, _ := r.protects(of, tenantColumn)
	return protected && of.scoped && !r.bypass
}

// reach notes the use of a second class.
func (r *read) reach(name, op string) *class {
	of := r.classes[name]
	_, allowed := r.permission(of, op)
	r.refuseIf(!allowed, closedClass)
	r.enter(of)
	return of
}

// someColumn returns a column that fits, and mostly one that the caller may use.
func (r *read) someColumn(of *class, fits func(column) bool) (column, bool) {
	var columns []column
	for _, col := range slices.Concat(of.columns, defaultColumns[:2]) {
		if !fits(col) {
			continue
		}
		protected, _ := r.protects(of, col.name)
		refused := protected || !of.allows(col.name) || col.target == hiddenClass
		if refused && r.chance(70) {
			continue
		}
		columns = append(columns, col)
	}
	if len(columns) == 0 {
		return column{}, false
	}
	col := pick(r.dice, columns...)
	r.refuseIf(!of.allows(col.name), outsideAllowlist)
	return col, true
}

func (r *read) compared(of *class, fits func(column) bool) (column, bool) {
	col, ok := r.someColumn(of, func(col column) bool {
		// Parse Server refuses a field that only some rows show. A pipeline finds it missing on the rest.
		onSome, onAll := r.protects(of, col.name)
		return fits(col) && (r.tool != "aggregate" || onSome == onAll)
	})
	protected, _ := r.protects(of, col.name)
	r.refuseIf(protected, protectedCompared)
	return col, ok
}

func (r *read) selected(of *class, fits func(column) bool) (column, bool) {
	col, ok := r.someColumn(of, fits)
	_, protected := r.protects(of, col.name)
	r.refuseIf(protected, protectedSelected)
	return col, ok
}

func ofKind(kinds ...string) func(column) bool {
	return func(col column) bool { return slices.Contains(kinds, col.kind) }
}

func anyKind(column) bool { return true }

func leadsOn(col column) bool { return col.target != "" && col.name != tenantColumn }

func (r *read) someOrder() string {
	var keys, seen []string
	for range r.IntN(3) {
		col, ok := r.compared(r.class, func(col column) bool {
			sortable := ofKind("String", "Number", "Boolean", "Date", "Pointer")(col)
			if col.kind == "Object" {
				sortable = r.chance(20)
			}
			return sortable && !slices.Contains(seen, col.name)
		})
		if !ok {
			break
		}
		seen = append(seen, col.name)
		if col.kind == "Object" {
			col.name += ".n"
			r.refuseIf(true, sortedInside)
		}
		r.refuseIf(col.target == hiddenClass, hiddenPointer)
		keys = append(keys, pick(r.dice, "", "-")+col.name)
	}
	return strings.Join(keys, ",")
}

func (r *read) someIncludes() []string {
	var paths []string
	for range pick(r.dice, 0, 0, 1, 1, 2) {
		if path, _ := r.somePath(r.class, 1+r.IntN(2)); path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

// somePath follows pointers, and returns the class where it ends if the schema says which.
func (r *read) somePath(from *class, hops int) (string, *class) {
	col, ok := r.selected(from, func(col column) bool {
		if !leadsOn(col) {
			return false
		}
		// Under pointer permissions an anonymous include fails or not by what the page holds.
		rule, open := r.permission(r.classes[col.target], "get")
		if rule == "pointers" && r.userID == "" && r.tool != "get_object" {
			return false
		}
		if col.kind == "Pointer" {
			return true
		}
		// So does an include of a closed class from inside an Array or Object.
		return open && !r.tenantIsProtected(r.classes[col.target]) && col.kind != "Relation" && col.name != "readers"
	})
	r.refuseIf(col.target == hiddenClass, hiddenPointer)
	switch {
	case !ok || col.kind == "Array" || col.target == hiddenClass:
		return col.name, nil
	case col.kind == "Object":
		return col.name + pick(r.dice, ".ref", ".card"), nil
	}
	to := r.reach(col.target, "get")
	if hops > 1 {
		if rest, end := r.somePath(to, hops-1); rest != "" {
			return col.name + "." + rest, end
		}
	}
	return col.name, to
}

func (r *read) someKeys() []string {
	keys := several(1+r.IntN(3), func() string {
		col, _ := r.selected(r.class, anyKind)
		return col.name
	})
	if r.include != nil || r.chance(50) {
		return keys
	}
	path, end := r.somePath(r.class, 1)
	if end == nil {
		r.include = strings.Fields(path)
		return keys
	}
	col, _ := r.selected(end, anyKind)
	keys = slices.DeleteFunc(keys, func(key string) bool { return key == path })
	return append(keys, path+"."+col.name)
}
