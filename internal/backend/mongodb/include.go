package mongodb

import (
	"context"
	"maps"
	"slices"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// Rows wait for their includes in groups, each of which costs one query for each hop and class.
	maxGroupRows  = 256
	maxGroupBytes = 1 << 20
	// maxIncludedBytes bounds a group with its includes, which can multiply at every hop.
	maxIncludedBytes = 32 << 20
)

// A rowGroup holds rows that wait for their includes.
type rowGroup struct {
	reader   Reader
	access   *security.Access
	includes []security.Include
	yield    func(security.Row) bool

	rows  []string
	bytes int
	err   error
}

func (r Reader) findIncluding(
	ctx context.Context, rows *rowWriter, command bson.D, includes []security.Include, yield func(security.Row) bool,
) error {
	group := rowGroup{reader: r, access: rows.view.Access(), includes: includes, yield: yield}
	err := r.client.each(ctx, rows.view.Class(), command, func(raw bson.Raw) bool {
		return group.add(ctx, string(rows.write(raw)))
	})
	if err != nil {
		return failure(ctx, err)
	}
	if group.err == nil {
		group.flush(ctx)
	}
	return group.err
}

// add reports whether more rows are wanted.
func (g *rowGroup) add(ctx context.Context, row string) bool {
	g.rows = append(g.rows, row)
	g.bytes += len(row)
	if len(g.rows) < maxGroupRows && g.bytes < maxGroupBytes {
		return true
	}
	return g.flush(ctx)
}

// flush yields the rows with their includes, and reports whether more are wanted.
func (g *rowGroup) flush(ctx context.Context) bool {
	rows := g.rows
	g.rows = nil
	g.bytes = 0
	for _, include := range g.includes {
		g.err = g.reader.follow(ctx, g.access, include, rows)
		if g.err != nil {
			return false
		}
	}
	for _, row := range rows {
		if !g.yield(security.Row(row)) {
			return false
		}
	}
	return true
}

// follow replaces the pointers at one path by their rows. As in Parse Server, a pointer to a row
// that is missing or unreadable is removed. One to a concealed class stays, to be blanked.
func (r Reader) follow(ctx context.Context, access *security.Access, include security.Include, rows []string) error {
	wanted := map[string][]string{}
	targets := map[security.Pointer]string{}
	search := splicer{access: access, replace: func(pointer security.Pointer, raw string) string {
		if _, seen := targets[pointer]; !seen && !access.Conceals(pointer.Class) {
			targets[pointer] = ""
			wanted[pointer.Class] = append(wanted[pointer.Class], pointer.ID)
		}
		return raw
	}}
	for _, row := range rows {
		search.rewrite(row, include.Path)
	}
	if len(targets) > maxFoundValues {
		return errIncludesTooLarge()
	}
	room := maxIncludedBytes
	for _, class := range slices.Sorted(maps.Keys(wanted)) {
		err := r.fetch(ctx, access, include, class, wanted[class], func(id, row string) bool {
			targets[security.Pointer{Class: class, ID: id}] = row
			room -= len(row)
			return room >= 0
		})
		if err != nil {
			return err
		}
		if room < 0 {
			return errIncludesTooLarge()
		}
	}
	return splice(access, rows, include.Path, targets)
}

func splice(access *security.Access, rows, path []string, targets map[security.Pointer]string) error {
	room := maxIncludedBytes
	for _, row := range rows {
		room -= len(row)
	}
	fill := splicer{access: access, replace: func(pointer security.Pointer, raw string) string {
		row, followed := targets[pointer]
		room -= len(row)
		if !followed || room < 0 {
			return raw
		}
		return row
	}}
	for i, row := range rows {
		rows[i] = string(fill.rewrite(row, path))
	}
	if room < 0 {
		return errIncludesTooLarge()
	}
	return nil
}

