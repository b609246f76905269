package chart

import "slices"

const (
	leastRowHeight = 14.0
	leastBarHeight = 6.0
	mostBarHeight  = 36.0
	// mostColumns is how many upright bars are easier to read than rows.
	mostColumns = 12
)

// rowHeight is the least that one label's bars need when they lie on their side.
func (c *Chart) rowHeight() float64 {
	return max(leastRowHeight, float64(len(c.Series))*leastBarHeight+gap/2)
}

// prefersRows reports whether bars should lie on their side, where long labels have room.
func (l *layout) prefersRows() bool {
	count := float64(len(l.chart.Labels))
	if l.chart.Kind != Bar || l.chart.Axis != nil || count*l.chart.rowHeight() > l.room.height()-lineHeight {
		return false
	}
	const axisWidth = 40
	band := (l.room.width()-axisWidth)/count - gap
	return count > mostColumns || l.widest(l.chart.Labels, labelStyle, band) == band
}

// barRows draws a row of bars for each label.
func (l *layout) barRows() {
	const tickSpacing, mostSteps, labelShare = 48, 7, 0.38
	count := float64(len(l.chart.Labels))
	series := float64(len(l.chart.Series))
	labelWidth := l.widest(l.chart.Labels, labelStyle, l.room.width()*labelShare)
	plot := box{l.room.Left + labelWidth + gap, l.room.Top, l.room.Right - 2*gap, l.room.Bottom - lineHeight}
	band := min(plot.height()/count, 3*series*mostBarHeight)
	plot.Bottom = plot.Top + band*count
	thickness := min(band*0.74/series, mostBarHeight)
	showsValues := series == 1 || thickness >= valueStyle.Size
	low, _, _ := l.chart.bounds()
	if showsValues {
		width := l.widest(l.valueLabels(), valueStyle, l.room.width()) + gap
		plot.Right = min(plot.Right, l.room.Right-width)
		if low < 0 {
			plot.Left += width
		}
	}
	values := l.valueScale(min(max(int(plot.width()/tickSpacing), 3), mostSteps))
	xOf := func(n float64) float64 { return plot.Left + values.share(n)*plot.width() }
	l.verticalGrid(plot, values.ticks())

	for i, label := range l.chart.Labels {
		middle := plot.Top + (float64(i)+0.5)*band
		l.rowLabel(label, point{l.room.Left + labelWidth, middle + centring}, labelWidth, band)
		l.drawing.Spots = append(l.drawing.Spots, point{(plot.Left + plot.Right) / 2, middle})
	}
	zero := xOf(0)
	for s, one := range l.chart.Series {
		var bars path
		for i, value := range one.Values {
			if !value.exists() {
				continue
			}
			top := l.drawing.Spots[i].y + (float64(s)-series/2)*thickness
			end := zero + barLength(xOf(value.Number)-zero, value)
			bars = append(bars, box{min(zero, end), top, max(zero, end), top + thickness}.corners())
			if showsValues {
				l.rowValue(value, point{end, top + thickness/2 + centring})
			}
		}
		l.fill(seriesInk(s), bars...)
	}
	l.rule(inkAxis, point{zero, plot.Top}, point{zero, plot.Bottom})
	l.drawing.Plot = box{l.room.Left, plot.Top, l.room.Right, plot.Bottom}
	l.drawing.Along = "y"
	l.drawing.Band = band
}

// verticalGrid labels only its ends if the labels would touch.
func (l *layout) verticalGrid(plot box, ticks []tick) {
	spacing := plot.width() / float64(len(ticks)-1)
	isCrowded := slices.ContainsFunc(ticks, func(t tick) bool { return l.width(t.label, mutedStyle)+gap > spacing })
	for i, mark := range ticks {
		x := plot.Left + mark.share*plot.width()
		l.rule(inkGrid, point{x, plot.Top}, point{x, plot.Bottom})
		if !isCrowded || i == 0 || i == len(ticks)-1 {
			l.writeWithin(mark.label, point{x, plot.Bottom + lineHeight - 3}, mutedStyle)
		}
	}
}

func (l *layout) rowLabel(label string, at point, width, band float64) {
	lines := []string{l.fit(label, labelStyle, width)}
	if band >= 2*leastRowHeight+2 {
		lines = l.wrap(label, labelStyle, width)
	}
	at.y -= float64(len(lines)-1) * leastRowHeight / 2
	for _, line := range lines {
		l.write(line, at, atEnd, labelStyle)
		at.y += leastRowHeight
	}
}

func (l *layout) rowValue(value Value, end point) {
	if value.Number < 0 {
		l.write(value.label(), point{end.x - gap/2, end.y}, atEnd, valueStyle)
		return
	}
	l.write(value.label(), point{end.x + gap/2, end.y}, atStart, valueStyle)
}
