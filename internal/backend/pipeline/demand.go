package pipeline

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file says what each stage demands for a row: see budget.go.

// gatherers are the accumulators whose result grows with the rows of a group or a window.
var gatherers = strings.Fields("$push $addToSet $mergeObjects $concatArrays $setUnion " +
	"$firstN $lastN $maxN $minN $topN $bottomN $median $percentile")

// bounded returns the guards of the first of the stages, which has just compiled in a scope. It moves the
// flow's extent past it.
func (f *flow) bounded(before scope, previous stage, stages []stage) (bson.A, error) {
	name, spec := stages[0].name, stages[0].spec
	e := &estimator{compiler: f.compiler, before: before, fields: f.extent.fields}
	x := &f.extent
	switch name {
	case "$limit", "$skip":
		return nil, nil
	case "$unset":
		for _, path := range spec.Array() {
			*x = x.forgetting(path.Str)
		}
		return nil, nil
	case "$unionWith":
		x.copies, x.added = max(x.copies, f.inner.copies), max(x.added, f.inner.added)
		x.rows = max(x.rows, f.inner.rows)
		x.fields = nil
		return nil, nil
	case "$sort", "$sample":
		return nil, e.keep(name, x.fixedBytes(), x.rows)
	case "$count":
		*x = extent{copies: 1, rows: 1}
		return nil, nil
	case "$facet":
		e.branches += len(entries(spec))
		if e.branches > maxBranches {
			return nil, tooCostly("The pipeline has more than %d branches of $facet. Use several calls.", maxBranches)
		}
		if gatheringBranches(spec) > maxGatheringBranches {
			return nil, tooCostly("More than %d branches of a $facet gather values, as $push does. Use several calls.",
				maxGatheringBranches)
		}
		*x = extent{copies: 1 + gatheredCopies, rows: 1}
		return nil, nil
	case "$match":
		return e.admit(name, demand{cost: e.filter(spec, "").giving(size{}), keepsRow: true}, x)
	case "$redact":
		return e.admit(name, demand{cost: e.redaction(spec), keepsRow: true}, x)
	case "$project", "$set", "$addFields":
		return e.admit(name, e.projection(name, spec, x), x)
	case "$replaceRoot", "$replaceWith":
		if name == "$replaceRoot" {
			spec = spec.Get("newRoot")
		}
		x.fields = nil
		return e.admit(name, demand{cost: e.expression(nil, spec)}, x)
	case "$group", "$sortByCount", "$bucket", "$bucketAuto", "$setWindowFields":
		return e.summary(name, spec, x)
	case "$unwind":
		return e.unwinding(previous, stages, x)
	case "$lookup", "$graphLookup":
		return e.joining(stages, f.inner, x)
	}
	return nil, tooCostly("The cost of %s cannot be bounded. Use another stage.", name)
}

// gatheringBranches counts those of a $facet that hold a gatherer. They all hold their values at once.
func gatheringBranches(facet gjson.Result) int {
	count := 0
	for _, branch := range entries(facet) {
		if gathers(branch.value) {
			count++
		}
	}
	return count
}

func gathers(value gjson.Result) bool {
	if value.Type != gjson.JSON {
		return false
	}
	for key, child := range value.ForEach {
		if slices.Contains(gatherers, key.Str) || gathers(child) {
			return true
		}
	}
	return false
}

func (e *estimator) projection(stage string, spec gjson.Result, x *extent) demand {
	var parts []cost
	fields := map[string]size{}
	var changed []string
	for _, output := range dottedEntries("", spec) {
		isFlagged := stage == "$project" && isFlag(output.value)
		if isFlagged && !output.value.Bool() {
			changed = append(changed, output.key)
			continue
		}
		var value cost
		if isFlagged {
			value = e.reference(nil, "$"+output.key)
		} else {
			value = e.placed(output.key, e.expression(nil, output.value))
		}
		if value.isFixed() && !strings.Contains(output.key, ".") {
			// A magnitude can be in this stage's measures, which mean nothing to the next.
			fields[output.key] = size{bytes: value.bytes, members: value.members, largest: value.largest}
		}
		field, _, _ := strings.Cut(output.key, ".")
		changed = append(changed, field)
		parts = append(parts, value)
	}
	keepsRow := stage != "$project" || parts == nil
	if keepsRow {
		kept := maps.Clone(x.fields)
		for _, field := range changed {
			delete(kept, field)
		}
		maps.Copy(fields, kept)
	} else {
		// The row's id comes along unasked, and can be a group's large key.
		for _, id := range idMembers(e.before.doc) {
			if id == groupKey && !spec.Get(groupKey).Exists() {
				parts = append(parts, e.reference(nil, "$"+groupKey))
			}
		}
	}
	x.fields = fields
	return demand{cost: combined(parts...), keepsRow: keepsRow}
}

