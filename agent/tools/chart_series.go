package tools

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/chart"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// maxChartValues bounds the marks of a chart, and so the time and the bytes that they take.
const maxChartValues = 2000

const labelSeparator = " · "

// chart returns what is to be drawn, and notes what that leaves out.
func (p *plot) chart(title string) (*chart.Chart, error) {
	drawn := &chart.Chart{Kind: p.kind, Caption: p.caption()}
	drawn.Title = cmp.Or(chartLabel(title), chartLabel(p.class), p.tool)
	if drawn.Caption == drawn.Title {
		drawn.Caption = ""
	}
	if p.rowCount*len(p.ys) > maxChartValues {
		p.keepRows(maxChartValues / len(p.ys))
	}
	switch {
	case p.ys == nil:
	case p.x == nil:
		p.fillTotals(drawn)
	case p.kind == chart.Pie:
		p.fillSlices(drawn)
	default:
		p.fillSeries(drawn)
	}
	if err := refuseNegativeSlice(drawn); err != nil {
		return nil, err
	}
	p.advise(drawn)
	drawn.Notes = p.notes
	drawn.Sheet = p.sheet()
	return drawn, nil
}

// measureName spells "sum:cost" as "sum of cost".
func measureName(c *dataColumn) string { return chartLabel(strings.Replace(c.name, ":", " of ", 1)) }

func (p *plot) caption() string {
	var measures, keys []string
	for _, y := range p.ys {
		measures = append(measures, measureName(y))
	}
	if p.x == nil {
		return chartLabel(p.class)
	}
	for _, key := range slices.Insert(slices.Clone(p.splits), 0, p.x) {
		keys = append(keys, p.keyName(key))
	}
	caption := strings.Join(measures, ", ") + " by " + strings.Join(keys, " and ")
	if p.class != "" {
		caption = p.class + ": " + caption
	}
	return chartLabel(caption)
}

func (p *plot) keyName(key *dataColumn) string {
	name := strings.TrimPrefix(key.name, "_id.")
	interval := cmp.Or(key.interval, p.interval)
	switch {
	case interval != "" && p.isPeriod(key):
		return interval + " of " + name + " (" + cmp.Or(p.zone, "UTC") + ")"
	case key.isTime() && key.holdsOnly(func(value gjson.Result) bool { return strings.HasSuffix(value.Str, "Z") }):
		return name + " (UTC)"
	case name == "_id":
		return cmp.Or(key.pointsTo, "group")
	}
	return name
}

func chartValue(value gjson.Result) chart.Value {
	if !isFinite(value) {
		return chart.Value{}
	}
	return chart.Value{Number: value.Num, Text: value.Raw}
}

// fillTotals draws one row, with a label for each of its columns.
func (p *plot) fillTotals(drawn *chart.Chart) {
	series := chart.Series{Name: soleMeasure}
	for _, y := range p.ys {
		drawn.Labels = append(drawn.Labels, measureName(y))
		series.Values = append(series.Values, chartValue(y.values[0]))
	}
	drawn.Series = []chart.Series{series}
}

func (p *plot) splitLabels(row int) []string {
	var labels []string
	for _, split := range p.splits {
		labels = append(labels, split.label(row))
	}
	return labels
}

func joinLabels(labels []string) string { return chartLabel(strings.Join(labels, labelSeparator)) }

func (p *plot) fillSlices(drawn *chart.Chart) {
	series := chart.Series{Name: measureName(p.ys[0])}
	for row, value := range p.ys[0].values {
		drawn.Labels = append(drawn.Labels, joinLabels(slices.Insert(p.splitLabels(row), 0, p.x.label(row))))
		series.Values = append(series.Values, chartValue(value))
	}
	drawn.Series = []chart.Series{series}
	rest, isKnown := p.rest(p.ys[0])
	drawn.Rest = rest
	if p.isCut && !isKnown {
		p.note("The shares are of what is drawn, and not of the whole.")
	}
}

