package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file refuses a dotted path that passes through a pointer in a list or an Object. The database
// would find nothing at such a path, and so answer with no rows or, under a negation, with all.
// Where plain objects stand beside the pointers, a path that can only mean a key of theirs is answered.

const (
	// pointerProbeTimeout bounds the search for a pointer, which reads every row where there is none.
	pointerProbeTimeout = 2 * time.Second
	pointerProbeRows    = 5
	maxProbedPlaces     = 64
	// maxProbedKeys bounds the crossings of one query that get searches of their own.
	maxProbedKeys = 8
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
	crossings := slices.DeleteFunc(used.crossings, func(x security.Crossing) bool {
		return slices.Contains(used.plainPlaces, x.Place.String())
	})
	if len(crossings) == 0 {
		return nil
	}
	return c.checkCrossings(ctx, q.View, plainConditions(q.Where), crossings)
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
	crossings []security.Crossing
	// plainPlaces are those at which the filter asks for objects with no className.
	plainPlaces []string
	subQueries  []security.SubQuery
}

func (u *usedPaths) add(path security.Path) { u.crossings = append(u.crossings, path.Crossings()...) }

// addCondition adds the path of a condition, and those that its $elemMatch names.
func (u *usedPaths) addCondition(c security.Condition) {
	path := c.Path
	if last := len(path.Inside) - 1; last >= 0 && appliesToPointers(path.Inside[last], c) {
		path.Inside = path.Inside[:last]
	}
	u.add(path)
	if c.Op == security.Equal && c.Values[0] == nil {
		if place, isClassName := strings.CutSuffix(c.Path.String(), ".className"); isClassName {
			u.plainPlaces = append(u.plainPlaces, place)
		}
	}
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
		if len(used.crossings) == 0 && security.Matcher(condition) != nil {
			plain = append(plain, condition)
		}
	}
	return security.And(plain...)
}

// checkCrossings refuses a path that passes through a pointer in some row among those that match.
func (c *Call) checkCrossings(
	ctx context.Context, view *security.View, among security.Filter, crossings []security.Crossing,
) error {
	finding, canFind := findView(view)
	if !canFind {
		return c.checkCrossingsByCount(ctx, view, among, crossings)
	}
	contents, err := c.pointersOn(ctx, finding, among, crossings)
	if err != nil {
		return err
	}
	checked := map[string]bool{}
	for _, crossing := range crossings {
		refusal := contents.CheckCrossing(finding, crossing)
		if refusal == nil {
			continue
		}
		key := crossing.Key().String()
		if !checked[key] {
			if len(checked) == maxProbedKeys {
				return refusal
			}
			checked[key] = true
			if err := c.checkShared(ctx, finding, among, crossing, contents); err != nil {
				return err
			}
		}
		if err := contents.CheckSharedCrossing(finding, crossing); err != nil {
			return err
		}
	}
	return nil
}

// checkShared refuses a crossing at which pointers were seen, unless a plain object has its key in some
// row and no pointer among the rows that match leads to a field of that name.
func (c *Call) checkShared(
	ctx context.Context, view *security.View, among security.Filter, crossing security.Crossing,
	seen *security.Contents,
) error {
	key := crossing.Key()
	if !seen.Holds(key) {
		hasKey := security.Condition{Path: key, Op: security.Exists, Values: []security.Value{true}}
		plain, err := c.probeContents(ctx, view, hasKey, key.Field.Name)
		if err != nil {
			return err
		}
		if !plain.Holds(key) {
			return seen.CheckCrossing(view, crossing)
		}
	}
	// The few rows seen so far may not have a pointer of each class.
	withField := view.PointersWithField(crossing)
	if security.MatchesNothing(withField) {
		return nil
	}
	pointers, err := c.probeContents(ctx, view, security.And(among, withField), key.Field.Name)
	if err != nil {
		return err
	}
	return pointers.CheckSharedCrossing(view, crossing)
}

// pointersOn learns from rows that hold a pointer at one of the crossings. Where to look for those would
// cost much more than the query itself, it learns from a sample.
func (c *Call) pointersOn(
	ctx context.Context, view *security.View, among security.Filter, crossings []security.Crossing,
) (*security.Contents, error) {
	var columns []string
	for _, crossing := range crossings {
		if column := crossing.Path.Field.Name; !slices.Contains(columns, column) {
			columns = append(columns, column)
		}
	}
	pointers := holdsPointer(crossings)
	if len(pointers) > maxProbedPlaces || areIndexed(view, crossings) {
		return c.Contents(ctx, view, columns...)
	}
	return c.probeContents(ctx, view, security.And(among, pointers), columns...)
}

// probeContents learns from a few rows that match, or from a sample if those are too costly to find.
func (c *Call) probeContents(
	ctx context.Context, view *security.View, where security.Filter, columns ...string,
) (*security.Contents, error) {
	if c.RefuseScan(ctx, view, where) != nil {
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

// checkCrossingsByCount is checkCrossings for a caller who may count rows and find none.
func (c *Call) checkCrossingsByCount(
	ctx context.Context, view *security.View, among security.Filter, crossings []security.Crossing,
) error {
	if view.Operation() != security.Count {
		return nil
	}
	count, err := c.count(ctx, view, security.And(among, holdsPointer(crossings)))
	if err != nil || count == 0 {
		return err
	}
	return security.Errorf(security.InvalidQuery,
		"A dotted path of the filter passes through pointers, which it cannot follow. End the path at the pointers, "+
			`and compare them with an object id or {"$inQuery": {"className": …, "where": {…}}}. `+
			`For plain objects beside them, add "<path to the pointers>.className": null to the filter.`)
}

// holdsPointer matches the rows with a pointer at the place of one of the crossings.
func holdsPointer(crossings []security.Crossing) security.Any {
	var tests security.Any
	seen := map[string]bool{}
	for _, crossing := range crossings {
		tag := crossing.Place.Below("__type")
		if !seen[tag.String()] {
			seen[tag.String()] = true
			tests = append(tests, security.Condition{Path: tag, Op: security.Equal, Values: []any{"Pointer"}})
		}
	}
	return tests
}

// areIndexed reports whether the app has an index on each path, which the search for pointers could not use.
func areIndexed(view *security.View, crossings []security.Crossing) bool {
	indexed := map[string]bool{}
	for _, index := range view.Indexes() {
		for _, key := range index.Keys {
			indexed[key.Field] = true
		}
	}
	return !slices.ContainsFunc(crossings, func(x security.Crossing) bool { return !indexed[x.Path.String()] })
}
