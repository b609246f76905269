package parse

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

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
	if fault.LimitOf(err) == fault.LimitMemory && view.Narrowing() != nil {
		return "", false, r.refusalWithin(ctx, view, id, err)
	}
	if err != nil || !found || !view.Admits(row) {
		return "", false, err
	}
	if !r.mayDifferStored(ctx, view) {
		return row, true, nil
	}
	stored, err := r.storedInView(ctx, view, []string{id})
	return row, slices.Contains(stored, id), err
}

// refusalWithin returns the refusal of a row that was too large to read, or nil if the row lies outside
// the View, where nothing may tell that it exists.
func (r Reader) refusalWithin(ctx context.Context, view *security.View, id string, refusal error) error {
	stored, err := r.storedInView(ctx, view, []string{id})
	if err == nil && len(stored) == 0 {
		return nil
	}
	return refusal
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
	row = withDecimals(security.Row(reply))
	switch row.ID() {
	case id:
		return r.client.blankUnclassed(ctx, view.Access(), view.Class(), params, row), true, nil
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

// mayDifferStored reports whether a row could pass the View's narrowing as Parse Server gives it,
// and not as it is stored. An afterFind may have changed the very value that rules it out.
func (r Reader) mayDifferStored(ctx context.Context, view *security.View) bool {
	return view.Narrowing() != nil && r.client.Triggers(ctx, view.Class()).After
}

// storedInView returns those of the rows that pass the View's narrowing as they are stored. That
// takes a find. Permissions and triggers may give a caller less by find than by get, so the master
// key is asked about the rest.
func (r Reader) storedInView(ctx context.Context, view *security.View, ids []string) ([]string, error) {
	found, err := r.findIDs(ctx, view, ids)
	switch {
	case err != nil && !isRefusal(err), len(found) == len(ids), r.as.Master:
		return found, err
	case r.client.HasMasterKey():
		r.as = master
		more, masterErr := r.findIDs(ctx, view, ids)
		if err == nil && isRefusal(masterErr) {
			// A trigger that wants a user refuses the master key, and the caller's answer stands.
			return found, nil
		}
		return append(found, more...), masterErr
	case err == nil:
		return found, nil
	case listsValues(view.Narrowing()):
		// It would take a trigger that writes the caller's own values into others' rows.
		return ids, nil
	}
	return nil, errClosed(view.Class(), errors.New("an afterFind may change the columns that policy "+
		"filters on, and users may not find rows to show that it did not: set master_key"))
}

// findIDs returns those of the ids that a find within the View gives.
func (r Reader) findIDs(ctx context.Context, view *security.View, ids []string) ([]string, error) {
	order, err := view.Order("", nil)
	if err != nil {
		return nil, err
	}
	var found []string
	q := security.Query{View: view, Where: security.IDs(ids...), Order: order, Limit: len(ids)}
	err = r.find(ctx, q, url.Values{}, func(row security.Row) (bool, error) {
		found = append(found, strings.Clone(row.ID()))
		return true, nil
	})
	return found, err
}
