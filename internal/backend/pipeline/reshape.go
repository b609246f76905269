package pipeline

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"
)

// This file holds the stages that change the fields of each document.

// dottedEntries flattens {"a": {"b": x}} into "a.b", as projections read it.
func dottedEntries(prefix string, spec gjson.Result) []entry {
	var flat []entry
	for _, e := range entries(spec) {
		if len(entries(e.value)) > 0 && !holdsOperators(e.value) && !isDate(e.value) && typeTag(e.value) == "" {
			flat = append(flat, dottedEntries(prefix+e.key+".", e.value)...)
		} else {
			flat = append(flat, entry{prefix + e.key, e.value})
		}
	}
	return flat
}

func isFlag(value gjson.Result) bool { return value.IsBool() || value.Type == gjson.Number }

func (f *flow) project(spec gjson.Result) error {
	var kept []entry
	var dropped []string
	for _, e := range dottedEntries("", spec) {
		if isFlag(e.value) && !e.value.Bool() {
			dropped = append(dropped, e.key)
		} else {
			kept = append(kept, e)
		}
	}
	if kept == nil {
		return f.drop(dropped)
	}
	if slices.ContainsFunc(dropped, func(key string) bool { return key != groupKey && key != objectID }) {
		return invalid("$project either keeps fields or drops them. Only objectId or _id can be dropped beside kept ones.")
	}
	compiled, result, err := f.projection(kept)
	if err != nil {
		return err
	}
	// A row's objectId is kept unless dropped, as MongoDB keeps _id.
	for _, id := range []string{objectID, groupKey} {
		if dropped == nil && !result.has(id) && f.doc != nil && (f.doc.has(id) || id == groupKey && f.doc.open) {
			f.doc.member(id).need()
			compiled, result.members[id] = slices.Insert(compiled, 0, bson.E{Key: id, Value: true}), f.doc.member(id)
		}
	}
	if f.doc == nil && dropped == nil {
		result.open = true
	} else if !result.has(groupKey) {
		compiled = with(compiled, groupKey, false)
	}
	f.doc = result
	f.emit("$project", compiled)
	return nil
}

func (f *flow) projection(kept []entry) (bson.D, *shape, error) {
	compiled, result := bson.D{}, newDocument()
	result.view = f.doc.clone().view
	for _, e := range kept {
		var value any = true
		var known *shape
		var err error
		if isFlag(e.value) {
			e.key, known, err = f.doc.use(e.key)
		} else if err = checkOutputKey(e.key); err == nil {
			value, known, err = f.expression(f.scope, e.value)
		}
		if err != nil {
			return nil, nil, err
		}
		// _id and objectId may both have named the row's id.
		if !slices.ContainsFunc(compiled, func(done bson.E) bool { return done.Key == e.key }) {
			compiled, result = with(compiled, e.key, value), result.set(e.key, known)
		}
	}
	return compiled, result, nil
}

func (f *flow) unset(spec gjson.Result) error {
	var paths []string
	for _, path := range spec.Array() {
		paths = append(paths, path.Str)
	}
	return f.drop(paths)
}

func (f *flow) drop(written []string) error {
	if written == nil {
		return invalid("$project and $unset name at least one field.")
	}
	paths := make([]string, len(written))
	for i, path := range written {
		var err error
		// Dropping _id is habit, and no mistake where there is none.
		if paths[i], _, err = f.doc.resolve(path); err != nil && path != groupKey {
			return err
		} else if err != nil {
			paths[i] = path
		}
	}
	slices.Sort(paths)
	for _, path := range paths {
		f.doc = f.doc.unset(path)
	}
	f.emit("$unset", slices.Compact(paths))
	return nil
}

func (f *flow) set(spec gjson.Result) error {
	compiled, result := bson.D{}, f.doc
	for _, e := range dottedEntries("", spec) {
		if err := checkOutputKey(e.key); err != nil {
			return err
		}
		value, known, err := f.expression(f.scope, e.value)
		if err != nil {
			return err
		}
		if parent, _, dotted := strings.Cut(e.key, "."); dotted {
			f.doc.member(parent).need()
		}
		compiled, result = with(compiled, e.key, value), result.set(e.key, known)
	}
	if len(compiled) == 0 {
		return invalid("$set and $addFields take an object with at least one field.")
	}
	f.doc = result
	f.emit("$set", compiled)
	return nil
}

func (f *flow) replaceRoot(spec gjson.Result) error {
	given, err := options("$replaceRoot", spec, "newRoot")
	if err != nil {
		return err
	}
	return f.replaceWith(given["newRoot"])
}

func (f *flow) replaceWith(spec gjson.Result) error {
	root, known, err := f.expression(f.scope, spec)
	if f.doc = nil; known.isDocument() {
		f.doc = known
	}
	f.emit("$replaceWith", root)
	return err
}
