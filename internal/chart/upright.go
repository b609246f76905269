package chart

import (
	"fmt"
	"math"
	"slices"
)

const (
	mostBarWidth = 72.0
	// slantedSpacing is the least distance between slanted labels, and slantedWidth the longest of them.
	slantedSpacing = 20.0
	slantedWidth   = 96.0
	lineWidth      = 2.25
	dotWidth       = 7.0
)

// A frame is the axes of a chart whose values go up.
type frame struct {
	box
	values scale
	// xs has the place of each label, and band is the least distance between two.
	xs   []float64
	band float64
}

func (f *frame) yOf(n float64) float64 { return f.Bottom - f.values.share(n)*f.height() }

// upright draws lines, or bars that stand.
func (l *layout) upright() {
	const tickSpacing = 56
	f := &frame{box: l.room, values: l.valueScale(max(int(l.room.height()/tickSpacing), 2))}
	ticks := f.values.ticks()
	f.Left += l.widest(tickLabels(ticks), mutedStyle, l.room.width()) + gap
	f.Top += lineHeight
	f.Right -= gap / 2
	if l.chart.Axis == nil {
		l.categories(f)
	} else {
		l.continuum(f)
	}
	// The label of a bar that points down needs room under it.
	if f.values.low < 0 {
		f.Bottom -= lineHeight - gap/2
	}
	for _, mark := range ticks {
		y := f.Bottom - mark.share*f.height()
		l.rule(inkGrid, point{f.Left, y}, point{f.Right, y})
		l.write(mark.label, point{f.Left - gap, y + centring}, atEnd, mutedStyle)
	}
	if l.chart.Kind == Bar {
		l.columns(f)
	} else {
		l.lines(f)
	}
	for _, x := range f.xs {
		l.drawing.Spots = append(l.drawing.Spots, point{x, f.Top})
	}
	l.drawing.Plot = f.box
	l.drawing.Along = "x"
}

// categories spaces the labels evenly, and slants them if they do not fit side by side.
func (l *layout) categories(f *frame) {
	labels := l.chart.Labels
	room := f.width()/float64(len(labels)) - gap/2
	if l.widest(labels, labelStyle, room) < room {
		f.Bottom -= lineHeight + gap/2
		f.spread(len(labels))
		for i, label := range labels {
			l.write(label, point{f.xs[i], f.Bottom + lineHeight}, atMiddle, labelStyle)
		}
		return
	}
	width := l.widest(labels, labelStyle, slantedWidth)
	reach := width / math.Sqrt2
	f.Left = max(f.Left, l.room.Left+reach+gap)
	f.spread(len(labels))
	every := int(math.Ceil(slantedSpacing / f.band))
	if every > 1 {
		l.footnote(fmt.Sprintf("1 in %d of the %d labels is shown.", every, len(labels)), mutedStyle)
	}
	f.Bottom = l.room.Bottom - reach - lineHeight
	for i := 0; i < len(labels); i += every {
		l.write(l.fit(labels[i], labelStyle, width), point{f.xs[i] + 3, f.Bottom + 12}, atEnd, labelStyle)
		l.drawing.Texts[len(l.drawing.Texts)-1].Slanted = labels[i] != ""
	}
}

func (f *frame) spread(count int) {
	f.band = f.width() / float64(count)
	for i := range count {
		f.xs = append(f.xs, f.Left+(float64(i)+0.5)*f.band)
	}
}

// continuum puts each label at its own time or number.
func (l *layout) continuum(f *frame) {
	axis := l.chart.Axis
	if axis.At[0] == axis.At[len(axis.At)-1] {
		l.categories(f)
		return
	}
	shareOf, ticks := l.continuousScale(f.width())
	f.Bottom -= lineHeight + gap/2
	if slices.ContainsFunc(ticks, func(t tick) bool { return t.context != "" }) {
		f.Bottom -= lineHeight - 2
	}
	for _, mark := range ticks {
		x := f.Left + mark.share*f.width()
		l.rule(inkAxis, point{x, f.Bottom}, point{x, f.Bottom + gap/2})
		l.writeWithin(mark.label, point{x, f.Bottom + lineHeight}, labelStyle)
		l.writeWithin(mark.context, point{x, f.Bottom + 2*lineHeight - 2}, mutedStyle)
	}
	f.band = f.width()
	for i, at := range axis.At {
		f.xs = append(f.xs, f.Left+shareOf(at)*f.width())
		if i > 0 {
			f.band = min(f.band, f.xs[i]-f.xs[i-1])
		}
	}
	if axis.Period > 0 {
		f.band = min(f.band, (shareOf(axis.Period.Seconds())-shareOf(0))*f.width())
	}
}

