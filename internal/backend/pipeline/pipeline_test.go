package pipeline

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// scopeMarker renders a filter as the name of the class whose tenant scope it enforces.
type scopeMarker struct{}

func (scopeMarker) Collection(class string) string { return class }

func (scopeMarker) Filter(_ context.Context, filter security.Filter) (bson.D, error) {
	return document("scopeOf", scopedClass(filter)), nil
}

func scopedClass(filter security.Filter) (class string) {
	switch node := filter.(type) {
	case security.All:
		for _, member := range node {
			class = max(class, scopedClass(member))
		}
	case security.Condition:
		if node.Path.Field.Name == "org" && node.Op == security.In {
			return node.Path.Field.Owner()
		}
	}
	return class
}

func orderView(tb testing.TB) *security.View {
	tb.Helper()
	fields := []security.Field{
		{Name: "objectId", Type: security.TypeString},
		{Name: "createdAt", Type: security.TypeDate},
		{Name: "org", Type: security.TypeString},
		{Name: "total", Type: security.TypeNumber},
		{Name: "cost", Type: security.TypeNumber},
		{Name: "tags", Type: security.TypeArray},
		{Name: "fans", Type: security.TypeRelation, TargetClass: "Shop"},
		{Name: "shop", Type: security.TypePointer, TargetClass: "Shop"},
		{Name: "card", Type: security.TypePointer, TargetClass: "Card"},
	}
	schema := security.NewSchema([]security.Class{
		{Name: "Order", Fields: slices.Clone(fields)},
		{Name: "Shop", Fields: slices.Clone(fields)},
		{Name: "Card"},
		{Name: "_Session"},
	})
	scoped := security.ClassPolicy{TenantScope: "org", Fields: []string{"org", "total", "tags", "fans", "shop", "card"}}
	policy := &security.Policy{Classes: map[string]security.ClassPolicy{
		"Order": scoped,
		"Shop":  scoped,
		"Card":  {Hidden: security.HideAlways},
	}}
	user := security.Principal{UserID: "u1", Tenancy: []security.Tenancy{{Tenants: []string{"a"}}}}
	view, err := policy.For(schema, user).View("Order", security.Find)
	if err != nil {
		tb.Fatal(err)
	}
	return view
}

func compileOnOrder(tb testing.TB, stages string) (*Plan, error) {
	tb.Helper()
	return Compile(tb.Context(), scopeMarker{}, Request{
		View:   orderView(tb),
		Stages: json.RawMessage(stages),
	})
}

var acceptedSeeds = []string{
	`[{"$match": {"total": {"$gt": 1}, "$expr": {"$lt": ["$createdAt", "2025-08-01"]}}}, {"$sort": {"shop": -1}}, ` +
		`{"$skip": 1}, {"$limit": 5}]`,
	`[{"$group": {"_id": "$shop", "all": {"$push": "$$ROOT"}}}, {"$unwind": {"path": "$all", ` +
		`"includeArrayIndex": "i"}}, {"$replaceRoot": {"newRoot": "$all"}}]`,
	`[{"$lookup": {"from": "Shop", "localField": "shop", "foreignField": "_id", "as": "s"}}, ` +
		`{"$match": {"s.0": {"$exists": true}}}, {"$unset": "s.tags"}]`,
	`[{"$lookup": {"from": "Shop", "localField": "_id", "foreignField": "tags", "pipeline": [{"$limit": 1}], ` +
		`"as": "s.t"}}, {"$count": "n"}]`,
	`[{"$lookup": {"from": "Order", "let": {"v": "$shop"}, ` +
		`"pipeline": [{"$match": {"$expr": {"$eq": ["$shop", "$$v"]}}}, {"$unionWith": "Shop"}], "as": "o"}}]`,
	`[{"$graphLookup": {"from": "Shop", "startWith": "$org", "connectFromField": "tags", ` +
		`"connectToField": "objectId", "as": "up", "depthField": "d", "maxDepth": 2}}]`,
	`[{"$facet": {"a": [{"$unionWith": {"coll": "Shop", "pipeline": [{"$project": {"shop": "$card"}}]}}], ` +
		`"b": [{"$sortByCount": "$card"}]}}]`,
	`[{"$set": {"a.b": {"$map": {"input": "$tags", "as": "t", "in": {"$getField": {"field": "x", ` +
		`"input": "$$t"}}}}}}, {"$redact": "$$KEEP"}, {"$sample": {"size": 1}}]`,
	`[{"$bucket": {"groupBy": "$createdAt", "boundaries": ["2025-01-01", "2026-01-01"], "default": 0}}, ` +
		`{"$setWindowFields": {"sortBy": {"count": 1}, "output": {"r": {"$rank": {}}}}}]`,
	`[{"$project": {"x": {"$cond": [{"$in": ["$shop", "$tags"]}, {"$literal": {"$a": 1}}, ` +
		`{"$date": "2025-01-01"}]}}}, {"$match": {"x": {"$elemMatch": {"y": {"$not": {"$in": [1]}}}}}}]`,
}

