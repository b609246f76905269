package pipeline

import (
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file holds the stages that sum documents up.

func (f *flow) group(spec gjson.Result) error {
	members := entries(spec)
	if !slices.ContainsFunc(members, func(e entry) bool { return e.key == groupKey }) {
		// The aggregate route of older Parse Servers spells the key objectId.
		i := slices.IndexFunc(members, func(e entry) bool { return e.key == objectID })
		if i < 0 {
			return invalid(`$group needs an _id: a key such as "$status", or null for one total.`)
		}
		members[i].key = groupKey
	}
	compiled, result, err := f.object(f.scope, members)
	if err != nil {
		return err
	}
	f.doc = result
	f.emit("$group", compiled)
	return nil
}

func documentOf(members map[string]*shape) *shape { return &shape{members: members} }

func (f *flow) count(spec gjson.Result) error {
	if err := checkOutputKey(spec.Str); err != nil {
		return err
	}
	f.doc = documentOf(map[string]*shape{spec.Str: numberShape})
	f.emit("$count", spec.Str)
	return nil
}

func (f *flow) sortByCount(spec gjson.Result) error {
	key, known, err := f.expression(f.scope, spec)
	if err != nil {
		return err
	}
	f.doc = documentOf(map[string]*shape{groupKey: known, "count": numberShape})
	f.emit("$sortByCount", key)
	return nil
}

func (f *flow) bucket(spec gjson.Result) error {
	return f.buckets("$bucket", spec, "boundaries", "default")
}

func (f *flow) bucketAuto(spec gjson.Result) error {
	return f.buckets("$bucketAuto", spec, "buckets", "granularity")
}

func (f *flow) buckets(stage string, spec gjson.Result, constants ...string) error {
	given, err := options(stage, spec, append([]string{"groupBy", "output"}, constants...)...)
	if err != nil {
		return err
	}
	key, known, err := f.expression(f.scope, given["groupBy"])
	if err != nil {
		return err
	}
	boundaries := given["boundaries"].Array()
	if dates, ok := f.datesSpelledBy(boundaries); ok && known.isUntyped() {
		if sortsAsText(boundaries) {
			key = asBoundary(key, boundaries, dates)
		} else {
			known = dateShape
		}
	}
	compiled := document("groupBy", key)
	result := documentOf(map[string]*shape{"count": numberShape})
	for _, name := range constants {
		written := given[name]
		if !written.Exists() {
			continue
		}
		var value any
		if name == "boundaries" && known.is(security.TypeDate) {
			value, err = f.constant(known, written)
		} else {
			value, _, err = f.expression(f.scope, written)
		}
		if err != nil {
			return err
		}
		compiled = with(compiled, name, value)
	}
	if given["output"].Exists() {
		var output bson.D
		output, result, err = f.object(f.scope, entries(given["output"]))
		if err != nil {
			return err
		}
		compiled = with(compiled, "output", output)
	}
	f.doc = result.set(groupKey, nil)
	f.emit(stage, compiled)
	return nil
}

// datesSpelledBy returns the dates that constants spell, or false unless each is text that spells one.
func (c *compiler) datesSpelledBy(constants []gjson.Result) ([]time.Time, bool) {
	var dates []time.Time
	for _, constant := range constants {
		span, ok := calendar.ReadUntyped(constant.Str, c.access.Now())
		if !ok {
			return nil, false
		}
		dates = append(dates, span.First)
	}
	return dates, dates != nil && slices.IsSortedFunc(dates, time.Time.Compare)
}

func sortsAsText(constants []gjson.Result) bool {
	return slices.IsSortedFunc(constants, func(a, b gjson.Result) int { return strings.Compare(a.Str, b.Str) })
}

// asBoundary replaces a date by the text of the last boundary that it has reached, so that dates and
// text fall into the same buckets.
func asBoundary(key any, boundaries []gjson.Result, dates []time.Time) bson.D {
	branches := bson.A{branch(op("$not", hasType("$$key", "date")), "$$key")}
	for i, date := range slices.Backward(dates) {
		branches = append(branches, branch(op("$gte", "$$key", date), boundaries[i].Str))
	}
	return let("key", key, choose(branches, "$$key"))
}

func (f *flow) window(spec gjson.Result) error {
	given, err := options("$setWindowFields", spec, "partitionBy", "sortBy", "output")
	if err != nil {
		return err
	}
	compiled := bson.D{}
	if given["partitionBy"].Exists() {
		partition, _, err := f.expression(f.scope, given["partitionBy"])
		if err != nil {
			return err
		}
		compiled = with(compiled, "partitionBy", partition)
	}
	if given["sortBy"].Exists() {
		keys, err := sortKeys(f.doc, given["sortBy"])
		if err != nil {
			return err
		}
		for _, key := range keys {
			if _, err := f.reach(key.Key); err != nil {
				return err
			}
		}
		compiled = with(compiled, "sortBy", keys)
	}
	output := bson.D{}
	result := f.doc
	for _, e := range entries(given["output"]) {
		function, known, err := f.windowFunction(e)
		if err != nil {
			return err
		}
		output = with(output, e.key, function)
		result = result.set(e.key, known)
	}
	f.doc = result
	f.emit("$setWindowFields", with(compiled, "output", output))
	return nil
}

func (f *flow) windowFunction(output entry) (function bson.D, known *shape, err error) {
	if err := checkOutputKey(output.key); err != nil {
		return nil, nil, err
	}
	function = bson.D{}
	for _, e := range entries(output.value) {
		var argument any
		if e.key == "window" {
			argument, _, err = f.expression(f.scope, e.value)
		} else {
			argument, known, err = f.operator(f.scope, e.key, e.value)
		}
		if err != nil {
			return nil, nil, err
		}
		function = with(function, e.key, argument)
	}
	return function, known, nil
}

func (f *flow) facet(spec gjson.Result) error {
	compiled := bson.D{}
	result := newDocument()
	for _, e := range entries(spec) {
		if err := checkOutputKey(e.key); err != nil {
			return err
		}
		stages, err := readStages(e.value, 1)
		if err != nil {
			return err
		}
		branch := &flow{compiler: f.compiler, scope: f.scope, extent: f.extent}
		if err := branch.add(stages); err != nil {
			return err
		}
		if err := checkKept("$facet", branch.extent.fixedBytes()); err != nil {
			return err
		}
		compiled = with(compiled, e.key, branch.stages)
		result.members[e.key] = branch.doc
	}
	f.doc = result
	f.emit("$facet", compiled)
	return nil
}
