package pipeline

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// graphLookup takes no sub-pipeline, so the View is applied around it: its row filter restricts
// the search, and the very next stage projects the rows found.
func (f *flow) graphLookup(spec gjson.Result) error {
	given, err := options("$graphLookup", spec, "from", "startWith", "connectFromField", "connectToField",
		"as", "maxDepth", "depthField", "restrictSearchWithMatch")
	if err != nil {
		return err
	}
	src, err := f.joined("$graphLookup", given["from"])
	if err != nil {
		return err
	}
	as := given["as"].Str
	if strings.Contains(as, ".") {
		return invalid("The as of $graphLookup must be a plain name, with no dot.")
	}
	search, err := f.graphSearch(src, as, given)
	if err != nil {
		return err
	}
	src.prefix = foundRow
	var row any = src.projection
	found := src.row
	if depth := given["depthField"]; depth.Exists() {
		if err := checkOutputKey(depth.Str); err != nil {
			return err
		}
		row = op("$mergeObjects", row, document(depth.Str, src.prefix+joinKey))
		found = found.set(depth.Str, nil)
	}
	f.emit("$graphLookup", search)
	f.projectFound(as, row)
	f.doc = f.doc.set(as, found)
	return f.refusePointerLinks(as + "." + given["connectFromField"].Str)
}

// refusePointerLinks fails the pipeline if a search has stopped at a list of pointers, which MongoDB
// cannot follow.
func (f *flow) refusePointerLinks(path string) error {
	r, err := f.doc.follow(path, false)
	if err != nil || !r.value.is(security.TypeArray) {
		return err
	}
	r.value.need()
	holdsPointer := let("links", f.valuesAt(r), op("$in", "Pointer", "$$links.__type"))
	f.check(f.failIf(holdsPointer, "", func(string) error { return errGraphKey(r.value.column.Name) }))
	return nil
}

func errGraphKey(path string) error {
	return fault.Denied(fault.UnenforceableScope,
		"$graphLookup cannot connect by %s: it follows only strings, numbers and dates. "+
			"For pointers, use a $lookup for each level.", path)
}

// graphSearch compiles the options of the $graphLookup itself, which runs on stored rows.
func (f *flow) graphSearch(src *source, as string, given map[string]gjson.Result) (bson.D, error) {
	from, err := src.graphKey(given["connectFromField"].Str, security.TypeArray)
	if err != nil {
		return nil, err
	}
	to, err := src.graphKey(given["connectToField"].Str)
	if err != nil {
		return nil, err
	}
	start, known, err := f.expression(f.scope, given["startWith"])
	if err != nil {
		return nil, err
	}
	if known.isUntyped() && to == groupKey {
		start = ids(let("start", start, asList("$$start")), src.view.Class())
	}
	src.where, err = src.view.Where(json.RawMessage(given["restrictSearchWithMatch"].Raw))
	if err != nil {
		return nil, err
	}
	if err := checkOutputKey(as); err != nil {
		return nil, err
	}
	filter, err := src.filter()
	if err != nil {
		return nil, err
	}
	if src.origin == OnlyFromParse || src.isInline() {
		return nil, fault.Denied(fault.UnenforceableScope,
			"$graphLookup cannot follow class %s, whose values only Parse Server can give. "+
				"Use a $lookup for each level.",
			src.view.Class())
	}
	search := document(
		"from", f.db.Collection(src.view.Class()),
		"startWith", start,
		"connectFromField", from,
		"connectToField", to,
		"as", as,
		"restrictSearchWithMatch", filter,
		"depthField", joinKey,
	)
	if !given["maxDepth"].Exists() {
		return search, nil
	}
	depth, err := wholeNumber("maxDepth", given["maxDepth"], 0)
	if err != nil {
		return nil, err
	}
	return with(search, "maxDepth", depth), nil
}

// graphKey returns the stored column that a search may follow. MongoDB compares stored values as
// they are, so a pointer never equals an objectId.
func (s *source) graphKey(written string, alsoAllowed ...security.FieldType) (string, error) {
	path, key, err := s.row.resolve(written)
	if err != nil {
		return "", err
	}
	if !key.is(scalarTypes...) && !key.is(alsoAllowed...) {
		return "", errGraphKey(path)
	}
	field, err := s.view.Comparable(path)
	if err != nil {
		return "", err
	}
	s.compared = append(s.compared, field)
	return storedName(field), nil
}
