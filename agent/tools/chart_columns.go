package tools

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/chart"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// mostGuessedMeasures is how many number columns are drawn unasked. More are unlikely to share a scale.
const mostGuessedMeasures = 4

// A plot is a dataset, and the part that each column plays in its chart.
type plot struct {
	*dataset
	kind chart.Kind
	// x is nil for a table, and for one row of totals, whose columns are then the labels.
	x  *dataColumn
	ys []*dataColumn
	// splits give a series for each of their values.
	splits []*dataColumn
	// shown is all that the chart, its table and the result have.
	shown []*dataColumn
}

func (args chartArgs) plot(data *dataset) (*plot, error) {
	p := &plot{dataset: data, kind: args.Kind, shown: data.columns}
	wanted, err := fieldNames(args.Y)
	if err != nil {
		return nil, invalidArgument(`Argument y names columns, like "count" or "count,sum:cost".`)
	}
	if len(wanted) > maxColumns {
		return nil, invalidArgument("Argument y names at most %d columns.", maxColumns)
	}
	if data.rowCount == 0 {
		return p, nil
	}
	if err := p.findColumns(args.X, wanted); err != nil {
		return nil, err
	}
	if p.kind == chart.Table {
		p.chooseTableColumns(gjson.GetBytes(args.Arguments, "keys").Raw)
		return p, nil
	}
	if p.x == nil {
		p.x = p.guessX()
	}
	if err := p.checkYs(); err != nil {
		return nil, err
	}
	p.shown = p.ys
	if p.x == nil && p.rowCount > 1 {
		return nil, p.errColumns("No column is left to label the values. Give x and y.")
	}
	if p.x != nil {
		p.splits = p.guessSplits()
		p.shown = slices.Concat([]*dataColumn{p.x}, p.splits, p.ys)
	}
	return p, nil
}

func (p *plot) findColumns(x string, ys []string) error {
	if x != "" {
		p.x = p.find(x)
		if p.x == nil {
			return p.errNoColumn("x", x)
		}
	}
	for _, name := range ys {
		y := p.find(name)
		if y == nil {
			return p.errNoColumn("y", name)
		}
		if !slices.Contains(p.ys, y) {
			p.ys = append(p.ys, y)
		}
	}
	return nil
}

// find also takes the name of an object, such as an included row, for the part that best labels it.
func (d *dataset) find(name string) *dataColumn {
	isAlias := func(c *dataColumn) bool { return slices.Contains(c.aliases, name) }
	isLike := func(c *dataColumn) bool { return strings.EqualFold(c.name, names.Camel(name)) }
	if exact := d.column(name); exact != nil {
		return exact
	}
	return firstColumn(d.where(isAlias), d.where(isLike), bestLabels(d.parts(name)))
}

func firstColumn(lists ...[]*dataColumn) *dataColumn {
	all := slices.Concat(lists...)
	if len(all) == 0 {
		return nil
	}
	return all[0]
}

// bestLabels orders columns by how well they name a row.
func bestLabels(columns []*dataColumn) []*dataColumn {
	isText := func(value gjson.Result) bool { return value.Type == gjson.String || value.IsBool() }
	rank := func(c *dataColumn) int {
		name := c.name[strings.LastIndex(c.name, ".")+1:]
		return slices.Index([]bool{
			c.name == name && slices.Contains([]string{"name", "title", "label", "subject", "username"}, name),
			!c.isEmpty() && c.holdsOnly(isText) && !c.isBookkeeping() && c.pointsTo == "" && !c.isTime(),
			c.isTime() && !c.isBookkeeping(),
			c.pointsTo != "",
			c.isNumber(),
			name == "objectId",
			true,
		}, true)
	}
	// A rank reads every cell of its column.
	ranks := map[*dataColumn]int{}
	for _, column := range columns {
		ranks[column] = rank(column)
	}
	sorted := slices.Clone(columns)
	slices.SortStableFunc(sorted, func(a, b *dataColumn) int { return ranks[a] - ranks[b] })
	return sorted
}

// chooseTableColumns takes x and y as the columns to show, if y is given. Otherwise it leaves out only the
// timestamps that come with every row though keys did not ask for them.
func (p *plot) chooseTableColumns(keys string) {
	if p.ys == nil {
		own := p.where(func(c *dataColumn) bool { return !c.isBookkeeping() })
		p.shown = slices.Concat(own, p.where(func(c *dataColumn) bool {
			return c.isBookkeeping() && (keys == "" || c.name == "objectId" || strings.Contains(keys, c.name))
		}))
	} else {
		p.shown = slices.Concat(p.where(func(c *dataColumn) bool { return c.isKey && !slices.Contains(p.ys, c) }), p.ys)
	}
	if p.x != nil {
		rest := slices.DeleteFunc(p.shown, func(c *dataColumn) bool { return c == p.x })
		p.shown = slices.Insert(rest, 0, p.x)
	}
	p.x = nil
	p.ys = nil
}

