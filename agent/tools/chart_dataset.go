package tools

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

const (
	maxChartRows = 1000
	// maxChartDepth is how far objects are spread into columns. Deeper ones stay JSON.
	maxChartDepth = 3
	// chartCellBytes is what a cell takes beside its text: parsed, as a value and in the sheet.
	chartCellBytes = 160
)

// A dataset is a tool's result as columns.
type dataset struct {
	tool, class string
	columns     []*dataColumn
	rowCount    int
	// interval and zone are those of a grouping by period.
	interval, zone string

	// groupCount is how many groups there are, if the list of them is cut.
	groupCount int

	isCut bool
	// notes are for the person, and hints for the model.
	notes, hints []string
	// hasMoreColumns is set once a column has found no room.
	hasMoreColumns bool
}

type dataColumn struct {
	name string
	// aliases are the other names that x and y may use, such as key and value.
	aliases []string
	values  []gjson.Result
	// isKey marks what the rows were grouped by.
	isKey bool
	// interval is set if the values name periods.
	interval string
	// pointsTo is the class whose ids the values are.
	pointsTo string
	// total is that of all groups, if their list is cut and the measure adds up.
	total gjson.Result
}

func columnNames(columns []*dataColumn) []string {
	var list []string
	for _, column := range columns {
		list = append(list, column.name)
	}
	return list
}

func readDataset(ctx context.Context, tool string, result gjson.Result) (*dataset, error) {
	d := &dataset{
		tool:     tool,
		class:    result.Get("class_name").Str,
		interval: result.Get("interval").Str,
		zone:     result.Get("timezone").Str,
	}
	members := result.Map()
	addRow, list := d.addResult, members["results"]
	if members["groups"].IsArray() {
		addRow, list = d.groupReader(members), members["groups"]
	} else if members["values"].IsArray() {
		addRow, list = d.groupReader(members), members["values"]
	}
	if !list.IsArray() {
		return nil, invalidArgument("That call of %s gives no rows. Leave format and dry_run out of arguments.", tool)
	}
	rows := list.Array()
	d.rowCount = min(len(rows), maxChartRows)
	if err := load.Keep(ctx, load.Rows, d.rowCount*maxColumns*chartCellBytes/2); err != nil {
		return nil, err
	}
	for i, row := range rows[:d.rowCount] {
		addRow(i, row)
	}
	for name, class := range members["pointer_classes"].ForEach {
		if column := d.column(name.Str); column != nil {
			column.pointsTo = class.Str
		}
	}
	// A key that is an object in some rows and null in others has columns for its parts.
	d.columns = slices.DeleteFunc(d.columns, func(c *dataColumn) bool { return c.isEmpty() && d.parts(c.name) != nil })
	d.noteCuts(result, len(rows))
	d.readTotals(result)
	return d, nil
}

// readTotals passes over a measure that the caller has named, whose operation the result does not show.
func (d *dataset) readTotals(result gjson.Result) {
	d.groupCount = int(result.Get("total.group_count").Int())
	operation := result.Get("operation").Str
	for _, column := range d.columns {
		switch {
		case column.isKey:
		case slices.Contains(column.aliases, soleMeasure) && (operation == opCount || operation == opSum):
			column.total = result.Get("total." + soleMeasure)
		case strings.HasPrefix(column.name, opSum+":"):
			column.total = result.Get("total." + gjson.Escape(column.name))
		}
	}
}

func (d *dataset) column(name string) *dataColumn {
	i := slices.IndexFunc(d.columns, func(c *dataColumn) bool { return c.name == name })
	if i < 0 {
		return nil
	}
	return d.columns[i]
}

// parts returns the columns that an object was spread into.
func (d *dataset) parts(name string) []*dataColumn {
	return d.where(func(c *dataColumn) bool { return strings.HasPrefix(c.name, name+".") })
}

func (d *dataset) where(test func(*dataColumn) bool) []*dataColumn {
	var found []*dataColumn
	for _, column := range d.columns {
		if test(column) {
			found = append(found, column)
		}
	}
	return found
}

// set returns the cell's column, or nil if there are too many.
func (d *dataset) set(row int, name string, value gjson.Result) *dataColumn {
	column := d.column(name)
	if column == nil && len(d.columns) == maxColumns {
		d.hasMoreColumns = true
		return nil
	}
	if column == nil {
		column = &dataColumn{name: name, values: make([]gjson.Result, d.rowCount)}
		d.columns = append(d.columns, column)
	}
	if isPointer(value) {
		column.pointsTo = value.Get("class").Str
		value = value.Get("id")
	}
	column.values[row] = value
	return column
}

// addResult takes a row of a query or a pipeline.
func (d *dataset) addResult(row int, object gjson.Result) { d.spread(row, "", object) }

func (d *dataset) spread(row int, prefix string, object gjson.Result) {
	for key, value := range object.ForEach {
		name := prefix + key.Str
		switch {
		case name == "_source" || key.Str == "__type" || key.Str == "className" && object.Get("__type").Exists():
		case prefix != "" && key.Str == "_type":
		case value.IsObject() && !isPointer(value) && strings.Count(name, ".") < maxChartDepth-1:
			d.spread(row, name+".", value)
		default:
			if column := d.set(row, name, value); column != nil {
				column.isKey = name == "_id" || strings.HasPrefix(name, "_id.")
			}
		}
	}
}

