package parse

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Reader reads rows as one caller, so that Parse Server applies its own rules and triggers.
type Reader struct {
	client *Client
	as     Credential
}

// As returns a Reader with the given rights.
func (c *Client) As(credential Credential) Reader { return Reader{c, credential} }

// Find yields the query's rows until yield returns false.
func (r Reader) Find(ctx context.Context, q security.Query, yield func(security.Row) bool) error {
	params, err := selectionParams(q.Select)
	if err != nil {
		return err
	}
	if q.View.Operation() == security.Get {
		id, _ := security.OnlyID(q.Where)
		row, found, err := r.get(ctx, q.View, id, params)
		if found && q.Skip == 0 {
			yield(row)
		}
		return err
	}
	where, err := r.where(ctx, q)
	if err != nil {
		return err
	}
	setOrder(params, q.Order)
	search := pager{client: r.client, as: r.as, class: q.View.Class(), where: where, params: params, byID: params.Get("order") == "objectId"}
	return search.each(ctx, q.Skip, q.Limit, yield)
}

// get reads one row under the get permission. Sending the View's filter along would make it a
// find, so the row is checked here instead.
func (r Reader) get(ctx context.Context, view *security.View, id string, params url.Values) (security.Row, bool, error) {
	if err := view.CheckAsClient(); err != nil {
		return "", false, err
	}
	if view.Narrowing() == nil || !params.Has("include") {
		row, found, err := r.fetch(ctx, view, id, params)
		return row, found && view.Admits(row), err
	}
	// An include changes the columns that it follows, and can fail on a row outside the View.
	if _, found, err := r.get(ctx, view, id, url.Values{}); !found {
		return "", false, err
	}
	return r.fetch(ctx, view, id, params)
}

func (r Reader) fetch(ctx context.Context, view *security.View, id string, params url.Values) (security.Row, bool, error) {
	if !names.IsObjectID(id) {
		return "", false, fault.Errorf(fault.InvalidArgument, "%s is not an object id.", names.Quote(id))
	}
	var reply json.RawMessage
	err := r.client.read(ctx, r.as, "/classes/"+view.Class()+"/"+id, params, into(&reply))
	if errors.Is(err, errorCode(codeObjectNotFound)) {
		return "", false, nil
	}
	if err != nil {
		return "", false, err
	}
	row := security.Row(reply)
	if row.ID() == "" {
		return "", false, fault.ParseServer.Outage(errors.New("parse server: the reply to a get is not a row"))
	}
	return row, true, nil
}

// Count returns the exact number of rows that match.
func (r Reader) Count(ctx context.Context, view *security.View, filter security.Filter) (int64, error) {
	// For an anonymous caller under pointer permissions, Parse would answer with a list.
	if security.MatchesNothing(view.Rows()) {
		return 0, nil
	}
	where, err := r.where(ctx, security.Query{View: view, Where: filter})
	if err != nil {
		return 0, err
	}
	if len(where) == 0 && r.as.Master {
		// With no filter at all, the database answers with an estimate.
		where = clause{"objectId": clause{"$exists": true}}
	}
	params := url.Values{"count": {"1"}, "limit": {"0"}}
	if err := setWhere(params, where); err != nil {
		return 0, err
	}
	var reply struct {
		Count json.RawMessage `json:"count"`
	}
	if err := r.client.read(ctx, r.as, "/classes/"+view.Class(), params, into(&reply)); err != nil {
		return 0, err
	}
	count, err := json.Number(reply.Count).Int64()
	if err != nil && string(reply.Count) != "[]" {
		return 0, fault.ParseServer.Outage(errors.New("parse server: the reply holds no count"))
	}
	return count, nil
}

// Explain returns the database's plan for a query. It holds the View's filter, values and all.
func (r Reader) Explain(ctx context.Context, q security.Query) (json.RawMessage, error) {
	where, err := r.where(ctx, q)
	if err != nil {
		return nil, err
	}
	params := url.Values{"explain": {"queryPlanner"}}
	if err := setWhere(params, where); err != nil {
		return nil, err
	}
	var reply struct {
		Results json.RawMessage `json:"results"`
	}
	err = r.client.read(ctx, r.as, "/classes/"+q.View.Class(), params, into(&reply))
	return reply.Results, err
}

func selectionParams(selection *security.Selection) (url.Values, error) {
	params := url.Values{}
	// Parse loses these two columns from any read that names its keys.
	keys := selection.Fetch()
	if keys != nil && !slices.Contains(keys, "lastUsed") && !slices.Contains(keys, "timesUsed") {
		params.Set("keys", strings.Join(keys, ","))
	}
	var paths []string
	for _, include := range selection.Includes() {
		if include.View != nil {
			if err := include.View.CheckAsClient(); err != nil {
				return nil, err
			}
		}
		paths = append(paths, strings.Join(include.Path, "."))
	}
	if paths != nil {
		params.Set("include", strings.Join(paths, ","))
	}
	return params, nil
}

func setOrder(params url.Values, order []security.Sort) {
	keys := make([]string, len(order))
	for i, key := range order {
		if keys[i] = key.Path.String(); key.Descending {
			keys[i] = "-" + keys[i]
		}
	}
	if len(keys) > 0 {
		params.Set("order", strings.Join(keys, ","))
	}
}
