package chart

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"github.com/clipperhouse/uax29/v2/graphemes"
	"github.com/go-text/typesetting/di"
	"github.com/go-text/typesetting/font"
	"github.com/go-text/typesetting/shaping"
	"golang.org/x/image/math/fixed"
	"golang.org/x/text/unicode/bidi"
)

const (
	// shapedSize is the size at which all text is shaped, to be scaled afterwards.
	shapedSize = 64
	// unbounded is wider than any line.
	unbounded = 1 << 24
	ellipsis  = "…"
)

// A typesetter shapes text for one chart. It is not safe for concurrent use.
type typesetter struct {
	segmenter shaping.Segmenter
	shaper    shaping.HarfbuzzShaper
	wrapper   shaping.LineWrapper
	faces     map[*typeface]*font.Face
	// widths are for a size of 1.
	widths map[measured]float64
}

type measured struct {
	text string
	bold bool
}

func newTypesetter() *typesetter {
	return &typesetter{faces: map[*typeface]*font.Face{}, widths: map[measured]float64{}}
}

type fontMap struct {
	*typesetter
	bold bool
}

// ResolveFace implements [shaping.Fontmap].
func (m fontMap) ResolveFace(r rune) *font.Face {
	chosen := cmp.Or(typefaceOf(r, m.bold), regularFace)
	if m.faces[chosen] == nil {
		m.faces[chosen] = font.NewFace(chosen.load())
	}
	return m.faces[chosen]
}

// directionOf goes by the first letter that has a direction.
func directionOf(runes []rune) di.Direction {
	for _, r := range runes {
		properties, _ := bidi.LookupRune(r)
		if properties.Class() == bidi.L {
			break
		}
		if properties.Class() == bidi.R || properties.Class() == bidi.AL {
			return di.DirectionRTL
		}
	}
	return di.DirectionLTR
}

// shape returns the runs of a text in the order in which they are read.
func (t *typesetter) shape(runes []rune, bold bool) []shaping.Output {
	input := shaping.Input{Text: runes, RunEnd: len(runes), Direction: directionOf(runes), Size: fixed.I(shapedSize)}
	var runs []shaping.Output
	for _, part := range t.segmenter.Split(input, fontMap{t, bold}) {
		runs = append(runs, t.shaper.ShapeNoExtents(part))
	}
	return runs
}

// leftToRight returns the runs of a text in the order in which they stand.
func (t *typesetter) leftToRight(text string, bold bool) []shaping.Output {
	runes := []rune(text)
	config := shaping.WrapConfig{Direction: directionOf(runes), DisableTrailingWhitespaceTrim: true}
	lines, _ := t.wrapper.WrapParagraph(config, unbounded, runes, shaping.NewSliceIterator(t.shape(runes, bold)))
	runs := slices.Concat(lines...)
	slices.SortFunc(runs, func(a, b shaping.Output) int { return cmp.Compare(a.VisualIndex, b.VisualIndex) })
	return runs
}

// ems converts a length of shaped text to a share of the font's size.
func ems(length fixed.Int26_6) float64 { return float64(length) / float64(fixed.I(shapedSize)) }

func (t *typesetter) width(text string, look style) float64 {
	key := measured{text, look.bold}
	width, known := t.widths[key]
	if !known && text != "" {
		for _, run := range t.shape([]rune(text), look.bold) {
			width += ems(run.Advance)
		}
		t.widths[key] = width
	}
	return width * look.Size
}

// widest returns the width of the widest text, or limit as soon as one passes it.
func (t *typesetter) widest(texts []string, look style, limit float64) float64 {
	var widest float64
	for _, text := range texts {
		widest = max(widest, t.width(text, look))
		if widest > limit {
			return limit
		}
	}
	return widest
}

// fit shortens a text to a width, never in the middle of a character.
func (t *typesetter) fit(text string, look style, width float64) string {
	if t.width(text, look) <= width {
		return text
	}
	var starts []int
	for clusters := graphemes.FromString(text); clusters.Next(); {
		starts = append(starts, clusters.Start())
	}
	cutAt := func(i int) string { return strings.TrimRight(text[:starts[i]], " ") + ellipsis }
	tooWide := sort.Search(len(starts), func(i int) bool { return t.width(cutAt(i), look) > width })
	return cutAt(max(tooWide-1, 0))
}

// wrap breaks a text at spaces into at most two lines.
func (t *typesetter) wrap(text string, look style, width float64) []string {
	if t.width(text, look) <= width {
		return []string{text}
	}
	words := strings.Split(text, " ")
	firstLine := func(i int) string { return strings.Join(words[:i+1], " ") }
	fitting := sort.Search(len(words), func(i int) bool { return t.width(firstLine(i), look) > width })
	if fitting == 0 {
		return []string{t.fit(text, look, width)}
	}
	return []string{firstLine(fitting - 1), t.fit(strings.Join(words[fitting:], " "), look, width)}
}
