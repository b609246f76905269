// Package pipeline compiles a caller's aggregation pipeline into one that runs over their Views.
//
// Every pipeline, and every joined one, starts with its View as stages: the row filter, a barrier,
// and a projection of the visible columns under their API names. What follows cannot reach what is
// no longer there, so the checks on names only make for good errors. Three things do reach stored
// rows, and are checked against the View as a rule: leading stages that move ahead of the
// projection, the keys of a join, and operators outside the allowlist, such as $meta.
//
// A $graphLookup, and a $lookup that only follows one pointer, apply just the row filter. The very next
// stage projects the rows that they find.
//
// Inside a pipeline, a Pointer column holds the bare object id.
package pipeline

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Database is what a pipeline needs to know of where it will run.
type Database interface {
	// Collection returns the name under which a class is stored.
	Collection(class string) string
	// Filter renders a filter over stored rows, with predicates that cannot fail.
	Filter(ctx context.Context, filter security.Filter) (bson.D, error)
	// Tame returns a caller's filter with patterns that no stored text can keep running.
	Tame(ctx context.Context, view *security.View, where security.Filter) (security.Filter, error)
}

// Request is a pipeline to compile.
type Request struct {
	// View is of the Find operation.
	View *security.View
	// Where, unless nil, filters the rows before the first stage.
	Where security.Filter
	// Stages is the caller's JSON array.
	Stages json.RawMessage
	// Rows says which classes are read through Parse Server, and reads them. With none, each class is
	// read from the database, unless the operator forbids that.
	Rows Rows
	// AnyDepth shows every level of Objects and Arrays, and the plan must then be run by [Plan.Run].
	// Without it, what lies below [unrolledLevels] is withheld.
	AnyDepth bool

	// inLoop is set once the rows have proved to be that deep.
	inLoop bool
}

// Plan is a compiled pipeline. It finds no rows that must come from Parse Server: see [Plan.Supply].
type Plan struct {
	// Class names the collection to run Stages on.
	Class  string
	Stages bson.A
	// Filter is the part of the caller's filter that can use an index.
	Filter security.Filter

	output   *shape
	request  Request
	compiled *compiler
	limits   []int
}

// Limit ends the plan after n results.
func (p *Plan) Limit(n int) {
	p.limits = append(p.limits, n)
	p.Stages = append(p.Stages, op("$limit", n))
}

// HasSlowPattern reports whether a long text could keep MongoDB in one of the patterns, which it does not
// interrupt.
func (p *Plan) HasSlowPattern() bool { return p.compiled.patterns.IsSlow() }

// Reads returns each class that the plan reads, with the filter that runs on its stored rows.
func (p *Plan) Reads() []security.Query {
	reads := make([]security.Query, len(p.compiled.sources))
	for i, src := range p.compiled.sources {
		reads[i] = security.Query{View: src.view, Where: src.where}
	}
	return reads
}

// Compile checks a pipeline and returns its Plan. It runs only the sub-queries of filters.
func Compile(ctx context.Context, db Database, request Request) (*Plan, error) {
	return compile(ctx, db, request, nil)
}

// compile takes a supply for each source that has one, in the order in which the sources are made.
func compile(ctx context.Context, db Database, request Request, supplies []*supply) (*Plan, error) {
	if !json.Valid(request.Stages) {
		return nil, invalid("The pipeline is not valid JSON.")
	}
	written, err := screened(gjson.ParseBytes(request.Stages))
	if err != nil {
		return nil, err
	}
	stages, err := readStages(written, 1)
	if err != nil {
		return nil, err
	}
	c := &compiler{ctx: ctx, db: db, access: request.View.Access(), rows: request.Rows, supplies: supplies}
	src := c.newSource(request.View)
	src.where = request.Where
	f, err := c.over(src, stages, nil)
	if err != nil {
		return nil, err
	}
	if err := c.exceeded(); err != nil {
		return nil, err
	}
	f.doc.need()
	c.blanker = c.newBlanker(request)
	for _, src := range c.sources {
		src.project()
	}
	return &Plan{
		Class:    src.class(),
		Stages:   f.stages,
		Filter:   src.where,
		output:   f.doc,
		request:  request,
		compiled: c,
	}, nil
}

// compiler holds what the pipelines of one call share.
type compiler struct {
	ctx      context.Context
	db       Database
	access   *security.Access
	rows     Rows
	supplies []*supply
	// sources are projected last, once it is known which of their columns are used.
	sources    []*source
	subQueries int
	blanker    blanker
	// failures are the errors that only the data can show: see [compiler.failIf].
	failures []func(detail string) error
	// terms counts the tests that constants have grown into.
	terms int
	// overgrown is the first failure of [compiler.grow].
	overgrown error
	budget
}

