package agent

import (
	"context"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// The bounds of the sample from which contents are learnt.
const (
	sampleRows  = 40
	sampleBytes = 1 << 20
	// sampleColumns is as many keys as a query takes.
	sampleColumns = 64
	// sparseColumns is how many columns that the first sample lacks are given one of their own.
	sparseColumns = 4
	sparseRows    = 10
)

// Contents learns what these list and Object columns of a View's class hold, from a sample of the rows
// that the caller can find. Other columns are ignored, and a caller who cannot find learns nothing.
// Each call reads the sample afresh.
func (c *Call) Contents(ctx context.Context, view *security.View, columns ...string) (*security.Contents, error) {
	contents := &security.Contents{}
	view, canFind := findView(view)
	if !canFind {
		return contents, nil
	}
	columns = nestingColumns(view, columns)
	if len(columns) == 0 {
		return contents, nil
	}
	sample := sampler{call: c, view: view, contents: contents}
	sawAll, err := sample.read(ctx, nil, columns, sampleRows)
	if err != nil {
		return nil, err
	}
	if sawAll {
		return contents, nil
	}
	unknown := slices.DeleteFunc(columns, contents.Knows)
	for _, column := range unknown[:min(len(unknown), sparseColumns)] {
		if err := sample.readFilled(ctx, column); err != nil {
			return nil, err
		}
	}
	return contents, nil
}

// findView returns the View through which the same caller finds rows of the same class.
func findView(view *security.View) (*security.View, bool) {
	found, err := view.Access().View(view.Class(), security.Find)
	return found, err == nil
}

// nestingColumns returns those of the columns that are visible, and may be lists or Objects.
func nestingColumns(view *security.View, columns []string) []string {
	var nesting []string
	for _, name := range columns {
		field, err := view.Column(name)
		mayNest := security.Path{Field: field}.Nested() || field.Type == ""
		if err == nil && mayNest && len(nesting) < sampleColumns {
			nesting = append(nesting, field.Name)
		}
	}
	return nesting
}

// sampler teaches one Contents from the rows of one View.
type sampler struct {
	call     *Call
	view     *security.View
	contents *security.Contents
}

// read learns from the first rows that match, and reports whether there are no others.
func (s sampler) read(ctx context.Context, where security.Filter, columns []string, limit int) (bool, error) {
	q, err := firstRows(s.view, where, columns, limit)
	if err != nil {
		return false, err
	}
	rows, size := 0, 0
	known := s.contents.Size()
	err = s.call.find(ctx, q, func(row security.Row) bool {
		s.contents.Learn(s.view, row)
		rows++
		size += len(row)
		return size < sampleBytes
	})
	if err == nil {
		err = load.Keep(ctx, load.Rows, s.contents.Size()-known)
	}
	return rows < limit && size < sampleBytes, err
}

// readFilled learns from rows that have something in a column, if the caller could ask for those.
func (s sampler) readFilled(ctx context.Context, column string) error {
	where, canFilter := filled(s.view, column)
	if !canFilter || s.call.RefuseScan(ctx, s.view, where) != nil {
		return nil
	}
	_, err := s.read(ctx, where, []string{column}, sparseRows)
	return err
}

// filled matches the rows in which a column is set, or if it is a list, has a first member.
func filled(view *security.View, column string) (security.Filter, bool) {
	field, err := view.Comparable(column)
	if err != nil {
		return nil, false
	}
	path := security.Path{Field: field}
	if field.Type == security.TypeArray {
		path.Inside = []string{"0"}
	}
	return security.Condition{Path: path, Op: security.Exists, Values: []security.Value{true}}, true
}

// firstRows is the query for some columns of the first rows that match, in the order of their ids.
func firstRows(view *security.View, where security.Filter, columns []string, limit int) (security.Query, error) {
	selection, err := view.Select(columns, nil)
	if err != nil {
		return security.Query{}, err
	}
	order, err := view.Order("", where)
	return security.Query{View: view, Where: where, Order: order, Select: selection, Limit: limit}, err
}