func (l *layout) continuousScale(width float64) (shareOf func(float64) float64, ticks []tick) {
	const timeSpacing, numberSpacing = 52, 90
	axis := l.chart.Axis
	low, high := axis.At[0], axis.At[len(axis.At)-1]
	if !axis.IsTime {
		isFraction := func(n float64) bool { return n != math.Trunc(n) }
		numbers := newScale(low, high, max(int(width/numberSpacing), 2), !slices.ContainsFunc(axis.At, isFraction))
		return numbers.share, numbers.ticks()
	}
	margin := axis.Period.Seconds() * 0.55
	if margin == 0 {
		margin = max((high-low)/float64(2*len(axis.At)), 1)
	}
	low -= margin
	high += margin
	shareOf = func(at float64) float64 { return (at - low) / (high - low) }
	return shareOf, timeTicks(low, high, axis.Period, int(width/timeSpacing))
}

func (l *layout) columns(f *frame) {
	series := float64(len(l.chart.Series))
	// Two instants that nearly coincide must not make every bar too thin to see.
	thinnest := max(min(f.width()/2/series/float64(len(f.xs)), 4), 0.8)
	width := max(min(f.band*0.76/series, mostBarWidth), thinnest)
	room := width
	if series == 1 {
		room = f.band - 2
	}
	showsValues := l.widest(l.valueLabels(), valueStyle, room) < room
	zero := f.yOf(0)
	for s, one := range l.chart.Series {
		var bars path
		for i, value := range one.Values {
			if !value.exists() {
				continue
			}
			left := f.xs[i] + (float64(s)-series/2)*width
			end := zero - barLength(zero-f.yOf(value.Number), value)
			bars = append(bars, box{left, min(zero, end), left + width, max(zero, end)}.corners())
			if showsValues {
				l.pointValue(value, point{left + width/2, end}, value.Number < 0)
			}
		}
		l.fill(seriesInk(s), bars...)
	}
	l.rule(inkAxis, point{f.Left, zero}, point{f.Right, zero})
	l.drawing.Band = max(min(f.band, 1.3*series*width), 2)
}

func (l *layout) pointValue(value Value, at point, isBelow bool) {
	at.y -= 5
	if isBelow {
		at.y += 18
	}
	l.writeWithin(value.label(), at, valueStyle)
}

func (l *layout) lines(f *frame) {
	if f.values.low <= 0 && f.values.high >= 0 {
		l.rule(inkAxis, point{f.Left, f.yOf(0)}, point{f.Right, f.yOf(0)})
	}
	for s, series := range l.chart.Series {
		runs := l.unbrokenRuns(f, series)
		var dots path
		for _, run := range runs {
			if f.band < 2*dotWidth && len(run) > 1 {
				continue
			}
			for _, at := range run {
				dots = append(dots, []point{at})
			}
		}
		l.stroke(seriesInk(s), lineWidth, runs...)
		l.stroke(seriesInk(s), max(min(dotWidth, f.band), 2*lineWidth), dots...)
	}
	room := f.band - gap/2
	if len(l.chart.Series) == 1 && l.widest(l.valueLabels(), valueStyle, room) < room {
		l.lineValues(f, l.chart.Series[0].Values)
	}
	l.drawing.Band = 2
}

// unbrokenRuns ends a line at a missing value or period, since to join its neighbours would invent one.
func (l *layout) unbrokenRuns(f *frame, series Series) path {
	var runs path
	for i, value := range series.Values {
		if !value.exists() {
			continue
		}
		if i == 0 || !series.Values[i-1].exists() || l.chart.Axis.skipsBefore(i) {
			runs = append(runs, nil)
		}
		last := len(runs) - 1
		runs[last] = append(runs[last], point{f.xs[i], f.yOf(value.Number)})
	}
	return runs
}

// lineValues writes each value on the side of its point that the line bends away from.
func (l *layout) lineValues(f *frame, values []Value) {
	for i, value := range values {
		if !value.exists() {
			continue
		}
		y := f.yOf(value.Number)
		var rise float64
		for _, neighbour := range values[max(i-1, 0):min(i+2, len(values))] {
			if neighbour.exists() {
				rise += y - f.yOf(neighbour.Number)
			}
		}
		if rise > 0 && y+lineHeight < f.Bottom {
			l.pointValue(value, point{f.xs[i], y + 4}, true)
			continue
		}
		if rise > 0 {
			// At the foot of the chart the label has to lie on the line, and so gets a clear patch.
			half := l.width(value.label(), valueStyle)/2 + 2
			l.fill(inkPaper, box{f.xs[i] - half, y - 20, f.xs[i] + half, y - 6}.corners())
		}
		l.pointValue(value, point{f.xs[i], y - 4}, false)
	}
}
