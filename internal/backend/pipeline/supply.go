package pipeline

import (
	"context"
	"hash/maphash"
	"math"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	filterdemand "github.com/parse-mcp/caddy-parse-mcp/internal/backend/demand"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Where a trigger may decide what a caller gets, a source holds exactly the rows and values that
// Parse Server gives. They are written into the pipeline. Rows that are joined or large are named by
// id instead, which keeps the indexes, if their values are the stored ones.

// maxSuppliedBytes bounds the rows that one pipeline carries. MongoDB takes commands of 16 MiB.
const maxSuppliedBytes = 12 << 20

// suppliedCopies is how many times their size those rows take: as they are kept, in the command, and in
// the driver's message.
const suppliedCopies = 3

// Origin says where the rows of a View come from.
type Origin int

// The origins.
const (
	// Stored rows are read from MongoDB alone.
	Stored Origin = iota
	// ChosenByParse rows are read through Parse Server. MongoDB may be asked for the same rows.
	ChosenByParse
	// OnlyFromParse rows are never read from MongoDB.
	OnlyFromParse
)

// Rows reads a caller's rows by either route.
type Rows interface {
	// Origin returns where a View's rows come from, or why the caller cannot have them.
	Origin(ctx context.Context, view *security.View) (Origin, error)
	// FromParse yields all the rows of a query as Parse Server gives them, or fails if they are too many.
	FromParse(ctx context.Context, q security.Query, yield func(security.Row) bool) error
	// FromDatabase yields the rows of a query as they are stored.
	FromDatabase(ctx context.Context, q security.Query, yield func(security.Row) bool) error
}

// supply is what Parse Server gave for one source.
type supply struct {
	ids []string
	// rows are in stored form. They are nil if the stored rows can stand for them.
	rows bson.A
}

// Supply reads the rows that must come from Parse Server, and returns the Plan to run.
func (p *Plan) Supply(ctx context.Context) (*Plan, error) {
	if !slices.ContainsFunc(p.compiled.sources, (*source).isSupplied) {
		return p, nil
	}
	supplies := make([]*supply, len(p.compiled.sources))
	room := maxSuppliedBytes
	for i, src := range p.compiled.sources {
		if !src.isSupplied() {
			continue
		}
		given, size, err := src.supply(ctx, room)
		if err != nil {
			return nil, err
		}
		if err := load.KeepFilter(ctx, suppliedCopies*size); err != nil {
			return nil, err
		}
		supplies[i] = given
		room -= size
	}
	return p.again(ctx, p.request, supplies)
}

// checkSupplied fails if a source needs rows from Parse Server that were not read.
func (p *Plan) checkSupplied() error {
	for _, src := range p.compiled.sources {
		if src.isSupplied() && src.given == nil {
			return fault.Errorf(fault.Unavailable,
				"The triggers of class %s changed during this call. Try again.", src.view.Class())
		}
	}
	return nil
}

// findOrigin returns where the source's rows come from. A sub-query on a class that MongoDB cannot
// answer for leaves the whole filter to Parse Server.
func (s *source) findOrigin() (Origin, error) {
	if s.rows == nil {
		return Stored, s.view.CheckDirect()
	}
	views := security.Query{View: s.view, Where: s.where}.Views()
	origin, err := s.rows.Origin(s.ctx, views[0])
	if err != nil {
		return Stored, err
	}
	for _, view := range views[1:] {
		inner, err := s.rows.Origin(s.ctx, view)
		if err != nil {
			return Stored, err
		}
		if inner != Stored {
			origin = max(origin, ChosenByParse)
		}
	}
	return origin, nil
}

func (s *source) isSupplied() bool { return s.origin != Stored }

// isInline reports whether the source's rows are written into the pipeline.
func (s *source) isInline() bool { return s.given != nil && s.given.rows != nil }

// supply reads the source's rows, and returns them with the bytes that they add to the pipeline.
func (s *source) supply(ctx context.Context, room int) (*supply, int, error) {
	columns := s.usedColumns()
	q, err := s.query(columns)
	if err != nil {
		return nil, 0, err
	}
	given := &supply{rows: bson.A{}}
	prints := map[string]uint64{}
	seed := maphash.MakeSeed()
	rowBytes, idBytes := 0, 0
	held := load.NewHold(ctx, load.Filter)
	defer held.Release()
	var refusal error
	err = s.rows.FromParse(ctx, q, func(row security.Row) bool {
		stored := mongolayout.Row(row, columns)
		id := strings.Clone(row.ID())
		given.ids = append(given.ids, id)
		prints[id] = maphash.Bytes(seed, stored)
		idBytes += len(id) + bytesPerMember
		rowBytes += len(stored) + bytesPerMember
		if rowBytes <= room {
			given.rows = append(given.rows, stored)
		}
		refusal = held.Resize(min(rowBytes, room) + idBytes + load.IDBytes*len(given.ids))
		return refusal == nil
	})
	if refusal != nil {
		return nil, 0, refusal
	}
	if err != nil {
		return nil, 0, err
	}

	// No index serves the first source better than its rows do, and to compare them takes a second read.
	if s == s.sources[0] && rowBytes <= room/2 {
		return given, rowBytes, nil
	}
	same := 0
	if s.origin == ChosenByParse && idBytes <= room {
		q.Where = security.IDs(given.ids...)
		err := s.rows.FromDatabase(ctx, q, func(row security.Row) bool {
			if prints[row.ID()] != maphash.Bytes(seed, mongolayout.Row(row, columns)) {
				return false
			}
			same++
			return true
		})
		if err != nil {
			return nil, 0, err
		}
		if same == len(given.ids) {
			return &supply{ids: given.ids}, idBytes, nil
		}
	}
	if rowBytes > room {
		return nil, 0, invalid("The rows of %s come through Parse Server, and the fields that this pipeline uses "+
			"take more than %d MiB. Narrow its first $match, or keep fewer fields with $project.",
			s.view.Class(), maxSuppliedBytes>>20)
	}
	return given, rowBytes, nil
}

// bytesPerMember is what BSON adds to each member of a long array, at most.
const bytesPerMember = 16

// usedColumns returns every stored column that the source's stages read.
func (s *source) usedColumns() []security.Field {
	used := []security.Field{{Name: objectID, Type: security.TypeString}}
	for _, column := range s.columns {
		if *s.row.members[column.Name].needed {
			reveal, _ := s.view.RevealedOn(column.Name)
			used = append(used, column)
			used = append(used, reveal.Owners...)
		}
	}
	used = append(used, s.compared...)
	_, filtered := onValues(s.where)
	used = append(used, filtered...)
	slices.SortStableFunc(used, func(a, b security.Field) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(used, func(a, b security.Field) bool { return a.Name == b.Name })
}

// query asks for the given columns of all the source's rows.
func (s *source) query(columns []security.Field) (security.Query, error) {
	order, err := s.view.Order(objectID, s.where)
	if err != nil {
		return security.Query{}, err
	}
	keys := make([]string, len(columns))
	for i, column := range columns {
		keys[i] = column.Name
	}
	selection, err := s.view.Select(keys, nil)
	if err != nil {
		// They are more than a caller may name, or include one that the caller does not see.
		selection, err = s.view.Select(nil, nil)
	}
	return security.Query{View: s.view, Where: s.where, Order: order, Select: selection, Limit: math.MaxInt32}, err
}

// suppliedFilter returns the filter of a source whose rows Parse Server has chosen.
func (s *source) suppliedFilter() security.Filter {
	switch {
	case s.given == nil:
		// Until the rows are read, the Plan must find none.
		return security.Any{}
	case s.isInline():
		// Parse Server tested the stored values. The pipeline's $match is about those that it gave.
		filter, _ := onValues(s.where)
		return filterdemand.Tame(filter).Wider()
	}
	return security.And(security.IDs(s.given.ids...), s.view.Rows())
}

// onValues returns those conditions of a filter that read only the row, and their columns.
func onValues(filter security.Filter) (security.Filter, []security.Field) {
	members, isConjunction := filter.(security.All)
	if !isConjunction {
		members = security.All{filter}
	}
	var kept security.Filter
	var columns []security.Field
	for _, member := range members {
		if read, ok := columnsRead(member); ok {
			kept = security.And(kept, member)
			columns = append(columns, read...)
		}
	}
	return kept, columns
}

// columnsRead returns the columns that filters compare with values, and false if they do more.
func columnsRead(filters ...security.Filter) ([]security.Field, bool) {
	var columns []security.Field
	for _, filter := range filters {
		var read []security.Field
		ok := false
		switch node := filter.(type) {
		case security.All:
			read, ok = columnsRead(node...)
		case security.Any:
			read, ok = columnsRead(node...)
		case security.None:
			read, ok = columnsRead(node...)
		case security.Condition:
			read, ok = []security.Field{node.Path.Field}, node.Path.Field.Type != security.TypeRelation
		}
		if !ok {
			return nil, false
		}
		columns = append(columns, read...)
	}
	return columns, true
}

// class returns the class on whose collection the source's stages run.
func (s *source) class() string {
	if s.isInline() {
		return mongolayout.SchemaCollection
	}
	return s.view.Class()
}

// inlineStages put the given rows in place of a collection that is never empty. $documents would do
// the same, but needs MongoDB 5.1.
func (s *source) inlineStages() bson.A {
	return bson.A{
		op("$limit", 1),
		op("$replaceWith", document("rows", document("$literal", s.given.rows))),
		op("$unwind", "$rows"),
		op("$replaceWith", "$rows"),
	}
}
