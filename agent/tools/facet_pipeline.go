package tools

import (
	"context"
	"encoding/json"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// outside is the key of the bucket past the boundaries, inside a pipeline.
const outside = "outside"

// countFacets returns one object, which holds the total and each facet's groups under its branchName.
func countFacets(
	ctx context.Context, call *agent.Call, view *security.View, where security.Filter, facets []facet,
) (gjson.Result, error) {
	stages, err := facetPipeline(facets)
	if err != nil {
		return gjson.Result{}, err
	}
	pipeline, err := call.Pipeline(ctx, view, where, stages)
	if err != nil {
		return gjson.Result{}, err
	}
	var counts gjson.Result
	for row, err := range pipeline.Rows(ctx) {
		if err != nil {
			return gjson.Result{}, err
		}
		counts = gjson.ParseBytes(row)
	}
	return counts, nil
}

// branchName stands in a pipeline for a facet's own name, which is the caller's text.
func branchName(index int) string { return "f" + strconv.Itoa(index) }

func facetPipeline(facets []facet) (json.RawMessage, error) {
	total, err := json.Marshal([]stage{{Count: "count"}})
	if err != nil {
		return nil, err
	}
	var branches compactjson.Object
	branches.Add("total", string(total))
	for i, f := range facets {
		if f.grouping != nil {
			continue
		}
		stages, err := json.Marshal(f.stages())
		if err != nil {
			return nil, err
		}
		branches.Add(branchName(i), string(stages))
	}
	return json.Marshal([]stage{{Facet: branches.Finish()}})
}

// stages count a row once for each distinct value that it has.
func (f *facet) stages() []stage {
	if f.Type == "string" {
		return append(f.valueStages(),
			stage{Match: expression{"v": expression{"$ne": nil}}},
			stage{Group: &groupStage{ID: "$v", Count: expression{"$sum": 1}}},
			stage{Sort: &sortStage{Count: -1, ID: 1}},
			stage{Limit: f.NumBuckets},
		)
	}
	return append(f.valueStages(),
		stage{Match: expression{"v": expression{"$type": f.Type}}},
		stage{Bucket: &bucketStage{GroupBy: "$v", Boundaries: f.Boundaries, Default: outside}},
	)
}

// valueStages give one document for each distinct value of a row, as v.
func (f *facet) valueStages() []stage {
	value := "$" + f.Path
	if f.Type == "date" {
		return []stage{{Project: expression{"v": value}}}
	}
	isArray := expression{"$isArray": value}
	distinctMembers := expression{"$setUnion": []string{value}}
	return []stage{
		{Project: expression{"v": expression{"$cond": []any{isArray, distinctMembers, value}}}},
		{Unwind: "$v"},
	}
}

// buckets gives a range facet all its ranges, the empty ones too.
func (f *facet) buckets(groups []gjson.Result) []bucket {
	buckets := []bucket{}
	if f.Type == "string" {
		for _, group := range groups {
			value := json.RawMessage(group.Get("_id").Raw)
			buckets = append(buckets, bucket{Value: value, Count: group.Get("count").Int()})
		}
		return buckets
	}
	for _, lower := range f.Boundaries[:len(f.Boundaries)-1] {
		buckets = append(buckets, bucket{Value: lower, Count: countAt(groups, gjson.ParseBytes(lower))})
	}
	if f.Default != "" {
		name, _ := json.Marshal(f.Default) // Strings always encode.
		count := countAt(groups, gjson.Result{Type: gjson.String, Str: outside})
		buckets = append(buckets, bucket{Value: name, Count: count})
	}
	return buckets
}

// countAt returns the count of the group with that key, or 0 if there is none.
func countAt(groups []gjson.Result, key gjson.Result) int64 {
	for _, group := range groups {
		id := group.Get("_id")
		if id.Type == key.Type && id.Num == key.Num && id.Str == key.Str {
			return group.Get("count").Int()
		}
	}
	return 0
}