// placed returns the cost of a value that is set at a path, once for each member of the lists on the way.
func (e *estimator) placed(path string, value cost) cost {
	segments := strings.Split(path, ".")
	doc := e.before.doc
	if len(segments) == 1 || doc.isDocument() && !doc.mayHave(segments[0]) {
		return value
	}
	var places []amount
	for i := 1; i < len(segments); i++ {
		places = append(places, e.unknown(measure{placesOf, current, "." + strings.Join(segments[:i], ".")}))
	}
	times := total(places...)
	return cost{size: sizeWithin(value.bytes.times(times)), held: value.held, work: value.work.times(times)}
}

// filter estimates a $match. Its conditions are on the field at a path, or with none, on the row.
func (e *estimator) filter(spec gjson.Result, path string) cost {
	var parts []cost
	for _, condition := range entries(spec) {
		switch {
		case condition.key == "$expr":
			parts = append(parts, e.expression(nil, condition.value))
		case isLogical(condition):
			for _, branch := range condition.value.Array() {
				parts = append(parts, e.filter(branch, path))
			}
		case path != "":
			parts = append(parts, e.condition(condition.value, path))
		case !isOperator(condition):
			field, _, _ := strings.Cut(condition.key, ".")
			parts = append(parts, e.condition(condition.value, field))
		}
	}
	return combined(parts...)
}

// condition estimates what a filter says about a field, each test of which may read all of it.
func (e *estimator) condition(spec gjson.Result, field string) cost {
	bytes := e.reference(nil, "$"+field).bytes
	parts := []cost{cost{}.reading(bytes)}
	if pattern, ok := patternIn(spec); ok {
		parts = append(parts, cost{work: patternWork(pattern, spec.Get("$options").Str, bytes)})
	}
	for _, test := range entries(spec) {
		switch test.key {
		case "$elemMatch":
			if holdsOperators(test.value) && !holdsLogic(test.value) || !test.value.IsObject() {
				parts = append(parts, e.condition(test.value, field))
			} else {
				parts = append(parts, e.filter(test.value, field))
			}
		case "$not", "$eq", "$ne", "$all", "$containsAll":
			for _, item := range test.value.Array() {
				parts = append(parts, e.condition(item, field))
			}
		case "$in", "$nin", "$containedIn":
			for _, item := range test.value.Array() {
				if _, ok := patternIn(item); ok {
					parts = append(parts, e.condition(item, field))
				}
			}
		}
	}
	return combined(parts...)
}

// patternIn returns the pattern of a condition, which is its $regex or text such as /late/i.
func patternIn(spec gjson.Result) (string, bool) {
	if pattern := spec.Map()["$regex"]; pattern.Type == gjson.String {
		return pattern.Str, true
	}
	source, _ := readRegex(spec.Str, "")
	return spec.Str, source != spec.Str && len(spec.Str) <= maxRegexBytes
}

// redaction estimates an expression that runs on each document inside the row.
func (e *estimator) redaction(spec gjson.Result) cost {
	// A byte is in one document at each level above it.
	const assumedLevels = 8
	row := sizeWithin(e.unknown(measure{kind: bytesOf, root: current}))
	row.bytes = row.bytes.scaled(assumedLevels)
	e.before.doc = e.before.doc.opened()
	inner := e.newVariable()
	turn := e.expression(bindings{"CURRENT": inner}, spec)
	return e.repeating(loop{input: cost{size: row}, member: inner.root}, turn).giving(size{})
}

// summary bounds a stage that has accumulators.
func (e *estimator) summary(stage string, spec gjson.Result, x *extent) (bson.A, error) {
	var parts []cost
	outputs := entries(spec.Get("output"))
	switch stage {
	case "$group":
		outputs = entries(spec)
	case "$sortByCount":
		outputs = []entry{{groupKey, spec}}
	default:
		for _, option := range []string{"groupBy", "boundaries", "default", "buckets", "partitionBy"} {
			parts = append(parts, e.expression(nil, spec.Get(option)))
		}
	}
	isWindow := stage == "$setWindowFields"
	after := extent{rows: 1}
	if isWindow {
		after = *x
	}
	gathered := 0.0
	for _, output := range outputs {
		after = after.forgetting(output.key)
		isKey := output.key == groupKey || output.key == objectID && !spec.Get(groupKey).Exists()
		if isKey && (stage == "$group" || stage == "$sortByCount") {
			parts = append(parts, e.expression(nil, output.value))
			continue
		}
		for _, function := range entries(output.value) {
			value := e.accumulated(function)
			if isWindow {
				value = e.placed(output.key, value)
			}
			parts = append(parts, value)
			if slices.Contains(gatherers, function.key) {
				gathered = gatheredCopies
			}
		}
	}
	d := demand{cost: combined(parts...), keepsRow: isWindow}
	kept := d.bytes[""]
	if isWindow || stage == "$bucketAuto" {
		kept += x.fixedBytes()
	}
	if err := e.keep(stage, kept, x.rows); err != nil {
		return nil, err
	}
	guards, err := e.admit(stage, d, x)
	x.copies += gathered
	x.fields, x.rows = after.fields, after.rows
	return guards, err
}

