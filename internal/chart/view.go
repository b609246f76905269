package chart

import (
	_ "embed" // for the page
	"strings"
	"sync"
)

var (
	//go:embed view.html
	viewHTML string
	//go:embed view.css
	viewCSS string
	//go:embed view.js
	viewJS string
)

// Page returns the HTML document that shows a [View]. It holds no data, and makes no request.
var Page = sync.OnceValue(func() string {
	return strings.NewReplacer("/* view.css */", viewCSS, "/* view.js */", viewJS).Replace(viewHTML)
})

// viewWidths are for a phone, a side panel and a desktop. The page scales the nearest.
var viewWidths = []float64{310, 460, 700}

// View is what the page is sent.
type View struct {
	Title   string   `json:"title"`
	Caption string   `json:"caption"`
	Notes   []string `json:"notes,omitempty"`
	// Drawings are in ascending width. A table has none.
	Drawings []Drawing `json:"drawings,omitempty"`
	// Labels and Series are what is said of each of a drawing's spots.
	Labels []string     `json:"labels,omitempty"`
	Series []viewSeries `json:"series,omitempty"`
	Sheet  Sheet        `json:"sheet"`
}

type viewSeries struct {
	Name string `json:"name"`
	// Values are text, since a script would round a large integer.
	Values []string `json:"values"`
}

// View lays the chart out for the page.
func (c *Chart) View() View {
	c = c.sliced()
	view := View{Title: c.Title, Caption: c.Caption, Notes: c.Notes, Labels: c.Labels, Sheet: c.Sheet}
	if c.Kind == Table {
		return view
	}
	for _, series := range c.Series {
		shown := viewSeries{Name: series.Name}
		for _, value := range series.Values {
			shown.Values = append(shown.Values, grouped(value.Text))
		}
		view.Series = append(view.Series, shown)
	}
	setter := newTypesetter()
	for _, width := range viewWidths {
		l := newLayout(c, setter, width, c.viewHeight(width))
		l.room = box{1, 1, width - 1, l.room.Bottom - 1}
		l.body()
		view.Drawings = append(view.Drawings, l.drawing)
	}
	return view
}

// viewHeight keeps the page near the 500 pixels that hosts give it.
func (c *Chart) viewHeight(width float64) float64 {
	const empty, usual, tallest, narrowPie = 120, 300, 360, 170
	count := float64(len(c.Labels))
	_, _, hasValues := c.bounds()
	switch {
	case !hasValues:
		return empty
	case c.Kind == Pie && width < leastWidthBeside:
		return narrowPie + count*pieRowHeight
	case c.Kind == Bar && c.Axis == nil && count > mostColumns, len(c.Series) > MaxSeries/2:
		return tallest
	}
	return usual
}
