package pipeline

import (
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func (f *flow) unionWith(spec gjson.Result) error {
	given := map[string]gjson.Result{"coll": spec}
	if spec.IsObject() {
		var err error
		if given, err = options("$unionWith", spec, "coll", "pipeline"); err != nil {
			return err
		}
	}
	src, err := f.joined("$unionWith", given["coll"])
	if err != nil {
		return err
	}
	stages, err := readStages(given["pipeline"], 0)
	if err != nil {
		return err
	}
	other, err := f.over(src, stages, f.variables)
	if err != nil {
		return err
	}
	f.doc = unite(f, other)
	f.emit("$unionWith", document("coll", f.db.Collection(src.view.Class()), "pipeline", other.stages))
	return nil
}

// unite returns the shape of the documents of both flows. Where they disagree on a pointer, a bare
// id would lose its class, so each flow spells its own out first.
func unite(a, b *flow) *shape {
	a.doc.need()
	b.doc.need()
	first, second := a.doc.clone(), b.doc.clone()
	united := &shape{members: maps.Clone(second.members), open: first.open || second.open, view: first.view}
	maps.Copy(united.members, first.members)
	for _, name := range slices.Sorted(maps.Keys(united.members)) {
		x, y := first.members[name], second.members[name]
		alike := x != nil && y != nil && !x.isDocument() && x.column.Type == y.column.Type && x.column.TargetClass == y.column.TargetClass
		if alike || !first.has(name) && !first.open || !second.has(name) && !second.open {
			continue
		}
		united.members[name] = nil
		a.spellPointer(name, x)
		b.spellPointer(name, y)
	}
	return united
}

func (f *flow) spellPointer(name string, value *shape) {
	if value.is(security.TypePointer) {
		id := "$" + name
		f.emit("$set", document(name, op("$cond", hasType(id, "string"), storedPointer(value.column.TargetClass, id), id)))
	}
}