// rest returns the groups that the tool has left out, without which a pie's shares would be too large.
func (p *plot) rest(y *dataColumn) (rest chart.Rest, isKnown bool) {
	// In decimals, a small rest of a large total keeps its digits.
	left, isNumber := new(big.Rat).SetString(y.total.Raw)
	if !isNumber || !isFinite(y.total) || p.groupCount <= p.rowCount {
		return chart.Rest{}, false
	}
	for _, value := range y.values {
		if listed, isNumber := new(big.Rat).SetString(value.Raw); isNumber {
			left.Sub(left, listed)
		}
	}
	sum, _ := left.Float64()
	if sum < 0 {
		return chart.Rest{}, false
	}
	return chart.Rest{Count: p.groupCount - p.rowCount, Sum: sum}, true
}

func refuseNegativeSlice(drawn *chart.Chart) error {
	if drawn.Kind != chart.Pie || drawn.Series == nil {
		return nil
	}
	for i, value := range drawn.Series[0].Values {
		if value.Number < 0 {
			return invalidArgument(`A pie cannot show a negative value, and %s has %s. Use kind "bar".`,
				names.Quote(drawn.Labels[i]), value.Text)
		}
	}
	return nil
}

// A seriesRows is the rows that have the same values in the splits.
type seriesRows struct {
	identity string
	first    int
	size     float64
}

// largestSets returns as many as there are colours for, in the order in which they come.
func (p *plot) largestSets() []*seriesRows {
	var sets []*seriesRows
	known := map[string]*seriesRows{}
	for row := range p.rowCount {
		key := identity(p.splits, row)
		if known[key] == nil {
			known[key] = &seriesRows{identity: key, first: row}
			sets = append(sets, known[key])
		}
		known[key].size += math.Abs(chartValue(p.ys[0].values[row]).Number)
	}
	most := chart.MaxSeries / len(p.ys)
	if len(sets) <= most {
		return sets
	}
	p.cut("Partial: only the %d largest of %d series.", most*len(p.ys), len(sets)*len(p.ys))
	slices.SortStableFunc(sets, func(a, b *seriesRows) int { return cmp.Compare(b.size, a.size) })
	return sets[:most]
}

func (p *plot) fillSeries(drawn *chart.Chart) {
	positions, axis := p.axis(p.positions())
	drawn.Axis = axis
	for _, one := range positions {
		drawn.Labels = append(drawn.Labels, one.label)
	}
	for _, set := range p.largestSets() {
		isInSet := func(row int) bool { return identity(p.splits, row) == set.identity }
		for _, y := range p.ys {
			parts := p.splitLabels(set.first)
			if len(p.ys) > 1 || parts == nil {
				parts = append(parts, measureName(y))
			}
			series := chart.Series{Name: joinLabels(parts), Values: make([]chart.Value, len(positions))}
			for i, one := range positions {
				if at := slices.IndexFunc(one.rows, isInSet); at >= 0 {
					series.Values[i] = chartValue(y.values[one.rows[at]])
				}
			}
			drawn.Series = append(drawn.Series, series)
		}
	}
}

// advise tells the person what could not be drawn, and the model how to draw it better.
func (p *plot) advise(drawn *chart.Chart) {
	if slices.ContainsFunc(p.ys, func(y *dataColumn) bool { return !y.holdsOnly(isFinite) }) {
		p.note("Values that are infinite or NaN are not drawn.")
	}
	if p.kind == chart.Line && p.tool == groupByDate.Name && drawn.Axis != nil && drawn.Axis.HasGaps() {
		p.hints = append(p.hints, "The line breaks at periods with no rows. fill_empty in arguments lists them.")
	}
	for _, column := range p.shown {
		if column.pointsTo != "" && p.kind != chart.Table {
			p.hints = append(p.hints, "The labels are ids of "+column.pointsTo+". For names, use one of its fields.")
			return
		}
	}
}

func (p *plot) sheet() chart.Sheet {
	sheet := chart.Sheet{Columns: []chart.Column{}, Rows: make([][]string, p.rowCount)}
	for _, column := range p.shown {
		sheet.Columns = append(sheet.Columns, chart.Column{Name: chartLabel(column.name), IsNumber: column.isNumber()})
	}
	for row := range sheet.Rows {
		sheet.Rows[row] = make([]string, len(p.shown))
		for i, column := range p.shown {
			sheet.Rows[row][i] = column.text(row)
		}
	}
	return sheet
}
