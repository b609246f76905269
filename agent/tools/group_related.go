package tools

import (
	"context"
	"encoding/json"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	relatedRowsEachRead = 500
	// Related rows are forgotten past maxRelatedBytes. Each takes relatedRowBytes beside its text.
	maxRelatedBytes = 16 << 20
	relatedRowBytes = 128
)

// relatedRow names a row, and the place whose parts are read from it.
type relatedRow struct {
	at      *place
	pointer security.Pointer
}

// relatedClass names the rows of one class that a place points to.
type relatedClass struct {
	at    *place
	class string
}

// relatedRows reads the rows that paths lead through, each class under its own View and by its own route.
type relatedRows struct {
	call   *agent.Call
	access *security.Access
	// usesPipelines is left off in a scan, which may stand in for a pipeline that has failed.
	usesPipelines bool

	// values holds the JSON of each of a place's parts. It is nil for a row that is missing or unreadable.
	values map[relatedRow][]string
	bytes  int
	// parsed has, for each place, the most that a walk takes to look into one of its rows.
	parsed map[*place]int
	memory *load.Hold
	// wanted holds the ids that are yet to be read, by the classes in the order of their first mention.
	wanted      map[relatedClass]map[string]bool
	classes     []relatedClass
	wantedCount int
	// paged counts the ids that were asked for outside a pipeline.
	paged int
}

func newRelatedRows(ctx context.Context, call *agent.Call, access *security.Access) *relatedRows {
	return &relatedRows{
		call:   call,
		access: access,
		memory: load.NewHold(ctx, load.Groups),
		values: map[relatedRow][]string{},
		parsed: map[*place]int{},
		wanted: map[relatedClass]map[string]bool{},
	}
}

// relatedView returns the View to read related rows under. A class that may not be searched can
// still let its rows be fetched by id, as it does for an include.
func relatedView(access *security.Access, class string) (*security.View, error) {
	view, refusal := access.View(class, security.Find)
	if refusal == nil {
		return view, nil
	}
	if view, err := access.View(class, security.Get); err == nil {
		return view, nil
	}
	return nil, refusal
}

// referenceIn returns the row that a shaped value names: a pointer, or a row that a trigger included.
func referenceIn(value gjson.Result) (security.Pointer, bool) {
	if isPointer(value) {
		return security.Pointer{Class: value.Get("class").Str, ID: value.Get("id").Str}, true
	}
	if value.IsObject() && value.Get("__type").Str == "Object" {
		return security.Pointer{Class: value.Get("className").Str, ID: value.Get("objectId").Str}, true
	}
	return security.Pointer{}, false
}

func (r *relatedRows) has(at *place, pointer security.Pointer) bool {
	_, known := r.values[relatedRow{at, pointer}]
	return known
}

func (r *relatedRows) value(part *place, pointer security.Pointer) gjson.Result {
	values := r.values[relatedRow{part.parent, pointer}]
	if values == nil {
		return gjson.Result{}
	}
	return gjson.Parse(values[slices.Index(part.parent.parts, part)])
}

func (r *relatedRows) want(at *place, pointer security.Pointer) {
	class := relatedClass{at, pointer.Class}
	if r.wanted[class] == nil {
		class.class = strings.Clone(pointer.Class)
		r.wanted[class] = map[string]bool{}
		r.classes = append(r.classes, class)
	}
	if !r.wanted[class][pointer.ID] {
		r.wanted[class][strings.Clone(pointer.ID)] = true
		r.wantedCount++
	}
}

// trim forgets the rows once they take too much. No row may be waiting for one.
func (r *relatedRows) trim() {
	if r.bytes > maxRelatedBytes {
		clear(r.values)
		clear(r.parsed)
		r.bytes = 0
		r.memory.Release()
	}
}

// read fetches the rows that are wanted.
func (r *relatedRows) read(ctx context.Context) error {
	for _, class := range r.classes {
		var ids []string
		for id := range r.wanted[class] {
			if err := r.keep(class, id, nil); err != nil {
				return err
			}
			if names.IsObjectID(id) {
				ids = append(ids, id)
			}
		}
		if err := r.readClass(ctx, class, ids); err != nil {
			return err
		}
	}
	clear(r.wanted)
	r.classes = nil
	r.wantedCount = 0
	return nil
}

func (r *relatedRows) keep(class relatedClass, id string, values []string) error {
	r.values[relatedRow{class.at, security.Pointer{Class: class.class, ID: id}}] = values
	r.bytes += relatedRowBytes + len(id)
	parsed := 0
	for _, value := range values {
		r.bytes += len(value)
		if gjson.Parse(value).Type == gjson.JSON {
			parsed += load.ParsedSize(value)
		}
	}
	r.parsed[class.at] = max(r.parsed[class.at], parsed)
	held := r.bytes
	for _, size := range r.parsed {
		held += size
	}
	return r.memory.Resize(held)
}

func (r *relatedRows) readClass(ctx context.Context, class relatedClass, ids []string) error {
	view, err := relatedView(r.access, class.class)
	if err != nil && isOutOfReach(err) {
		return nil
	}
	if err != nil {
		return err
	}
	var columns []string
	for _, name := range class.at.partNames() {
		if name == printedID && !hasColumn(view, name) {
			name = "objectId"
		}
		if name == lengthKey {
			return errLength(class.at)
		}
		field, err := view.Comparable(name)
		if err != nil {
			return err
		}
		if isUngroupable(field.Type) {
			return invalidArgument("Field %s.%s is a %s, which cannot be grouped by or measured.",
				class.at.path, field.Name, field.Type)
		}
		columns = append(columns, field.Name)
	}
	size := relatedRowsEachRead
	if view.Operation() == security.Get {
		size = 1
	}
	slices.Sort(ids)
	for some := range slices.Chunk(ids, size) {
		rows, err := r.rows(ctx, view, columns, some)
		if err != nil {
			return err
		}
		if err := r.keepRows(class, columns, rows); err != nil {
			return err
		}
	}
	return nil
}

// isOutOfReach reports whether a class was refused because it is gone, or has no row for this caller.
func isOutOfReach(err error) bool {
	refusal := security.AsError(err)
	if refusal.Details == nil {
		return refusal.Code == security.InvalidArgument
	}
	return refusal.Details.Kind == security.TenantDenied || refusal.Details.Kind == security.NoUser
}

func (r *relatedRows) keepRows(class relatedClass, columns []string, rows iter.Seq2[json.RawMessage, error]) error {
	for raw, err := range rows {
		if err != nil {
			return err
		}
		row := gjson.ParseBytes(raw)
		values := make([]string, len(columns))
		for i, column := range columns {
			values[i] = strings.Clone(extjson.Member(row, column).Raw)
		}
		if err := r.keep(class, strings.Clone(row.Get("objectId").Str), values); err != nil {
			return err
		}
	}
	return nil
}

func (r *relatedRows) rows(
	ctx context.Context, view *security.View, columns, ids []string,
) (iter.Seq2[json.RawMessage, error], error) {
	where := security.IDs(ids...)
	if r.usesPipelines && view.Operation() == security.Find && r.call.AggregatesDirectly(ctx, view, where) {
		kept := expression{}
		for _, column := range columns {
			kept[column] = 1
		}
		return pipelineRows(ctx, r.call, view, where, []any{stage{Project: kept}})
	}
	r.paged += len(ids)
	if r.paged > r.call.MaxScanRows() {
		return nil, errTooManyRows(view, r.call.MaxScanRows())
	}
	q, err := scanQuery(view, where, columns)
	if err != nil {
		return nil, err
	}
	q.Limit = len(ids)
	return r.call.Find(ctx, q), nil
}
