package mongodb

import (
	"context"
	"maps"
	"slices"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// Rows wait for their includes in groups, each of which costs one query for each hop and class.
	maxGroupRows  = 256
	maxGroupBytes = 1 << 20
	// maxIncludedBytes bounds a group with its includes, which can multiply at every hop.
	maxIncludedBytes = 32 << 20
	// pointerBytes is what a pointer takes while it is followed.
	pointerBytes = 192
)

// A rowGroup holds rows that wait for their includes.
type rowGroup struct {
	reader   Reader
	access   *security.Access
	includes []security.Include
	yield    func(security.Row) bool

	rows  []string
	bytes int
	// memory counts the rows, and the rows that they include.
	memory *load.Hold
	err    error
}

func (r Reader) findIncluding(
	ctx context.Context, view *security.View, command bson.D, includes []security.Include,
	yield func(security.Row) bool,
) error {
	group := rowGroup{reader: r, access: view.Access(), includes: includes, yield: yield}
	group.memory = load.NewHold(ctx, load.Rows)
	defer group.memory.Release()
	reserve := func(length int) error { return group.memory.Cover(group.bytes + load.RowSize(length)) }
	err := r.client.eachReserved(ctx, view, command, reserve, func(_ bson.Raw, row security.Row) bool {
		return group.add(ctx, string(row))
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
	defer g.memory.Release()
	for _, include := range g.includes {
		g.err = g.follow(ctx, include, rows)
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
func (g *rowGroup) follow(ctx context.Context, include security.Include, rows []string) error {
	found := g.findPointers(rows, include.Path)
	if len(found.targets) > maxFoundValues {
		return errIncludesTooLarge()
	}
	held := totalLength(rows) + pointerBytes*len(found.targets)
	fetched := 0
	reserve := func(length int) error {
		fetched += length
		if fetched > maxIncludedBytes {
			return errIncludesTooLarge()
		}
		// A row is held twice while it is converted.
		return g.memory.Cover(held + fetched + length)
	}
	for _, class := range slices.Sorted(maps.Keys(found.ids)) {
		err := g.reader.fetch(ctx, g.access, include, class, found.ids[class], reserve, func(id, row string) {
			found.targets[security.Pointer{Class: class, ID: id}] = row
		})
		if err != nil {
			return err
		}
	}

	total, longest := found.measure(rows)
	if total > maxIncludedBytes {
		return errIncludesTooLarge()
	}
	// Each row is built in a buffer, and its copy then takes the place of the old row.
	whileBuilding := fetched + total + longest + min(held, longest)
	whileYielding := total - longest + load.RowSize(longest)
	if err := g.memory.Cover(max(whileBuilding, whileYielding)); err != nil {
		return err
	}
	fill := splicer{access: g.access, replace: found.replace, out: make([]byte, 0, longest)}
	for i, row := range rows {
		rows[i] = string(fill.rewrite(row, include.Path))
	}
	return nil
}

func totalLength(rows []string) int {
	total := 0
	for _, row := range rows {
		total += len(row)
	}
	return total
}

// pointers are those that some rows hold at one path.
type pointers struct {
	// ids holds the different ids by class, and targets the row of each, which is empty until it is found.
	ids     map[string][]string
	targets map[security.Pointer]string
	// inRow has the pointers of each row, repeats included.
	inRow [][]security.Pointer
}

func (g *rowGroup) findPointers(rows, path []string) pointers {
	found := pointers{ids: map[string][]string{}, targets: map[security.Pointer]string{}}
	var inRow []security.Pointer
	search := splicer{access: g.access, replace: func(pointer security.Pointer, raw string) string {
		if g.access.Conceals(pointer.Class) {
			return raw
		}
		inRow = append(inRow, pointer)
		if _, seen := found.targets[pointer]; !seen && len(found.targets) <= maxFoundValues {
			found.targets[pointer] = ""
			found.ids[pointer.Class] = append(found.ids[pointer.Class], pointer.ID)
		}
		return raw
	}}
	for _, row := range rows {
		inRow = nil
		search.out = slices.Grow(search.out[:0], len(row))
		search.rewrite(row, path)
		found.inRow = append(found.inRow, inRow)
	}
	return found
}

// measure returns a little more than the length of all the rows with their includes, and of the longest.
func (p pointers) measure(rows []string) (total, longest int) {
	for i, row := range rows {
		length := len(row)
		for _, pointer := range p.inRow[i] {
			length += len(p.targets[pointer])
		}
		total += length
		longest = max(longest, length)
	}
	return total, longest
}

func (p pointers) replace(pointer security.Pointer, raw string) string {
	if row, followed := p.targets[pointer]; followed {
		return row
	}
	return raw
}

func errIncludesTooLarge() error {
	return fault.LimitMemory.Errorf(fault.InvalidQuery,
		"The includes come to more than %d rows or %d MiB. Lower the limit, or include less.", maxFoundValues,
		maxIncludedBytes>>20)
}

// fetch yields the rows of one class that a hop reaches, in the form of included rows.
func (r Reader) fetch(
	ctx context.Context, access *security.Access, include security.Include, class string, ids []string,
	reserve func(length int) error, yield func(id, row string),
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
	ending := `,"__type":"Object","className":"` + class + `"}`
	return failure(ctx, r.client.eachReserved(ctx, view, command, reserve, func(raw bson.Raw, row security.Row) bool {
		yield(raw.Lookup("_id").StringValue(), string(row[:len(row)-1])+ending)
		return true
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
