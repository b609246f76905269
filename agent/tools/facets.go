package tools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	maxFacets      = 10
	defaultBuckets = 10
	maxBuckets     = 100
	// outside is the key of the bucket past the boundaries, inside a pipeline.
	outside = "outside"
)

var facetedSearch = &agent.Tool{
	Name:        "atlas_faceted_search",
	Description: "Count rows with any of these words, or all rows, by value or range.",
	Category:    categoryQuery,
	Timeout:     45 * time.Second,
	Needs:       agent.NeedsTextSearch,
	Args: []agent.Arg{
		classArg,
		{Name: "facets", Type: agent.Object, Required: true, Description: "{name: {type: string|number|date, path, num_buckets?, boundaries?, default?}}"},
		{Name: "query"}, limitArg, canonicalArg,
	},
	Run: agent.Handle(runFacetedSearch),
}

type facetedArgs struct {
	keywordArgs
	Facets map[string]json.RawMessage `json:"facets"`
}

type facet struct {
	Type       string            `json:"type"`
	Path       string            `json:"path"`
	Boundaries []json.RawMessage `json:"boundaries"`
	NumBuckets int               `json:"num_buckets"`
	Default    string            `json:"default"`

	name string
}

type facetedResult struct {
	ClassName  string                  `json:"class_name"`
	TotalCount int64                   `json:"total_count"`
	Facets     map[string]facetBuckets `json:"facets"`
	keywordRows
}

type facetBuckets struct {
	Buckets []bucket `json:"buckets"`
}

type bucket struct {
	Value json.RawMessage `json:"value"`
	Count int64           `json:"count"`
}

// runFacetedSearch counts with a pipeline over the View, and never with the index, which holds
// other people's rows too.
func runFacetedSearch(ctx context.Context, call *agent.Call, args facetedArgs) (*facetedResult, error) {
	view, err := args.view(ctx, call, security.Find)
	if err != nil {
		return nil, err
	}
	if _, _, err := view.KeywordFields(view.Policy().TextSearch); err != nil {
		return nil, err
	}
	facets, err := readFacets(view, args.Facets)
	if err != nil {
		return nil, err
	}
	var matching security.Filter
	found := new(retrieval.KeywordResult)
	if strings.TrimSpace(args.Query) != "" {
		if matching, err = call.KeywordFilter(ctx, view, args.Query); err == nil {
			_, found, err = args.search(ctx, call, retrieval.KeywordQuery{})
		}
		if err != nil {
			return nil, err
		}
	}
	counts, err := countFacets(ctx, call, view, matching, facets)
	if err != nil {
		return nil, err
	}
	result := &facetedResult{ClassName: view.Class(), TotalCount: counts.Get("total.0.count").Int(), Facets: map[string]facetBuckets{}}
	for i, f := range facets {
		result.Facets[f.name] = f.buckets(counts.Get(fmt.Sprint("f", i)).Array())
	}
	rows := newPage(call)
	if len(counts.Raw) > rows.budget {
		return nil, invalidArgument("The buckets are too large to show. Use fewer facets or a lower num_buckets, on fields with short values.")
	}
	rows.budget = max(rows.budget-len(counts.Raw), rows.budget/4)
	result.keywordRows = printRows(rows, found, asFound)
	return result, nil
}

func readFacets(view *security.View, written map[string]json.RawMessage) ([]facet, error) {
	if len(written) == 0 || len(written) > maxFacets {
		return nil, invalidArgument(`facets takes 1 to %d entries, like {"by_status": {"type": "string", "path": "status"}}.`, maxFacets)
	}
	var facets []facet
	for _, name := range slices.Sorted(maps.Keys(written)) {
		f := facet{name: name}
		decoder := json.NewDecoder(bytes.NewReader(written[name]))
		decoder.DisallowUnknownFields()
		if decoder.Decode(&f) != nil {
			return nil, f.mistake("it takes only type, path, num_buckets (a whole number), boundaries (a list) and default (a name)")
		}
		if err := f.resolve(view); err != nil {
			return nil, err
		}
		facets = append(facets, f)
	}
	return facets, nil
}

func (f *facet) mistake(format string, args ...any) error {
	return invalidArgument("Facet %s: %s.", names.Quote(f.name), fmt.Sprintf(format, args...))
}

// facetTypes says which columns can hold the values that each type of facet counts.
var facetTypes = map[string][]security.FieldType{
	"string": {security.TypeString, security.TypeBoolean, security.TypePointer, security.TypeNumber, security.TypeArray},
	"number": {security.TypeNumber, security.TypeArray},
	"date":   {security.TypeDate},
}