// accumulated estimates what an accumulator takes from one row.
func (e *estimator) accumulated(function entry) cost {
	value := e.expression(nil, function.value)
	if slices.Contains(numberOperators, function.key) {
		return value.giving(scalarSize())
	}
	return value.reading(value.bytes)
}

func unwoundPath(s stage) string {
	if s.spec.IsObject() {
		return strings.TrimPrefix(s.spec.Get("path").Str, "$")
	}
	return strings.TrimPrefix(s.spec.Str, "$")
}

// unwinding bounds the product of lists that lie side by side. Lists inside one another only add up.
func (e *estimator) unwinding(previous stage, stages []stage, x *extent) (bson.A, error) {
	e.amplifies = true
	path := unwoundPath(stages[0])
	list, isFixed := x.fields[path]
	*x = x.forgetting(path).forgetting(stages[0].spec.Get("includeArrayIndex").Str)
	if isFixed {
		x.fields[path] = sizeWithin(list.largest)
		x.rows *= max(list.members.least(), 1)
	}
	if x.rows > maxRowsOfRow {
		return nil, errTooManyRows()
	}
	// MongoDB fuses a join with its $unwind, and then never holds the list.
	if previous.spec.Map()["as"].Str == path {
		return nil, nil
	}
	rows := fixed(1)
	var unwound []measure
	for _, s := range stages {
		if s.name != "$unwind" || len(unwound) == maxDegree {
			break
		}
		next := measure{path: "." + unwoundPath(s)}
		if _, err := e.before.doc.follow(unwoundPath(s), false); err != nil {
			break
		}
		if !slices.ContainsFunc(unwound, func(outer measure) bool { return outer.contains(next) }) {
			unwound = append(unwound, next)
			if members := e.reference(nil, "$"+unwoundPath(s)).members; members.least() > 0 {
				rows = rows.times(members)
			}
		}
	}
	if len(unwound) < 2 {
		return nil, nil
	}
	return e.admit("$unwind", demand{keepsRow: true, rows: rows}, x)
}

// joining bounds a join. inner is the extent of the rows of its pipeline.
func (e *estimator) joining(stages []stage, inner extent, x *extent) (bson.A, error) {
	e.amplifies = true
	name, given := stages[0].name, stages[0].spec.Map()
	parts := []cost{e.expression(nil, given["startWith"])}
	for _, variable := range entries(given["let"]) {
		parts = append(parts, e.expression(nil, variable.value))
	}
	all := combined(parts...)
	all.held = greatest(all.held, all.bytes)
	d := demand{cost: all.giving(size{}), keepsRow: true, joined: gatheredCopies}
	as := given["as"].Str
	*x = x.forgetting(as)
	if name == "$graphLookup" {
		return e.admit(name, d, x)
	}
	if err := checkKept(name, inner.fixedBytes()); err != nil {
		return nil, err
	}
	isUnwound := len(stages) > 1 && stages[1].name == "$unwind" && unwoundPath(stages[1]) == as
	_, local, err := e.before.doc.resolve(given["localField"].Str)
	followsPointer := err == nil && local.is(security.TypePointer) && isIDName(given["foreignField"].Str)
	if isUnwound || followsPointer {
		d.joined = max(inner.copies, 1)
	}
	rows := inner.rows
	if joinsEveryRow(given) {
		rows *= assumedRows
	}
	if x.rows*rows > maxRowsOfRow {
		return nil, errTooManyRows()
	}
	// Even as a list the rows are there, for a join around this one to multiply.
	if isUnwound || e.joins > 0 {
		x.rows *= rows
	}
	return e.admit(name, d, x)
}

// joinsEveryRow reports whether a $lookup has no key, and no stage that narrows its class.
func joinsEveryRow(given map[string]gjson.Result) bool {
	if given["localField"].Exists() {
		return false
	}
	for _, s := range given["pipeline"].Array() {
		switch entries(s)[0].key {
		case "$match", "$limit", "$sample", "$count", "$group", "$sortByCount", "$bucket", "$bucketAuto", "$facet":
			return false
		}
	}
	return true
}
