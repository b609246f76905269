package parse

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/url"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// get reads one row under the get permission. Sending the View's filter along would make it a
// find, so the row is checked here instead.
func (r Reader) get(
	ctx context.Context, view *security.View, id string, params url.Values,
) (row security.Row, found bool, err error) {
	if err := view.CheckAsClient(); err != nil {
		return "", false, err
	}
	if view.Narrowing() != nil && params.Has("include") {
		// An include changes the columns that it follows, and can fail on a row outside the View.
		_, found, err := r.get(ctx, view, id, url.Values{})
		if err != nil || !found {
			return "", false, err
		}
		return r.fetch(ctx, view, id, params)
	}
	row, found, err = r.fetch(ctx, view, id, params)
	if err != nil || !found || !view.Admits(row) {
		return "", false, err
	}
	found, err = r.isStoredInView(ctx, view, id)
	return row, found, err
}

func (r Reader) fetch(
	ctx context.Context, view *security.View, id string, params url.Values,
) (row security.Row, found bool, err error) {
	if !names.IsObjectID(id) {
		return "", false, fault.Errorf(fault.InvalidArgument, "%s is not an object id.", names.Quote(id))
	}
	if r.client.Triggers(ctx, view.Class()).Any() {
		// See [search.unprojected].
		params = maps.Clone(params)
		params.Del("keys")
	}
	var reply json.RawMessage
	err = r.client.readRow(ctx, r.as, view.Class(), id, params, &reply)
	if hasCode(err, codeObjectNotFound) {
		return r.fetchMissed(ctx, view, id, params)
	}
	if err != nil {
		return "", false, err
	}
	row = security.Row(reply)
	switch row.ID() {
	case id:
		return row, true, nil
	case "":
		return "", false, fault.ParseServer.Outage(errors.New("parse server: the reply to a get is not a row"))
	}
	// A beforeFind overwrote the id, as containedIn("objectId", …) does.
	return r.findOne(ctx, view, id, params)
}

// fetchMissed looks again for a row that a get did not give. A beforeFind may have overwritten the
// id and cut the page, and an afterFind then dropped the rows on it.
func (r Reader) fetchMissed(
	ctx context.Context, view *security.View, id string, params url.Values,
) (row security.Row, found bool, err error) {
	triggers := r.client.Triggers(ctx, view.Class())
	if !triggers.Before || !triggers.After {
		return "", false, nil
	}
	row, found, err = r.findOne(ctx, view, id, params)
	if isRefusal(err) {
		// The class lets the caller get but not find, so the get's answer stands.
		return "", false, nil
	}
	return row, found, err
}

// findOne reads one row under the find permission, which has Parse Server apply the narrowing.
func (r Reader) findOne(
	ctx context.Context, view *security.View, id string, params url.Values,
) (row security.Row, found bool, err error) {
	q := security.Query{View: view, Where: security.IDs(id), Limit: 1}
	q.Order, err = view.Order("", nil)
	if err != nil {
		return "", false, err
	}
	err = r.find(ctx, q, params, func(given security.Row) (bool, error) {
		found = given.ID() == id
		row = given
		return false, nil
	})
	return row, found, err
}

// isStoredInView reports whether a row that passes the View's narrowing as Parse Server gave it
// also does as it is stored. An afterFind may have blanked the very value that rules it out.
func (r Reader) isStoredInView(ctx context.Context, view *security.View, id string) (bool, error) {
	if view.Narrowing() == nil || showsNarrowing(view, r.client.Triggers(ctx, view.Class())) {
		return true, nil
	}
	_, found, err := r.findOne(ctx, view, id, url.Values{})
	if !isRefusal(err) {
		return found, err
	}
	if !r.client.HasMasterKey() {
		return false, errClosed(view.Class(), errors.New("an afterFind may change the columns that policy "+
			"filters on, and users may not find rows to show that it did not: set master_key"))
	}
	r.as = master
	_, found, err = r.findOne(ctx, view, id, url.Values{})
	return found, err
}