// groupReader returns what takes a group, or a value of distinct.
func (d *dataset) groupReader(result map[string]gjson.Result) func(int, gjson.Result) {
	fields := strings.FieldsFunc(result["field"].Str, func(r rune) bool { return r == ',' })
	measured := result["value_field"].Str
	sole := strings.TrimSuffix(result["operation"].Str+":"+measured, ":")
	return func(row int, group gjson.Result) {
		if result["values"].Exists() {
			d.setKeys(row, fields, group, result["pointer_class"].Str)
			return
		}
		for name, value := range group.ForEach {
			switch {
			case name.Str == "key":
				d.setKeys(row, fields, value, result["pointer_class"].Str)
			case name.Str == soleMeasure && sole != "":
				d.setMeasure(row, sole, value, soleMeasure, result["operation"].Str, measured)
			default:
				_, field, _ := strings.Cut(name.Str, ":")
				d.setMeasure(row, name.Str, value, field)
			}
		}
	}
}

func (d *dataset) setKeys(row int, fields []string, key gjson.Result, pointsTo string) {
	for _, field := range fields {
		path, interval := cutInterval(field)
		value := key
		if len(fields) > 1 {
			value = key.Get(gjson.Escape(path))
		}
		// A grouping has far fewer keys and measures than there may be columns.
		column := d.set(row, path, value)
		column.isKey = true
		column.aliases = []string{"key", field}
		column.interval = interval
		column.pointsTo = cmp.Or(column.pointsTo, pointsTo)
	}
}

func (d *dataset) setMeasure(row int, name string, value gjson.Result, aliases ...string) {
	if other := d.column(name); other != nil && other.isKey {
		name += " of rows"
	}
	d.set(row, name, value).aliases = aliases
}

// noteCuts finds each way in which a tool says that its result is not the whole answer.
func (d *dataset) noteCuts(result gjson.Result, listed int) {
	d.hints = append(d.hints, result.Get("hint").Str)
	tooLarge := result.Get("_truncated")
	total := max(result.Get("total.group_count").Int(), int64(listed))
	if result.Get("values").Exists() {
		total = max(result.Get("total.count").Int(), total)
	}
	switch {
	case total > int64(d.rowCount) && !result.Get("results").Exists():
		d.cut("Partial: only %d of %d groups.", d.rowCount, total)
	case listed > d.rowCount, result.Get("pagination.has_more").Bool(), result.Get("truncated").Bool(),
		tooLarge.Get("kept_count").Int() < tooLarge.Get("original_count").Int():
		d.cut("Partial: only %d rows, and there are more.", d.rowCount)
	case result.Get("auto_limited").Bool(), result.Get("_cut").Exists():
		d.cut("Partial: only %d rows, and there may be more.", d.rowCount)
	case result.Get("pagination.skip").Int() > 0:
		d.cut("Partial: the first %d rows are left out.", result.Get("pagination.skip").Int())
	}
	if tooLarge.Get("dropped_fields.0").Exists() {
		d.cut("Partial: some values were too large, and are left out.")
	}
	if d.hasMoreColumns {
		d.cut("Partial: only the first %d columns.", maxColumns)
	}
}

func (d *dataset) cut(format string, args ...any) {
	if !d.isCut {
		d.hints = append(d.hints, "The chart says that it is partial. "+
			"For the whole, narrow or group the call, keep fewer fields, or raise its limit.")
	}
	d.isCut = true
	d.note(format, args...)
}

func (d *dataset) note(format string, args ...any) {
	d.notes = append(d.notes, fmt.Sprintf(format, args...))
}

// keepRows cuts the dataset to its first rows.
func (d *dataset) keepRows(count int) {
	d.cut("Partial: only %d of %d rows can be drawn.", count, d.rowCount)
	d.rowCount = count
	for _, column := range d.columns {
		column.values = column.values[:count]
	}
}

// isMissing allows for the grouping tools, which print the key of rows with no value as "null".
func (c *dataColumn) isMissing(value gjson.Result) bool {
	return value.Type == gjson.Null || c.isKey && value.Raw == nullKey && !c.hasTrueNull()
}

func (c *dataColumn) hasTrueNull() bool {
	return slices.ContainsFunc(c.values, func(value gjson.Result) bool { return value.Type == gjson.Null })
}

func (c *dataColumn) isEmpty() bool { return c.holdsOnly(func(gjson.Result) bool { return false }) }

// holdsOnly reports whether every value that is not missing passes a test.
func (c *dataColumn) holdsOnly(test func(gjson.Result) bool) bool {
	return !slices.ContainsFunc(c.values, func(value gjson.Result) bool { return !c.isMissing(value) && !test(value) })
}

func isFinite(value gjson.Result) bool {
	return value.Type == gjson.Number && !math.IsInf(value.Num, 0)
}

// isAnyNumber counts the numbers that JSON lacks, as results print them.
func isAnyNumber(value gjson.Result) bool {
	return value.Type == gjson.Number || slices.Contains([]string{"Infinity", "-Infinity", "NaN"}, value.Str)
}

func (c *dataColumn) isNumber() bool { return !c.isEmpty() && c.holdsOnly(isAnyNumber) }

// isBookkeeping is true of what every row has, which is seldom what a chart is about.
func (c *dataColumn) isBookkeeping() bool {
	return slices.Contains([]string{"objectId", "createdAt", "updatedAt"}, c.name[strings.LastIndex(c.name, ".")+1:])
}

// text is a cell as a table has it.
func (c *dataColumn) text(row int) string {
	if c.isMissing(c.values[row]) {
		return ""
	}
	text, _ := cellText(c.values[row])
	return text
}

// label is a cell as it names a bar, a slice or a series.
func (c *dataColumn) label(row int) string {
	if c.isMissing(c.values[row]) {
		return "(none)"
	}
	return cmp.Or(chartLabel(c.text(row)), "(empty)")
}
