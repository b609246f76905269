package chart

import (
	"cmp"
	"math"
	"slices"
	"strconv"
)

const (
	pieRowHeight = 24.0
	// leastWidthBeside is the width from which a pie's legend stands beside it.
	leastWidthBeside = 440
	holeShare        = 0.56
)

// sliced returns a pie with its values in descending order, and the smallest as one slice if they are many.
func (c *Chart) sliced() *Chart {
	if c.Kind != Pie || len(c.Series) == 0 {
		return c
	}
	values := c.Series[0].Values
	var order []int
	for i, value := range values {
		if value.exists() {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(values[b].Number, values[a].Number) })
	own := order
	if len(order)+min(c.Rest.Count, 1) > MaxSeries {
		own = order[:MaxSeries-1]
	}
	pie := *c
	pie.Labels = nil
	series := Series{Name: c.Series[0].Name}
	for _, i := range own {
		pie.Labels = append(pie.Labels, c.Labels[i])
		series.Values = append(series.Values, values[i])
	}
	rest := c.Rest
	for _, i := range order[len(own):] {
		rest.Count++
		rest.Sum = min(rest.Sum+values[i].Number, math.MaxFloat64)
	}
	if rest.Count > 0 {
		pie.Labels = append(pie.Labels, rest.label())
		series.Values = append(series.Values, Value{Number: rest.Sum, Text: strconv.FormatFloat(rest.Sum, 'g', 15, 64)})
	}
	pie.Series = []Series{series}
	pie.Rest = rest
	return &pie
}

// sliceInk gives the others the last colour, which is grey.
func (c *Chart) sliceInk(index int) ink {
	if c.Rest.Count > 0 && index == len(c.Labels)-1 {
		return seriesInk(MaxSeries - 1)
	}
	return seriesInk(index)
}

func (r Rest) label() string {
	if r.Count == 1 {
		return "1 other"
	}
	return grouped(strconv.Itoa(r.Count)) + " others"
}

// shares returns each value's part of their sum, which may be more than a double holds.
func (c *Chart) shares() []float64 {
	_, high, _ := c.bounds()
	var shares []float64
	var sum float64
	for _, value := range c.Series[0].Values {
		shares = append(shares, value.Number/high)
		sum += value.Number / high
	}
	for i := range shares {
		shares[i] /= sum
	}
	return shares
}

func percent(share float64) string {
	const least = 0.001
	switch {
	case share > 0 && share < least:
		return "<0.1%"
	case share < 1 && share > 1-least:
		return ">99.9%"
	}
	return strconv.FormatFloat(100*share, 'f', 1, 64) + "%"
}

func (l *layout) pie() {
	shares := l.chart.shares()
	legendHeight := float64(len(shares)) * pieRowHeight
	area, legend := l.room, l.room
	if l.room.width() >= leastWidthBeside {
		area.Right = area.Left + l.room.width()*0.48
		area.Left = max(area.Left, area.Right-area.height()*0.92)
		legend.Left = area.Right + 3*gap
		legend.Top += (l.room.height() - legendHeight) / 2
	} else {
		area.Bottom -= legendHeight + gap
		legend.Top = area.Bottom + gap
	}
	centre := point{(area.Left + area.Right) / 2, (area.Top + area.Bottom) / 2}
	radius := min(area.width(), area.height())/2 - gap/2
	around := func(turn, distance float64) point {
		sin, cos := math.Sincos(2 * math.Pi * turn)
		return point{centre.x + distance*sin, centre.y - distance*cos}
	}
	var start float64
	var seams path
	for i, share := range shares {
		const stepsPerTurn = 180
		steps := math.Ceil(share*stepsPerTurn) + 1
		var outer, inner []point
		for step := 0.0; step <= steps; step++ {
			outer = append(outer, around(start+share*step/steps, radius))
			inner = append(inner, around(start+share*(1-step/steps), radius*holeShare))
		}
		slice := shape{Ink: l.chart.sliceInk(i), Path: path{slices.Concat(outer, inner)}, Spot: &i}
		l.drawing.Shapes = append(l.drawing.Shapes, slice)
		l.drawing.Spots = append(l.drawing.Spots, around(start+share/2, radius*(1+holeShare)/2))
		if share > 0 && share < 1 {
			seams = append(seams, []point{outer[0], inner[len(inner)-1]})
		}
		start += share
	}
	l.stroke(inkPaper, 1.5, seams...)
	l.pieLegend(legend, shares)
	l.drawing.Plot = area
}

func (l *layout) pieLegend(legend box, shares []float64) {
	const percentWidth, leastLabelWidth = 60, 110
	name := style{Size: 13, Ink: inkText}
	valueWidth := l.widest(l.valueLabels(), name, legend.width()/3)
	besideLabel := swatchWidth + 2*gap + valueWidth + percentWidth
	labelWidth := l.widest(l.chart.Labels, name, legend.width()-besideLabel)
	if l.room.width() >= leastWidthBeside {
		legend.Right = min(legend.Right, legend.Left+max(labelWidth, leastLabelWidth)+besideLabel)
	}
	for i, label := range l.chart.Labels {
		middle := legend.Top + (float64(i)+0.5)*pieRowHeight
		y := middle + centring
		l.swatch(l.chart.sliceInk(i), legend.Left, middle)
		l.write(l.fit(label, name, labelWidth), point{legend.Left + swatchWidth, y}, atStart, name)
		l.write(l.chart.Series[0].Values[i].label(), point{legend.Right - percentWidth, y}, atEnd, name)
		l.write(percent(shares[i]), point{legend.Right - 1, y}, atEnd, style{Size: name.Size, Ink: inkMuted})
	}
}
