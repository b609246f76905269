package pipeline

import (
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func (f *flow) unionWith(spec gjson.Result) error {
	given, err := optionsOrFirst("$unionWith", spec, "coll", "pipeline")
	if err != nil {
		return err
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
	f.inner = other.extent
	f.doc = unite(f, other)
	f.emit("$unionWith", document("coll", f.db.Collection(src.class()), "pipeline", other.stages))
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
		inBoth := first.mayHave(name) && second.mayHave(name)
		if !inBoth || sameType(x, y) {
			continue
		}
		united.members[name] = mixOf(x, y)
		a.spellPointer(name, x)
		b.spellPointer(name, y)
	}
	return united
}

// sameType reports whether two values are known to be of one type. Documents never are.
func sameType(x, y *shape) bool {
	if x == nil || y == nil || x.is("") {
		return false
	}
	return x.column.Type == y.column.Type && x.classOfID() == y.classOfID()
}

// spellPointer replaces the bare id in a member with a whole pointer.
func (f *flow) spellPointer(name string, value *shape) {
	if value.is(security.TypePointer) {
		id := "$" + name
		pointer := storedPointer(value.column.TargetClass, id)
		f.emit("$set", document(name, op("$cond", hasType(id, "string"), pointer, id)))
	}
}
