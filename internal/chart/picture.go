package chart

import (
	"bytes"
	"fmt"
	"image/png"
	"slices"
	"strings"

	"github.com/clipperhouse/uax29/v2/graphemes"
)

const (
	// A picture has the shape of a slide, and two pixels to each of a drawing's.
	slideWidth, slideHeight = 800, 450
	pixelRatio              = 2
	slideMargin             = 28

	// PictureMemory is what painting takes, in bytes: the pixels, the rasterizer, the encoder and shaped text.
	PictureMemory = 16 << 20

	keyNote = "A number in brackets stands for characters that the picture has no font for. The key is in the text."
)

var (
	titleStyle   = style{Size: 20, Ink: inkText, bold: true}
	captionStyle = style{Size: 13, Ink: inkMuted}
	warningStyle = style{Size: 12, Ink: inkWarning}
)

// Picture is a chart as a PNG.
type Picture struct {
	PNG []byte
	// Key has the whole text for each number in brackets that the picture shows.
	Key map[string]string
}

// Picture paints the chart.
func (c *Chart) Picture() (Picture, error) {
	setter := newTypesetter()
	drawing, key := c.slide(setter)
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, paint(drawing, setter)); err != nil {
		return Picture{}, fmt.Errorf("encoding a chart: %w", err)
	}
	return Picture{PNG: encoded.Bytes(), Key: key}, nil
}

func (c *Chart) slide(setter *typesetter) (Drawing, map[string]string) {
	standIns := standIns{numbers: map[string]string{}}
	drawable := standIns.replaceIn(c.sliced())
	if len(standIns.numbers) > 0 {
		drawable.Notes = append(drawable.Notes, keyNote)
	}
	l := newLayout(drawable, setter, slideWidth, slideHeight)
	l.room = box{slideMargin, slideMargin - gap, slideWidth - slideMargin, slideHeight - 2*gap}
	l.heading()
	for _, note := range slices.Backward(drawable.Notes) {
		l.footnote(note, warningStyle)
	}
	l.room.Bottom -= gap / 2
	l.body()
	return l.drawing, standIns.shownIn(l.drawing)
}

func (l *layout) heading() {
	for _, line := range l.wrap(l.chart.Title, titleStyle, l.room.width()) {
		l.room.Top += titleStyle.Size + 5
		l.write(line, point{l.room.Left, l.room.Top - 5}, atStart, titleStyle)
	}
	l.room.Top += captionStyle.Size + 2
	l.write(l.fit(l.chart.Caption, captionStyle, l.room.width()), point{l.room.Left, l.room.Top}, atStart, captionStyle)
	l.room.Top += 1.5 * gap
}

// standIns numbers the texts that the fonts cannot draw whole, which would otherwise show as empty boxes.
type standIns struct {
	// numbers has the "[1]" of each such text.
	numbers map[string]string
}

// replace keeps what can be drawn of a text, after its number.
func (s standIns) replace(original string) string {
	var kept strings.Builder
	for clusters := graphemes.FromString(original); clusters.Next(); {
		if !strings.ContainsFunc(clusters.Value(), func(r rune) bool { return !canDraw(r) }) {
			kept.WriteString(clusters.Value())
		}
	}
	if kept.Len() == len(original) {
		return original
	}
	if s.numbers[original] == "" {
		s.numbers[original] = fmt.Sprintf("[%d]", len(s.numbers)+1)
	}
	return Clean(s.numbers[original] + " " + kept.String())
}

func (s standIns) replaceAll(originals []string) []string {
	var replaced []string
	for _, original := range originals {
		replaced = append(replaced, s.replace(original))
	}
	return replaced
}

// replaceIn returns a copy of a chart whose every text can be drawn.
func (s standIns) replaceIn(original *Chart) *Chart {
	c := *original
	c.Title = s.replace(c.Title)
	c.Caption = s.replace(c.Caption)
	c.Notes = s.replaceAll(c.Notes)
	c.Labels = s.replaceAll(c.Labels)
	c.Series = slices.Clone(c.Series)
	for i := range c.Series {
		c.Series[i].Name = s.replace(c.Series[i].Name)
	}
	if c.Kind != Table {
		return &c
	}
	c.Sheet = Sheet{Columns: slices.Clone(c.Sheet.Columns), Rows: slices.Clone(c.Sheet.Rows)}
	columns := c.Sheet.Columns[:min(len(c.Sheet.Columns), mostTableColumns)]
	for i := range columns {
		columns[i].Name = s.replace(Clean(columns[i].Name))
	}
	for i, row := range c.Sheet.Rows[:min(len(c.Sheet.Rows), mostTableRows)] {
		cells := make([]string, len(columns))
		for j := range cells {
			cells[j] = s.replace(Clean(row[j]))
		}
		c.Sheet.Rows[i] = cells
	}
	return &c
}

// shownIn returns the key to the numbers that a drawing has.
func (s standIns) shownIn(drawing Drawing) map[string]string {
	key := map[string]string{}
	for original, number := range s.numbers {
		if slices.ContainsFunc(drawing.Texts, func(t text) bool { return strings.HasPrefix(t.Text, number) }) {
			key[number] = original
		}
	}
	return key
}