// guessX prefers what the rows were grouped by, and for a line, a date.
func (p *plot) guessX() *dataColumn {
	free := p.where(func(c *dataColumn) bool { return !slices.Contains(p.ys, c) })
	among := func(test func(*dataColumn) bool) []*dataColumn {
		return slices.DeleteFunc(slices.Clone(free), func(c *dataColumn) bool { return !test(c) })
	}
	keys := among(func(c *dataColumn) bool { return c.isKey && (p.rowCount > 1 || !c.isEmpty()) })
	if len(keys) > 0 {
		return firstColumn(among(func(c *dataColumn) bool { return c.isKey && p.isPeriod(c) }), keys)
	}
	labels := bestLabels(among(func(c *dataColumn) bool { return !c.isNumber() && !c.isEmpty() }))
	if p.rowCount == 1 && len(labels) == 0 {
		return nil
	}
	// Of several number columns, the first is the one that the others depend on.
	numbers := among((*dataColumn).isNumber)
	if p.ys == nil && len(numbers) < 2 {
		numbers = nil
	}
	if p.kind != chart.Line {
		return firstColumn(labels, numbers)
	}
	times := among((*dataColumn).isTime)
	ownTimes := among(func(c *dataColumn) bool { return c.isTime() && !c.isBookkeeping() })
	return firstColumn(ownTimes, times, labels, numbers)
}

// checkYs chooses them if none were given.
func (p *plot) checkYs() error {
	for _, y := range p.ys {
		if !y.holdsOnly(isAnyNumber) {
			return p.errColumns("Column " + names.Quote(y.name) + " holds more than numbers, so it cannot be y.")
		}
	}
	isGuessed := p.ys == nil
	if isGuessed {
		p.ys = p.where(func(c *dataColumn) bool { return c != p.x && !c.isKey && c.isNumber() })
	}
	if p.ys == nil {
		// A measure of no values is null in every group.
		p.ys = p.where(func(c *dataColumn) bool { return c != p.x && !c.isKey && c.isEmpty() })
	}
	switch {
	case p.ys == nil:
		return p.errColumns(`No column has numbers to draw. To count rows, chart group_by, or else use kind "table".`)
	case len(p.ys) > chart.MaxSeries, isGuessed && p.x != nil && len(p.ys) > mostGuessedMeasures:
		return p.errColumns("There are too many number columns. Name those to draw as y.")
	case p.kind == chart.Pie && p.x != nil && len(p.ys) > 1 && !isGuessed:
		return p.errColumns(`A pie shows one column. Name one as y, or use kind "bar".`)
	case p.kind == chart.Pie && p.x != nil:
		p.ys = p.ys[:1]
	}
	return nil
}

// guessSplits returns the other keys. Where keys are unknown, it is the one text column that tells apart
// the rows with the same x.
func (p *plot) guessSplits() []*dataColumn {
	isFree := func(c *dataColumn) bool { return c != p.x && !slices.Contains(p.ys, c) }
	if p.x.isKey {
		return p.where(func(c *dataColumn) bool { return c.isKey && isFree(c) })
	}
	texts := p.where(func(c *dataColumn) bool { return isFree(c) && !c.isNumber() && !c.isBookkeeping() })
	if len(texts) == 1 && !p.tellsRowsApart(p.x) && p.tellsRowsApart(p.x, texts[0]) {
		return texts
	}
	return nil
}

func (d *dataset) tellsRowsApart(columns ...*dataColumn) bool {
	seen := map[string]bool{}
	for row := range d.rowCount {
		seen[identity(columns, row)] = true
	}
	return len(seen) == d.rowCount
}

// identity differs wherever the values do, which labels may not.
func identity(columns []*dataColumn, row int) string {
	var values []string
	for _, column := range columns {
		values = append(values, column.values[row].Raw)
	}
	return strings.Join(values, ",")
}

func (d *dataset) errNoColumn(argument, name string) error {
	return d.errColumns(fmt.Sprintf("Argument %s names %s, which no row has.", argument, names.Quote(name)))
}

func (d *dataset) errColumns(problem string) error {
	var described []string
	for _, column := range d.columns {
		entry := names.Quote(column.name)
		if column.isNumber() {
			entry += " (numbers)"
		}
		described = append(described, entry)
	}
	return invalidArgument("%s The columns are: %s.", problem, strings.Join(described, ", "))
}