func (f *facet) resolve(view *security.View) error {
	if facetTypes[f.Type] == nil || f.Path == "" {
		return f.mistake("it needs a path, and a type of string, number or date")
	}
	name, key, isNested := strings.Cut(f.Path, ".")
	column, err := view.Column(name)
	if err != nil {
		return err
	}
	if f.Path = column.Name; isNested && column.Type == security.TypeObject && f.Type != "date" {
		f.Path += "." + key
	} else if isNested || !slices.Contains(facetTypes[f.Type], column.Type) {
		return f.mistake("%s has the type %s, which a %s facet cannot count like this", column.Name, column.Type, f.Type)
	}
	if f.Type != "string" {
		return f.readBoundaries()
	}
	if f.Boundaries != nil || f.Default != "" || f.NumBuckets < 0 {
		return f.mistake("a string facet takes a positive num_buckets, and no boundaries or default")
	}
	f.NumBuckets = min(cmp.Or(f.NumBuckets, defaultBuckets), maxBuckets)
	return nil
}

// readBoundaries rewrites them as results spell such values.
func (f *facet) readBoundaries() error {
	valid, previous := len(f.Boundaries) >= 2 && len(f.Boundaries) <= maxBuckets+1, 0.0
	for i, written := range f.Boundaries {
		boundary := gjson.ParseBytes(written)
		position, readable := boundary.Num, boundary.Type == gjson.Number
		if f.Type == "date" {
			var date time.Time
			date, readable = security.ParseTime(cmp.Or(boundary.Str, boundary.Get("iso").Str, boundary.Get("$date").Str))
			position, f.Boundaries[i] = float64(date.UnixMilli()), json.RawMessage(`"`+security.FormatTime(date)+`"`)
		}
		valid, previous = valid && readable && (i == 0 || position > previous), position
	}
	if !valid {
		return f.mistake(`boundaries must be 2 to %d %ss in rising order, like [0, 10, 100] or ["2025-01-01", "2025-02-01"]`, maxBuckets+1, f.Type)
	}
	return nil
}

// stages count a row once for each distinct value that it has.
func (f *facet) stages() string {
	path, _ := json.Marshal("$" + f.Path)       // strings always encode
	boundaries, _ := json.Marshal(f.Boundaries) // and so does what was decoded
	values := fmt.Sprintf(`{"$project":{"v":%s}}`, path)
	if f.Type != "date" {
		values = fmt.Sprintf(`{"$project":{"v":{"$cond":[{"$isArray":%[1]s},{"$setUnion":[%[1]s]},%[1]s]}}},{"$unwind":"$v"}`, path)
	}
	if f.Type == "string" {
		return fmt.Sprintf(`[%s,{"$match":{"v":{"$ne":null}}},{"$group":{"_id":"$v","count":{"$sum":1}}},{"$sort":{"count":-1,"_id":1}},{"$limit":%d}]`, values, f.NumBuckets)
	}
	return fmt.Sprintf(`[%s,{"$match":{"v":{"$type":%q}}},{"$bucket":{"groupBy":"$v","boundaries":%s,"default":%q}}]`, values, f.Type, boundaries, outside)
}

func countFacets(ctx context.Context, call *agent.Call, view *security.View, where security.Filter, facets []facet) (counts gjson.Result, err error) {
	branches := `"total":[{"$count":"count"}]`
	for i, f := range facets {
		branches += fmt.Sprintf(`,"f%d":%s`, i, f.stages())
	}
	pipeline, err := call.Pipeline(ctx, view, where, json.RawMessage(`[{"$facet":{`+branches+`}}]`))
	if err != nil {
		return counts, err
	}
	for row, err := range pipeline.Rows(ctx) {
		if err != nil {
			return counts, err
		}
		counts = gjson.ParseBytes(row)
	}
	return counts, nil
}

// buckets gives a range facet all its ranges, the empty ones too.
func (f *facet) buckets(groups []gjson.Result) facetBuckets {
	buckets := []bucket{}
	if f.Type == "string" {
		for _, group := range groups {
			buckets = append(buckets, bucket{json.RawMessage(group.Get("_id").Raw), group.Get("count").Int()})
		}
		return facetBuckets{buckets}
	}
	countAt := func(key gjson.Result) int64 {
		for _, group := range groups {
			if id := group.Get("_id"); id.Type == key.Type && id.Num == key.Num && id.Str == key.Str {
				return group.Get("count").Int()
			}
		}
		return 0
	}
	for _, lower := range f.Boundaries[:len(f.Boundaries)-1] {
		buckets = append(buckets, bucket{lower, countAt(gjson.ParseBytes(lower))})
	}
	if f.Default != "" {
		name, _ := json.Marshal(f.Default) // strings always encode
		buckets = append(buckets, bucket{name, countAt(gjson.Result{Type: gjson.String, Str: outside})})
	}
	return facetBuckets{buckets}
}
