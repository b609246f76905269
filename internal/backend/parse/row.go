package parse

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// A custom object id can be any text. Escaping is not enough for all of them: a proxy may decode a
// path and resolve it, so that "../x" reaches another route and "x/" another row. Such a row is read
// by a where, and written through /batch, whose paths only Parse Server reads.

// batchableID is Parse Server's own test. In a batch it takes any other id for none at all.
var batchableID = regexp.MustCompile(`[A-Za-z0-9]`)

func rowPath(class, id string) string {
	escaped := url.PathEscape(id)
	if isDotSegment(id) {
		escaped = strings.ReplaceAll(id, ".", "%2E")
	}
	return ClassRoute(class) + "/" + escaped
}

func isDotSegment(id string) bool { return id == "." || id == ".." }

// fitsURL reports whether an id is still one segment of a path after a proxy has decoded it.
func fitsURL(id string) bool { return !isDotSegment(id) && !strings.ContainsAny(id, `/\`) }

// mayResolveElsewhere reports whether a proxy could turn the id's path into another that takes a
// write. No route takes one at a class, at /classes, or below a row.
func mayResolveElsewhere(id string) bool {
	segments := strings.Split(strings.ReplaceAll(id, `\`, "/"), "/")
	return len(segments) > 1 && (slices.Contains(segments, "") || slices.ContainsFunc(segments, isDotSegment))
}

// readRow gets one row by its id.
func (c *Client) readRow(ctx context.Context, as Credential, class, id string, params url.Values, reply any) error {
	if fitsURL(id) {
		return c.read(ctx, as, rowPath(class, id), params, intoCharged(ctx, reply))
	}
	// A where of nothing but a bare id needs the get permission, as a get does.
	where, err := json.Marshal(clause{"objectId": id})
	if err != nil {
		return err
	}
	query := url.Values{"where": {string(where)}, "limit": {"1"}}
	maps.Copy(query, params)
	var found struct {
		Results []json.RawMessage `json:"results"`
	}
	if err := c.read(ctx, as, ClassRoute(class), query, intoCharged(ctx, &found)); err != nil {
		return err
	}
	if len(found.Results) == 0 {
		return refused(codeObjectNotFound, "Object not found.")
	}
	return json.Unmarshal(found.Results[0], reply)
}

// WriteRow is [Reader.Write] to the row with this id.
func (r Reader) WriteRow(ctx context.Context, method, class, id string, body, reply any) error {
	path := rowPath(class, id)
	if !fitsURL(id) && batchableID.MatchString(id) {
		return r.writeAlone(ctx, class, RowWrite{Method: method, ID: id, Body: body}, reply)
	}
	if mayResolveElsewhere(id) {
		return fault.Errorf(fault.InvalidArgument, "Nothing was changed: the id %s reads as a path and has no ASCII "+
			"letter or digit, so no request to Parse Server is sure to reach that row.", names.Quote(id))
	}
	return r.Write(ctx, method, path, body, reply)
}
