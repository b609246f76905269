package inspect

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	comparedRows = 200
	comparedGets = 5
	// afterEveryID sorts after any id.
	afterEveryID = "\xff"
)

// A difference is how direct reads depart from Parse Server's. It holds ids and names, and no values.
type difference struct {
	// rows is how many were compared.
	rows                       int
	extraRows, missingRows     []string
	extraFields, changedFields []string
	counts                     bool
}

func (d *difference) inRows() bool { return len(d.extraRows) > 0 || len(d.missingRows) > 0 }

func (d *difference) inFields() bool { return len(d.extraFields) > 0 || len(d.changedFields) > 0 }

// A comparer reads as one user by both routes.
type comparer struct {
	// access is the user's, and whole the operator's.
	access, whole *security.Access
	direct, rest  reader
}

// lastingDifference leaves out what shows only once, which was a write between the two reads.
func (c *comparer) lastingDifference(ctx context.Context, class string) (difference, error) {
	first, err := c.difference(ctx, class)
	if err != nil {
		return difference{}, err
	}
	if !first.inRows() && !first.inFields() && !first.counts {
		return first, nil
	}
	second, err := c.difference(ctx, class)
	if err != nil {
		return difference{}, err
	}
	return difference{
		rows:          first.rows,
		extraRows:     inBoth(first.extraRows, second.extraRows),
		missingRows:   inBoth(first.missingRows, second.missingRows),
		extraFields:   inBoth(first.extraFields, second.extraFields),
		changedFields: inBoth(first.changedFields, second.changedFields),
		counts:        first.counts && second.counts,
	}, nil
}

// inBoth returns the names that two lists share, sorted, and each once.
func inBoth(first, second []string) []string {
	var shared []string
	for _, name := range first {
		if slices.Contains(second, name) {
			shared = append(shared, name)
		}
	}
	slices.Sort(shared)
	return slices.Compact(shared)
}

// difference tries each read that the user may make, since a trigger can treat them differently.
func (c *comparer) difference(ctx context.Context, class string) (difference, error) {
	var d difference
	ids, err := c.compareFind(ctx, class, &d)
	if err != nil {
		return d, err
	}
	d.rows = len(ids)
	if err := c.compareGets(ctx, class, ids, &d); err != nil {
		return d, err
	}
	d.counts, err = c.countsDiffer(ctx, class)
	return d, err
}

// compareFind returns the ids of rows that the user can read, even if they may not find them.
func (c *comparer) compareFind(ctx context.Context, class string, d *difference) ([]string, error) {
	if view, refusal := c.access.View(class, security.Find); refusal == nil {
		return c.compareRows(ctx, view, nil, d)
	}
	readable, err := c.access.Readable(class)
	if err != nil {
		return nil, err
	}
	all, err := c.whole.View(class, security.Find)
	if err != nil {
		return nil, err
	}
	rows, err := firstRows(ctx, c.direct, all, readable.Rows(), comparedGets, "objectId")
	return each(rows, security.Row.ID), err
}

func (c *comparer) compareGets(ctx context.Context, class string, ids []string, d *difference) error {
	view, refusal := c.access.View(class, security.Get)
	if refusal != nil {
		return nil
	}
	for _, id := range ids[:min(len(ids), comparedGets)] {
		if _, err := c.compareRows(ctx, view, security.IDs(id), d); err != nil {
			return err
		}
	}
	return nil
}

// countsDiffer counts directly before and after Parse Server does, since rows may come and go.
func (c *comparer) countsDiffer(ctx context.Context, class string) (bool, error) {
	view, refusal := c.access.View(class, security.Count)
	if refusal != nil {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	before, err := c.direct.Count(ctx, view, nil)
	if err != nil {
		return false, err
	}
	served, err := c.rest.Count(ctx, view, nil)
	if err != nil {
		return false, err
	}
	after, err := c.direct.Count(ctx, view, nil)
	if err != nil {
		return false, err
	}
	return served < min(before, after) || served > max(before, after), nil
}

// compareRows adds to d, and returns the ids that either route gave.
func (c *comparer) compareRows(
	ctx context.Context, view *security.View, where security.Filter, d *difference,
) ([]string, error) {
	stored, err := readPage(ctx, c.direct, view, where)
	if err != nil {
		return nil, err
	}
	served, err := readPage(ctx, c.rest, view, where)
	if err != nil {
		return nil, err
	}
	either := maps.Clone(stored.rows)
	maps.Copy(either, served.rows)
	end := min(stored.end, served.end)
	ids := slices.Sorted(maps.Keys(either))
	ids = slices.DeleteFunc(ids, func(id string) bool { return id > end })
	for _, id := range ids {
		switch {
		case served.rows[id] == nil:
			d.extraRows = append(d.extraRows, id)
		case stored.rows[id] == nil:
			d.missingRows = append(d.missingRows, id)
		default:
			d.compareFields(view, stored.rows[id], served.rows[id])
		}
	}
	return ids, nil
}

func (d *difference) compareFields(view *security.View, stored, served map[string]any) {
	for _, name := range columnNames(view) {
		switch {
		case stored[name] != nil && served[name] == nil:
			d.extraFields = append(d.extraFields, name)
		case !reflect.DeepEqual(stored[name], served[name]):
			d.changedFields = append(d.changedFields, name)
		}
	}
}

// A page is the first rows of one route, as a model would get them.
type page struct {
	// rows holds each row's fields by its id.
	rows map[string]map[string]any
	// end is the id up to which the rows are all there.
	end string
}

func readPage(ctx context.Context, from reader, view *security.View, where security.Filter) (page, error) {
	rows, err := firstRows(ctx, from, view, where, comparedRows)
	if err != nil {
		return page{}, err
	}
	selection, err := view.Select(nil, nil)
	if err != nil {
		return page{}, err
	}
	p := page{rows: map[string]map[string]any{}, end: afterEveryID}
	if len(rows) == comparedRows {
		p.end = slices.Max(each(rows, security.Row.ID))
	}
	for _, row := range rows {
		shaped, admitted := selection.Shape(row)
		if !admitted {
			continue
		}
		var fields map[string]any
		if err := json.Unmarshal(shaped, &fields); err != nil {
			return page{}, err
		}
		dropFileURLs(fields)
		p.rows[row.ID()] = fields
	}
	return p, nil
}

// dropFileURLs removes what only Parse Server's files adapter knows.
func dropFileURLs(value any) {
	switch v := value.(type) {
	case map[string]any:
		if v["_type"] == "File" {
			delete(v, "url")
		}
		for _, member := range v {
			dropFileURLs(member)
		}
	case []any:
		for _, member := range v {
			dropFileURLs(member)
		}
	}
}