// FuzzCompile holds that whatever compiles reads each collection through its View, and holds
// nothing that is blocked and no long range.
func FuzzCompile(f *testing.F) {
	for _, seed := range acceptedSeeds {
		if _, err := compileOnOrder(f, seed); err != nil {
			f.Fatalf("%s: %v", seed, err)
		}
		f.Add(seed)
	}
	for _, seed := range []string{
		`[{"$out": "x"}]`,
		`[{"$set": {"x": {"$m\u0065ta": "indexKey"}}}]`,
		`[{"$sort": {"cost": 1}}]`,
		`[{"$unionWith": "Card"}]`,
	} {
		f.Add(seed)
	}
	for _, costly := range costlyPipelines() {
		f.Add("[" + costly.stages + "]")
	}
	for stages := range affordablePipelines() {
		f.Add("[" + stages + "]")
	}
	f.Fuzz(func(t *testing.T, stages string) {
		plan, err := compileOnOrder(t, stages)
		if err != nil {
			if fault.AsError(err).Code == fault.InternalError {
				t.Fatalf("internal error: %v", err)
			}
			return
		}
		raw, err := bson.Marshal(document("stages", plan.Stages))
		if err != nil {
			t.Fatalf("the plan cannot be sent: %v", err)
		}
		text, err := bson.MarshalExtJSON(bson.Raw(raw), false, false)
		if err != nil {
			t.Fatal(err)
		}
		compiled := gjson.GetBytes(text, "stages")
		checkNothingBlocked(t, compiled)
		checkRangesAreShort(t, compiled)
		checkRead(t, "Order", compiled.Array())
	})
}

func checkNothingBlocked(t *testing.T, value gjson.Result) {
	if value.Type != gjson.JSON {
		return
	}
	for key, child := range value.ForEach {
		if slices.Contains(blockedOperators, key.Str) {
			t.Fatalf("the plan holds %s", key.Str)
		}
		checkNothingBlocked(t, child)
	}
}

// outsideView finds a key or a reference for a stored column that must not be compared or shown.
var outsideView = regexp.MustCompile(`"(\$|\$\$row\.)?cost[".]|"_p_card":|"\$(\$ROOT|\$CURRENT|\$row)"`)

var stagesOnStoredRows = []string{"$match", "$sort", "$skip", "$limit", "$replaceWith"}

func checkRead(t *testing.T, class string, stages []gjson.Result) {
	projection := slices.IndexFunc(stages, func(stage gjson.Result) bool { return stage.Get("$replaceWith").Exists() })
	if projection < 2 || stages[0].Get("$match.scopeOf").Str != class ||
		stages[projection-1].Get("$limit").Int() != barrierLimit {
		t.Fatalf("the read of %s does not start with its View: %v", class, stages)
	}
	for _, stage := range stages[1 : projection+1] {
		if !slices.Contains(stagesOnStoredRows, entries(stage)[0].key) || outsideView.MatchString(stage.Raw) {
			t.Fatalf("%s runs on stored rows", stage)
		}
	}
	checkStages(t, stages[projection+1:])
}

func checkStages(t *testing.T, stages []gjson.Result) {
	for i, stage := range stages {
		name, spec := entries(stage)[0].key, entries(stage)[0].value
		isJoin := name == "$lookup" || name == "$graphLookup"
		joinKeys := spec.Get("[foreignField,connectFromField,connectToField]").Raw
		if stageCompilers[name] == nil || (isJoin && outsideView.MatchString(joinKeys)) {
			t.Fatalf("the plan holds %s", stage)
		}
		switch name {
		case "$lookup":
			checkJoin(t, spec, stages[i+1:])
		case "$unionWith":
			checkRead(t, spec.Get("coll").Str, spec.Get("pipeline").Array())
		case "$graphLookup":
			checkSearch(t, spec, stages[i+1:])
		case "$facet":
			for _, branch := range entries(spec) {
				checkStages(t, branch.value.Array())
			}
		}
	}
}

