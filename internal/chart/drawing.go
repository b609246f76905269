package chart

import (
	"encoding/json"
	"math"
	"strconv"
)

// ink names a colour. The PNG has one palette, and the view one for each theme.
type ink string

const (
	inkText    ink = "text"
	inkMuted   ink = "muted"
	inkGrid    ink = "grid"
	inkAxis    ink = "axis"
	inkPaper   ink = "paper"
	inkWarning ink = "warning"
)

func seriesInk(index int) ink { return ink("series" + strconv.Itoa(index)) }

// Drawing is shapes and then texts, in CSS pixels from the top left.
type Drawing struct {
	Width  float64 `json:"width"`
	Height float64 `json:"height"`
	Shapes []shape `json:"shapes,omitempty"`
	Texts  []text  `json:"texts,omitempty"`
	// Spots has, for each label, where its values are pointed out.
	Spots []point `json:"spots,omitempty"`
	// Along is the direction in which the spots follow each other: x, y, or empty in a pie.
	Along string `json:"along,omitempty"`
	// Plot is the area that holds the marks, and Band the width of the highlight on a spot.
	Plot box     `json:"plot"`
	Band float64 `json:"band"`
}

type point struct{ x, y float64 }

// MarshalJSON writes [x, y].
func (p point) MarshalJSON() ([]byte, error) {
	return json.Marshal([]float64{tenths(p.x), tenths(p.y)})
}

func tenths(n float64) float64 { return math.Round(n*10) / 10 }

type box struct {
	Left   float64 `json:"left"`
	Top    float64 `json:"top"`
	Right  float64 `json:"right"`
	Bottom float64 `json:"bottom"`
}

func (b box) width() float64  { return b.Right - b.Left }
func (b box) height() float64 { return b.Bottom - b.Top }

func (b box) corners() []point {
	return []point{{b.Left, b.Top}, {b.Right, b.Top}, {b.Right, b.Bottom}, {b.Left, b.Bottom}}
}

type shape struct {
	Ink  ink  `json:"ink"`
	Path path `json:"path"`
	// Stroke is the width of a line with round ends. With none, the path is filled.
	Stroke float64 `json:"stroke,omitempty"`
	// Spot is the index of the label that a slice stands for.
	Spot *int `json:"spot,omitempty"`
}

// path is polygons, or lines. A line of one point is a dot.
type path [][]point

// MarshalText writes SVG's path data.
func (p path) MarshalText() ([]byte, error) {
	var out []byte
	add := func(command byte, n float64) { out = strconv.AppendFloat(append(out, command), tenths(n), 'f', -1, 64) }
	for _, points := range p {
		for i, at := range points {
			switch {
			case i == 0:
				add('M', at.x)
				add(' ', at.y)
			case at.y == points[i-1].y:
				add('H', at.x)
			case at.x == points[i-1].x:
				add('V', at.y)
			default:
				add('L', at.x)
				add(' ', at.y)
			}
		}
		if len(points) == 1 {
			add('h', 0)
		}
	}
	return out, nil
}

// anchor is the part of a text that is at its place, in SVG's words.
type anchor string

const (
	atStart  anchor = "start"
	atMiddle anchor = "middle"
	atEnd    anchor = "end"
)

// style is how a text looks.
type style struct {
	Size float64 `json:"size"`
	Ink  ink     `json:"ink"`
	bold bool
}

type text struct {
	style
	Text string `json:"text"`
	// At is on the baseline.
	At     point  `json:"at"`
	Anchor anchor `json:"anchor"`
	// Width is in our fonts. The view squeezes a text that comes out wider in the host's.
	Width float64 `json:"width"`
	// Slanted turns the text an eighth of a circle anticlockwise.
	Slanted bool `json:"slanted,omitempty"`
}
