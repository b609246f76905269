package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file refuses a dotted path that passes through a pointer in a list or an Object. The database
// would find nothing at such a path, and so answer with no rows or, under a negation, with all.

const (
	// pointerProbeTimeout bounds the search for a pointer, which reads every row where there is none.
	pointerProbeTimeout = 2 * time.Second
	pointerProbeRows    = 5
	maxProbedPlaces     = 64
)

// checkPaths checks the paths of a query and of its sub-queries. Without a dotted one it reads nothing.
func (c *Call) checkPaths(ctx context.Context, q security.Query) error {
	var used usedPaths
	used.addFilter(q.Where)
	for _, key := range q.Order {
		used.add(key.Path)
	}
	for _, sub := range used.subQueries {
		inner := security.Query{View: sub.View, Where: sub.Where}
		if sub.Key != nil {
			inner.Order = []security.Sort{{Path: *sub.Key}}
		}
		if err := c.checkPaths(ctx, inner); err != nil {
			return err
		}
	}
	if len(used.dotted) == 0 {
		return nil
	}
	return c.checkDotted(ctx, q.View, plainConditions(q.Where), used.dotted)
}

// checkWrittenPaths is checkPaths for the filters of a search, which parses them itself and reports
// their mistakes.
func (c *Call) checkWrittenPaths(ctx context.Context, view *security.View, filters ...json.RawMessage) error {
	var parsed []security.Filter
	for _, written := range filters {
		if !bytes.Contains(written, []byte(".")) {
			continue
		}
		if filter, err := view.Where(written); err == nil {
			parsed = append(parsed, filter)
		}
	}
	return c.checkPaths(ctx, security.Query{View: view, Where: security.And(parsed...)})
}

// usedPaths collects what in a filter could pass through a pointer.
type usedPaths struct {
	dotted     []security.Path
	subQueries []security.SubQuery
}

func (u *usedPaths) add(path security.Path) {
	if len(path.Crossings()) > 0 {
		u.dotted = append(u.dotted, path)
	}
}

// addCondition adds the path of a condition, and those that its $elemMatch names.
func (u *usedPaths) addCondition(c security.Condition) {
	path := c.Path
	if last := len(path.Inside) - 1; last >= 0 && appliesToPointers(path.Inside[last], c) {
		path.Inside = path.Inside[:last]
	}
	u.add(path)
	if c.Op != security.ElemMatch {
		return
	}
	member, _ := c.Values[0].(security.Member)
	u.addFilter(security.ReplaceConditions(member.Where, func(inner security.Condition) security.Filter {
		inner.Path = c.Path.Below(inner.Path.Inside...)
		return inner
	}))
}

// appliesToPointers reports whether a filter reads the last key of a path on pointers too.
func appliesToPointers(key string, c security.Condition) bool {
	positive, _ := c.Positive()
	isEquality := positive.Op == security.Equal || positive.Op == security.In
	return key == "length" || isEquality && (key == "id" || key == "_id" || key == "class")
}

func (u *usedPaths) addFilter(filter security.Filter) {
	var members []security.Filter
	switch node := filter.(type) {
	case security.All:
		members = node
	case security.Any:
		members = node
	case security.None:
		members = node
	case security.Condition:
		u.addCondition(node)
	case security.SubQuery:
		u.add(node.Path)
		u.subQueries = append(u.subQueries, node)
	}
	for _, member := range members {
		u.addFilter(member)
	}
}

// plainConditions returns the part of a conjunction that needs no check. Only the rows that it
// matches can change the answer, and an index may serve it.
func plainConditions(where security.Filter) security.Filter {
	conditions, _ := where.(security.All)
	var plain []security.Filter
	for _, condition := range conditions {
		var used usedPaths
		used.addFilter(condition)
		if len(used.dotted) == 0 && security.Matcher(condition) != nil {
			plain = append(plain, condition)
		}
	}
	return security.And(plain...)
}

// checkDotted refuses a path that passes through a pointer in some row among those that match.
func (c *Call) checkDotted(
	ctx context.Context, view *security.View, among security.Filter, paths []security.Path,
) error {
	finding, canFind := findView(view)
	if !canFind {
		return c.checkDottedByCount(ctx, view, among, paths)
	}
	contents, err := c.pointersOn(ctx, finding, among, paths)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if err := contents.CheckPath(finding, path); err != nil {
			return err
		}
	}
	return nil
}

// pointersOn learns from rows that hold a pointer on one of the paths. Where to look for those would
// cost much more than the query itself, it learns from a sample.
func (c *Call) pointersOn(
	ctx context.Context, view *security.View, among security.Filter, paths []security.Path,
) (*security.Contents, error) {
	var columns []string
	for _, path := range paths {
		if !slices.Contains(columns, path.Field.Name) {
			columns = append(columns, path.Field.Name)
		}
	}
	pointers := holdsPointer(paths)
	where := security.And(among, pointers)
	if len(pointers) > maxProbedPlaces || areIndexed(view, paths) || c.RefuseScan(ctx, view, where) != nil {
		return c.Contents(ctx, view, columns...)
	}
	probeCtx, cancel := context.WithTimeout(ctx, pointerProbeTimeout)
	defer cancel()
	probe := sampler{call: c, view: view, contents: &security.Contents{}}
	_, err := probe.read(probeCtx, where, columns, pointerProbeRows)
	if err != nil && (probeCtx.Err() != nil || security.AsError(err).Code == security.InvalidQuery) {
		return c.Contents(ctx, view, columns...)
	}
	return probe.contents, err
}

// checkDottedByCount is checkDotted for a caller who may count rows and find none.
func (c *Call) checkDottedByCount(
	ctx context.Context, view *security.View, among security.Filter, paths []security.Path,
) error {
	if view.Operation() != security.Count {
		return nil
	}
	count, err := c.count(ctx, view, security.And(among, holdsPointer(paths)))
	if err != nil || count == 0 {
		return err
	}
	return security.Errorf(security.InvalidQuery,
		"A dotted path of the filter passes through pointers, which it cannot follow. End the path at the pointers, "+
			`and compare them with an object id or {"$inQuery": {"className": …, "where": {…}}}.`)
}

// holdsPointer matches the rows with a pointer at a place that one of the paths crosses.
func holdsPointer(paths []security.Path) security.Any {
	var tests security.Any
	seen := map[string]bool{}
	for _, path := range paths {
		for _, place := range path.Crossings() {
			if seen[place.String()] {
				continue
			}
			seen[place.String()] = true
			place.Inside = append(place.Inside, "__type")
			tests = append(tests, security.Condition{Path: place, Op: security.Equal, Values: []any{"Pointer"}})
		}
	}
	return tests
}

// areIndexed reports whether the app has an index on each path, which the search for pointers could not use.
func areIndexed(view *security.View, paths []security.Path) bool {
	indexed := map[string]bool{}
	for _, index := range view.Indexes() {
		for _, key := range index.Keys {
			indexed[key.Field] = true
		}
	}
	return !slices.ContainsFunc(paths, func(path security.Path) bool { return !indexed[path.String()] })
}