func errIncludesTooLarge() error {
	return fault.Errorf(fault.InvalidQuery,
		"The includes come to more than %d rows or %d MiB. Lower the limit, or include less.", maxFoundValues,
		maxIncludedBytes>>20)
}

// fetch yields the rows of one class that a hop reaches, in the form of included rows.
func (r Reader) fetch(
	ctx context.Context, access *security.Access, include security.Include, class string, ids []string,
	yield func(id, row string) bool,
) error {
	view, err := access.Included(class, len(ids))
	if view == nil {
		return err
	}
	var columns []string
	if view == include.View {
		columns = includedColumns(include)
	} else if err := r.vet(view); err != nil {
		return err
	}
	filter, err := renderer{client: r.client}.within(ctx, view, security.IDs(ids...))
	if err != nil {
		return err
	}
	command := r.client.findCommand(class, filter, columns...)
	command = append(command, bson.E{Key: "batchSize", Value: len(ids) + 1})
	rows := newRowWriter(view)
	ending := `,"__type":"Object","className":"` + class + `"}`
	return failure(ctx, r.client.each(ctx, class, command, func(raw bson.Raw) bool {
		row := rows.write(raw)
		return yield(raw.Lookup("_id").StringValue(), string(row[:len(row)-1])+ending)
	}))
}

// includedColumns adds to the projection the bare name of each pointer, under which one that was
// created as null is stored: Parse Server reads included rows whole, and so shows it.
func includedColumns(include security.Include) []string {
	fields := include.Fetch()
	columns := projection(include.View, fields)
	for _, name := range fields {
		if field, _ := include.View.Schema().Field(name); columns != nil && field.Type == security.TypePointer {
			columns = append(columns, name)
		}
	}
	return columns
}

// splicer copies JSON, putting what replace returns in the place of each pointer at a path.
// An empty replacement removes the pointer.
type splicer struct {
	access  *security.Access
	replace func(pointer security.Pointer, raw string) string
	out     []byte
}

// rewrite returns a row's copy, which is valid until the next rewrite.
func (s *splicer) rewrite(row string, path []string) []byte {
	s.out = s.out[:0]
	s.value(gjson.Parse(row), path)
	return s.out
}

func (s *splicer) value(value gjson.Result, path []string) {
	switch {
	case value.IsArray():
		s.out = append(s.out, '[')
		for _, item := range value.ForEach {
			s.member("", item, path)
		}
		s.out = append(s.out, ']')
	case value.IsObject() && len(path) > 0 && s.hides(value, path[0]):
		s.out = append(s.out, value.Raw...)
	case value.IsObject() && len(path) > 0:
		s.out = append(s.out, '{')
		for key, child := range value.ForEach {
			if key.Str == path[0] {
				s.member(key.Raw+":", child, path[1:])
			} else {
				s.out = append(separate(s.out), key.Raw...)
				s.out = append(s.out, ':')
				s.out = append(s.out, child.Raw...)
			}
		}
		s.out = append(s.out, '}')
	case value.IsObject() && value.Get("__type").Str == "Pointer":
		pointer := security.Pointer{Class: value.Get("className").Str, ID: value.Get("objectId").Str}
		s.out = append(s.out, s.replace(pointer, value.Raw)...)
	default:
		s.out = append(s.out, value.Raw...)
	}
}

// hides reports whether an object is an included row whose View lacks the column. Following a
// pointer there could fail, which would tell that the pointer exists.
func (s *splicer) hides(object gjson.Result, column string) bool {
	if object.Get("__type").Str != "Object" {
		return false
	}
	view, err := s.access.View(object.Get("className").Str, security.Get)
	if err == nil {
		_, err = view.Column(column)
	}
	return err != nil
}

func (s *splicer) member(label string, value gjson.Result, path []string) {
	start := len(s.out)
	s.out = append(separate(s.out), label...)
	labelled := len(s.out)
	s.value(value, path)
	if len(s.out) == labelled {
		s.out = s.out[:start]
	}
}