// checkJoin lets a join by id hold only its View's filter, if the next stage projects what it finds.
func checkJoin(t *testing.T, spec gjson.Result, after []gjson.Result) {
	stages := spec.Get("pipeline").Array()
	if len(stages) != 1 || spec.Get("foreignField").Str != "_id" {
		checkRead(t, spec.Get("from").Str, stages)
		return
	}
	checkFound(t, spec, stages[0].Get("$match"), after)
}

func checkSearch(t *testing.T, spec gjson.Result, after []gjson.Result) {
	checkFound(t, spec, spec.Get("restrictSearchWithMatch"), after)
}

func checkFound(t *testing.T, spec, filter gjson.Result, after []gjson.Result) {
	if len(after) == 0 || filter.Get("scopeOf").Str != spec.Get("from").Str {
		t.Fatalf("%s is not held to its View by %v", spec, after)
	}
	projected := after[0].Get("$replaceWith.$mergeObjects.1").Map()[spec.Get("as").Str].Get("$map.in")
	if !projected.Exists() || strings.Contains(projected.Raw, "$$row.cost") {
		t.Fatalf("the rows of %s are not projected by %s", spec, after[0])
	}
}

func TestOnlyAJoinOfOnePointerIsProjectedAfterwards(t *testing.T) {
	join := func(more string) string {
		return `{"$lookup": {"from": "Shop", "localField": "shop", "foreignField": "objectId", ` + more + `}}`
	}
	bare := join(`"as": "s"`)
	for stages, want := range map[string]bool{
		bare:                 true,
		join(`"as": "shop"`): true,
		`{"$match": {"total": 1}}, {"$sort": {"total": 1}}, {"$limit": 5}, ` + bare: true,

		join(`"as": "s.t"`): false,
		join(`"as": "s", "pipeline": [{"$count": "n"}]`):                 false,
		join(`"as": "s", "let": {"v": "$total"}`):                        false,
		`{"$group": {"_id": null, "shop": {"$push": "$shop"}}}, ` + bare: false,
		`{"$set": {"shop": ["$shop", "$shop"]}}, ` + bare:                false,
		`{"$unionWith": "Shop"}, ` + bare:                                false,
		strings.Replace(bare, `"shop"`, `"tags"`, 1):                     false,
		strings.Replace(bare, `"objectId"`, `"shop"`, 1):                 false,
	} {
		plan, err := compileOnOrder(t, "["+stages+"]")
		if err != nil {
			t.Fatalf("%s: %v", stages, err)
		}
		text, err := bson.MarshalExtJSON(document("stages", plan.Stages), false, false)
		if err != nil {
			t.Fatal(err)
		}
		compiled := gjson.GetBytes(text, "stages")
		checkRead(t, "Order", compiled.Array())
		if got := compiled.Get("#($lookup).$lookup.pipeline.#").Int() == 1; got != want {
			t.Errorf("%s compiles to %s", stages, compiled)
		}
	}
}

// Each of these would take years, or all memory, if shared parts were walked or written once for each use.
func TestSmallPipelinesAreSmallWork(t *testing.T) {
	var copies []string
	for i := range 20 {
		copies = append(copies, fmt.Sprintf(`"f%d": "$$ROOT"`, i))
	}
	copying := `{"$set": {` + strings.Join(copies, ", ") + `}}, `
	if _, err := compileOnOrder(t, "["+strings.Repeat(copying, 19)+`{"$count": "n"}]`); err != nil {
		t.Errorf("nested copies of a row: %v", err)
	}
	repeated := `"$tags"`
	for range 8 {
		repeated = `{"$map": {"input": ` + repeated + strings.Repeat(`, "input": 1`, 50) + `, "in": 1}}`
	}
	_, err := compileOnOrder(t, `[{"$set": {"x": `+repeated+`}}]`)
	if err == nil || !strings.Contains(err.Error(), "twice") {
		t.Errorf("a repeated key: %v", err)
	}
}

func TestConditionsOnRelationsCountAsSubQueries(t *testing.T) {
	for count, refused := range map[int]bool{10: false, 11: true} {
		conditions := strings.Repeat(`{"fans": "s1"}, `, count)
		for _, operator := range []string{"$or", "$and"} {
			stages := fmt.Sprintf(`[{"$match": {%q: [%s{"total": 1}]}}]`, operator, conditions)
			if _, err := compileOnOrder(t, stages); (err != nil) != refused {
				t.Errorf("%s: %v", stages, err)
			}
		}
	}
}

func (scopeMarker) Tame(_ context.Context, _ *security.View, where security.Filter) (security.Filter, error) {
	return where, nil
}
