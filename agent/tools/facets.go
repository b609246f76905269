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
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	maxFacets      = 10
	defaultBuckets = 10
	maxBuckets     = 100
	// bucketBytes is about what a bucket takes beside its value.
	bucketBytes = 24
)

var facetedSearch = &agent.Tool{
	Name:        "atlas_faceted_search",
	Title:       "Faceted search",
	Description: "Count rows with any of these words, or all rows, by value or range.",
	Category:    categoryQuery,
	Timeout:     45 * time.Second,
	Needs:       agent.NeedsTextSearch,
	Args: []agent.Arg{
		classArg,
		{
			Name:        "facets",
			Type:        agent.Object,
			Required:    true,
			Description: "{name: {type: string|number|date, path, num_buckets?, boundaries?, default?}}",
		},
		{Name: "query"},
		limitArg,
		canonicalArg,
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
	// grouping counts the facet, unless it is nil and a pipeline does.
	grouping *grouping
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
	matching, found, err := args.match(ctx, call, view)
	if err != nil {
		return nil, err
	}
	counts, err := countFacets(ctx, call, view, matching, facets)
	if err != nil {
		return nil, err
	}
	result := &facetedResult{
		ClassName:  view.Class(),
		TotalCount: counts.Get("total.0.count").Int(),
		Facets:     map[string]facetBuckets{},
	}
	size := len(counts.Raw)
	for i, f := range facets {
		if f.grouping == nil {
			result.Facets[f.name] = facetBuckets{Buckets: f.buckets(counts.Get(branchName(i)).Array())}
			continue
		}
		buckets, err := f.tallyBuckets(ctx, call, matching)
		if err != nil {
			return nil, err
		}
		result.Facets[f.name] = facetBuckets{Buckets: buckets}
		for _, b := range buckets {
			size += len(b.Value) + bucketBytes
		}
	}
	rows := newPage(call)
	if size > rows.budget {
		return nil, invalidArgument(
			"The buckets are too large to show. Use fewer facets or a lower num_buckets, on fields with short values.")
	}
	rows.budget = max(rows.budget-size, rows.budget/4)
	result.keywordRows = printRows(rows, found, asFound)
	return result, nil
}

// match returns the filter for the rows that hold the query's words, and the best of those rows.
// With no query, every row is counted and none is shown.
func (args facetedArgs) match(
	ctx context.Context, call *agent.Call, view *security.View,
) (security.Filter, *retrieval.KeywordResult, error) {
	if strings.TrimSpace(args.Query) == "" {
		return nil, new(retrieval.KeywordResult), nil
	}
	matching, err := call.KeywordFilter(ctx, view, args.Query)
	if err != nil {
		return nil, nil, err
	}
	_, found, err := args.search(ctx, call, retrieval.KeywordQuery{})
	return matching, found, err
}

func readFacets(view *security.View, written map[string]json.RawMessage) ([]facet, error) {
	if len(written) == 0 || len(written) > maxFacets {
		return nil, invalidArgument(
			`facets takes 1 to %d entries, like {"by_status": {"type": "string", "path": "status"}}.`, maxFacets)
	}
	var facets []facet
	for _, name := range slices.Sorted(maps.Keys(written)) {
		f := facet{name: name}
		decoder := json.NewDecoder(bytes.NewReader(written[name]))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&f); err != nil {
			return nil, f.mistake(
				"it takes only type, path, num_buckets (a whole number), boundaries (a list) and default (a name)")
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
	"string": {
		security.TypeString, security.TypeBoolean, security.TypePointer, security.TypeNumber, security.TypeArray,
	},
	"number": {security.TypeNumber, security.TypeArray},
	"date":   {security.TypeDate, security.TypeArray},
}

func (f *facet) resolve(view *security.View) error {
	if facetTypes[f.Type] == nil || f.Path == "" {
		return f.mistake("it needs a path, and a type of string, number or date")
	}
	if err := f.resolvePath(view); err != nil {
		return err
	}
	if f.Type != "string" {
		return f.readBoundaries(view.Access())
	}
	if f.Boundaries != nil || f.Default != "" || f.NumBuckets < 0 {
		return f.mistake("a string facet takes a positive num_buckets, and no boundaries or default")
	}
	f.NumBuckets = min(cmp.Or(f.NumBuckets, defaultBuckets), maxBuckets)
	return nil
}

func (f *facet) resolvePath(view *security.View) error {
	g, err := newFacetGrouping(view, f.Path)
	if err != nil {
		return err
	}
	at := g.keys[0].place
	f.Path = at.path
	if at.field.Type != unknownType && !slices.Contains(facetTypes[f.Type], at.field.Type) {
		return f.mistake("%s has the type %s, which a %s facet cannot count like this", at.path, at.field.Type, f.Type)
	}
	// The numbers of a list are the only values without a type that cannot print like others.
	if !at.isScalarColumn() && (!at.isColumn() || f.Type != "number") {
		f.grouping = g
	}
	return nil
}

// readBoundaries checks them, and rewrites dates as results spell them.
func (f *facet) readBoundaries(access *security.Access) error {
	if len(f.Boundaries) < 2 || len(f.Boundaries) > maxBuckets+1 {
		return f.errBoundaries()
	}
	var previous float64
	for i, written := range f.Boundaries {
		spelling, position, ok := f.readBoundary(access, written)
		if !ok || i > 0 && position <= previous {
			return f.errBoundaries()
		}
		f.Boundaries[i] = spelling
		previous = position
	}
	return nil
}

// readBoundary returns a boundary as results spell it, and a number that orders it among the others.
func (f *facet) readBoundary(
	access *security.Access, written json.RawMessage,
) (spelling json.RawMessage, position float64, ok bool) {
	boundary := gjson.ParseBytes(written)
	if f.Type != "date" {
		return written, boundary.Num, boundary.Type == gjson.Number
	}
	iso := boundary.Get("iso").Str
	extended := boundary.Get("$date").Str
	date, ok := access.ParseTime(cmp.Or(boundary.Str, iso, extended))
	spelling = json.RawMessage(compactjson.String(security.FormatTime(date)))
	return spelling, float64(date.UnixMilli()), ok
}

func (f *facet) errBoundaries() error {
	return f.mistake(
		`boundaries must be 2 to %d %ss in rising order, like [0, 10, 100] or ["2025-01-01", "2025-02-01"]`,
		maxBuckets+1, f.Type)
}
