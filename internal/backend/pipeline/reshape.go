package pipeline

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
)

// This file holds the stages that change the fields of each document.

// dottedEntries flattens {"a": {"b": x}} into "a.b", as projections read it.
func dottedEntries(prefix string, spec gjson.Result) []entry {
	var flat []entry
	for _, e := range entries(spec) {
		if isNestedProjection(e.value) {
			flat = append(flat, dottedEntries(prefix+e.key+".", e.value)...)
		} else {
			flat = append(flat, entry{prefix + e.key, e.value})
		}
	}
	return flat
}

// isNestedProjection tells an object of fields from an expression or a typed value.
func isNestedProjection(value gjson.Result) bool {
	return len(entries(value)) > 0 && !holdsOperators(value) && !isDate(value) && extjson.TypeTag(value) == ""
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
		return invalid(
			"$project either keeps fields or drops them. Only objectId or _id can be dropped beside kept ones.")
	}
	compiled, result, err := f.projection(kept)
	if err != nil {
		return err
	}
	if dropped == nil {
		// A row's objectId is kept unless dropped, as MongoDB keeps _id.
		for _, id := range idMembers(f.doc) {
			if result.has(id) {
				continue
			}
			f.doc.member(id).need()
			compiled = slices.Insert(compiled, 0, bson.E{Key: id, Value: true})
			result.members[id] = f.doc.member(id)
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

// idMembers returns which of objectId and _id may identify the document.
func idMembers(doc *shape) []string {
	if doc == nil {
		return nil
	}
	var members []string
	if doc.has(objectID) {
		members = append(members, objectID)
	}
	if doc.mayHave(groupKey) {
		members = append(members, groupKey)
	}
	return members
}

// projection compiles the fields that a $project keeps or computes.
func (f *flow) projection(kept []entry) (bson.D, *shape, error) {
	compiled := bson.D{}
	result := newDocument()
	if f.doc.isDocument() {
		result.view = f.doc.view
	}
	keepsPointers := slices.ContainsFunc(kept, func(e entry) bool { return strings.HasSuffix(e.key, ".__type") })
	for _, e := range kept {
		field, known, err := f.projectedField(e, keepsPointers)
		if err != nil {
			return nil, nil, err
		}
		// _id and objectId may both have named the row's id.
		if slices.ContainsFunc(compiled, func(done bson.E) bool { return done.Key == field.Key }) {
			continue
		}
		compiled = append(compiled, field)
		result = result.set(field.Key, known)
	}
	return compiled, result, nil
}

// projectedField refuses a path into a pointer, unless the stage keeps what marks one and so expects some.
func (f *flow) projectedField(e entry, keepsPointers bool) (bson.E, *shape, error) {
	if isFlag(e.value) && keepsPointers {
		path, known, err := f.doc.use(e.key)
		return bson.E{Key: path, Value: true}, known, err
	}
	if isFlag(e.value) {
		r, err := f.reach(e.key)
		return bson.E{Key: r.String(), Value: true}, r.value, err
	}
	if err := checkOutputKey(e.key); err != nil {
		return bson.E{}, nil, err
	}
	value, known, err := f.expression(f.scope, e.value)
	return bson.E{Key: e.key, Value: value}, known, err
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
		resolved, _, err := f.doc.resolve(path)
		switch {
		case err == nil:
			paths[i] = resolved
		case path == groupKey:
			// Callers drop _id out of habit, so it is no mistake where the document has none.
			paths[i] = path
		default:
			return err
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
	compiled := bson.D{}
	result := f.doc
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
		compiled = with(compiled, e.key, value)
		result = result.set(e.key, known)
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
	if err != nil {
		return err
	}
	f.doc = nil
	if known.isDocument() {
		f.doc = known
	}
	f.emit("$replaceWith", root)
	return nil
}