// exceeded returns the error of a bound that was passed where none could be returned.
func (c *compiler) exceeded() error {
	if c.overgrown != nil {
		return c.overgrown
	}
	if err := c.ctx.Err(); err != nil {
		return err
	}
	return c.patterns.Err()
}

// flow is one pipeline, as far as it is compiled.
type flow struct {
	*compiler
	scope
	stages bson.A
	// extent is of the rows that the stages give, and inner of those that the latest join or union brought.
	extent, inner extent
	// sourceRow is the shape that the flow began with. A member that doc shares with it still holds the
	// column's one value. It is nil once a stage may have changed that.
	sourceRow *shape
}

// scope is what an expression can refer to.
type scope struct {
	doc       *shape
	variables map[string]*shape
}

func (s scope) with(name string, value *shape) scope {
	variables := map[string]*shape{}
	maps.Copy(variables, s.variables)
	variables[name] = value
	return scope{s.doc, variables}
}

// over compiles stages to run over a source.
func (c *compiler) over(src *source, stages []stage, variables map[string]*shape) (*flow, error) {
	rest, err := src.takeLeading(stages)
	if err != nil {
		return nil, err
	}
	viewStages, err := src.stages()
	if err != nil {
		return nil, err
	}
	f := &flow{compiler: c, scope: scope{src.row, variables}, stages: viewStages, extent: src.extent()}
	f.sourceRow = src.row
	if err := f.add(rest); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *flow) add(stages []stage) error {
	var previous stage
	for i, s := range stages {
		before, start := f.scope, len(f.stages)
		compileStage := stageCompilers[s.name]
		if err := compileStage(f, s.spec); err != nil {
			return err
		}
		if err := f.exceeded(); err != nil {
			return err
		}
		guards, err := f.bounded(before, previous, stages[i:])
		if err != nil {
			return err
		}
		f.stages = slices.Insert(f.stages, start, guards...)
		f.noteStage(s.name)
		previous = s
	}
	return nil
}

func (f *flow) emit(name string, spec any) { f.stages = append(f.stages, op(name, spec)) }

// stage is one stage as the caller wrote it.
type stage struct {
	name string
	spec gjson.Result
}

var stageCompilers map[string]func(*flow, gjson.Result) error

// The table is filled here because joins lead back to it.
func init() {
	stageCompilers = map[string]func(*flow, gjson.Result) error{
		"$match":  (*flow).match,
		"$sort":   (*flow).sort,
		"$limit":  (*flow).limit,
		"$skip":   (*flow).skip,
		"$sample": (*flow).sample,
		"$unwind": (*flow).unwind,
		"$redact": (*flow).redact,

		"$project":     (*flow).project,
		"$addFields":   (*flow).set,
		"$set":         (*flow).set,
		"$unset":       (*flow).unset,
		"$replaceRoot": (*flow).replaceRoot,
		"$replaceWith": (*flow).replaceWith,

		"$group":           (*flow).group,
		"$count":           (*flow).count,
		"$sortByCount":     (*flow).sortByCount,
		"$bucket":          (*flow).bucket,
		"$bucketAuto":      (*flow).bucketAuto,
		"$setWindowFields": (*flow).window,
		"$facet":           (*flow).facet,

		"$lookup":      (*flow).lookup,
		"$graphLookup": (*flow).graphLookup,
		"$unionWith":   (*flow).unionWith,
	}
}

func readStages(list gjson.Result, atLeast int) ([]stage, error) {
	items := list.Array()
	notList := list.Exists() && !list.IsArray()
	if notList || len(items) < atLeast || len(items) > maxStages {
		return nil, blocked("A pipeline is a list of 1 to %d stages.", maxStages)
	}
	stages := make([]stage, len(items))
	for i, item := range items {
		members := entries(item)
		if len(members) != 1 {
			return nil, invalid(`Stage %d must be an object with one key, like {"$match": {…}}.`, i+1)
		}
		stages[i] = stage{members[0].key, members[0].value}
		if stageCompilers[stages[i].name] == nil {
			allowed := strings.Join(slices.Sorted(maps.Keys(stageCompilers)), " ")
			return nil, blocked("Stage %s is not allowed. Use: %s.", names.Quote(stages[i].name), allowed)
		}
	}
	return stages, nil
}

func invalid(format string, args ...any) error {
	return fault.Errorf(fault.InvalidQuery, format, args...)
}

func blocked(format string, args ...any) error {
	return fault.Errorf(fault.SecurityBlocked, format, args...)
}
