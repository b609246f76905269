package pipeline

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// graphLookup takes no sub-pipeline, so the View is applied around it: its row filter restricts
// the search, and the very next stage projects the rows found.
func (f *flow) graphLookup(spec gjson.Result) error {
	given, err := options("$graphLookup", spec,
		"from", "startWith", "connectFromField", "connectToField", "as", "maxDepth", "depthField", "restrictSearchWithMatch")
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
	from, fromErr := src.graphKey(given["connectFromField"].Str, security.TypeArray)
	to, toErr := src.graphKey(given["connectToField"].Str)
	start, _, startErr := f.expression(f.scope, given["startWith"])
	var whereErr error
	src.where, whereErr = src.view.Where(json.RawMessage(given["restrictSearchWithMatch"].Raw))
	if err := errors.Join(fromErr, toErr, startErr, whereErr, checkOutputKey(as)); err != nil {
		return fault.AsError(err)
	}
	filter, err := src.filter()
	if err != nil {
		return err
	}
	compiled := document("from", f.db.Collection(src.view.Class()), "startWith", start, "connectFromField", from,
		"connectToField", to, "as", as, "restrictSearchWithMatch", filter, "depthField", joinKey)
	if given["maxDepth"].Exists() {
		depth, err := wholeNumber("maxDepth", given["maxDepth"], 0)
		if err != nil {
			return err
		}
		compiled = with(compiled, "maxDepth", depth)
	}
	src.prefix = "$$row."
	var row any = src.projection
	found := src.row
	if depth := given["depthField"]; depth.Exists() {
		err = checkOutputKey(depth.Str)
		row, found = op("$mergeObjects", row, document(depth.Str, src.prefix+joinKey)), found.set(depth.Str, nil)
	}
	f.emit("$graphLookup", compiled)
	// MongoDB takes a $set of this $map for a renaming, and moves later filters ahead of it, onto the
	// stored rows. A $limit is no barrier here, since an earlier $sort would absorb it.
	projected := op("$map", document("input", "$"+as, "as", "row", "in", row))
	f.emit("$replaceWith", op("$mergeObjects", "$$ROOT", document(as, projected)))
	f.doc = f.doc.set(as, found)
	return err
}

// graphKey returns the stored column that a search may follow. MongoDB compares stored values as
// they are, so a pointer never equals an objectId.
func (s *source) graphKey(written string, alsoAllowed ...security.FieldType) (string, error) {
	path, key, err := s.row.resolve(written)
	if err != nil {
		return "", err
	}
	if !key.is(scalarTypes...) && !key.is(alsoAllowed...) {
		return "", fault.Denied(fault.UnenforceableScope,
			"$graphLookup cannot connect by %s: it follows only strings, numbers and dates. For pointers, use a $lookup for each level.", path)
	}
	field, err := s.view.Comparable(path)
	return mongolayout.Column(security.Path{Field: field}), err
}
