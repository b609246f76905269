package pipeline

import (
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// barrierLimit is the largest $limit that a double holds exactly. It cuts nothing, but MongoDB
// moves no $match across a $limit. Without it a caller's expression is merged into the View's
// filter and may run first, where failing on an unreadable row reveals that row.
const barrierLimit = 1<<53 - 1

// hidingStages counts the barrier and the projection, which end [source.stages].
const hidingStages = 2

// source is the start of a pipeline: the rows and columns of one View.
type source struct {
	*compiler
	view    *security.View
	columns []security.Field
	row     *shape

	// where, correlation and ahead run on stored rows, so they hold only what the View has parsed.
	where       security.Filter
	correlation bson.A
	ahead       bson.A
	// compared are the stored columns that correlation, ahead and a join read.
	compared []security.Field

	// origin is known once where is. given is nil until the rows of a supplied source are read.
	origin Origin
	given  *supply

	// projection is filled in by project. prefix is how it refers to the stored row.
	projection *bson.D
	prefix     string
	// barrierAt is where the barrier is among the source's stages.
	barrierAt int
}

func (c *compiler) newSource(view *security.View) *source {
	src := &source{compiler: c, view: view, row: newDocument(), projection: &bson.D{}, prefix: "$"}
	src.row.view = view
	for _, column := range view.Columns() {
		if column.Type != security.TypeRelation {
			src.columns = append(src.columns, column)
			src.row.members[column.Name] = &shape{column: column, needed: new(bool)}
		}
	}
	if c.supplies != nil {
		src.given = c.supplies[len(c.sources)]
	}
	c.sources = append(c.sources, src)
	return src
}

func (s *source) filter() (bson.D, error) {
	// The View bounds each condition that it parses, and a pipeline hands it many.
	s.subQueries += countSubQueries(s.where)
	if s.subQueries > maxSubQueries {
		return nil, blocked("The pipeline has more than %d sub-queries and conditions on Relations.", maxSubQueries)
	}
	s.spendPatterns(s.where)
	var err error
	s.origin, err = s.findOrigin()
	if err != nil {
		return nil, err
	}
	if s.isSupplied() || s.given != nil {
		return s.db.Filter(s.ctx, s.suppliedFilter())
	}
	where, err := s.db.Tame(s.ctx, s.view, s.where)
	if err != nil {
		return nil, err
	}
	return s.db.Filter(s.ctx, security.And(where, s.view.Rows()))
}

// countSubQueries returns how many reads it takes to render the filters.
func countSubQueries(filters ...security.Filter) (count int) {
	for _, filter := range filters {
		switch node := filter.(type) {
		case security.All:
			count += countSubQueries(node...)
		case security.Any:
			count += countSubQueries(node...)
		case security.None:
			count += countSubQueries(node...)
		case security.SubQuery:
			count += 1 + countSubQueries(node.Where)
		case security.RelatedTo:
			count++
		case security.Condition:
			if node.Path.Field.Type == security.TypeRelation {
				count++
			}
		}
	}
	return count
}

// stages returns the View as stages.
func (s *source) stages() (bson.A, error) {
	filter, err := s.filter()
	if err != nil {
		return nil, err
	}
	var stages bson.A
	if s.isInline() {
		stages = s.inlineStages()
	}
	stages = append(stages, op("$match", filter))
	stages = append(stages, s.correlation...)
	stages = append(stages, s.ahead...)
	s.barrierAt = len(stages)
	stages = append(stages, op("$limit", int64(barrierLimit)))
	return append(stages, op("$replaceWith", s.projection)), nil
}

// project completes the projection. Columns that nothing uses are left out, which saves MongoDB
// fetching and blanking them.
func (s *source) project() {
	for _, column := range s.columns {
		if *s.row.members[column.Name].needed {
			*s.projection = with(*s.projection, column.Name, s.visibleValue(column))
		}
	}
}
