package chart

const (
	gap        = 8.0
	lineHeight = 17.0
	// centring moves a baseline down so that text of the usual size is centred on a place.
	centring = 4.3
)

var (
	labelStyle = style{Size: 12, Ink: inkText}
	mutedStyle = style{Size: 12, Ink: inkMuted}
	valueStyle = style{Size: 11.5, Ink: inkText}
)

// A layout turns a chart into a drawing of one size.
type layout struct {
	*typesetter
	chart   *Chart
	drawing Drawing
	// room is what is not yet taken.
	room box
}

func newLayout(chart *Chart, setter *typesetter, width, height float64) *layout {
	return &layout{
		typesetter: setter,
		chart:      chart,
		drawing:    Drawing{Width: width, Height: height},
		room:       box{Right: width, Bottom: height},
	}
}

func (l *layout) write(words string, at point, from anchor, look style) {
	if words == "" {
		return
	}
	width := tenths(l.width(words, look))
	l.drawing.Texts = append(l.drawing.Texts, text{style: look, Text: words, At: at, Anchor: from, Width: width})
}

// writeWithin centres a text on a place, or as near to it as the room allows.
func (l *layout) writeWithin(words string, at point, look style) {
	half := l.width(words, look) / 2
	at.x = max(l.room.Left+half, min(at.x, l.room.Right-half))
	l.write(words, at, atMiddle, look)
}

func (l *layout) fill(colour ink, polygons ...[]point) {
	if len(polygons) > 0 {
		l.drawing.Shapes = append(l.drawing.Shapes, shape{Ink: colour, Path: polygons})
	}
}

func (l *layout) stroke(colour ink, width float64, lines ...[]point) {
	if len(lines) > 0 {
		l.drawing.Shapes = append(l.drawing.Shapes, shape{Ink: colour, Path: lines, Stroke: width})
	}
}

func (l *layout) rule(colour ink, from, to point) { l.stroke(colour, 1, []point{from, to}) }

// body draws the chart itself in the room.
func (l *layout) body() {
	_, high, hasValues := l.chart.bounds()
	switch {
	case len(l.chart.Sheet.Rows) == 0:
		l.message("No data")
	case l.chart.Kind == Table:
		l.table()
	case !hasValues:
		l.message("No values to draw")
	case l.chart.Kind == Pie && high == 0:
		l.message("Every value is 0")
	case l.chart.Kind == Pie:
		l.pie()
	default:
		l.plot()
	}
}

func (l *layout) message(words string) {
	l.stroke(inkGrid, 1, append(l.room.corners(), point{l.room.Left, l.room.Top}))
	centre := point{(l.room.Left + l.room.Right) / 2, (l.room.Top+l.room.Bottom)/2 + centring}
	l.write(words, centre, atMiddle, style{Size: 16, Ink: inkMuted})
}

func (l *layout) plot() {
	if len(l.chart.Series) > 1 {
		l.legend()
	}
	if l.prefersRows() {
		l.barRows()
		return
	}
	l.upright()
}

const swatchWidth = 16.0

func (l *layout) swatch(colour ink, left, middle float64) {
	const size = 10
	l.fill(colour, box{left, middle - size/2, left + size, middle + size/2}.corners())
}

// legend names the series, in as many lines as that takes.
func (l *layout) legend() {
	x := l.room.Left
	for i, series := range l.chart.Series {
		name := l.fit(series.Name, labelStyle, l.room.width()/2-swatchWidth-2*gap)
		width := swatchWidth + l.width(name, labelStyle)
		if x+width > l.room.Right {
			x = l.room.Left
			l.room.Top += lineHeight
		}
		middle := l.room.Top + lineHeight/2
		l.swatch(seriesInk(i), x, middle)
		l.write(name, point{x + swatchWidth, middle + centring}, atStart, labelStyle)
		x += width + 2*gap
	}
	l.room.Top += lineHeight + gap/2
}

// footnote takes a line from the bottom of the room.
func (l *layout) footnote(words string, look style) {
	l.write(l.fit(words, look, l.room.width()), point{l.room.Left, l.room.Bottom - centring}, atStart, look)
	l.room.Bottom -= lineHeight
}

// valueScale starts bars at 0. It lets a line start elsewhere if that would flatten it.
func (l *layout) valueScale(steps int) scale {
	low, high, _ := l.chart.bounds()
	isFarFromZero := low > high/2 && low > 0 || high < low/2 && high < 0
	if l.chart.Kind == Bar || !isFarFromZero {
		low, high = min(low, 0), max(high, 0)
	}
	return newScale(low, high, steps, l.chart.hasOnlyIntegers())
}

// valueLabels returns the label of every value that there is.
func (l *layout) valueLabels() []string {
	var labels []string
	for _, series := range l.chart.Series {
		for _, value := range series.Values {
			if value.exists() {
				labels = append(labels, value.label())
			}
		}
	}
	return labels
}

func tickLabels(ticks []tick) []string {
	labels := make([]string, len(ticks))
	for i, mark := range ticks {
		labels[i] = mark.label
	}
	return labels
}

// barLength lengthens a bar that is not 0 until it can be seen.
func barLength(length float64, value Value) float64 {
	const shortest = 1.0
	switch {
	case value.Number > 0:
		return max(length, shortest)
	case value.Number < 0:
		return min(length, -shortest)
	}
	return 0
}
