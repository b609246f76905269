package tools

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// newFacetGrouping asks how many rows have each value at a path.
func newFacetGrouping(view *security.View, path string) (*grouping, error) {
	g := newGrouping(view, nil)
	g.isFacet = true
	if _, err := g.addKey(path, true); err != nil {
		return nil, err
	}
	count, err := g.addMeasure(writtenMeasure{operation: opCount})
	g.order = []groupOrder{{measure: count, direction: -1}}
	return g, err
}

// tallyBuckets counts a facet whose values the schema gives no type, or that lie in another class.
// A tally follows pointers, and merges the values that print alike.
func (f *facet) tallyBuckets(ctx context.Context, call *agent.Call, where security.Filter) ([]bucket, error) {
	f.grouping.where = where
	totals, err := f.grouping.run(ctx, call)
	if err != nil {
		return nil, err
	}
	defer totals.memory.Release()
	groups, err := totals.sorted(ctx)
	if err != nil {
		return nil, err
	}
	groups = slices.DeleteFunc(groups, func(g *group) bool { return !g.keys[0].Exists() })
	if f.Type != "string" {
		return f.rangeBuckets(groups), nil
	}
	buckets := []bucket{}
	for _, g := range groups[:min(len(groups), f.NumBuckets)] {
		buckets = append(buckets, bucket{Value: json.RawMessage(g.keys[0].Raw), Count: g.rows})
	}
	return buckets, nil
}

// rangeBuckets leaves out the values that are not of the facet's type.
func (f *facet) rangeBuckets(groups []*group) []bucket {
	ranges := len(f.Boundaries) - 1
	// The last bucket takes what lies outside the boundaries.
	buckets := make([]bucket, ranges+1)
	for i, lower := range f.Boundaries[:ranges] {
		buckets[i].Value = lower
	}
	buckets[ranges].Value = json.RawMessage(compactjson.String(f.Default))
	for _, g := range groups {
		value := g.keys[0]
		if f.Type == "date" {
			at, isDate := instantOf(value)
			if !isDate {
				continue
			}
			value = textValue(security.FormatTime(at))
		} else if rank(value, false) != rankNumber {
			continue
		}
		above := slices.IndexFunc(f.Boundaries, func(boundary json.RawMessage) bool {
			return compareValues(gjson.ParseBytes(boundary), value, false) > 0
		})
		if above <= 0 {
			above = ranges + 1
		}
		buckets[above-1].Count += g.rows
	}
	if f.Default == "" {
		return buckets[:ranges]
	}
	return buckets
}
