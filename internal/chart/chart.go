// Package chart draws bar, line and pie charts and tables. One layout gives a [Drawing], which is
// either painted as a PNG or sent to the page that MCP Apps hosts show.
//
// It knows nothing of tools or policy, and reads no file of the machine: its fonts are built in.
package chart

import (
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
)

// Kind is a way to show data.
type Kind string

// The kinds.
const (
	Bar   Kind = "bar"
	Line  Kind = "line"
	Pie   Kind = "pie"
	Table Kind = "table"
)

// MaxSeries is how many series have colours that can be told apart.
const MaxSeries = 10

// maxLabelRunes bounds the work of shaping a label, and is more than a line of any drawing holds.
const maxLabelRunes = 160

// Chart is what is to be shown. All its texts, but the cells of Sheet, must have passed [Clean].
type Chart struct {
	Kind  Kind
	Title string
	// Caption says what is measured, and by what.
	Caption string
	// Notes say what the chart leaves out.
	Notes []string
	// Labels name the places along the x axis, or the slices.
	Labels []string
	// Axis is nil if the labels are categories.
	Axis   *Axis
	Series []Series
	// Rest is what a pie's whole has beyond its values.
	Rest Rest
	// Sheet is the data as a table.
	Sheet Sheet
}

// Rest is groups of which only the number and the sum are known.
type Rest struct {
	Count int
	Sum   float64
}

// Axis gives each label a place on a scale of time or of numbers.
type Axis struct {
	// At is in ascending order. A time is in seconds since 1970.
	At     []float64
	IsTime bool
	// Period is the length of the shortest period that a label names, or 0 for instants.
	Period time.Duration
}

// Series has a value for each label.
type Series struct {
	Name   string
	Values []Value
}

// Value is a finite number, or else missing.
type Value struct {
	Number float64
	// Text is the number with all its digits, or empty if it is missing.
	Text string
}

func (v Value) exists() bool { return v.Text != "" }

// Sheet is rows of text. An empty cell has no value.
type Sheet struct {
	Columns []Column   `json:"columns"`
	Rows    [][]string `json:"rows"`
}

// Column is one of a Sheet's.
type Column struct {
	Name     string `json:"name"`
	IsNumber bool   `json:"isNumber"`
}

// Clean returns text as one line of bounded length, without the characters that reorder what is around it.
func Clean(text string) string {
	var kept []rune
	for _, r := range text {
		if len(kept) == maxLabelRunes {
			kept = append(kept, '…')
			break
		}
		switch {
		case unicode.IsSpace(r):
			kept = append(kept, ' ')
		case !unicode.IsControl(r) && !unicode.Is(unicode.Bidi_Control, r):
			kept = append(kept, r)
		}
	}
	return strings.Join(strings.Fields(string(kept)), " ")
}

// bounds returns the least and the greatest value, or false if there is none.
func (c *Chart) bounds() (low, high float64, ok bool) {
	low, high = math.Inf(1), math.Inf(-1)
	for _, series := range c.Series {
		for _, value := range series.Values {
			if value.exists() {
				low = min(low, value.Number)
				high = max(high, value.Number)
			}
		}
	}
	return low, high, low <= high
}

func (c *Chart) hasOnlyIntegers() bool {
	isFraction := func(v Value) bool { return v.Number != math.Trunc(v.Number) }
	return !slices.ContainsFunc(c.Series, func(s Series) bool { return slices.ContainsFunc(s.Values, isFraction) })
}
