package oracle

import (
	"maps"
	"slices"
)

func (r *read) someWhere() object {
	roll := r.IntN(100)
	switch {
	case roll < 15:
		return nil
	case roll < 20 && !r.plain:
		// Parse Server takes this filter for a get.
		return object{"objectId": r.id(r.class.name)}
	}
	return r.filter(r.class, 2, true)
}

// filter keeps Relations out of $nor, and operators apart from other keys: Parse Server drops
// conditions in both places, and so is no oracle there.
func (r *read) filter(of *class, depth int, relations bool) object {
	roll := r.IntN(100)
	switch {
	case depth > 0 && roll < 35:
		operator := pick(r.dice, "$or", "$or", "$or", "$and", "$nor")
		branch := func() object { return r.filter(of, depth-1, relations && operator != "$nor") }
		return object{operator: several(2, branch)}
	case depth > 0 && roll < 50 && !r.plain:
		return r.subQuery(of, depth-1, relations)
	case roll > 90 && relations && !r.plain:
		return r.relation(of)
	}
	return r.condition(of)
}

func (r *read) condition(of *class) object {
	col, ok := r.compared(of, func(col column) bool { return !ofKind("Relation", "Polygon")(col) })
	switch {
	case !ok || col.name == "objectId":
		return object{"objectId": object{pick(r.dice, "$in", "$nin"): some(r.dice, 50, of.ids)}}
	case r.chance(15) || (r.plain && ofKind("GeoPoint", "Bytes", "File")(col)):
		return object{col.name: object{pick(r.dice, "$ne", "$ne", "$eq"): nil}}
	case r.chance(10):
		return object{col.name: object{"$exists": r.chance(70)}}
	case col.kind == "Object":
		col = pick(r.dice,
			column{"meta.k", "String", ""},
			column{"meta.n", "Number", ""},
			column{"meta.at", "Date", ""},
			column{"meta.ref", "Pointer", col.target},
		)
	}
	r.refuseIf(col.target == hiddenClass, hiddenPointer)
	return object{col.name: r.constraint(of, col)}
}

func (r *read) constraint(of *class, col column) any {
	operators := []string{"", "$ne", "$in", "$nin"}
	switch col.kind {
	case "String":
		operators = append(operators, "$regex", "$gte", "$lt")
	case "Number", "Date":
		operators = append(operators, "$lt", "$lte", "$gt", "$gte")
	case "Array":
		operators = append(operators, "$all")
		if !r.plain {
			operators = append(operators, "$containedBy")
		}
	case "GeoPoint", "Bytes", "File":
		operators = operators[:2]
	}
	operator := pick(r.dice, operators...)
	value := func() any {
		value := r.member(col)
		asks := operator == "" || operator == "$in"
		r.refuseIf(asks && col.name == tenantColumn && of.scoped && !r.bypass && !r.isTenant(value), foreignTenant)
		return value
	}
	switch operator {
	case "":
		return value()
	case "$regex":
		return object{operator: pick(r.dice, "^a", "t$", "[1-3e]", "^po"), "$options": pick(r.dice, "i", "m")}
	case "$all":
		return object{operator: several(1, value)}
	case "$in", "$nin", "$containedBy":
		return object{operator: several(1+r.IntN(4), value)}
	}
	return object{operator: value()}
}

func (r *read) subQuery(of *class, depth int, relations bool) object {
	if r.chance(35) {
		return r.selection(of, depth)
	}
	col, ok := r.compared(of, func(col column) bool {
		return leadsOn(col) && col.kind != "Object" && (relations || col.kind != "Relation")
	})
	if !ok {
		return r.condition(of)
	}
	r.refuseIf(col.target == hiddenClass, hiddenPointer)
	query := object{"className": col.target, "where": r.filter(r.reach(col.target, "find"), depth, true)}
	return object{col.name: object{pick(r.dice, "$inQuery", "$inQuery", "$notInQuery"): query}}
}

// selection asks for rows that have the key: Parse Server turns a missing one into null or drops it.
func (r *read) selection(of *class, depth int) object {
	col, ok := r.compared(of, func(col column) bool {
		return slices.Contains([]string{"name", "code", "score", "owner"}, col.name)
	})
	if !ok {
		return r.condition(of)
	}
	from := r.reach(pick(r.dice, appClasses...), "find")
	protected, _ := r.protects(from, col.name)
	r.refuseIf(protected, protectedCompared)
	r.refuseIf(!from.allows(col.name), outsideAllowlist)
	query := object{"className": from.name, "where": r.filter(from, depth, true)}
	return object{col.name: object{pick(r.dice, "$select", "$dontSelect"): object{"query": query, "key": col.name}}}
}

// relation asks for the members of a row's Relation, or for the rows that have a member.
func (r *read) relation(of *class) object {
	owner := r.classes[pick(r.dice, "Alpha", "Beta", "Gamma", userClass, roleClass)]
	// Parse Server's look at an owner of the same class makes it drop userField columns from the rows.
	sets := r.protectedSets(of)
	_, byOwner := sets["userField:owner"]
	_, byReaders := sets["userField:readers"]
	sound := owner != of || (!byOwner && !byReaders)
	leadsHere := func(col column) bool { return sound && col.kind == "Relation" && col.target == of.name }
	if col, ok := r.compared(owner, leadsHere); ok {
		r.reach(owner.name, "get")
		return object{"$relatedTo": object{"object": r.pointerTo(owner.name), "key": col.name}}
	}
	col, ok := r.compared(of, ofKind("Relation"))
	if !ok {
		return r.condition(of)
	}
	members := several(2, func() pointer { return r.pointerTo(col.target) })
	constraints := []any{members[0], object{"$ne": members[0]}, object{"$in": members}, object{"$nin": members}}
	return object{col.name: pick(r.dice, constraints...)}
}

// forParse rewrites a filter so that each second class is read within the caller's tenants.
func (c *caller) forParse(value any) any {
	switch node := value.(type) {
	case []object:
		var branches []any
		for _, branch := range node {
			branches = append(branches, c.forParse(branch))
		}
		return branches
	case object:
		rewritten := object{}
		maps.Copy(rewritten, node)
		for key, child := range node {
			rewritten[key] = c.forParse(child)
		}
		if name, isQuery := node["className"].(string); isQuery {
			rewritten["where"] = c.withinTenant(c.classes[name], rewritten["where"])
		}
		if owner, isRelation := node["object"].(pointer); isRelation && c.seesNoMembersOf(owner) {
			rewritten["object"] = pointer{"Pointer", owner.Class, "missing"}
		}
		return rewritten
	}
	return value
}

// seesNoMembersOf reports whether the product finds a row's Relations empty, where Parse Server may not.
func (c *caller) seesNoMembersOf(owner pointer) bool {
	if !c.inTenant(c.classes[owner.Class], owner.ID) {
		return true
	}
	return c.master && c.isDeleted(owner.ID)
}

// isDeleted marks an owner whose Relations are empty here. Parse Server still shows them to the master key.
func (w *world) isDeleted(id string) bool {
	return slices.ContainsFunc(w.roles, func(r role) bool { return r.ID == id && r.deleted })
}

func (c *caller) withinTenant(of *class, where any) any {
	if !of.scoped {
		return where
	}
	ids := slices.DeleteFunc(slices.Clone(of.ids), func(id string) bool { return !c.inTenant(of, id) })
	return object{"$and": []any{where, object{"objectId": object{"$in": ids}}}}
}
